"""`bench` and `bench-report`."""

from invoke.context import Context

from pgrig.cli.command import command, number, path_or_none, whole_number


@command(
    short={"clients": "c"},
    iterable=["only"],
    help={
        "only": "Run these phases or workloads (repeatable, or parted by commas)",
        "scale": "How much data: small, medium, large, or as in bench.toml (default: the first)",
        "shape": "Which of bench.toml's shapes of data (default: the first)",
        "check": "Fail if a workload is over its budget",
        "against": "Compare with a git revision, a SQL file or a design, and fail if slower",
        "tolerance": "The slowdown, in percent, that --against accepts (default: 10)",
        "tag": "Add this to the name of the run, for an experiment",
        "clients": "pgbench clients (default: 1, or 4 for concurrent writers)",
        "duration": "Seconds to measure each workload for (default: 2)",
        "repeats": "pgbench runs to part the duration into (default: 5)",
        "no_baseline": "Leave bench/baselines as it is",
    },
)
def bench(
    _: Context,
    only: list[str],
    scale: str | None = None,
    shape: str | None = None,
    pg: str | None = None,
    impl: str | None = None,
    design: str | None = None,
    check: bool = False,
    against: str | None = None,
    tolerance: str | None = None,
    tag: str | None = None,
    clients: str | None = None,
    duration: str | None = None,
    repeats: str | None = None,
    no_baseline: bool = False,
    external: bool = False,
) -> int:
    """Benchmark the extension with the seeds and workloads in bench/."""
    from pgrig.bench.benchmark import Request
    from pgrig.bench.suite import MAX_CLIENTS
    from pgrig.cli.benching import run_bench
    from pgrig.project import Project
    from pgrig.run.plan import Target

    request = Request(
        Target(whole_number("--pg", pg), path_or_none(impl), design, external=external),
        scale=scale,
        shape=shape,
        only=[word.strip() for words in only for word in words.split(",") if word.strip()],
        tag=tag,
        against=against,
        clients=whole_number("--clients", clients, maximum=MAX_CLIENTS),
        duration=number("--duration", duration, 0.001, 86400),
        repeats=whole_number("--repeats", repeats, maximum=100),
        tolerance=number("--tolerance", tolerance, 0, 1000),
        check=check,
        baseline=not no_baseline,
    )
    return run_bench(Project.find(), request, external=external)


@command(name="bench-report")
def bench_report(_: Context) -> None:
    """Render the stored benchmark baselines as Markdown and as one HTML page."""
    from pgrig.cli.benching import render_reports
    from pgrig.project import Project

    render_reports(Project.find())
