"""The `speed` task."""

from pathlib import Path

from pgrig.cli.task import task
from pgrig.options import Options, option


class SpeedOptions(Options):
    only: list[str] = option("Time only this workload (repeatable)")
    repeats: int = option("Timed pairs of runs (default: 5)", "N", default=5)
    size: int = option("Multiply the number of files and versions by this", "N", default=1)
    extension: Path | None = option(
        "A C extension with a PGXS Makefile, for the rows that need one", "FOLDER"
    )


@task(SpeedOptions)
def speed(options: SpeedOptions) -> int:
    """Time pgrig against the tools that it replaces. Exits 1 if a target is missed."""
    from tools.speed.compare import compare

    return compare(options.only, options.repeats, options.size, options.extension)
