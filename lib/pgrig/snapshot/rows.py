"""Rows and sequence positions. Rows go to files and are compared as multisets on disk, never in memory."""

import re
import sqlite3
import tempfile
from collections.abc import Callable, Iterator
from contextlib import closing, suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from itertools import islice
from pathlib import Path
from typing import IO, Any, NamedTuple

from psycopg import Connection, sql

from pgrig.files import packaged
from pgrig.snapshot.layout import FIRST_USER_OID, name_of

Period = tuple[datetime, datetime]

SAMPLES = 5
_SEQUENCES_PER_QUERY = 50
_BUCKETS = 65521
# A row that both sides have is no difference, even if it looked like chance on only one of them.
_DROP_IDENTICAL = "delete from tally where line in (select line from tally group by 1 having sum(weight) = 0)"
_UNBALANCED = """
select sum(weight), min(line) filter (where weight > 0), min(line) filter (where weight < 0)
from tally group by key having sum(weight) <> 0"""
# The columns in which each install has one random value, and that in several rows.
_SHARED = """select place from seen where (place, value) not in (select place, value from {})
group by place having count(distinct value) = 2 and count(*) > 2"""
_NUMBER = re.compile(rb"[\d.]+")
_TIMESTAMP = re.compile(rb"2\d{3}-\d\d-\d\d \d\d:\d\d:\d\d(\.\d+)?(\+00)?")
_NULL = b"\\N"
_VARIES = b"\\?"  # not something that COPY writes
_NEXT_KEY = b', "'
_TIMESTAMPS = ("timestamp with time zone", "timestamp without time zone")
_OID_CATALOGS = ("class", "type", "proc", "namespace", "authid", "extension", "constraint")


@dataclass(frozen=True)
class StoredRows:
    """Rows in COPY's text format, from `offset` in a file, with the columns in order of name."""

    columns: tuple[str, ...]
    count: int
    digest: int
    file: Path
    offset: int
    since: datetime | None

    def lines(self, columns: tuple[str, ...]) -> Iterator[bytes]:
        places = [self.columns.index(column) for column in columns]
        with self.file.open("rb") as file:
            file.seek(self.offset)
            if columns == self.columns:
                yield from islice(file, self.count)
                return
            for cells in map(_cells, islice(file, self.count)):
                yield b"\t".join(cells[place] for place in places) + b"\n"

    def values(self) -> Iterator[tuple[str, bytes]]:
        """Each cell that is not null, with its column."""
        for cells in map(_cells, self.lines(self.columns)):
            yield from (pair for pair in zip(self.columns, cells, strict=False) if pair[1] != _NULL)


@dataclass
class Data:
    tables: dict[str, StoredRows] = field(default_factory=dict)
    next_values: dict[str, int] = field(default_factory=dict)

    def sizes(self) -> dict[str, int]:
        return {name: table.count for name, table in self.tables.items()}


class SampleRow(NamedTuple):
    cells: tuple[tuple[str, str | None], ...]  # each column, with its value in COPY's text format
    times: int

    def __str__(self) -> str:
        shown = []
        for column, cell in self.cells:
            text = "NULL" if cell is None else cell
            shown.append(f"{column}={text[:200]}..." if len(text) > 200 else f"{column}={text}")
        return f"({', '.join(shown)})" + (f" x{self.times}" if self.times > 1 else "")


@dataclass(frozen=True)
class Surplus:
    """The rows that only one side has: how many of its `total`, and the first few."""

    total: int
    count: int = 0
    samples: tuple[SampleRow, ...] = ()

    def __str__(self) -> str:
        head = "1 row" if self.total == 1 else f"{self.total:,} rows"
        return (
            "\n".join([f"{head}, {self.count:,} only here", *map(str, self.samples)]) if self.count else head
        )


