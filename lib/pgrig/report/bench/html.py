"""Stored runs as one page that needs no script and no other file."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import jinja2

from pgrig.bench.folder import BenchConfig
from pgrig.bench.record import Run
from pgrig.files import packaged
from pgrig.report.bench import cells, trend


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


def render(runs: Sequence[Run], config: BenchConfig) -> str:
    environment = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters.update(number=cells.number, size=cells.size)
    template = packaged(__file__, "page.html")
    return environment.from_string(template).render(
        groups=_groups(runs),
        designs=sorted({run.design for run in runs}),
        axis_around=Axis.around,
        config=config,
        all_runs=trend.all_runs,
        trends=trend.trends,
        describe=cells.describe,
    )
