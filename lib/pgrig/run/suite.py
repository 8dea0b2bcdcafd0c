"""Running a plan's cases for their verdicts: on a server, beside their services."""

from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace
from pathlib import Path

from pgrig import processors
from pgrig.cases.base import Context
from pgrig.cases.spec.generated import with_totals
from pgrig.extension.build import Build
from pgrig.recorder import Recorder
from pgrig.results import Result
from pgrig.run.history import load_durations, save_durations
from pgrig.run.options import SuiteOptions, Target
from pgrig.run.plan import Plan
from pgrig.run.schedule import run_cases
from pgrig.servers import Server
from pgrig.servers.standby import Standby
from pgrig.servers.throwaway import Throwaway


def open_server(
    build: Build,
    target: Target,
    recorder: Recorder,
    *,
    once: bool = False,
    on_disk: bool = False,
    standby: Standby | None = None,
) -> closing[Server]:
    """The Server that a Target asks for. The Recorder learns what is to be tested on it."""
    recorder.add_inputs(
        (step.source for step in build.steps if isinstance(step.source, Path)), build.contents
    )
    if target.external:
        from pgrig.servers.external import External

        return closing(External(build, recorder, target.pg))
    recorder.begin(build.name, build.installation.version)
    return closing(Throwaway(recorder, once=once, on_disk=on_disk, standby=standby))


@contextmanager
def context_for(
    plan: Plan,
    options: SuiteOptions,
    recorder: Recorder,
    *,
    once: bool = False,
    standby: Standby | None = None,
) -> Iterator[Context]:
    """Open the server and services for a plan. `once` says that each case is to run only once."""
    subject, config = plan.subject, plan.subject.project.config
    timeout = options.timeout or config.timeout
    build = replace(subject.build, timeout=timeout)
    with ExitStack() as stack:
        server = stack.enter_context(
            open_server(build, options.target, recorder, once=once and len(plan.cases) == 1, standby=standby)
        )
        if subject.extension:
            recorder.add_warnings(subject.extension.warnings)
        context = Context(subject, server, timeout, options.jobs or processors.count(), recorder)
        if config.services:
            from pgrig.run.services import serving

            context = replace(context, env=stack.enter_context(serving(plan.names, context)))
        yield context


def verdicts(plan: Plan, context: Context, *, fail_fast: bool = False) -> Iterator[Result]:
    """The Result of each case, with the command that runs it again if it failed."""
    recorder, project = context.recorder, context.project
    recorder.add_names([*plan.names, *(result.name for result in plan.left_out)])
    recorder.add_inputs(path for case in plan.cases for path in case.members.values() if path)
    worth_ordering = 1 < context.workers < len(plan.cases)
    durations = load_durations(project) if worth_ordering else {}
    cases = {name: case for case in plan.cases for name in case.members}
    for result in with_totals(
        run_cases(plan.cases, context, fail_fast=fail_fast, durations=dict(durations)), plan.cases
    ):
        if result.failed:
            result.rerun = cases[result.name].rerun(result.name, plan.flags)
        if result.seconds:
            durations[result.name] = result.seconds
        yield result
    if worth_ordering:
        save_durations(project, durations)
    yield from plan.left_out
