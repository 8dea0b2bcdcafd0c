"""The values that a seed wrote, and whether they are still found after the update.

A fresh install cannot vouch for a random value or a time, for a column that it lacks, or for what the old
library printed. So the updated database is also held against itself.
"""

import re
import sqlite3
import time
from collections.abc import Collection, Iterator
from contextlib import closing
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from pgrig.files import packaged
from pgrig.postgres.database import Database
from pgrig.snapshot import rows
from pgrig.snapshot.catalog import Catalog
from pgrig.snapshot.diff import reading
from pgrig.snapshot.difference import Breakage, Difference
from pgrig.snapshot.rows import Data, SampleRow, StoredRows, Surplus, read_data, surplus_rows

Place = tuple[str, str]  # a table and a column

_TALLY = """
create table tally as select relation, name, value, sum(stage = 0) as installed, sum(stage = 1) as seeded,
  sum(stage = 2) as updated, sum(stage = 3) as again
from cells group by 1, 2, 3;
create table gained as select relation, name, value, updated - seeded as times
from tally where updated > seeded;
create index gained_value on gained (value)"""
_LOST = (
    "select relation, name, value, seeded - installed - updated as times, again from tally where times > 0"
)


@dataclass(frozen=True)
class LostValues(Difference):
    left: str  # a column
    right: Surplus  # the values that the seed wrote there, and that are gone

    def _texts(self) -> tuple[str, str]:
        gone = f"{self.right.count:,} of them are changed or gone, such as {self.right.samples[0]}"
        return f"{self.left} has the values that the seed wrote", gone


def read_exactly(database: Database, folder: Path) -> Data:
    with reading(database) as connection:
        connection.execute(packaged(rows.__file__, "session.sql"))
        return read_data(connection, folder, since=None, views=False)


@dataclass
class Written:
    """One database's rows at each stage. `reread` is `seeded` as the new library prints it."""

    installed: Data
    seeded: Data
    reread: Data
    updated: Data

    def lost(
        self, catalog: Catalog, *, may_drop: bool, again: Data | None = None
    ) -> tuple[list[Difference], bool]:
        """What is surely lost, and whether `again`, the same version seeded once more, could show more.

        A value that every seeding writes may be converted, since the fresh install then judges the outcome.
        """
        found: dict[Place, Surplus] = {}
        is_open = False
        with closing(sqlite3.connect("")) as scratch:
            self._tally(scratch, again)
            refilled = {name for (name,) in scratch.execute("select distinct relation from gained")}
            has_new_table = not refilled <= self.seeded.tables.keys()
            misread = set(self._misread())
            for table, column, value, times, repeated in scratch.execute(_LOST):
                kept = self.updated.tables.get(table)
                is_dropped = column not in kept.columns if kept else table not in catalog.addresses
                if (is_dropped and may_drop) or not (times := _not_moved(scratch, table, value, times)):
                    continue
                has_no_successor = is_dropped and not (table in refilled or has_new_table)
                if has_no_successor or (table, column) in misread or (again and not repeated):
                    sample = SampleRow(((column, value.decode(errors="replace")),), 1)
                    so_far = found.get((table, column), Surplus(0, 0, (sample,)))
                    found[table, column] = Surplus(0, so_far.count + times, so_far.samples)
                else:
                    is_open = True
        lost = (LostValues(catalog.address(table), "rows", name, it) for (table, name), it in found.items())
        shuffled = [it for name in self.seeded.tables if (it := self._shuffled(name, again))]
        if not again:
            return list(lost), is_open or bool(shuffled)
        return [*lost, *(Breakage(catalog.address(name), "rows", *text) for name, *text in shuffled)], False

    def _shuffled(self, name: str, again: Data | None) -> tuple[str, str, str] | None:
        """If columns kept their values, but not in the same rows. With `again`, only random ones count."""
        old, new = self.seeded.tables[name], self.updated.tables.get(name)
        if not new or old.count != new.count or (old.columns, old.digest) == (new.columns, new.digest):
            return None
        before, after = (_column_digests(it) for it in (old, new))
        holders = {it: [c for c in after if after[c] == before[it]] for it in before}
        kept = {
            it: it if it in names else names[0]
            for it, names in holders.items()
            if it in names or len(names) == 1
        }

        def rows_hold(columns: Collection[str]) -> bool:
            return _digest(old, tuple(columns)) == _digest(new, tuple(kept[it] for it in columns))

        if rows_hold(kept):
            return None
        repeated = _column_digests(again.tables[name]) if again and name in again.tables else {}
        steady = [it for it in kept if repeated.get(it) == before[it]]
        if not rows_hold(steady):  # the fresh install judges that
            return None
        names = ", ".join(it for it in kept if it not in steady)
        return (
            name,
            f"the values that the seed wrote in {names} are there,",
            "but the update moved them to other rows",
        )

    def _tally(self, scratch: sqlite3.Connection, again: Data | None) -> None:
        def digest(data: Data, name: str) -> object:
            return (it.columns, it.count, it.digest) if (it := data.tables.get(name)) else None

        names = self.seeded.tables.keys() | self.updated.tables.keys()
        changed = {name for name in names if digest(self.seeded, name) != digest(self.updated, name)}
        scratch.execute("create table cells (stage int, relation text, name text, value blob)")
        for stage, data in enumerate((self.installed, self.seeded, self.updated, again or Data())):
            for name in changed & data.tables.keys():
                cells = ((stage, name, column, _comparable(it)) for column, it in data.tables[name].values())
                scratch.executemany("insert into cells values (?, ?, ?, ?)", cells)
        scratch.executescript(_TALLY)

    def _misread(self) -> Iterator[Place]:
        for name, table in self.seeded.tables.items():
            other = self.reread.tables.get(name)
            if other and any(it.count for it in surplus_rows(table, other, None)):
                for column in table.columns:
                    if _digest(table, (column,)) != _digest(other, (column,)):
                        yield name, column


def let_the_clock_tick(seeded: Data) -> None:
    """If the seed wrote a time in whole seconds, an update that stamps it anew must get another."""
    now = datetime.now(UTC)
    recent = re.compile(
        rf"{now:%Y-%m-%d} \d\d:\d\d:\d\d(\+00)?|{int(now.timestamp()) // 1000}\d\d\d".encode()
    )
    if any(recent.fullmatch(value) for table in seeded.tables.values() for _, value in table.values()):
        time.sleep(1)


def _digest(table: StoredRows, columns: tuple[str, ...]) -> int:
    return sum(map(hash, table.lines(columns)))


def _column_digests(table: StoredRows) -> dict[str, int]:
    digests = dict.fromkeys(table.columns, 0)
    for column, value in table.values():
        digests[column] += hash(value)
    return digests


def _comparable(value: bytes) -> bytes:
    """A timestamp is the same moment with its zone, which is UTC here, as without."""
    return value.removesuffix(b"+00")


def _not_moved(scratch: sqlite3.Connection, table: str, value: bytes, times: int) -> int:
    """How many of them no other column has gained. Another table may hold once what many rows repeated."""
    gains = "select rowid, relation, times from gained where value = ? and times > 0 order by relation <> ?"
    for row, relation, gained in scratch.execute(gains, (value, table)).fetchall():
        if relation != table:
            return 0
        taken = min(times, gained)
        scratch.execute("update gained set times = times - ? where rowid = ?", (taken, row))
        if not (times := times - taken):
            break
    return times
