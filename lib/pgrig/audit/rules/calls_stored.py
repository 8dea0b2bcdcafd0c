"""A C function takes a value from a table, where it is packed or compressed, as it takes a constant."""

from collections.abc import Iterator
from functools import partial

from pgrig.audit.auditor import Auditor
from pgrig.audit.defects import Defect, Outcome, Trial, Untested, each_of
from pgrig.audit.replaying import Replayed
from pgrig.calls.caller import CANCELLED, Caller
from pgrig.calls.members import DataType
from pgrig.calls.survey import CallLog
from pgrig.calls.values import RoutineCall, printed

_CURE = "read the argument with a macro that detoasts, such as PG_GETARG_TEXT_PP, and then VARDATA_ANY"


def trials(auditor: Auditor) -> list[Trial]:
    surveys = [it for it in auditor.surveys if it.callee.language == "c" and _calls(it)]
    return each_of(surveys, "no C function takes a value of varying length", partial(_check, auditor))


def _calls(survey: CallLog) -> list[RoutineCall]:
    calls = [
        it.call
        for it in survey.successes
        if it.call.is_plain and all(_fits_a_column(value.type) for value in it.call.arguments)
        if any(value.type.has_varying_length for value in it.call.arguments)
    ]
    return [*[it for it in calls if not it.is_long][:1], *[it for it in calls if it.is_long][:2]]


def _fits_a_column(kind: DataType) -> bool:
    return kind.kind != "p" and kind.builtin != "_cstring"


def _check(auditor: Auditor, survey: CallLog, caller: Caller) -> Iterator[Outcome]:
    caller.become(survey.role)
    calls, refusals = _calls(survey), []
    for call in calls:
        columns = [f"c{n + 1}" for n in range(len(call.arguments))]
        listed = ", ".join(f"{it.sql()} as {name}" for it, name in zip(call.arguments, columns, strict=True))
        table, stored = f"create temp table t as select {listed}", call.applied_to(columns)
        with caller.transaction():
            if error := caller.do(table).error:
                refusals.append(error)
                continue
            have = caller.ask(f"select {printed(stored)} from t limit 1")
            want = caller.ask(f"select {printed(call.sql())} limit 1")
        if (
            survey.callee.volatility == "i"
            and have != want
            and CANCELLED not in (have.sqlstate, want.sqlstate)
        ):
            constant = f"select {call.sql()}"
            if shown := auditor.show(
                [table, constant, constant, f"select {stored} from t"], _differ, survey.role
            ):
                del shown.script[-2], shown.answers[-2]
                yield Defect.of(
                    survey.callee, "gives another result for a stored value", shown.lines(), _CURE
                )
                return
    if len(refusals) == len(calls):
        yield Untested(survey.callee.label, f"its arguments could not be stored: {refusals[0]}")


def _differ(replayed: Replayed) -> bool:
    """The constant is asked twice, since a result that varies anyway is for labels/immutable to find."""
    answers = replayed.selected
    return len(answers) == 3 and answers[0] == answers[1] != answers[2]
