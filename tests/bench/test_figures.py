"""Percentiles, logs and the comparison's statistics."""

import math
import random

import pytest

from pgrig.bench import stats
from pgrig.bench.histogram import Histogram
from pgrig.bench.logs import read_logs


@pytest.mark.parametrize("seed", range(10))
def test_percentiles_are_within_half_a_percent_of_exact(seed):
    chance = random.Random(seed)
    values = [1 + int(chance.lognormvariate(6, 3)) for _ in range(chance.randint(1, 3000))]
    histogram = Histogram()
    for value in values:
        histogram.add(value)
    for percent in (1, 50, 95, 99):
        exact = sorted(values)[math.ceil(len(values) * percent / 100) - 1] / 1000
        assert histogram.percentile_ms(percent) == pytest.approx(exact, rel=0.005)


def test_a_histogram_stays_small():
    histogram = Histogram()
    for value in range(1, 10**7, 101):
        histogram.add(value)
    assert len(histogram.counts) < 4000


def test_logs_of_all_threads_are_merged_without_the_warm_up(tmp_path):
    (one := tmp_path / "log.1").write_text("0 1 9000 0 7 0 0\n0 2 100 0 7 100 2\n0 3 300 0 7 400 0\n")
    (two := tmp_path / "log.1.1").write_text(
        "1 1 failed 0 7 0 4\n1 2 500 0 7 500 0\n1 3 deadlock 0 7 900 0\n"
    )
    sample = read_logs([one, two], warm_up=1)
    assert dict(sample.latencies.counts) == {100: 1, 300: 1, 500: 1}
    assert (sample.logged, sample.failed, sample.retried) == (6, 2, 2)
    assert sample.tps == 5000 + 2000


def test_the_interval_is_the_sign_tests():
    assert stats.median_interval(range(1, 21)) == (4, 17)


def verdict(chance, factor):
    def noisy():
        return chance.lognormvariate(0, 0.1) * chance.choice([1] * 9 + [5])

    pairs = []
    while True:
        pairs += [factor * noisy() / noisy() for _ in range(20)]
        comparison = stats.compare(pairs, 0.1)
        if stats.is_settled(comparison, 0.1) or len(pairs) == 120:
            return comparison.verdict


@pytest.mark.parametrize(("factor", "alarms"), [(1, 0), (0.7, 0), (1.3, 100)])
def test_only_a_real_slowdown_raises_an_alarm(factor, alarms):
    chance = random.Random(1)
    assert sum(verdict(chance, factor) == "slower" for _ in range(100)) == alarms


def test_a_slowdown_must_pass_both_the_noise_and_the_tolerance():
    assert stats.compare([1.05] * 20, 0.1).verdict == "same"
    assert stats.compare([0.5] * 8 + [2] * 12, 0.1).verdict == "unclear"
    assert stats.compare([0.5] * 20, 0.1).verdict == "faster"


def test_transactions_are_compared_with_their_twins(tmp_path):
    def sample(*latencies):
        lines = [f"0 {turn} {latency} 0 {turn + 1} 0\n" for turn, latency in enumerate(latencies)]
        (log := tmp_path / "log").write_text("".join(lines))
        return read_logs([log], warm_up=0)

    stalled = sample(9000, 130, 1300, 2600, 3900)
    assert stats.paired_ratio(stalled, sample(10, 100, 1000, 2000, 3000)) == 1.3
