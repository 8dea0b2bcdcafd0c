"""Whether one build is slower than another, from pairs of measurements taken back to back."""

import math
import statistics
from collections.abc import Sequence

from pgrig.bench.logs import Sample
from pgrig.bench.record import Change, Comparison

CONFIDENCE = 0.99


def median_interval(values: Sequence[float]) -> tuple[float, float]:
    """The sign test's interval. It assumes no distribution, so a few wild pairs cannot move it."""
    ordered, size = sorted(values), len(values)
    outside, tail = -1, 0.0
    while (tail := tail + math.comb(size, outside + 1) / 2**size) <= (1 - CONFIDENCE) / 2:
        outside += 1
    if outside < 0:
        raise ValueError(f"{size} values are too few for an interval")
    return ordered[outside], ordered[-1 - outside]


def paired_ratio(ours: Sample, theirs: Sample) -> float:
    """The median ratio of transactions that drew the same random values, so that a stall does not count."""
    ratios = [
        latency / theirs.leading[turn] for turn, latency in ours.leading.items() if turn in theirs.leading
    ]
    return statistics.median(
        ratios or [ours.latencies.percentile_ms(50) / theirs.latencies.percentile_ms(50)]
    )


def compare(ratios: Sequence[float], tolerance: float) -> Comparison:
    """One ratio for each pair of turns. A change must exceed both the noise and the tolerance."""
    ratio = statistics.median(ratios)
    low, high = median_interval(ratios)
    limit = 1 + tolerance
    verdict: Change
    if low > 1 and ratio > limit:
        verdict = "slower"
    elif high < 1 and ratio < 1 / limit:
        verdict = "faster"
    else:
        verdict = "same" if high <= limit else "unclear"
    return Comparison(verdict, round(ratio, 4), round(low, 4), round(high, 4), len(ratios))


def is_settled(comparison: Comparison, tolerance: float) -> bool:
    """More pairs could not move the ratio across the tolerance."""
    return not comparison.low <= 1 + tolerance < comparison.high
