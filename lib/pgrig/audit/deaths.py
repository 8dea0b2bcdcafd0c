"""Turning the death of a backend into a small call that shows it again."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from pgrig.audit.auditor import Auditor
from pgrig.audit.defects import Defect, Outcome, Trial, Untested
from pgrig.audit.replaying import Replayed, shortest
from pgrig.calls.caller import USER, Caller, Died, Ending
from pgrig.calls.members import Member
from pgrig.calls.survey import CallLog, Death, attempt
from pgrig.calls.values import AS_BINARY, AS_TEXT, Assembly, Constant, RoutineCall, is_null, quoted
from pgrig.results import Cause

_STUCK_CURE = "call CHECK_FOR_INTERRUPTS() in the loop, or refuse arguments that make it so long"
_SWALLOWED_CURE = "let query_canceled pass: raise it again from the handler that catches it"
_TIMEOUT = "set statement_timeout = '100ms'"
_SECONDS = 1.0
_MOST_TRIES = 12
_NOT_AGAIN = "it crashed the server once, but not in a replay; --checked may show why"


def crashes(auditor: Auditor, caller: Caller, survey: CallLog) -> Iterator[Outcome]:
    for death in (it for it in survey.deaths if it.died.ending is Ending.CRASH):
        calls = _shrunk(auditor, caller, survey, death)
        for printing in (False, True):
            script = [sql for call in calls for sql in call.script(printing=printing)]
            role = None if calls[-1].form == AS_BINARY else survey.role  # COPY FROM PROGRAM takes a superuser
            if shown := auditor.show(script, lambda it: it.ended_by(Ending.CRASH), role, _SECONDS):
                yield _crash(survey.callee, shown, _cure(calls))
                return
        yield Untested(survey.callee.label, _NOT_AGAIN)


def hangs(auditor: Auditor, survey: CallLog, _: Caller) -> Iterator[Outcome]:
    def is_to_blame(died: Died | None) -> bool:
        """A function in SQL cannot help it if one of Postgres's own, such as translate, is stuck."""
        if not (died and died.ignored_cancel):
            return False
        return bool(died.ending is Ending.SWALLOWED or died.place or survey.callee.language == "c")

    suspects = [it.calls[-1] for it in survey.deaths if is_to_blame(it.died)]
    for call in sorted(suspects, key=lambda it: len(it.script()[-1])):
        role = None if call.form == AS_BINARY else survey.role
        if shown := auditor.show([_TIMEOUT, *call.script()], lambda it: is_to_blame(it.died), role, 0.1):
            cure = _SWALLOWED_CURE if shown.ended_by(Ending.SWALLOWED) else _STUCK_CURE
            yield Defect.of(survey.callee, "ignores a cancel", shown.lines(), cure, _place(shown))
            return


def of_trial(auditor: Auditor, trial: Trial, died: Died) -> Outcome:
    """What to report of a backend that died under a rule which was asking about something else."""
    if died.ignored_cancel and not died.place:
        return Untested(trial.label, "a query took too long, or too much memory")
    for role in (USER, None):
        if shown := auditor.show(died.script, lambda it: it.ended_by(died.ending), role):
            if died.ignored_cancel:
                return Defect.of(trial.subject, "ignores a cancel", shown.lines(), _STUCK_CURE, _place(shown))
            return _crash(trial.subject, shown, "mend the function that the stack names")
    return Untested(trial.label, _NOT_AGAIN)


def _crash(subject: Member | str, shown: Replayed, cure: str) -> Defect:
    defect = Defect.of(subject, "crashes the server", shown.lines(), cure, _place(shown))
    return replace(defect, cause=Cause.CRASH)


def _shrunk(auditor: Auditor, caller: Caller, survey: CallLog, death: Death) -> list[RoutineCall]:
    def kills(calls: Sequence[RoutineCall]) -> bool:
        caller.renew()
        caller.become(survey.role)
        try:
            for call in calls:
                attempt(caller, call, _SECONDS if len(calls) == 1 else 0.05)
            caller.close()
        except Died as died:
            return died.ending is Ending.CRASH
        return False

    call = death.calls[-1]
    if not kills([call]):  # an earlier call did the damage
        return shortest(death.calls, kills, 4 * _MOST_TRIES) if kills(death.calls) else [call]
    if call.form == AS_TEXT:
        return [_shorter_literal(call, kills)]
    if call.rows or (call.form and call.callee.kind == "a"):
        simpler = [
            replace(call, rows=(), form=""),
            *(replace(call, arguments=it, rows=()) for it in call.rows),
        ]
        call = next((it for it in simpler[:3] if kills([it])), call)
    for place, value in enumerate(call.arguments):
        usual = auditor.samples.pools.of(value.type)[:1]
        if usual and usual != [value] and kills([candidate := call.with_argument(place, usual[0])]):
            call = candidate
    return [call]


def _shorter_literal(call: RoutineCall, kills: Callable[[Sequence[RoutineCall]], bool]) -> RoutineCall:
    (value,) = call.arguments
    if not (isinstance(value, Constant) and value.source.startswith("'")):
        return call

    def of(characters: list[str]) -> RoutineCall:
        return call.with_argument(0, value._replace(source=quoted("".join(characters))))

    return of(shortest(list(value.source[1:-1].replace("''", "'")), lambda it: kills([of(it)]), _MOST_TRIES))


def _cure(calls: list[RoutineCall]) -> str:
    call = calls[-1]
    arguments = [it for row in (call.arguments, *call.rows) for it in row]
    arrays = [it.template for it in arguments if isinstance(it, Assembly) and it.type.kind == "a"]
    if len(calls) > 1:
        return "an earlier call damages memory or leaves a stale pointer; --checked shows where"
    if call.callee.kind == "t":
        return "test CALLED_AS_TRIGGER and the TRIGGER_FIRED_* macros before reading the trigger's data"
    if call.form in (AS_TEXT, AS_BINARY):
        return "check the input's length and form as you read it, and raise an error with ereport"
    if any(map(is_null, arguments)) and call.callee.kind == "a":
        return "test PG_ARGISNULL in the transition and final functions, for the state and for each argument"
    if any(map(is_null, arguments)):
        return "declare the function STRICT, or test PG_ARGISNULL before reading an argument"
    if any("null" in it for it in arrays):
        return "test the array with array_contains_nulls, or read its null flags"
    return "check the arguments before using them, and raise an error with ereport"


def _place(shown: Replayed) -> str | None:
    """The project's C function that it died in."""
    assert shown.died
    return shown.died.place and shown.died.place.partition(" at ")[0]