def read_data(
    connection: Connection[Any],
    folder: Path,
    *,
    since: datetime | None,
    views: bool,
    exact: Period | None = None,
) -> Data:
    """Empty tables are left out. `views` takes in materialized ones.

    Timestamps after `since` read alike, except those of the period `exact`.
    """
    data = Data()
    positions = []
    relations = connection.execute(packaged(__file__, "relations.sql")).fetchall()
    with tempfile.NamedTemporaryFile(dir=folder, delete=False) as file:
        for name, relation, kind, columns, step in relations:
            if kind == "S":
                position = sql.SQL("select {}, last_value::numeric + is_called::int * {}::int8 from {}")
                positions.append(position.format(name, str(step), sql.SQL(relation)))
            elif kind == "r" or views:
                types = dict(columns or [])
                cells = sql.SQL(", ").join(_cell(*column, since, exact) for column in types.items())
                query = sql.SQL("select {} from only {} t").format(cells, sql.SQL(relation))
                table = _copy(connection, query, tuple(types), file, since)
                if table.count:
                    data.tables[name] = table
    remaining = iter(positions)
    while batch := list(islice(remaining, _SEQUENCES_PER_QUERY)):
        for name, value in connection.execute(sql.SQL(" union all ").join(batch)):
            data.next_values[name] = int(value)
    return data


def surplus_rows(
    left: StoredRows | None,
    right: StoredRows | None,
    again: StoredRows | None,
    right_again: StoredRows | None = None,
) -> tuple[Surplus, Surplus]:
    """What each side has over the other, in the columns that they share.

    `again` is the left table, made a second time in the same way. In a column where those two disagree, such
    as one of random UUIDs, a value that they do not both hold stands for any other such value.
    With `right_again`, each side is judged by its own repeat.
    """
    found = [Surplus(table.count if table else 0) for table in (left, right)]
    if left and right and _same(left, right):
        return found[0], found[1]
    sides = [(table, weight) for table, weight in ((left, 1), (right, -1)) if table]
    columns = tuple(column for column in sides[0][0].columns if column in sides[-1][0].columns)
    with closing(sqlite3.connect("")) as scratch:
        keys = dict.fromkeys((1, -1), _ignoring_chance(scratch, "ours", left, again, columns))
        if right_again:
            keys[-1] = _ignoring_chance(scratch, "theirs", right, right_again, columns)
        # Hashes of rows that both sides have cancel out, so only rows in the other buckets are sorted.
        balance = [0] * _BUCKETS
        for table, weight in sides:
            for code in map(hash, map(keys[weight], table.lines(columns))):
                balance[code % _BUCKETS] += weight * code
        scratch.execute("create table tally (key blob, line blob, weight int)")
        for table, weight in sides:
            keyed = ((keys[weight](line), line, weight) for line in table.lines(columns))
            suspects = (entry for entry in keyed if balance[hash(entry[0]) % _BUCKETS])
            scratch.executemany("insert into tally values (?, ?, ?)", suspects)
        scratch.execute(_DROP_IDENTICAL)
        for excess, left_line, right_line in scratch.execute(_UNBALANCED):
            side, line = (0, left_line) if excess > 0 else (1, right_line)
            total, count, samples = found[side].total, found[side].count, found[side].samples
            if len(samples) < SAMPLES:
                cells = (None if it == _NULL else it.decode(errors="replace") for it in _cells(line))
                samples += (SampleRow(tuple(zip(columns, cells, strict=False)), abs(excess)),)
            found[side] = Surplus(total, count + abs(excess), samples)
    return found[0], found[1]


def _same(one: StoredRows, other: StoredRows) -> bool:
    return (one.columns, one.count, one.digest) == (other.columns, other.count, other.digest)


def _copy(
    connection: Connection[Any],
    query: sql.Composed,
    columns: tuple[str, ...],
    file: IO[bytes],
    since: datetime | None,
) -> StoredRows:
    offset, write = file.tell(), file.write
    count = digest = 0
    with connection.cursor().copy(sql.SQL("copy ({}) to stdout").format(query)) as copy:
        for line in map(bytes, copy):
            write(line)
            count += 1
            digest += hash(line)
    return StoredRows(columns, count, digest, Path(file.name), offset, since)


