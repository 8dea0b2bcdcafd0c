"""A PARALLEL SAFE function works in a parallel worker, on values from a column."""

from collections.abc import Iterator
from functools import partial

from pgrig.audit.auditor import Auditor
from pgrig.audit.defects import Defect, Outcome, Trial, Untested, each_of
from pgrig.audit.replaying import Replayed
from pgrig.calls.caller import CANCELLED, Answer, Caller
from pgrig.calls.survey import CallLog
from pgrig.calls.values import MOST_ROWS, RoutineCall, is_constant, printed

_CURE = "declare it PARALLEL UNSAFE if it writes, or PARALLEL RESTRICTED if it reads its session's state"
_SECONDS = 3.0


def trials(auditor: Auditor) -> list[Trial]:
    surveys = [it for it in auditor.surveys if it.callee.is_parallel_safe and _calls(it)]
    return each_of(surveys, "no PARALLEL SAFE function could be called", partial(_check, auditor))


def _calls(survey: CallLog) -> list[RoutineCall]:
    whole = (it.call for it in survey.successes if len(it.answer.values) < MOST_ROWS)
    return [it for it in whole if it.is_plain and not it.is_long and all(map(is_constant, it.arguments))]


def _check(auditor: Auditor, survey: CallLog, caller: Caller) -> Iterator[Outcome]:
    caller.become(survey.role)
    name = "debug_parallel_query" if auditor.builder.installation.major >= 16 else "force_parallel_mode"
    force, calls = f"set {name} = on", _calls(survey)
    compares = survey.callee.volatility != "v"

    def is_worse(before: Answer, in_worker: Answer, after: Answer) -> bool:
        if before.error or in_worker.sqlstate == CANCELLED:
            return False
        return bool(in_worker.error) or (compares and before.values == after.values != in_worker.values)

    def is_suspect(query: str) -> bool:
        with caller.transaction():
            before, in_worker = caller.ask(query, _SECONDS), caller.ask(f"{force};{query}", _SECONDS)
            if before.error or in_worker.error or (compares and before.values != in_worker.values):
                return bool(before.error) or is_worse(before, in_worker, caller.ask(query, _SECONDS))
        return False

    def is_wrong(replayed: Replayed) -> bool:
        answers = replayed.selected
        return len(answers) == 2 and is_worse(answers[0], answers[1], answers[0])

    together = " union all ".join(_query(it, printing=True) for it in calls)
    if not str(caller.ask(f"{force};explain {together}").values).startswith("['Gather"):
        yield Untested(survey.callee.label, "Postgres gave its calls to no worker")
    elif is_suspect(together):
        for call in (it for it in calls if is_suspect(_query(it, printing=True))):
            if shown := auditor.show([_query(call), force, _query(call)], is_wrong, survey.role):
                problem = "fails in a worker" if shown.last.error else "gives another result in a worker"
                family = shown.last.error
                yield Defect.of(
                    survey.callee, f"is PARALLEL SAFE, but {problem}", shown.lines(), _CURE, family
                )
                return


def _query(call: RoutineCall, *, printing: bool = False) -> str:
    """A query for a worker to run.

    OFFSET keeps the leader from computing the call as it plans. A bare 0 would keep it from workers.
    """
    columns = [f"c{n + 1}" for n in range(len(call.arguments))]
    inputs = ", ".join(f"{it.sql()} as {name}" for it, name in zip(call.arguments, columns, strict=True))
    result = printed(call.applied_to(columns)) if printing else call.applied_to(columns)
    return f"select {result} from (select {inputs} offset '0') t" if columns else f"select {result}"
