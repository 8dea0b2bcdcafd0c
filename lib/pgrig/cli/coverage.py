"""The `coverage` pipeline: plan, run with probes, measure, report."""

from contextlib import closing
from pathlib import Path

from pgrig import report
from pgrig.analysis.coverage.measure import measure
from pgrig.analysis.coverage.trace import tracing
from pgrig.cli.testing import Running, open_server, run_plan, trace_plan
from pgrig.errors import PgrigError
from pgrig.files import blank_reports
from pgrig.project import Project
from pgrig.report.coverage import PAGE, summary, write_html
from pgrig.report.findings import of_coverage
from pgrig.report.lcov import write_lcov
from pgrig.report.terminal import Terminal
from pgrig.results import exit_status
from pgrig.run.plan import Selection, Target, make_plan


def run_coverage(
    project: Project,
    target: Target,
    selection: Selection,
    running: Running,
    *,
    lcov: Path | None,
    html: Path | None,
    fail_under: float | None,
) -> int:
    terminal = Terminal()
    blank_reports(lcov, html / PAGE if html else None)
    plan = make_plan(project, target, selection)
    with tracing(plan.subject) as tracer, closing(open_server(plan, running, terminal)) as server:
        results = run_plan(plan, server, running, terminal)
        traces = trace_plan(plan, tracer, server, running)
        coverage = measure(tracer, traces.values())
    terminal.say("")
    passed = {result.name for result in results if not result.failed}
    if disturbed := sorted(name for trace in traces.values() for name in trace.failed if name in passed):
        terminal.say(
            f"They pass, but fail with probes: {', '.join(disturbed)}",
            "If one stopped early, what it runs after that point is counted as missed.",
            "",
        )
    if len(traces) < len(plan.cases):
        terminal.say(f"Only {plan.subject.build.name} is measured, and only by its own tests.", "")
    terminal.say(*summary(coverage))
    report.record(*of_coverage(coverage, fail_under))
    if lcov:
        write_lcov(lcov, coverage)
    if html:
        write_html(html, coverage, plan.subject.build.name)
    if fail_under and not coverage.lines.whole:
        raise PgrigError("--fail-under has nothing to judge: no SQL or PL/pgSQL line can be measured")
    if fail_under and coverage.lines.below(fail_under):
        terminal.say(f"FAIL  line coverage is under {fail_under:g}%")
        return 1
    return exit_status(results)
