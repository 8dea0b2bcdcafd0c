"""DROP EXTENSION and then CREATE EXTENSION work, and so do its functions in a session that saw both."""

from collections.abc import Iterator
from contextlib import suppress
from functools import partial

from pgrig.audit.auditor import Auditor
from pgrig.audit.defects import Defect, Outcome, Trial
from pgrig.audit.places import line_of_error
from pgrig.audit.replaying import Replayed
from pgrig.calls.caller import CANCELLED, Caller, Died
from pgrig.calls.survey import CallLog
from pgrig.calls.values import RoutineCall

_DROP_CURE = (
    "make each object that depends on the extension a member of it, and let no trigger refuse the drop"
)
_CREATE_CURE = (
    "allow for what outlives the extension, such as a role: "
    "do $$ begin create role ...; exception when duplicate_object then null; end $$"
)
_STALE_CURE = "keep no OID in a static variable, or forget it in a CacheRegisterSyscacheCallback"
_SECONDS = 1.0


def trials(auditor: Auditor) -> list[Trial]:
    return [Trial(auditor.extension.name, partial(_check, auditor))]


def _check(auditor: Auditor, _: Caller) -> Iterator[Outcome]:
    extension, create = auditor.extension, auditor.creation()
    again = [f"drop extension {auditor.members.extension}", create[-1]]
    shown = auditor.replay([*create, *again], build=auditor.empty)
    if shown.has_failed:
        was_dropped = len(shown.answers) > len(create) and not shown.answers[len(create)].error
        del shown.script[len(create) + 1 + was_dropped :]
        problem, cure = (
            ("cannot be created again", _CREATE_CURE) if was_dropped else ("cannot be dropped", _DROP_CURE)
        )
        yield Defect(extension.name, problem, shown.lines(), cure, line_of_error(extension, shown.last.error))
        return
    if auditor.members.needs_path:
        create.append(f"set search_path = {auditor.members.search_path}")
    for survey, call in _stale(auditor, create, again):
        shown = auditor.replay([*create, *call.script(), *again, *call.script()], build=auditor.empty)
        twice = [*create, *call.script() * 2]  # a function may refuse any second call
        if _only_the_last_fails(shown) and auditor.replay(twice, build=auditor.empty).values:
            problem = "fails in a session that saw the extension dropped and created"
            yield Defect.of(survey.callee, problem, shown.lines(), _STALE_CURE, shown.last.error)


def _stale(auditor: Auditor, create: list[str], again: list[str]) -> Iterator[tuple[CallLog, RoutineCall]]:
    native = (it for it in auditor.surveys if it.callee.language == "c" and not it.deaths)
    calls = [(it, good.call) for it in native for good in it.successes[:1] if good.call.is_plain]
    if not calls:
        return
    with auditor.new_database(auditor.empty) as caller:

        def works(survey: CallLog, call: RoutineCall) -> bool:
            with suppress(Died):
                answer = caller.ask(call.script(printing=True)[0], _SECONDS)
                return not answer.error or answer.sqlstate == CANCELLED
            return False

        caller.run(";".join(create))
        calls = [it for it in calls if works(*it) and works(*it)]
        caller.run(";".join(again))
        broken = [it for it in calls if not works(*it)]
    yield from broken[:20]


def _only_the_last_fails(replayed: Replayed) -> bool:
    earlier = replayed.answers if replayed.died else replayed.answers[:-1]
    is_last = len(earlier) == len(replayed.script) - 1 and not any(it.error for it in earlier)
    return is_last and replayed.has_failed
