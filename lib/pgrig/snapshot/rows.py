"""Rows and sequence positions. Rows go to files and are compared as multisets on disk, never in memory."""

import sqlite3
import tempfile
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass, field
from datetime import datetime
from itertools import islice
from pathlib import Path
from typing import Any

from psycopg import Connection, sql

from pgrig.snapshot.layout import FIRST_USER_OID, name_of, packaged_sql

SAMPLES = 5
_SEQUENCES_PER_QUERY = 50
_NULL = b"\\N"
_VARIES = b"\\?"  # not something that COPY writes
_TIMESTAMPS = ("timestamp with time zone", "timestamp without time zone")
_OID_CATALOGS = (
    "pg_class",
    "pg_type",
    "pg_proc",
    "pg_namespace",
    "pg_authid",
    "pg_extension",
    "pg_constraint",
)


@dataclass(frozen=True)
class Table:
    """A table's rows in COPY's text format, with the columns in order of name. An empty one has no Table."""

    columns: tuple[str, ...]
    count: int
    digest: int
    file: Path

    def rows(self, columns: list[str]) -> Iterator[list[bytes]]:
        places = [self.columns.index(column) for column in columns]
        with self.file.open("rb") as lines:
            for line in lines:
                cells = line[:-1].split(b"\t")
                yield [cells[place] for place in places]


@dataclass
class Data:
    tables: dict[str, Table] = field(default_factory=dict)
    next_values: dict[str, int] = field(default_factory=dict)


@dataclass
class Surplus:
    """The rows that one side has and the other lacks: how many, and the first few."""

    count: int = 0
    samples: list[str] = field(default_factory=list)


def read_data(connection: Connection[Any], folder: Path, *, since: datetime | None, views: bool) -> Data:
    """Timestamps between `since` and now all read alike. `views` takes in materialized views."""
    data = Data()
    sequences = []
    for name, relation, kind, columns, step in connection.execute(packaged_sql("relations.sql")).fetchall():
        if kind == "S":
            position = sql.SQL("select {}, last_value::numeric + is_called::int * {}::int8 from {}")
            sequences.append(position.format(name, str(step), sql.SQL(relation)))
        elif kind == "r" or views:
            table = _spool(connection, relation, dict(columns or []), folder, since)
            if table.count:
                data.tables[name] = table
    remaining = iter(sequences)
    while batch := list(islice(remaining, _SEQUENCES_PER_QUERY)):
        for name, value in connection.execute(sql.SQL(" union all ").join(batch)):
            data.next_values[name] = int(value)
    return data


def surplus_rows(
    left: Table | None, right: Table | None, again: Table | None = None
) -> tuple[Surplus, Surplus]:
    """What each side has over the other, in the columns that they share.

    `again` is the left table, made a second time in the same way. In a column where those two disagree, such
    as one of random UUIDs, a value that they do not both hold stands for any other such value.
    """
    found = Surplus(), Surplus()
    if (
        left
        and right
        and (left.columns, left.count, left.digest) == (right.columns, right.count, right.digest)
    ):
        return found
    present = [table for table in (left, right) if table]
    columns = [c for table in present[:1] for c in table.columns if c in present[-1].columns]
    with closing(sqlite3.connect("")) as scratch:
        varying = _varying(scratch, left, again, columns) if left and again else []
        scratch.execute("create table tally (key blob, weight int, shown blob)")
        for table, weight in ((left, 1), (right, -1)):
            rows = table.rows(columns) if table else ()
            scratch.executemany(
                "insert into tally values (?, ?, ?)", (_entry(scratch, r, weight, varying) for r in rows)
            )
        for excess, lefts, rights in scratch.execute(
            "select sum(weight), min(coalesce(shown, key)) filter (where weight > 0),"
            " min(coalesce(shown, key)) filter (where weight < 0) from tally"
            " group by key having sum(weight) <> 0"
        ):
            side, row = (found[0], lefts) if excess > 0 else (found[1], rights)
            side.count += abs(excess)
            if len(side.samples) < SAMPLES:
                side.samples.append(_show(columns, row) + f" x{abs(excess)}" * (abs(excess) > 1))
    return found


def _spool(
    connection: Connection[Any], relation: str, types: dict[str, str], folder: Path, since: datetime | None
) -> Table:
    cells = sql.SQL(", ").join(_cell(column, kind, since) for column, kind in types.items())
    query = sql.SQL("copy (select {} from only {} t) to stdout").format(cells, sql.SQL(relation))
    count = digest = 0
    with (
        tempfile.NamedTemporaryFile(dir=folder, delete=False) as file,
        connection.cursor().copy(query) as copy,
    ):
        for row in map(bytes, copy):
            file.write(row)
            count += 1
            digest += hash(row)
    return Table(tuple(types), count, digest, Path(file.name))


def _cell(name: str, kind: str, since: datetime | None) -> sql.Composable:
    column = sql.Identifier("t", name)
    if kind in _TIMESTAMPS and since:
        recent = sql.SQL(
            "case when {0} between date_trunc('second', {1}) and clock_timestamp() + interval '1 second'"
            " then '(time of install)' else {0}::text end"
        )
        return recent.format(column, since)
    if kind == "oid":
        names = ", ".join(name_of(f"'{catalog}'::regclass", "{0}") for catalog in _OID_CATALOGS)
        content = "(select 'large object ' || md5(lo_get(oid)) from pg_largeobject_metadata where oid = {0})"
        named = f"case when {{0}} >= {FIRST_USER_OID} then coalesce({names}, {content}) end"
        return sql.SQL(f"coalesce({named}, {{0}}::text)").format(column)
    return column


def _varying(scratch: sqlite3.Connection, first: Table, second: Table, columns: list[str]) -> list[int]:
    """The places of the columns in which the two disagree. Leaves the values that both hold in `steady`."""
    if (first.columns, first.count) != (second.columns, second.count) or first.digest == second.digest:
        return []
    sums = []
    for table in (first, second):
        totals = [0] * len(columns)
        for row in table.rows(columns):
            totals = [total + hash(cell) for total, cell in zip(totals, row, strict=True)]
        sums.append(totals)
    places = [place for place, (one, other) in enumerate(zip(*sums, strict=True)) if one != other]
    scratch.execute("create table seen (place int, value blob, side int)")
    for side, table in enumerate((first, second)):
        cells = ((place, row[place], side) for row in table.rows(columns) for place in places)
        scratch.executemany("insert into seen values (?, ?, ?)", cells)
    scratch.executescript(
        "create table steady as select place, value from seen group by 1, 2 having min(side) < max(side);"
        "create index steady_value on steady (place, value)"
    )
    return places


def _entry(
    scratch: sqlite3.Connection, row: list[bytes], weight: int, varying: list[int]
) -> tuple[bytes, int, bytes | None]:
    whole = b"\t".join(row)
    if not varying:
        return whole, weight, None
    for place in varying:
        steady = scratch.execute("select 1 from steady where place = ? and value = ?", (place, row[place]))
        if row[place] != _NULL and not steady.fetchone():
            row[place] = _VARIES
    return b"\t".join(row), weight, whole


def _show(columns: list[str], row: bytes) -> str:
    cells = ("NULL" if cell == _NULL else cell.decode(errors="replace") for cell in row.split(b"\t"))
    shown = (
        f"{column}={cell[:200]}{'...' * (len(cell) > 200)}"
        for column, cell in zip(columns, cells, strict=False)
    )
    return f"({', '.join(shown)})"
