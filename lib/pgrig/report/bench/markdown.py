"""One run as Markdown."""

import re
from collections.abc import Iterable, Iterator, Sequence

from pgrig.bench.record import Phase, Run
from pgrig.report.bench import cells


def render(run: Run) -> str:
    return "\n\n".join(_blocks(run)) + "\n"


def _blocks(run: Run) -> Iterator[str]:
    yield f"# {_text(run.name)}"
    yield _text(f"{cells.describe(run)}. {cells.agreement(run)}")
    if run.against:
        yield _text(f"Ratios are this build's latency over that of {run.against}.")
    if failures := run.failures(budgets=False):
        yield "## Failures"
        yield from map(_code, failures)
    yield "## Workloads"
    rows = ([w.name, *cells.figures(w), cells.remarks(w)] for w in run.workloads)
    yield _table(["workload", *cells.COLUMNS, ""], rows)
    for phase in run.phases:
        yield from _phase(phase)


def _phase(phase: Phase) -> Iterator[str]:
    yield f"## Phase {_text(phase.name)}"
    if phase.skipped:
        yield _text(f"Skipped: {phase.skipped}.")
    if phase.seed_seconds is not None:
        yield f"Seeded in {phase.seed_seconds:.2f} s."
    if phase.tables:
        yield _table(
            ["table", "rows", "size"], ([t.name, f"{t.rows:,}", cells.size(t.bytes)] for t in phase.tables)
        )
    if phase.views:
        views = ([user, f"{view.rows:,}", view.digest] for user, view in phase.views.items())
        yield _table(["user", "rows seen", "digest"], views)
    for workload in phase.workloads:
        if workload.plans:
            yield f"### Plans of {_text(workload.name)}"
        for plan in workload.plans:
            yield _code(f"-- calls: {plan.calls}, in all {plan.total_ms:g} ms\n{plan.text}")


def _text(words: str) -> str:
    return re.sub(r"[\\`*\[\]<>|&~$]|\b_|_\b", r"\\\g<0>", " ".join(words.split()))


def _code(text: str) -> str:
    fence = "`" * max([3, *(len(ticks) + 1 for ticks in re.findall("`+", text))])
    return f"{fence}\n{text.rstrip()}\n{fence}"


def _table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    rule = ["---", *("--:" if title else "---" for title in header[1:])]
    return "\n".join(f"| {' | '.join(map(_text, row))} |" for row in (header, rule, *rows))
