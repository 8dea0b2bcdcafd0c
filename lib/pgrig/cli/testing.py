"""The `test` pipeline: plan, run, report."""

import shlex
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

from pgrig import report
from pgrig.cases.base import Context
from pgrig.cases.generated import with_totals
from pgrig.files import blank_reports
from pgrig.project import Project
from pgrig.report.redact import hide
from pgrig.report.terminal import Terminal
from pgrig.results import Result, exit_status
from pgrig.run.history import load_durations, save_durations
from pgrig.run.plan import Plan, Selection, Target, make_plan
from pgrig.run.schedule import default_jobs, run_cases
from pgrig.servers import Server
from pgrig.servers.throwaway import Throwaway

if TYPE_CHECKING:
    from pgrig.analysis.coverage.trace import Trace, Tracer


@dataclass(frozen=True)
class Running:
    jobs: int | None = None
    timeout: float | None = None
    verbose: bool = False
    fail_fast: bool = False
    keep: bool = False
    accept: bool = False
    external: bool = False


@dataclass(frozen=True)
class Reports:
    junit: Path | None = None
    json: Path | None = None


def list_tests(project: Project, target: Target, selection: Selection) -> int:
    Terminal().say(*make_plan(project, target, selection).names)
    return 0


def run_tests(
    project: Project, target: Target, selection: Selection, running: Running, reports: Reports
) -> int:
    terminal = Terminal(verbose=running.verbose)
    blank_reports(reports.junit, reports.json)
    plan = make_plan(project, target, selection)
    check_count(plan, target, selection)
    with closing(open_server(plan, running, terminal, target.pg)) as server:
        results = run_plan(plan, server, running, terminal)
    write_reports(plan, results, reports, server)
    return exit_status(results)


def check_count(plan: Plan, target: Target, selection: Selection) -> None:
    """A complete run must find as many tests as `expected-tests` says, so that none is lost unnoticed."""
    project = plan.subject.project
    expected, found = project.config.expected_tests, len(plan.names)
    complete = selection == Selection() and not target.impl and not target.design
    if complete and expected not in (None, found):
        if report.open_folder:
            report.open_folder.add_tests(plan.names)
        raise project.error(
            f"expected-tests is {expected}, but the suite has {found}; "
            "compare with `pgrig test --list`, and change the number if the difference is meant"
        )


def open_server(
    plan: Plan, running: Running, terminal: Terminal, major: int | None = None, *, once: bool = True
) -> Server:
    """`once` says that each case is to run only once."""
    build = plan.subject.build
    if running.external:
        from pgrig.servers.external import External

        server = External(build, terminal.say, major, running.timeout or plan.subject.project.config.timeout)
        hide(server.password)
        return server
    terminal.say(f"{build.name} on Postgres {build.installation.version}")
    return Throwaway(once=once and len(plan.cases) == 1)


def run_plan(plan: Plan, server: Server, running: Running, terminal: Terminal) -> list[Result]:
    """Run the cases, printing each result and then the summary."""
    project, folder = plan.subject.project, report.open_folder
    if folder:
        folder.results.clear()  # of --watch's run before this one
        folder.add_tests([*plan.names, *(result.name for result in plan.left_out)])
        folder.add_build(plan.subject.build)
        folder.versions["postgres"] = _postgres_version(plan, server)
        folder.add_files(path for case in plan.cases for path in case.members.values() if path)
        folder.versions |= {name: it.image for name, it in project.config.services.items() if it.image}
    context = Context(
        plan.subject, server, running.timeout or project.config.timeout, running.verbose, running.accept
    )
    if running.keep and plan.cases:
        from pgrig.run.keep import Keep

        context = replace(context, inspect=Keep(project, plan.names[-1]))
    jobs = running.jobs or default_jobs()
    ordered = jobs > 1 and len(plan.cases) > jobs
    results = []
    with ExitStack() as services, terminal.tracking(len(plan.names)) as progress:
        if project.config.services:
            from pgrig.run.services import serving

            keep_log = folder.add_log if folder else None
            context = replace(context, env=services.enter_context(serving(plan, context, keep_log)))
        outcomes = run_cases(
            plan.cases,
            context,
            jobs=jobs,
            fail_fast=running.fail_fast,
            durations=load_durations(project) if ordered else None,
            on_start=progress.started,
            on_result=progress.finished,
        )
        for result in with_totals(outcomes, plan.cases):
            if result.failed:
                words = [
                    "pgrig",
                    "test",
                    result.name,
                    *plan.flags,
                    *([] if running.external else ["--keep"]),
                ]
                result.rerun = result.rerun or shlex.join(words)
            terminal.result(result)
            results.append(result)
    for result in plan.left_out:
        terminal.result(result)
    if ordered:
        save_durations(project, results)
    terminal.summary(results + plan.left_out)
    if any(result.connect for result in results) and not running.external:
        terminal.say("Kept servers run until `pgrig cluster.clean`, or the next --keep.")
    return results + plan.left_out


def trace_plan(plan: Plan, tracer: "Tracer", server: Server, running: Running) -> "dict[str, Trace]":
    """Run the cases a second time, with probes."""
    from pgrig.run.services import serving

    context = Context(plan.subject, server, running.timeout or plan.subject.project.config.timeout)
    with serving(plan, context) as env:
        return tracer.trace(plan.cases, replace(context, env=env), running.jobs or default_jobs())


def write_reports(plan: Plan, results: list[Result], reports: Reports, server: Server | None = None) -> None:
    build = plan.subject.build
    if reports.junit:
        from pgrig.report.junit import write_junit

        write_junit(reports.junit, results, build.name)
    if reports.json:
        from pgrig.report.json import write_json

        write_json(reports.json, results, _postgres_version(plan, server))


def _postgres_version(plan: Plan, server: Server | None) -> str:
    """An external server has its own; pgrig's are of the Build's installation."""
    return getattr(server, "version", plan.subject.build.installation.version)