def _cell(name: str, kind: str, since: datetime | None, exact: Period | None) -> sql.Composable:
    column = sql.Identifier("t", name)
    if kind in _TIMESTAMPS and since:
        # A time in whole seconds is never taken as exact: the install may have rounded it into the period.
        recent = sql.SQL(
            "case when {0} between {2} and {3} and {0} <> date_trunc('second', {0}) then {0}::text"
            " when {0} between date_trunc('second', {1}) and clock_timestamp() + interval '1 second'"
            " then '(time of install)' else {0}::text end"
        )
        return recent.format(column, since, *(exact or (None, None)))
    if kind == "oid":
        names = ", ".join(name_of(f"'pg_{catalog}'::regclass", "{0}") for catalog in _OID_CATALOGS)
        content = "(select 'large object ' || md5(lo_get(oid)) from pg_largeobject_metadata where oid = {0})"
        named = f"case when {{0}} >= {FIRST_USER_OID} then coalesce({names}, {content}) end"
        return sql.SQL(f"coalesce({named}, {{0}}::text)").format(column)
    return column


def _ignoring_chance(
    scratch: sqlite3.Connection,
    name: str,
    first: StoredRows | None,
    second: StoredRows | None,
    columns: tuple[str, ...],
) -> Callable[[bytes], bytes]:
    """A key for rows, which blanks each value that only one of two like installs has in its column."""
    if not (first and second) or (first.columns, first.count) != (second.columns, second.count):
        return bytes
    if _same(first, second):
        return bytes
    balance = [0] * len(columns)
    for table, weight in ((first, 1), (second, -1)):
        for cells in map(_cells, table.lines(columns)):
            balance = [total + weight * hash(cell) for total, cell in zip(balance, cells, strict=False)]
    places = [place for place, total in enumerate(balance) if total]
    scratch.execute("create table seen (place int, value blob, side int)")
    for side, table in enumerate((first, second)):
        rows = map(_cells, table.lines(columns))
        values = ((place, part, side) for cells in rows for place in places for part in _parts(cells[place]))
        scratch.executemany("insert into seen values (?, ?, ?)", values)
    scratch.executescript(
        f"create table {name} as select place, value from seen group by 1, 2 having min(side) < max(side);"
        f"create index {name}_value on {name} (place, value)"
    )
    shared = {place for (place,) in scratch.execute(_SHARED.format(name))}
    scratch.execute("drop table seen")

    def blanked(place: int, value: bytes) -> bytes:
        steady = scratch.execute(f"select 1 from {name} where place = ? and value = ?", (place, value))
        if steady.fetchone() or value == _NULL:
            return value
        # Rows that are written together share a time or a transaction's number anyway, so those do not count.
        is_shared = place in shared and not (_TIMESTAMP.search(value) or _NUMBER.fullmatch(value))
        return _VARIES + (b"shared" if is_shared else _hours_after(first.since, value))

    def key(line: bytes) -> bytes:
        cells = _cells(line)
        for place in places:
            cells[place] = _NEXT_KEY.join(blanked(place, part) for part in _parts(cells[place]))
        return b"\t".join(cells)

    return key


def _parts(cell: bytes) -> list[bytes]:
    """One random member of a JSON object does not excuse the others."""
    return cell.split(_NEXT_KEY) if cell.startswith(b'{"') else [cell]


def _hours_after(since: datetime | None, cell: bytes) -> bytes:
    """A timestamp as hours since the install, so that `now() + interval` compares by its interval."""
    if since and _TIMESTAMP.fullmatch(cell):
        with suppress(ValueError):
            moment = datetime.fromisoformat(cell.decode()).replace(tzinfo=UTC)
            return b"%d" % round((moment - since) / timedelta(hours=1))
    return b""


def _cells(line: bytes) -> list[bytes]:
    return line[:-1].split(b"\t")
