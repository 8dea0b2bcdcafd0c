"""The `coverage` pipeline: plan, run with probes, measure, report."""

from contextlib import closing
from dataclasses import replace
from pathlib import Path

from pgrig.analysis.coverage.measure import measure
from pgrig.analysis.coverage.trace import tracing
from pgrig.cli.testing import Running, open_server, run_plan
from pgrig.errors import PgrigError
from pgrig.files import blank_reports
from pgrig.project import Project
from pgrig.report.coverage import PAGE, summary, write_html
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
        traced = replace(plan, cases=tracer.traced(plan.cases))
        results = run_plan(traced, server, running, terminal)
        coverage = measure(tracer)
    terminal.say("")
    if disturbed := sorted(name for trace in tracer.traces.values() for name in trace.disturbed):
        terminal.say(
            f"Judged by a second run without probes, as they fail with them: {', '.join(disturbed)}",
            "If one stopped early, what it runs after that point is counted as missed.",
            "",
        )
    terminal.say(*summary(coverage))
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
