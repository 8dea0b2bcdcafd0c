"""The words and numbers that every rendering shares."""

from pgrig.bench.record import Run, Workload


def number(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def size(count: int) -> str:
    return f"{number(count / 2**20)} MB" if count >= 2**20 else f"{number(count / 2**10)} kB"


def describe(run: Run) -> str:
    revision = f" at {run.revision}" if run.revision else ""
    return (
        f"{run.subject}{revision}, Postgres {run.postgres}, {run.host}, "
        f"{run.started:%Y-%m-%d %H:%M} UTC, {run.duration:g} s for each workload"
    )


COLUMNS = ("p50 ms", "p95 ms", "p99 ms", "tps", "spread", "buffers")


def figures(workload: Workload) -> list[str]:
    found = workload.figures
    if not found:
        return [""] * len(COLUMNS)
    spread = f"{found.spread:.0%}" if len(found.repeats_p50_ms) > 1 else "-"
    latencies = [number(found.latency_ms[percent]) for percent in (50, 95, 99)]
    return [*latencies, number(found.tps), spread, number(found.buffers)]


def remarks(workload: Workload) -> str:
    said = []
    if workload.error:
        said.append("FAILED")
    if workload.skipped:
        said.append(workload.skipped if workload.figures else f"skipped: {workload.skipped}")
    if change := workload.comparison:
        said.append(f"{change.ratio:.2f}× ({change.low:.2f} to {change.high:.2f}) {change.verdict}")
    if (found := workload.figures) and (found.retried or found.failed):
        said.append(f"{found.retried:,} retried, {found.failed:,} failed of {found.transactions:,}")
    if (budget := workload.budget) and found:
        limits = [(budget.p95_ms, "ms"), (budget.buffers, "buffers")]
        stated = ", ".join(f"{number(limit)} {unit}" for limit, unit in limits if limit is not None)
        if stated:
            said.append(f"{'OVER' if workload.over_budget else 'within'} {stated}")
    return "; ".join(said)


def agreement(run: Run) -> str:
    if run.faults:
        return "What users see is wrong, so these figures prove nothing."
    if not any(phase.views for phase in run.phases):
        return "What users see was not checked: bench.toml has no [equivalence]."
    if run.compared_with:
        return f"Users see the same rows as in {', '.join(run.compared_with)}."
    return "No other design has run on this data, so what users see was compared with none."
