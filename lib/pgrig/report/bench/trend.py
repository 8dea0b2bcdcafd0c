"""How each workload's median has moved from run to run, and whether the last move is more than noise."""

import math
from dataclasses import dataclass
from itertools import pairwise
from statistics import median

from pgrig.bench.record import Earlier, Run

_FEWEST_STEPS = 3  # from which earlier runs say something about the noise
_STEPS_IN_NOISE = 3  # the median step is 0.67 standard deviations, so this is two of them


@dataclass(frozen=True)
class Trend:
    workload: str
    medians: list[float]  # in ms, oldest first; at least two
    noise: float  # as a share of the median

    @property
    def change(self) -> float:
        return self.medians[-1] / self.medians[-2] - 1

    @property
    def verdict(self) -> str:
        if abs(self.change) <= self.noise:
            return ""
        return "slower" if self.change > 0 else "faster"

    @property
    def heights(self) -> list[float]:
        """Each point's height, from 0 to 1, on a range of at least 2x so that a small move looks small."""
        logs = [math.log2(it) for it in self.medians]
        middle, extent = (max(logs) + min(logs)) / 2, max(1, max(logs) - min(logs))
        return [0.5 + (it - middle) / extent for it in logs]


def all_runs(run: Run) -> list[Earlier]:
    return [*run.history, run.summary]


def trends(run: Run, tolerance: float) -> list[Trend]:
    """`tolerance`, in percent, is the least noise: two runs differ by more than the repeats within one."""
    found, runs = [], all_runs(run)
    for name in run.figures:
        measured = [it for it in runs if it.p50_ms.get(name)]
        if len(measured) < 2:
            continue
        medians = [it.p50_ms[name] for it in measured]
        steps = [abs(new / old - 1) for old, new in pairwise(medians[:-1])]
        usual = _STEPS_IN_NOISE * median(steps) if len(steps) >= _FEWEST_STEPS else 0
        spreads = [it.spread.get(name, 0) for it in measured[-2:]]
        found.append(Trend(name, medians, max(tolerance / 100, usual, *spreads)))
    return found
