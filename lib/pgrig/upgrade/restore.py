"""Dumping a database and restoring it, as a user does: the roles first, and then the rest."""

from pathlib import Path

from pgrig import process
from pgrig.errors import PgrigError
from pgrig.extension.install import role_statement
from pgrig.postgres import psql
from pgrig.postgres.cluster import DATABASE
from pgrig.postgres.database import Database

_DUPLICATE_OBJECT = "42710"


class MoveError(Exception):
    """The dump, the restore or pg_upgrade failed, which is a finding."""


def roles_of(database: Database) -> set[str]:
    with database.connect() as connection:
        return {name for (name,) in connection.execute("select rolname from pg_catalog.pg_authid")}


def dump(source: Database, folder: Path) -> None:
    _run(
        "pg_dump failed:", source, "pg_dumpall", "--roles-only", "--no-sync", f"--file={folder / 'roles.sql'}"
    )
    options = ("--format=custom", "--compress=0", "--no-sync", f"--file={folder / 'dump'}")
    _run("pg_dump failed:", source, "pg_dump", *options)


def restore(target: Database, folder: Path, only_roles: set[str] | None = None) -> None:
    """Restore the dump in a folder.

    With `only_roles`, just those roles are created first, and the others are left to the extension's script.
    """
    maintenance = target.named("postgres")
    maintenance.query(f"drop database {DATABASE} with (force)")
    if only_roles is None:
        _restore_roles(maintenance, folder)
    elif missing := only_roles - roles_of(maintenance):
        maintenance.query(*(role_statement(name, "") for name in missing))
    _run(
        "the restore failed:",
        maintenance,
        "pg_restore",
        "--create",
        "--dbname=postgres",
        str(folder / "dump"),
    )
    if only_roles is not None:
        _restore_roles(maintenance, folder)


def _restore_roles(database: Database, folder: Path) -> None:
    """Every such restore meets roles that exist already, the superuser at least."""
    errors: list[psql.Message] = []

    def note(line: str) -> None:
        (messages := psql.Messages(from_files=True)).feed(line)
        errors.extend(it for it in messages.errors if it.sqlstate != _DUPLICATE_OBJECT)

    outcome = psql.run(database, "-v", "ON_ERROR_STOP=0", "-f", folder / "roles.sql", stderr=note)
    if errors or outcome.status != 0:
        raise MoveError(f"the restore of the roles failed:\n{(errors or [outcome.error])[0].text}")


def _run(failure: str, database: Database, program: str, *arguments: str) -> None:
    try:
        process.output(
            [database.installation.program(program), *arguments], env=database.env, failure=failure
        )
    except PgrigError as error:
        raise MoveError(error) from error
