"""What a run found. This is the stored format, and all that reports are rendered from."""

from collections.abc import Iterator
from datetime import datetime
from typing import Literal

from msgspec import Struct

FORMAT = 1

# The percentiles kept of each latency distribution.
PERCENTILES = (1, 5, 10, 25, 50, 75, 90, 95, 99)

Change = Literal["faster", "same", "unclear", "slower"]


class Comparison(Struct):
    """The median ratio of our latency to the other build's, with its confidence interval."""

    verdict: Change
    ratio: float
    low: float
    high: float
    pairs: int


class Figures(Struct):
    latency_ms: dict[int, float]  # by percentile
    repeats_p50_ms: list[float]
    tps: float
    buffers: float  # of user tables and their indexes, per transaction
    clients: int
    transactions: int
    failed: int
    retried: int

    @property
    def spread(self) -> float:
        """The range of the repeats' medians, as a share of the overall median."""
        return (max(self.repeats_p50_ms) - min(self.repeats_p50_ms)) / self.latency_ms[50]


class Budget(Struct, omit_defaults=True):
    p95_ms: float | None = None
    buffers: float | None = None

    def excesses(self, figures: Figures) -> Iterator[str]:
        if self.p95_ms is not None and figures.latency_ms[95] > self.p95_ms:
            yield f"p95 of {figures.latency_ms[95]:g} ms is over the budget of {self.p95_ms:g} ms"
        if self.buffers is not None and figures.buffers > self.buffers:
            yield f"{figures.buffers:g} buffers are over the budget of {self.buffers:g}"


class QueryPlan(Struct):
    text: str
    calls: int
    total_ms: float


class Workload(Struct, omit_defaults=True):
    """One workload of a stored run: its figures, its error, or why it was skipped."""

    name: str
    figures: Figures | None = None
    error: str | None = None
    skipped: str | None = None
    budget: Budget | None = None
    comparison: Comparison | None = None
    plans: list[QueryPlan] = []

    @property
    def over_budget(self) -> list[str]:
        return list(self.budget.excesses(self.figures)) if self.budget and self.figures else []


class TableSize(Struct):
    name: str
    rows: int
    bytes: int


class View(Struct, frozen=True):
    """What one user sees."""

    rows: int
    digest: str


class Phase(Struct, omit_defaults=True):
    name: str
    skipped: str | None = None
    seed_seconds: float | None = None
    tables: list[TableSize] = []
    views: dict[str, View] = {}  # by user
    workloads: list[Workload] = []


class Earlier(Struct):
    """A run that a later one of the same name replaced."""

    started: datetime
    revision: str | None
    p50_ms: dict[str, float]
    spread: dict[str, float] = {}  # the first release did not keep it


class Run(Struct, kw_only=True):
    format: int = FORMAT
    subject: str
    postgres: str
    major: int
    environment: str
    host: str
    design: str
    scale: str
    shape: str
    tag: str | None
    started: datetime
    revision: str | None
    data: str  # a digest of what makes the shared data: only runs that agree on it are compared
    duration: float  # seconds for each workload
    against: str | None = None
    seconds: float = 0
    compared_with: list[str] = []
    faults: list[str] = []  # what users see is wrong, so no figure can be trusted
    phases: list[Phase] = []
    history: list[Earlier] = []

    @property
    def name(self) -> str:
        parts = (f"pg{self.major}", self.environment, self.design, self.scale, self.shape, self.tag)
        return "-".join(filter(None, parts))

    @property
    def stem(self) -> str:
        return f"{self.name}-{self.started:%Y%m%dT%H%M%S}"

    @property
    def views_file(self) -> str:
        return f"equivalence-{self.scale}-{self.shape}-{self.design}.tsv"

    @property
    def workloads(self) -> list[Workload]:
        return [workload for phase in self.phases for workload in phase.workloads]

    @property
    def figures(self) -> dict[str, Figures]:
        return {workload.name: workload.figures for workload in self.workloads if workload.figures}

    @property
    def summary(self) -> Earlier:
        """What the history keeps of it."""
        figures = self.figures.items()
        medians = {name: it.latency_ms[50] for name, it in figures}
        return Earlier(
            self.started, self.revision, medians, {name: round(it.spread, 3) for name, it in figures}
        )

    @property
    def is_valid(self) -> bool:
        return not self.faults and not any(workload.error for workload in self.workloads)

    def failures(self, *, budgets: bool) -> list[str]:
        found = list(self.faults)
        for workload in self.workloads:
            found += [f"{workload.name}: {it}" for it in self.failures_of(workload, budgets=budgets)]
        return found

    def failures_of(self, workload: Workload, *, budgets: bool) -> list[str]:
        reasons = [workload.error] if workload.error else []
        if budgets:
            reasons += workload.over_budget
        if (change := workload.comparison) and change.verdict == "slower":
            interval = f"{change.low:.2f} to {change.high:.2f}"
            reasons.append(f"takes {change.ratio:.2f} times as long as in {self.against} ({interval})")
        return reasons
