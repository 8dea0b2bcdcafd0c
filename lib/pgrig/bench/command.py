"""`bench`: choose the builds, run the phases, store the run. And `bench-report`."""

import os
import platform
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path

import psycopg

from pgrig.bench import baselines, equivalence
from pgrig.bench.budgets import Budgets, read_budgets
from pgrig.bench.contender import CLIENT_ROLE, Contender, contender, known_designs, revision, rival
from pgrig.bench.folder import BenchFolder, checked_name
from pgrig.bench.options import BenchOptions, BenchReportOptions
from pgrig.bench.outcomes import RunResult, with_failures
from pgrig.bench.pgbench import WorkloadScript
from pgrig.bench.phases import Method, Phases, missing_for
from pgrig.bench.record import Budget, Run
from pgrig.bench.testbed import Testbed
from pgrig.errors import PgrigError, ServerError, locate
from pgrig.files import require_replaceable
from pgrig.project import Project
from pgrig.recorder import Recorder
from pgrig.redact import redacted
from pgrig.results import Cause, Result, Status
from pgrig.run.suite import open_server

# A test cluster's small cache and frequent checkpoints would be what gets measured.
_SETTINGS = {"shared_buffers": "512MB", "max_wal_size": "2GB", "checkpoint_timeout": "1d"}


def benchmark(options: BenchOptions, recorder: Recorder) -> Iterator[Result]:
    started, project = time.monotonic(), Project.find(options.root)
    suite = BenchFolder.load(project.root)
    only = [name for it in options.only for name in it.split(",") if name]
    tolerance = suite.config.tolerance if options.tolerance is None else options.tolerance
    repeats = options.repeats or suite.config.repeats
    method = Method(suite.select(only), options.clients, repeats, tolerance / 100, options.check)
    budgets = _budgets(project, suite)
    ours = contender(project, suite, options.target)
    run = _new_run(project, suite, options, ours)
    peers = equivalence.peers(run, baselines.load_all(suite.baselines))
    runnable = _runnable(suite, ours.design, method.selected)
    if options.check:
        _require_a_budget(suite, budgets, run, runnable)
    # Beside another build, the figures come from shorter turns than a baseline's.
    if is_baseline := not (options.no_baseline or only or options.against):
        require_replaceable(suite.page)
        require_replaceable(suite.results / run.views_file)
    recorder.add_names([name for name in suite.workloads if name in method.selected])
    try:
        with ExitStack() as stack:
            theirs = None
            if options.against:
                other = stack.enter_context(
                    rival(project, suite, options.target, ours.design, options.against)
                )
                run.against = other.label
                if not runnable & _runnable(suite, other.design, method.selected):
                    raise PgrigError(
                        f"design {ours.design} and {other.label} have no chosen workload in common"
                    )
                theirs = stack.enter_context(_testbed(suite, run, other, options, recorder))
            testbed = stack.enter_context(_testbed(suite, run, ours, options, recorder))
            run.postgres = str(testbed.owner.info.parameter_status("server_version")).split()[0]
            run.major = testbed.owner.info.server_version // 10000
            against = f", against {run.against}" if run.against else ""
            recorder.say(f"{run.name}: {run.subject} on Postgres {run.postgres}{against}")
            yield from Phases(run, method, budgets, peers, recorder, testbed, theirs).results()
    except psycopg.Error as error:
        if not run.workloads or not run.workloads[-1].error:
            raise ServerError(f"the benchmark's own session failed: {error}") from None
        run.faults.append(f"the server did not outlive {run.workloads[-1].name}")
    run.seconds = round(time.monotonic() - started, 1)
    baseline = _store(run, suite, as_baseline=is_baseline and run.is_valid)
    result = RunResult(run.name, Status.PASS, run=run, folder=suite, baseline=baseline)
    yield with_failures(result, run.faults, Cause.DIFFERENCE)


