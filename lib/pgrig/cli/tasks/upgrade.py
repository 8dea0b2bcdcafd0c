"""`sync-upgrade`, `check-upgrade` and `roundtrip`."""

from invoke.context import Context

from pgrig.cli.command import command, path_or_none, whole_number

_HELP = {
    "seed": "Load this SQL file as the user's data (repeatable; default: [upgrade] seeds)",
    "verbose": "Print every difference in full",
}


@command(help={"check": "Change nothing; print the diff and fail if a section is out of step"})
def sync_upgrade(_: Context, check: bool = False) -> int:
    """Copy the install script's marked sections into the upgrade script."""
    from pgrig.cli import upgrading
    from pgrig.project import Project

    return upgrading.sync_upgrade(Project.find(), check=check)


@command(iterable=["seed"], help=_HELP | {"from_": "Check only this old version"})
def check_upgrade(
    _: Context,
    seed: list[str],
    from_: str | None = None,
    pg: str | None = None,
    json: str | None = None,
    verbose: bool = False,
) -> int:
    """Prove that every older version, once updated, equals a fresh install."""
    from pgrig.cli import upgrading
    from pgrig.project import Project

    major = whole_number("--pg", pg)
    return upgrading.check_upgrade(Project.find(), major, from_, seed, path_or_none(json), verbose)


@command(
    iterable=["seed"],
    help=_HELP | {"to_pg": "Go through pg_upgrade to this major version, instead of through pg_dump"},
)
def roundtrip(
    _: Context,
    seed: list[str],
    pg: str | None = None,
    to_pg: str | None = None,
    json: str | None = None,
    verbose: bool = False,
) -> int:
    """Prove that the user's data survives pg_dump and restore, or pg_upgrade."""
    from pgrig.cli import upgrading
    from pgrig.project import Project

    majors = whole_number("--pg", pg), whole_number("--to-pg", to_pg)
    return upgrading.roundtrip(Project.find(), *majors, seed, path_or_none(json), verbose)
