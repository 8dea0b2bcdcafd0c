"""Latencies in bounded memory."""

import math
from collections import Counter


class Histogram:
    """Counts microseconds to three significant digits: 900 buckets a decade, each within 0.5%."""

    def __init__(self) -> None:
        self.counts: Counter[int] = Counter()

    def add(self, microseconds: int) -> None:
        self.counts[round(microseconds, 3 - len(str(microseconds)))] += 1

    def merge(self, other: "Histogram") -> None:
        self.counts.update(other.counts)

    def __len__(self) -> int:
        return self.counts.total()

    def percentile_ms(self, percent: float) -> float:
        """The nearest-rank percentile."""
        remaining = max(1, math.ceil(len(self) * percent / 100))
        for microseconds, count in sorted(self.counts.items()):
            remaining -= count
            if remaining <= 0:
                return microseconds / 1000
        raise ValueError("an empty histogram has no percentile")
