"""The cases of a green run, with what each can notice and what it costs to ask."""

from dataclasses import dataclass, replace

from pgrig.cases.base import Case, Context
from pgrig.coverage.inputs import Inputs
from pgrig.coverage.probes import SCRIPT_RAN
from pgrig.coverage.served import Served
from pgrig.coverage.sources import Source, rewritten
from pgrig.coverage.trace import Tracer
from pgrig.results import Result
from pgrig.run.schedule import run_cases
from pgrig.sql.edits import Edit, insertion

TIMEOUT_FACTOR = 5
TIMEOUT_GRACE = 4


def patience(seconds: float) -> float:
    """How long something that took `seconds` may take with a mutant, before it is taken to loop."""
    return TIMEOUT_FACTOR * seconds + TIMEOUT_GRACE


@dataclass(frozen=True)
class TracedCase:
    case: Case
    key: str
    seconds: float
    timeout: float
    reach: frozenset[int] | None  # the probes that it meets; None if that is not known
    installs: bool  # it runs the scripts itself, so a change to its database would not last
    ignored: frozenset[str]  # its members that any change to the text of a routine fails


def traced_cases(
    cases: list[Case], green: list[Result], tracer: Tracer, inputs: Inputs, context: Context
) -> list[TracedCase]:
    """Cheapest first. `green` has the results of the cases with no mutant."""
    traces, seconds = tracer.trace(cases, context), {it.name: it.seconds for it in green}
    cases = [case for case in cases if case.name in traces]
    ignored = _reading_source([case for case in cases if traces[case.name].failed], tracer, context)
    found = []
    for case in cases:
        trace = traces[case.name]
        times = [seconds[name] for name in case.members]
        traced = TracedCase(
            case,
            inputs.key(case),
            sum(times),
            patience(max(times)),
            None if trace.failed else frozenset(trace.hits),
            SCRIPT_RAN in trace.hits or bool(trace.failed),
            frozenset(case.members.keys() & ignored),
        )
        if trace.borrowed:
            found.append(traced)
    return sorted(found, key=lambda traced: traced.seconds)


def _reading_source(cases: list[Case], tracer: Tracer, context: Context) -> set[str]:
    """The tests that fail when routines change in text alone. They would seem to catch every mutant."""
    if not cases:
        return set()
    changes: dict[Source, list[Edit]] = {}
    for unit in tracer.probes.units:
        if block := unit.routine.block:
            edit = insertion(block.arms[0].opener.end, " null;")
        else:
            edit = insertion(len(unit.body.script.text), " ")
        changes.setdefault(unit.source, []).append(unit.body.in_script(edit))
    with rewritten(tracer.subject, changes) as subject:
        results = run_cases([Served(it) for it in cases], replace(context, subject=subject))
        return {result.name for result in results if result.failed}
