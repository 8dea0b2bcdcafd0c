"""From a workload's script to its figures, alone or in turns with another build."""

import math
import statistics
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from pathlib import Path

from pgrig.bench import stats
from pgrig.bench.folder import PhaseConfig
from pgrig.bench.histogram import Histogram
from pgrig.bench.logs import Sample
from pgrig.bench.pgbench import Pgbench, WorkloadError, WorkloadScript
from pgrig.bench.plans import EXPLAINING, Collector
from pgrig.bench.record import PERCENTILES, Comparison, Figures, QueryPlan
from pgrig.bench.testbed import Testbed
from pgrig.errors import locate

_PROBE_TRANSACTIONS = 20
_FEWEST_PAIRS, _MOST_PAIRS = 20, 120
_MOST_PER_CLIENT = 1_000_000  # in one pgbench run, which bounds its logs


@dataclass(frozen=True)
class Pace:
    clients: int
    duration: float
    repeats: int


@dataclass
class Series:
    """The pgbench runs of one workload on one testbed."""

    testbed: Testbed
    phase: PhaseConfig
    pgbench: Pgbench
    clients: int
    writes: bool
    buffers: float = 0
    rate: float = 0  # transactions a second for each client, as last seen
    plans: list[QueryPlan] = field(default_factory=list)
    samples: list[Sample] = field(default_factory=list)

    @classmethod
    def start(cls, testbed: Testbed, phase: PhaseConfig, path: Path, pace: Pace) -> "Series":
        """Finds out whether the script writes, counts its buffers, and warms the server up."""
        script, config = WorkloadScript.read(path), testbed.suite.config
        settings = {name: str(value) for name, value in phase.settings.items()}
        plain = Pgbench(
            testbed.database, path, script.text, testbed.role, testbed.variables, settings,
            config.protocol, phase.tries, config.timeout,
        )  # fmt: skip
        series = cls(testbed, phase, plain, pace.clients, writes=True)
        if phase.invariant:
            series._probe()
        elif script.has_rollback or any("write" in it.text.lower() for it in script.boundaries):
            series.pgbench = replace(plain, text=script.rolled_back())
            series._probe()
        else:
            # Reads are spared the two round trips of a transaction; the server sees that they are reads.
            series.pgbench = replace(plain, settings=settings | {"default_transaction_read_only": "on"})
            try:
                series._probe()
                series.writes = False
            except WorkloadError as error:
                if "read-only" not in str(error):
                    raise
                series.pgbench = replace(plain, text=script.rolled_back())
                series._probe()
        series.plans = series._explain()
        series._run(series.count_for(min(0.1, pace.duration / 10)), seed=1)
        return series

    def count_for(self, seconds: float) -> int:
        return min(max(3, math.ceil(self.rate * seconds)), _MOST_PER_CLIENT)

    def take(self, each: int) -> None:
        """One more sample. Two builds' nth samples draw the same random values."""
        if self.samples:
            self.samples[-1].leading.clear()  # only the newest is ever paired
        self.samples.append(self._run(each, seed=len(self.samples) + 2))

    def figures(self, repeats: int) -> Figures:
        logged, failed = sum(it.logged for it in self.samples), sum(it.failed for it in self.samples)
        if failed > self.phase.may_fail * logged:
            raise WorkloadError(self._failures(failed, logged))
        size = math.ceil(len(self.samples) / repeats)
        groups = [_merged(self.samples[at : at + size]) for at in range(0, len(self.samples), size)]
        whole = _merged(self.samples)
        return Figures(
            latency_ms={percent: whole.percentile_ms(percent) for percent in PERCENTILES},
            repeats_p50_ms=[group.percentile_ms(50) for group in groups],
            tps=round(
                statistics.harmonic_mean([it.tps for it in self.samples], [it.logged for it in self.samples]),
                1,
            ),
            buffers=self.buffers,
            clients=self.clients,
            transactions=logged,
            failed=failed,
            retried=sum(it.retried for it in self.samples),
        )

    def _explain(self) -> list[QueryPlan]:
        found = Collector()
        explaining = replace(self.pgbench, settings={**self.pgbench.settings, **EXPLAINING})
        try:
            explaining.run(1, 1, seed=1, notices=found.feed)
        except WorkloadError as error:
            return [QueryPlan(f"No plans, which need auto_explain and a superuser: {error}", 0, 0)]
        return found.costliest()

    def _probe(self) -> None:
        """Run one client with fixed random values, so that the count of buffers repeats exactly."""
        before = self.testbed.buffers()
        sample = self._valid(self.pgbench.run(1, _PROBE_TRANSACTIONS, seed=1))
        self.buffers = round((self.testbed.buffers() - before) / _PROBE_TRANSACTIONS, 1)
        self.rate = 1000 / sample.latencies.percentile_ms(50) / self.clients

    def _run(self, each: int, seed: int) -> Sample:
        # Every run has new backends, which must first fill their caches and settle their plans.
        # Postgres plans a statement anew five times; only slow scripts can ignore what that costs.
        warm_up = max(min(each // 5, 50), min(math.ceil(self.rate / 10), 6))
        parallel = self.clients > 1 or any("Workers Planned" in plan.text for plan in self.plans)
        with nullcontext() if parallel else self.testbed.on_one_cpu():
            sample = self._valid(self.pgbench.run(self.clients, each, seed=seed, warm_up=warm_up))
        self.rate = sample.tps / self.clients
        if self.writes:
            self.testbed.sweep()
        return sample

    def _valid(self, sample: Sample) -> Sample:
        if not sample.latencies or (sample.failed and not self.phase.may_fail):
            raise WorkloadError(self._failures(sample.failed, sample.logged))
        return sample

    def _failures(self, failed: int, logged: int) -> str:
        return (
            f"{locate(self.pgbench.path)}: {failed:,} of {logged:,} transactions failed with a deadlock or a "
            "serialization error; the phase's `tries` retries them, and its `may-fail` accepts a share"
        )


def _merged(samples: list[Sample]) -> Histogram:
    merged = Histogram()
    for sample in samples:
        merged.merge(sample.latencies)
    return merged


def repeat(series: Series, pace: Pace) -> None:
    for _ in range(pace.repeats):
        series.take(series.count_for(pace.duration / pace.repeats))


def interleave(ours: Series, theirs: Series, pace: Pace, tolerance: float) -> Comparison:
    """Short turns, each build going first in every other pair, until the noise leaves no doubt."""
    seconds = pace.duration / 2 / _FEWEST_PAIRS
    ratios: list[float] = []
    while True:
        each = min(ours.count_for(seconds), theirs.count_for(seconds))
        order = (ours, theirs) if len(ratios) % 2 else (theirs, ours)
        for series in order:
            series.take(each)
        ratios.append(stats.paired_ratio(ours.samples[-1], theirs.samples[-1]))
        if len(ratios) % _FEWEST_PAIRS == 0:
            comparison = stats.compare(ratios, tolerance)
            # An alarm must outlast a second round, since a burst of load can tilt one.
            confirmed = comparison.verdict != "slower" or len(ratios) > _FEWEST_PAIRS
            if (stats.is_settled(comparison, tolerance) and confirmed) or len(ratios) >= _MOST_PAIRS:
                return comparison
