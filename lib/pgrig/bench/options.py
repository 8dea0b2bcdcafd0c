"""The options of `bench`. What is None comes from bench.toml."""

from pathlib import Path

from pgrig.options import CommandOptions, option
from pgrig.run.options import TargetOptions

MAX_CLIENTS = 64


class BenchOptions(TargetOptions):
    only: list[str] = option("Run these phases or workloads (repeatable, or parted by commas)", "PATTERN")
    scale: str | None = option(
        "How much data: small, medium, large, or as in bench.toml (default: the first)"
    )
    shape: str | None = option("Which of bench.toml's shapes of data (default: the first)")
    check: bool = option("Fail if a workload is over its budget")
    against: str | None = option(
        "Compare with a git revision, a SQL file or a design, and fail if slower", "REF"
    )
    tolerance: float | None = option(
        "The slowdown that --against accepts (default: 10)", "PERCENT", least=0, most=1000
    )
    tag: str | None = option("Add this to the name of the run, for an experiment")
    clients: int | None = option(
        "pgbench clients (default: 1, or 4 for concurrent writers)", "N", short="c", most=MAX_CLIENTS
    )
    duration: float | None = option(
        "How long to measure each workload (default: 2)", "SECONDS", least=0.001, most=86400
    )
    repeats: int | None = option("pgbench runs to part the duration into (default: 5)", "N", most=100)
    no_baseline: bool = option("Leave bench/baselines as it is")
    external: bool = option("Use the running server that libpq's variables name")


class BenchReportOptions(CommandOptions):
    report: Path | None = None
