"""Which changes the page marks, and that the first release's baselines show in it."""

import re
from pathlib import Path

import pytest

from pgrig.bench import baselines
from pgrig.bench.folder import BenchConfig
from pgrig.bench.record import Earlier
from pgrig.report.bench import html
from pgrig.report.bench.trend import Trend, trends

BASELINES = Path(__file__).parents[2] / "bench/baselines/data"


def run_with(medians, repeats=None, earlier_spread=0):
    """A stored run whose workload `rbac_check` had these medians, the last one now."""
    run = baselines.load(BASELINES / "pg18-local-d-small-default.json")
    figures = run.figures["rbac_check"]
    figures.latency_ms[50], figures.repeats_p50_ms = medians[-1], repeats or medians[-1:]
    spread = {"rbac_check": earlier_spread}
    run.history = [Earlier(run.started, "<b>", {"rbac_check": it}, spread) for it in medians[:-1]]
    return run


@pytest.mark.parametrize(
    ("given", "verdict"),
    [
        (([1, 1.09],), ""),
        (([1, 1.26],), "slower"),
        (([1, 0.74],), "faster"),
        (([1, 1.26], [1.0, 1.26, 1.5]), ""),
        (([1, 1.26], None, 0.3), ""),
        (([1, 1.2, 1, 1.2, 1, 1.26],), ""),
        (([2, 1, 1, 1, 1, 1.26],), "slower"),  # one real change in the past is no noise
    ],
)
def test_only_a_change_beyond_the_noise_is_marked(given, verdict):
    assert [(it.workload, it.verdict) for it in trends(run_with(*given), 10)] == [("rbac_check", verdict)]


def test_a_small_move_looks_small():
    rises = [it.heights[1] - it.heights[0] for it in (Trend("", [1, last], 0) for last in (1.01, 1.26, 90))]
    assert rises[0] < 0.02 and rises[1] > 0.3 and rises[2] == pytest.approx(1)


def test_the_page_gives_the_values_and_the_title():
    page = html.render([run_with([3, 2, 1.48])], BenchConfig(titles={"d": "roles & relations"}))
    text = " ".join(re.sub(r"<[^>]*>", " ", page.replace("<wbr>", "")).split())
    assert "d: roles &amp; relations 0 slower and 1 faster" in text
    assert "rbac_check 2 1.48 −26% faster ±10% 1.48 to 3" in text and "rbac_check 1.48 2 3" in text
    assert "&lt;b&gt;" in text and "<polyline" in page


def test_a_replaced_run_leaves_its_spread(tmp_path):
    baselines.save(run_with([2], [1.5, 2, 2.5]), tmp_path)
    assert baselines.load(baselines.save(run_with([2]), tmp_path)).history[-1].spread["rbac_check"] == 0.5
