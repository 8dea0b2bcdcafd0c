"""`coverage`: run the tests for their verdicts, and again with probes to measure them."""

from collections.abc import Iterator

from pgrig.coverage.counts import Coverage, measure
from pgrig.coverage.options import CoverageOptions
from pgrig.coverage.trace import tracing
from pgrig.errors import PgrigError, locate
from pgrig.project import Project
from pgrig.recorder import Recorder
from pgrig.results import Cause, Check, Result, Status
from pgrig.run.plan import make_plan
from pgrig.run.suite import context_for, verdicts


class Gap(Result):
    """A routine that did not run whole, or that cannot be measured."""


class CoverageTotal(Result, kw_only=True):
    coverage: Coverage


def measure_coverage(options: CoverageOptions, recorder: Recorder) -> Iterator[Result]:
    plan = make_plan(Project.find(options.root), options.target, options.selection)
    with tracing(plan.subject) as tracer, context_for(plan, options, recorder) as context:
        passed = set()
        for result in verdicts(plan, context):
            if not result.failed:
                passed.add(result.name)
            yield result
        traces = tracer.trace(plan.cases, context)
        coverage = measure(tracer, traces.values())
    is_low = coverage.lines.below(options.fail_under)
    yield from _gaps(coverage, Status.FAIL if is_low else Status.XFAIL)
    shares = f"lines {coverage.lines}, branches {coverage.branches}, functions {coverage.calls}"
    total = CoverageTotal("coverage", Status.PASS, reason=shares, coverage=coverage)
    if disturbed := sorted(name for trace in traces.values() for name in trace.failed if name in passed):
        total.notices += [
            f"They pass, but fail with probes: {', '.join(disturbed)}",
            "If one stopped early, what it runs after that point is counted as missed.",
        ]
    if len(traces) < len(plan.cases):
        total.notices.append(f"Only {plan.subject.build.name} is measured, and only by its own tests.")
    if is_low:
        total.fail(f"line coverage is under {options.fail_under:g}%", [shares], cause=Cause.THRESHOLD)
    yield total
    if options.fail_under and not coverage.lines.whole:
        raise PgrigError("--fail-under has nothing to judge: no SQL or PL/pgSQL line can be measured")


def _gaps(coverage: Coverage, status: Status) -> Iterator[Gap]:
    for routine in coverage.routines:
        if missed := routine.gaps:
            path = locate(routine.place.path)
            check = Check(missed, status, path, routine.place.line, cause=Cause.THRESHOLD)
            yield Gap(f"coverage of {routine.signature}", status, 0, path, "GAP", missed, checks=[check])
    for signature, reason in coverage.unmeasured.items():
        yield Gap(f"coverage of {signature}", Status.SKIP, reason=f"not measured: {reason}")
