"""The `speed` task."""

from invoke.context import Context

from pgrig.cli.task import command, whole_number


@command(
    iterable=["only"],
    help={
        "only": "Time only this workload (repeatable)",
        "repeats": "Timed pairs of runs (default: 5)",
        "size": "Multiply the number of files and versions by this",
    },
)
def speed(_: Context, only: list[str], repeats: str = "5", size: str = "1") -> int:
    """Time pgrig against the tools that it replaces. Exits 1 if a target is missed."""
    from tools.speed.compare import compare

    return compare(only, whole_number("--repeats", repeats) or 1, whole_number("--size", size) or 1)
