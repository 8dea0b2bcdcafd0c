"""A whole benchmark: choose the builds, start their servers, run the phases."""

import os
import platform
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime

import psycopg

from pgrig.bench import baselines, equivalence
from pgrig.bench.budgets import Budgets, read_budgets
from pgrig.bench.contender import CLIENT_ROLE, Contender, contender, known_designs, revision, rival
from pgrig.bench.pgbench import WorkloadScript
from pgrig.bench.phases import Method, Observer, Phases, missing_for
from pgrig.bench.record import Budget, Run
from pgrig.report.bench import files
from pgrig.bench.folder import Suite, checked_name
from pgrig.bench.testbed import Testbed
from pgrig.errors import PgrigError, ServerError, locate
from pgrig.extension.build import Build
from pgrig.postgres.database import Database
from pgrig.project import Project
from pgrig.run.plan import Target
from pgrig.servers.template import new_cluster

Lender = Callable[[Build], AbstractContextManager[Database]]

# A test cluster's small cache and frequent checkpoints would be what gets measured.
_SETTINGS = {"shared_buffers": "512MB", "max_wal_size": "2GB", "checkpoint_timeout": "1d"}


@dataclass(frozen=True)
class Request:
    """The command line. What is None comes from bench.toml."""

    target: Target
    scale: str | None = None
    shape: str | None = None
    only: list[str] = field(default_factory=list)
    tag: str | None = None
    against: str | None = None
    clients: int | None = None
    duration: float | None = None
    repeats: int | None = None
    tolerance: float | None = None
    check: bool = False
    baseline: bool = True

    @property
    def makes_baseline(self) -> bool:
        """Beside another build, the figures come from shorter turns than a baseline's."""
        return self.baseline and not self.only and not self.against


@contextmanager
def throwaway(build: Build) -> Iterator[Database]:
    """On disk, where a large data set has room."""
    with new_cluster(replace(build, settings={**_SETTINGS, **build.settings}), on_disk=True) as cluster:
        yield cluster.database()


def benchmark(
    project: Project, suite: Suite, request: Request, observer: Observer, lend: Lender = throwaway
) -> Run:
    started = time.monotonic()
    config = suite.config
    tolerance = config.tolerance if request.tolerance is None else request.tolerance
    method = Method(
        suite.select(request.only), request.clients, request.repeats or config.repeats, tolerance / 100
    )
    budgets = _budgets(project, suite)
    ours = contender(project, suite, request.target)
    run = _new_run(project, suite, request, ours)
    peers = equivalence.peers(run, baselines.load_all(suite.baselines))
    runnable = _runnable(suite, ours.design, method.selected)
    if request.check:
        _require_a_budget(suite, budgets, run, runnable)
    if request.makes_baseline:
        files.require_room(suite, run)
    try:
        with ExitStack() as stack:
            other = None
            if request.against:
                other = stack.enter_context(
                    rival(project, suite, request.target, ours.design, request.against)
                )
                run.against = other.label
                if not runnable & _runnable(suite, other.design, method.selected):
                    raise PgrigError(
                        f"design {ours.design} and {other.label} have no chosen workload in common"
                    )
            testbed = stack.enter_context(_testbed(suite, run, ours, lend))
            theirs = stack.enter_context(_testbed(suite, run, other, lend)) if other else None
            run.postgres = str(testbed.owner.info.parameter_status("server_version")).split()[0]
            run.major = testbed.owner.info.server_version // 10000
            observer.start(run)
            Phases(run, method, budgets, peers, observer, testbed, theirs).go()
    except psycopg.Error as error:
        if not run.workloads or not run.workloads[-1].error:
            raise ServerError(f"the benchmark's own session failed: {error}") from None
        run.faults.append(f"the server did not outlive {run.workloads[-1].name}")
    run.seconds = round(time.monotonic() - started, 1)
    return run


def _budgets(project: Project, suite: Suite) -> Budgets:
    scales = [
        suite.budget_key(scale, shape) for scale in suite.config.scales for shape in suite.config.shapes
    ]
    path = suite.file("", "budgets.tsv")
    if not path:
        return Budgets()
    return read_budgets(path, scales=scales, workloads=suite.workloads, designs=known_designs(project, suite))


def _require_a_budget(suite: Suite, budgets: Budgets, run: Run, workloads: set[str]) -> None:
    key = suite.budget_key(run.scale, run.shape)
    if all(budgets.find(key, name, run.design) in (None, Budget()) for name in workloads):
        raise PgrigError(
            f"--check has nothing to judge: no budget applies to {', '.join(sorted(workloads))} "
            f"at scale {key} for design {run.design}; add one to {locate(suite.folder / 'budgets.tsv')}"
        )


def _new_run(project: Project, suite: Suite, request: Request, ours: Contender) -> Run:
    scale = request.scale or next(iter(suite.config.scales))
    shape = request.shape or next(iter(suite.config.shapes))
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
        tag=request.tag and checked_name("--tag", request.tag),
        started=datetime.now(UTC).replace(microsecond=0),
        revision=revision(project.root),
        data=suite.data_digest(scale, shape),
        duration=request.duration or suite.config.duration,
    )


def _runnable(suite: Suite, design: str, selected: set[str]) -> set[str]:
    """The chosen workloads that a design has. Each is read now, rather than after a long seed."""
    phases = [phase for phase in suite.config.phase if not missing_for(suite, design, phase)]
    paths = {name: suite.workload(design, name) for phase in phases for name in phase.all_workloads}
    found = {name for name, path in paths.items() if path and name in selected and WorkloadScript.read(path)}
    if not found:
        raise PgrigError(f"design {design} has no files for {', '.join(sorted(selected))}")
    return found


@contextmanager
def _testbed(suite: Suite, run: Run, who: Contender, lend: Lender) -> Iterator[Testbed]:
    with lend(who.build) as database, closing(database.connect()) as owner:
        role = suite.config.role or CLIENT_ROLE
        yield Testbed(suite, who.design, role, suite.variables(run.scale, run.shape), database, owner)
