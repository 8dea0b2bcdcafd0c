"""The phases of a run, in order: seed, compact, check what users see, measure."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from pgrig.bench import equivalence, measure
from pgrig.bench.budgets import Budgets
from pgrig.bench.folder import BenchFolder, Equivalence, PhaseConfig
from pgrig.bench.measure import Pace, Series
from pgrig.bench.outcomes import PhaseResult, WorkloadResult, with_failures
from pgrig.bench.pgbench import WorkloadError
from pgrig.bench.record import Phase, Run, Workload
from pgrig.bench.testbed import Testbed
from pgrig.recorder import Recorder
from pgrig.results import Cause, Result, Status

_WRITERS = 4  # one client alone would put no invariant to the test


@dataclass(frozen=True)
class Method:
    selected: set[str]
    clients: int | None
    repeats: int
    tolerance: float
    check: bool  # an excess over a budget is a failure


def missing_for(suite: BenchFolder, design: str, phase: PhaseConfig) -> str | None:
    """Why a design cannot run a phase."""
    if phase.seed and not suite.file(design, phase.seed):
        return f"design {design} has no {phase.seed}"
    if not phase.seed and not any(suite.workload(design, name) for name in phase.all_workloads):
        return f"design {design} has none of its workloads"
    return None


@dataclass
class Phases:
    """Runs the phases of a benchmark, and fills in `run`."""

    run: Run
    method: Method
    budgets: Budgets
    peers: list[Run]
    recorder: Recorder
    ours: Testbed
    theirs: Testbed | None
    _expected: dict[str, equivalence.Views] = field(default_factory=dict)  # by the phase that must match

    @property
    def suite(self) -> BenchFolder:
        return self.ours.suite

    def results(self) -> Iterator[Result]:
        self._doing("setting up")
        for testbed in filter(None, (self.ours, self.theirs)):
            for path in filter(None, (self.suite.file(testbed.design, it) for it in self.suite.config.setup)):
                testbed.load(path)
            if self.suite.config.phase[0].before_seed:
                testbed.compact()
        remaining = set(self.method.selected)
        for config in self.suite.config.phase:
            if not remaining or self.run.faults:
                break
            yield from self._phase(config)
            remaining -= set(config.all_workloads)

    def _doing(self, what: str) -> None:
        self.recorder.progress(len(self.run.workloads), len(self.method.selected), what)

    def _phase(self, config: PhaseConfig) -> Iterator[Result]:
        phase = Phase(config.name, missing_for(self.suite, self.ours.design, config))
        self.run.phases.append(phase)
        theirs = (
            self.theirs if self.theirs and not missing_for(self.suite, self.theirs.design, config) else None
        )
        if phase.skipped:
            if theirs:
                self._seed(theirs, config, Phase(config.name))  # its later phases build on this one
            yield PhaseResult(f"phase {phase.name}", Status.SKIP, reason=phase.skipped, phase=phase)
            return
        yield from self._measure_all(config.before_seed, config, phase, theirs)
        self._doing(f"seeding {config.name}")
        self._seed(self.ours, config, phase)
        if theirs:
            self._seed(theirs, config, Phase(config.name))
        self._doing(f"checking {config.name}")
        self.run.faults += filter(None, self._faults(config, phase, theirs))
        yield PhaseResult(f"phase {phase.name}", Status.PASS, phase=phase)
        if not self.run.faults:
            yield from self._measure_all(config.workloads, config, phase, theirs)

    def _seed(self, testbed: Testbed, config: PhaseConfig, phase: Phase) -> None:
        if config.seed and (path := self.suite.file(testbed.design, config.seed)):
            phase.seed_seconds = testbed.load(path)
        phase.tables = testbed.compact()

    def _question(self, config: PhaseConfig) -> Equivalence | None:
        if not (shared := self.suite.config.equivalence) or config.invariant:
            return None
        return Equivalence(config.rows or shared.rows, config.users or shared.users, shared.become)

    def _faults(self, config: PhaseConfig, phase: Phase, theirs: Testbed | None) -> Iterator[str | None]:
        if config.seed and not any(table.rows for table in phase.tables):
            schemas = " or ".join(self.suite.config.schemas) or "the database"
            yield f"phase {config.name}: {config.seed} left every table in {schemas} empty"
        if not (question := self._question(config)):
            return
        views = phase.views = self.ours.views(question)
        if not any(view.rows for view in views.values()):
            users = ", ".join(views) or "none"
            yield f"the policy of phase {config.name} shows no row to any of these users: {users}"
        for later in self.suite.config.phase:
            asked = self._question(later)
            if (
                asked
                and later.same_as == config.name
                and not missing_for(self.suite, self.ours.design, later)
            ):
                self._expected[later.name] = views if asked == question else self.ours.views(asked)
        if config.name in self._expected:
            yield equivalence.mismatch(
                config.name, views, self._expected[config.name], f"phase {config.same_as}"
            )
        if theirs:
            yield self._compared(config, views, theirs.views(question), str(self.run.against))
        for peer in self.peers:
            for stored in peer.phases:
                if stored.name == config.name and stored.views:
                    yield self._compared(config, views, stored.views, peer.name)

    def _compared(
        self, config: PhaseConfig, ours: equivalence.Views, theirs: equivalence.Views, other: str
    ) -> str | None:
        if other not in self.run.compared_with:
            self.run.compared_with.append(other)
        return equivalence.mismatch(config.name, ours, theirs, other)

    def _measure_all(
        self, names: list[str], config: PhaseConfig, phase: Phase, theirs: Testbed | None
    ) -> Iterator[Result]:
        for name in names:
            if name in self.method.selected:
                self._doing(f"measuring {name}")
                key = self.suite.budget_key(self.run.scale, self.run.shape)
                workload = Workload(name, budget=self.budgets.find(key, name, self.run.design))
                try:
                    self._measure(workload, config, theirs)
                except WorkloadError as error:
                    workload.error = str(error)
                phase.workloads.append(workload)
                result = WorkloadResult(
                    name, Status.SKIP if workload.skipped else Status.PASS, workload=workload
                )
                failures = self.run.failures_of(workload, budgets=self.method.check)
                yield with_failures(result, failures, Cause.ERROR if workload.error else Cause.THRESHOLD)

    def _measure(self, workload: Workload, config: PhaseConfig, theirs: Testbed | None) -> None:
        if not (path := self.suite.workload(self.ours.design, workload.name)):
            workload.skipped = f"design {self.ours.design} has no file for it"
            return
        usual = _WRITERS if config.invariant else self.suite.config.clients
        clients = self.method.clients or config.clients or usual
        pace = Pace(clients, self.run.duration, self.method.repeats)
        series = Series.start(self.ours, config, path, pace)
        workload.plans = series.plans
        if theirs and (their_path := self.suite.workload(theirs.design, workload.name)):
            try:
                other = Series.start(theirs, config, their_path, pace)
            except WorkloadError as error:
                raise WorkloadError(f"in {self.run.against}: {error}") from None
            workload.comparison = measure.interleave(series, other, pace, self.method.tolerance)
        else:
            workload.skipped = (
                f"{self.run.against} cannot run it, so it is not compared" if self.theirs else None
            )
            measure.repeat(series, pace)
        figures = series.figures(pace.repeats)
        if config.invariant:
            if not (invariant := self.suite.file(self.ours.design, config.invariant)):
                raise WorkloadError(
                    f"design {self.ours.design} has no {config.invariant} to check its writers with"
                )
            self.ours.check_invariant(invariant)
        workload.figures = figures
