"""`cluster.*`: a lasting cluster with the extension installed."""

import os
from typing import TYPE_CHECKING

from invoke.context import Context

from pgrig.cli.command import command, path_or_none, whole_number
from pgrig.errors import PgrigError

if TYPE_CHECKING:
    from pgrig.servers.lasting import Lasting

GROUP = "cluster"


def _lasting() -> "Lasting":
    from pgrig.project import Project
    from pgrig.servers.lasting import Lasting

    return Lasting(Project.find())


@command()
def start(_: Context, pg: str | None = None, impl: str | None = None) -> None:
    """Start the project's lasting cluster. The first start installs the extension."""
    database = _lasting().start(whole_number("--pg", pg), path_or_none(impl))
    print(f"running on Postgres {database.installation.version}\nconnect: {database.psql_command}")


@command()
def stop(_: Context) -> None:
    """Stop the lasting cluster. Its data stays."""
    _lasting().stop()
    print("stopped")


@command()
def status(_: Context) -> int:
    """Say whether the lasting cluster runs, and how to connect. Exits 1 if it does not."""
    lasting = _lasting()
    if database := lasting.database():
        print(f"running on Postgres {database.installation.version}\nconnect: {database.psql_command}")
        return 0
    print("stopped" if lasting.exists else "there is none; `pgrig cluster.start` makes it")
    return 1


@command(short={"command": "c"}, help={"command": "Run this SQL and leave"})
def psql(_: Context, command: str | None = None) -> None:
    """Open psql on the lasting cluster."""
    if not (database := _lasting().database()):
        raise PgrigError("the lasting cluster is not running; `pgrig cluster.start` starts it")
    program = str(database.installation.program("psql"))
    os.execve(program, [program, *(["-X", "-c", command] if command else [])], database.env)


@command()
def clean(_: Context) -> None:
    """Remove the lasting cluster with its data, and the servers that --keep left."""
    _lasting().clean()
    print("removed")
