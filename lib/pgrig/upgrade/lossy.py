"""Values that a dump cannot carry, because their type prints less than it stores.

Both sides of a restore print such a value alike. So each goes out and in again by COPY, as in a dump, and
Postgres compares the bytes that it then holds with the original's.
"""

import tempfile
from pathlib import Path
from typing import Any

import psycopg
from psycopg import sql

from pgrig.files import packaged
from pgrig.postgres.database import Database
from pgrig.results import Result, count
from pgrig.snapshot import rows
from pgrig.snapshot.diff import Snapshot, reading
from pgrig.snapshot.difference import Breakage, Difference

_CHANGED = """
select count(*), min(format('%s', t.{column})) from only {table} t join pgrig_copy c on c.place = t.ctid
where not record_image_eq(row(t.{column}), row(c.value)) and {also}"""
_SENT_DIFFERENTLY = "record_send(row(t.{column})) <> record_send(row(c.value))"
_CURE = "the output function must print all that the type stores, and the input function must read it back"


def lossy_columns(database: Database, snapshot: Snapshot, folder: Path, result: Result) -> list[Difference]:
    found: list[Difference] = []
    with reading(database) as connection:
        connection.execute(packaged(rows.__file__, "session.sql"))
        connection.execute("set session_replication_role = replica")  # no event triggers
        for name, table, column, kind in connection.execute(
            packaged(__file__, "custom_columns.sql")
        ).fetchall():
            if name not in snapshot.data.tables:
                continue
            names: dict[str, sql.Composable] = {"table": sql.SQL(table), "column": sql.Identifier(column)}
            with connection.transaction(force_rollback=True):
                _copy_out_and_in(connection, names, folder)
                changed, sample = _changed(connection, names, "true")
                if changed and _sends_the_same(connection, names):
                    result.notices.append(
                        f"{table}.{column}: a restore changes the bytes of {kind}, but not what it sends"
                    )
                elif changed:
                    seen = f"{column} ({kind}): {count(changed, 'value')} changed, such as {sample[:200]}"
                    found.append(
                        Breakage(snapshot.catalog.address(name), f"stored values of {column}", seen, _CURE)
                    )
    return found


def _copy_out_and_in(
    connection: psycopg.Connection[Any], names: dict[str, sql.Composable], folder: Path
) -> None:
    values = sql.SQL("select ctid as place, {column} as value from only {table}").format(**names)
    connection.execute(sql.SQL("create temp table pgrig_copy as {} with no data").format(values))
    with tempfile.TemporaryFile(dir=folder) as file:
        with connection.cursor().copy(sql.SQL("copy ({}) to stdout").format(values)) as copy:
            file.writelines(copy)
        file.seek(0)
        with connection.cursor().copy("copy pgrig_copy from stdin") as copy:
            while block := file.read(2**16):
                copy.write(block)


def _changed(
    connection: psycopg.Connection[Any], names: dict[str, sql.Composable], also: str
) -> tuple[int, str]:
    [(number, sample)] = connection.execute(
        sql.SQL(_CHANGED).format(**names, also=sql.SQL(also).format(**names))
    )
    return number, sample


def _sends_the_same(connection: psycopg.Connection[Any], names: dict[str, sql.Composable]) -> bool:
    """Padding may differ. A type's binary form, if it has one, says what of the bytes counts."""
    try:
        with connection.transaction():
            return not _changed(connection, names, _SENT_DIFFERENTLY)[0]
    except psycopg.errors.UndefinedFunction:
        return False
