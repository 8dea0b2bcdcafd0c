"""`init` and `doctor`."""

from invoke.context import Context

from pgrig.cli.command import command, whole_number


@command()
def init(_: Context) -> None:
    """Write tasks.py, noxfile.py, pgrig.toml, a first spec and a CI matrix. Overwrites nothing."""
    from pgrig.cli.scaffold import scaffold
    from pgrig.project import Project

    scaffold(Project.find(), print)


@command()
def doctor(_: Context, pg: str | None = None) -> int:
    """Show what pgrig found here, and what is missing. Exits 2 if that would stop a test run."""
    from pgrig.cli.doctor import Doctor

    return Doctor(print).examine(whole_number("--pg", pg))
