"""Stored runs as one page that needs no script and no other file."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import jinja2

from pgrig.bench.record import Run
from pgrig.files import packaged
from pgrig.report.bench import cells


@dataclass(frozen=True)
class Axis:
    """A logarithmic axis over whole decades, since designs differ by factors."""

    first: int
    last: int

    @classmethod
    def around(cls, values: Sequence[float]) -> "Axis":
        first = math.floor(math.log10(min(values)))
        return cls(first, max(first + 1, math.ceil(math.log10(max(values)))))

    @property
    def ticks(self) -> list[float]:
        return [10.0**power for power in range(self.first, self.last + 1)]

    def share(self, value: float) -> float:
        return round((math.log10(value) - self.first) / (self.last - self.first), 4)


def _groups(runs: Sequence[Run]) -> dict[str, list[Run]]:
    """Runs that differ only in design or tag belong side by side."""
    groups: dict[str, list[Run]] = {}
    for run in sorted(runs, key=lambda run: (run.design, run.tag or "")):
        title = f"{run.scale} · {run.shape} · Postgres {run.major} · {run.environment}"
        groups.setdefault(title, []).append(run)
    return dict(sorted(groups.items(), key=lambda group: (-len(group[1]), group[0])))


def _history(run: Run, workload: str) -> list[tuple[str, float]]:
    medians = [(past.started, past.revision, past.p50_ms.get(workload)) for past in run.history]
    medians.append((run.started, run.revision, run.figures[workload].latency_ms[50]))
    return [(f"{started:%Y-%m-%d %H:%M} {revision or ''}", p50) for started, revision, p50 in medians if p50]


def render(runs: Sequence[Run]) -> str:
    environment = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters.update(number=cells.number, size=cells.size)
    template = packaged(__file__, "page.html")
    return environment.from_string(template).render(
        groups=_groups(runs),
        designs=sorted({run.design for run in runs}),
        axis_around=Axis.around,
        history=_history,
        describe=cells.describe,
    )
