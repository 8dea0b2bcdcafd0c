"""`coverage`: run the tests for their verdicts, and again with probes to measure them."""

from collections.abc import Iterator
from dataclasses import replace

from pgrig.cases.base import Context
from pgrig.cases.perl import PerlTest
from pgrig.coverage.counts import IN_C, Coverage, measure
from pgrig.coverage.native import counters
from pgrig.coverage.options import CoverageOptions
from pgrig.coverage.trace import Trace, Tracer, tracing
from pgrig.errors import PgrigError, locate
from pgrig.project import Project
from pgrig.recorder import Recorder
from pgrig.results import Cause, Check, Result, Status
from pgrig.run.plan import Plan, make_plan
from pgrig.run.schedule import run_cases
from pgrig.run.suite import context_for, verdicts


class Gap(Result):
    """A routine that did not run whole, or that cannot be measured."""


class CoverageTotal(Result, kw_only=True):
    coverage: Coverage


def measure_coverage(options: CoverageOptions, recorder: Recorder) -> Iterator[Result]:
    plan = make_plan(Project.find(options.root), options.target, options.selection)
    policies = bool(plan.subject.build.migrations)
    with tracing(plan.subject, policies=policies) as tracer, context_for(plan, options, recorder) as context:
        passed = set()
        for result in verdicts(plan, context):
            if not result.failed:
                passed.add(result.name)
            yield result
        traces, coverage = _measure(plan, tracer, context)
    is_low = coverage.lines.below(options.fail_under)
    yield from _gaps(coverage, Status.FAIL if is_low else Status.XFAIL)
    shares = f"lines {coverage.lines}, branches {coverage.branches}, functions {coverage.calls}"
    total = CoverageTotal("coverage", Status.PASS, reason=shares, coverage=coverage)
    if disturbed := sorted(name for trace in traces.values() for name in trace.failed if name in passed):
        total.notices += [
            f"They pass, but fail with probes: {', '.join(disturbed)}",
            "If one stopped early, what it runs after that point is counted as missed.",
        ]
    if perl := sum(isinstance(case, PerlTest) for case in plan.cases):
        total.notices.append("What Perl tests run is counted in C, but not in SQL.")
    if len(traces) + perl < len(plan.cases):
        total.notices.append(f"Only {plan.subject.build.name} is measured, and only by its own tests.")
    if is_low:
        total.fail(f"line coverage is under {options.fail_under:g}%", [shares], cause=Cause.THRESHOLD)
    yield total
    if options.fail_under and not coverage.lines.whole:
        raise PgrigError("--fail-under has nothing to judge: no SQL, PL/pgSQL or C line can be measured")


def _measure(plan: Plan, tracer: Tracer, context: Context) -> tuple[dict[str, Trace], Coverage]:
    with counters(plan.subject) as native:
        if native:
            tracer.probed = native.counting(tracer.probed)
        traces = tracer.trace(plan.cases, context)
        coverage = measure(tracer, traces.values())
        if not native:
            return traces, coverage
        untraced = [case for case in plan.cases if isinstance(case, PerlTest)]
        list(run_cases(untraced, replace(context, subject=native.counting(plan.subject))))
        if not (functions := native.functions()):  # the Makefile does not take PGXS's flags
            return traces, coverage
    unmeasured = {name: reason for name, reason in coverage.unmeasured.items() if reason != IN_C}
    return traces, Coverage(coverage.routines + functions, unmeasured)


def _gaps(coverage: Coverage, status: Status) -> Iterator[Gap]:
    for routine in coverage.routines:
        if missed := routine.gaps:
            path = locate(routine.place.path)
            check = Check(missed, status, path, routine.place.line, cause=Cause.THRESHOLD)
            yield Gap(f"coverage of {routine.signature}", status, 0, path, "GAP", missed, checks=[check])
    for signature, reason in coverage.unmeasured.items():
        yield Gap(f"coverage of {signature}", Status.SKIP, reason=f"not measured: {reason}")
