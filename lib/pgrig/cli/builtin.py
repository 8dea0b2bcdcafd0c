"""pgrig's own tasks. Each imports the library only once it runs."""

import os
from contextlib import nullcontext
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from pgrig.cli.task import NoOptions, Task, task, without_libpq_defaults
from pgrig.commands import COMMANDS, Command, execute
from pgrig.errors import PgrigError
from pgrig.options import CommandOptions, Options, option

if TYPE_CHECKING:
    from pgrig.postgres.database import Database
    from pgrig.servers.lasting import Lasting


def _exit_status(command: Command, options: CommandOptions) -> int:
    from pgrig.report.terminal import Terminal

    may_name_a_server = getattr(options, "external", False) or command.name == "verify"
    with nullcontext() if may_name_a_server else without_libpq_defaults():
        return max((int(result.failed) for result in execute(command, options, Terminal())), default=0)


class _StartOptions(CommandOptions):
    pg: int | None = option("Postgres major version, for the first start", "MAJOR")
    impl: Path | None = option("Load this plain SQL file instead of the extension", "FILE")


class _PsqlOptions(Options):
    command: str | None = option("Run this SQL and leave", "SQL", short="c")


@task(NoOptions)
def init(_: NoOptions) -> None:
    """Write tasks.py, noxfile.py, pgrig.toml, a first spec and a CI matrix. Overwrites nothing."""
    from pgrig.cli.scaffold import scaffold
    from pgrig.project import Project

    scaffold(Project.find(), print)


def _lasting() -> "Lasting":
    from pgrig.project import Project
    from pgrig.servers.lasting import Lasting

    return Lasting(Project.find())


def _running(database: "Database") -> str:
    return f"running on Postgres {database.installation.version}\nconnect: {database.psql_command}"


@task(_StartOptions, "cluster.start")
def start(options: _StartOptions) -> None:
    """Start the project's lasting cluster. The first start installs the extension."""
    from pgrig.report.general import Report
    from pgrig.report.terminal import Terminal

    with Report("cluster.start", options, Terminal()) as report:
        report.say(_running(_lasting().start(options.pg, options.impl)))


@task(NoOptions, "cluster.stop")
def stop(_: NoOptions) -> None:
    """Stop the lasting cluster. Its data stays."""
    _lasting().stop()
    print("stopped")


@task(NoOptions, "cluster.status")
def status(_: NoOptions) -> int:
    """Say whether the lasting cluster runs, and how to connect. Exits 1 if it does not."""
    lasting = _lasting()
    if database := lasting.database():
        print(_running(database))
        return 0
    print("stopped" if lasting.exists else "there is none; `pgrig cluster.start` makes it")
    return 1


@task(_PsqlOptions, "cluster.psql")
def psql(options: _PsqlOptions) -> None:
    """Open psql on the lasting cluster."""
    if not (database := _lasting().database()):
        raise PgrigError("the lasting cluster is not running; `pgrig cluster.start` starts it")
    program = str(database.installation.program("psql"))
    os.execve(program, [program, "-X", "-c", options.command] if options.command else [program], database.env)


@task(NoOptions, "cluster.clean")
def clean(_: NoOptions) -> None:
    """Remove the lasting cluster with its data, and the servers that --keep left."""
    _lasting().clean()
    print("removed")


_COMMANDS = [Task(it.name, it.summary, it.options, partial(_exit_status, it)) for it in COMMANDS]
TASKS = {it.name: it for it in (*_COMMANDS, init, start, stop, status, psql, clean)}
