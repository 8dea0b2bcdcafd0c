"""Making the audit's calls again in another install, to see which of them it breaks."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import NamedTuple

from pgrig.audit.auditor import Auditor
from pgrig.audit.replaying import Replayed
from pgrig.calls.caller import CANCELLED, Answer, Caller, Died
from pgrig.calls.callers import LET_USER_IN
from pgrig.calls.members import Members
from pgrig.calls.survey import Answered, CallLog
from pgrig.calls.values import Constant, RoutineCall, is_constant

# Capitals, a space and a dot each need quotes. Postgres itself refuses a name with one of "$'\ in it.
ODD_SCHEMA = '"Odd Schema.1"'
# A function, table, type or schema is missing, or a name was pasted into SQL with no quotes.
_NOT_FOUND = {"42883", "42P01", "42704", "3F000", "42601", "42602"}
_SECONDS = 1.0
_EMPTY = (None, "NULL", "'f'", "'0'", "'{}'", "''")


class Broken(NamedTuple):
    survey: CallLog
    shown: Replayed


class _Session(NamedTuple):
    caller: Caller
    members: Members
    spelling: dict[str, str]

    def ask(self, survey: CallLog, call: RoutineCall) -> Answer:
        self.caller.become(survey.role)
        with suppress(Died):  # not for want of a schema
            return self.caller.ask(";".join(call.script(self.spelling, printing=True)), _SECONDS)
        return Answer(error="it crashed", sqlstate=CANCELLED)

    def has_arguments(self, call: RoutineCall) -> bool:
        """An argument may be a call too. If that fails, it is the finding of another function."""
        made = [it for row in (call.arguments, *call.rows) for it in row if not is_constant(it)]
        with suppress(Died):
            return not any(self.caller.ask(f"select {it.sql(self.spelling)} is null").error for it in made)
        return False


def broken_by(auditor: Auditor, setup: list[str], path: list[str]) -> Iterator[Broken]:
    """The calls that go wrong after `setup` and `path`, twice, and go well after a usual install."""
    suspects: list[tuple[CallLog, Answered]] = []
    with _installed(auditor, setup, path) as there:
        bodies = {it.label: it.body for it in there.members.callees}
        for survey in (it for it in auditor.surveys if it.callee.label in bodies):
            names_schema = ODD_SCHEMA in bodies[survey.callee.label]
            for it in sorted(survey.answered, key=lambda it: it.call.is_edge):
                have = there.ask(survey, it.call)
                if _is_worse(have, it.answer, it.call, names_schema) and there.has_arguments(it.call):
                    suspects.append((survey, it))
                    break
    if not suspects:
        return
    usual_path = [f"set search_path = {auditor.members.search_path}"]
    with _installed(auditor, auditor.creation(), usual_path) as usual:
        wanted = [usual.ask(survey, it.call) for survey, it in suspects]
    with _installed(auditor, setup, path) as there:
        for (survey, (call, _)), want in zip(suspects, wanted, strict=True):
            have = there.ask(survey, call)
            if _is_worse(have, want, call, ODD_SCHEMA in bodies[survey.callee.label]):
                script = [*setup, *path, *call.script(there.spelling)]
                if not have.error:
                    have.values = [f"{have.value or 'no rows'}, where a usual install gives {want.value}"]
                yield Broken(survey, Replayed(script, [*(Answer() for _ in script[1:]), have]))


@contextmanager
def _installed(auditor: Auditor, setup: list[str], path: list[str]) -> Iterator[_Session]:
    with auditor.new_database(auditor.empty) as first:
        for sql in (*setup, LET_USER_IN):
            first.run(sql, auditor.empty.timeout or 300)
        first.renew()
        members = Members.read(first.database, auditor.extension.name)
        caller = Caller(first.database, path)
        try:
            yield _Session(caller, members, members.spelling)
        finally:
            caller.renew()


def _is_worse(have: Answer, want: Answer, call: RoutineCall, names_schema: bool) -> bool:
    words = [it.source.strip("'") for it in call.arguments if isinstance(it, Constant)]
    if not have.error:  # '@extschema@' in a string has the name with its quotes, and so matches no schema
        is_lost = have.value in _EMPTY and want.value not in _EMPTY and "public" not in words
        return names_schema and is_lost and call.callee.volatility != "v"
    if CANCELLED in (have.sqlstate, want.sqlstate) or any(f'"{it}"' in have.error for it in words):
        return False  # what an argument names is for the caller to qualify
    return have.sqlstate in _NOT_FOUND - {want.sqlstate} if want.error else True