def stored_runs(options: BenchReportOptions, recorder: Recorder) -> Iterator[Result]:
    suite = BenchFolder.load(Project.find(options.root).root)
    if not (runs := baselines.load_all(suite.baselines)):
        raise PgrigError(f"{locate(suite.baselines)} has no baseline; a complete `pgrig bench` writes one")
    return (RunResult(run.name, Status.PASS, run=run, folder=suite) for run in runs)


def _store(run: Run, suite: BenchFolder, *, as_baseline: bool) -> Path | None:
    """What the server and pgbench said may quote a secret, and is redacted first."""
    run.faults = redacted(run.faults)
    for workload in run.workloads:
        workload.error = redacted(workload.error)
        for plan in workload.plans:
            plan.text = redacted(plan.text)
    if (path := suite.results / f"{run.stem}.json").exists():
        baselines.load(path)  # raises unless it is a run of the same second
    baselines.write(run, path)
    return baselines.save(run, suite.baselines) if as_baseline else None


def _budgets(project: Project, suite: BenchFolder) -> Budgets:
    scales = [
        suite.budget_key(scale, shape) for scale in suite.config.scales for shape in suite.config.shapes
    ]
    path = suite.file("", "budgets.tsv")
    if not path:
        return Budgets()
    return read_budgets(path, scales=scales, workloads=suite.workloads, designs=known_designs(project, suite))


def _require_a_budget(suite: BenchFolder, budgets: Budgets, run: Run, workloads: set[str]) -> None:
    key = suite.budget_key(run.scale, run.shape)
    if all(budgets.find(key, name, run.design) in (None, Budget()) for name in workloads):
        raise PgrigError(
            f"--check has nothing to judge: no budget applies to {', '.join(sorted(workloads))} "
            f"at scale {key} for design {run.design}; add one to {locate(suite.folder / 'budgets.tsv')}"
        )


def _new_run(project: Project, suite: BenchFolder, options: BenchOptions, ours: Contender) -> Run:
    scale = options.scale or next(iter(suite.config.scales))
    shape = options.shape or next(iter(suite.config.shapes))
    installation = ours.build.installation
    return Run(
        subject=ours.build.name,
        postgres=installation.version,
        major=installation.major,
        environment=checked_name("BENCH_ENVIRONMENT", os.environ.get("BENCH_ENVIRONMENT") or "local"),
        host=os.environ.get("BENCH_HOST")
        or f"{platform.system()} {platform.machine()}, {os.cpu_count()} CPUs",
        design=checked_name("the design", ours.design),
        scale=scale,
        shape=shape,
        tag=options.tag and checked_name("--tag", options.tag),
        started=datetime.now(UTC).replace(microsecond=0),
        revision=revision(project.root),
        data=suite.data_digest(scale, shape),
        duration=options.duration or suite.config.duration,
    )


def _runnable(suite: BenchFolder, design: str, selected: set[str]) -> set[str]:
    """The chosen workloads that a design has. Each is read now, rather than after a long seed."""
    phases = [phase for phase in suite.config.phase if not missing_for(suite, design, phase)]
    paths = {name: suite.workload(design, name) for phase in phases for name in phase.all_workloads}
    found = {name for name, path in paths.items() if path and name in selected and WorkloadScript.read(path)}
    if not found:
        raise PgrigError(f"design {design} has no files for {', '.join(sorted(selected))}")
    return found


@contextmanager
def _testbed(
    suite: BenchFolder, run: Run, who: Contender, options: BenchOptions, recorder: Recorder
) -> Iterator[Testbed]:
    """A Testbed whose server keeps its data on disk, where a large data set has room."""
    build = (
        who.build if options.external else replace(who.build, settings={**_SETTINGS, **who.build.settings})
    )
    with (
        open_server(build, options.target, recorder, once=True, on_disk=True) as server,
        server.lend(build) as database,
        closing(database.connect()) as owner,
    ):
        role = suite.config.role or CLIENT_ROLE
        yield Testbed(suite, who.design, role, suite.variables(run.scale, run.shape), database, owner)
