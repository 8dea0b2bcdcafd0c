"""A snapshot of a database, and the differences between two."""

import difflib
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any

import psycopg

from pgrig.errors import PgrigError
from pgrig.postgres.database import Database
from pgrig.snapshot.catalog import Catalog, CatalogSource, Row
from pgrig.snapshot.forms import FORMS
from pgrig.snapshot.layout import Attribute, Reader
from pgrig.snapshot.rows import Data, Period, StoredRows, Surplus, read_data, surplus_rows

EXISTENCE = "existence"
ROWS = "rows"
POSITION = "next value"
_MOST_LINES_TO_ALIGN = 3000
_NUMBERED = re.compile(r'(_(?:check|key|fkey|excl|idx|stat))\d*(?="?(?: |$))')
_NUMBER = re.compile(r"[0-9a-f][0-9a-f.]*")


@dataclass(frozen=True)
class Snapshot:
    catalog: Catalog
    data: Data

    @classmethod
    def take(
        cls,
        database: Database,
        source: CatalogSource,
        folder: Path,
        *,
        since: datetime | None,
        views: bool,
        exact: Period | None = None,
    ) -> "Snapshot":
        """It outlives the database. Its rows are a file in `folder`, which the caller removes."""
        with reading(database) as connection:
            catalog = source.read(connection, database.named("template1").connect)
            return cls(catalog, read_data(connection, folder, since=since, views=views, exact=exact))


@contextmanager
def reading(database: Database) -> Iterator[psycopg.Connection[Any]]:
    try:
        with database.connect() as connection:
            yield connection
    except psycopg.Error as error:
        raise PgrigError(f"could not read the database in order to compare it: {error}") from error


@dataclass(frozen=True, order=True)
class Difference:
    object: str
    attribute: str
    left: str
    right: str

    @property
    def may_be_chance(self) -> bool:
        """Whether a clock or a random number could be all that is behind it."""
        return self.attribute == ROWS or _NUMBER.sub("0", self.left) == _NUMBER.sub("0", self.right)

    def lines(self, left_name: str, right_name: str) -> list[str]:
        """Both values, aligned; or a diff, where they are texts of several lines."""
        ours, theirs = self.left.splitlines(), self.right.splitlines()
        longest = max(len(ours), len(theirs))
        if self.attribute != ROWS and 1 < longest <= _MOST_LINES_TO_ALIGN and ours != theirs:
            return list(difflib.unified_diff(ours, theirs, left_name, right_name, n=2, lineterm=""))
        if ours == theirs and self.left != self.right:
            ours, theirs = [repr(self.left)], [repr(self.right)]
        width = max(len(left_name), len(right_name)) + 2
        return [
            f"{f'{name}:' if number == 0 else '':{width}}{line}"
            for name, text in ((left_name, ours), (right_name, theirs))
            for number, line in enumerate(text or ["''"])
        ]


def compare(left: Snapshot, right: Snapshot, again: Snapshot | None = None) -> list[Difference]:
    """`again` is the left side made a second time: what differs between those two is chance, not drift."""
    found = compare_catalogs(left.catalog, right.catalog)
    if again:
        by_chance = {(d.object, d.attribute) for d in compare_catalogs(left.catalog, again.catalog)}
        found = [d for d in found if (d.object, d.attribute) not in by_chance or not d.may_be_chance]
    one_sided = _objects(left.catalog, right.catalog) ^ _objects(right.catalog, left.catalog)
    changed = compare_data(left.data, right.data, again.data if again else None)
    return sorted(found + [difference for difference in changed if difference.object not in one_sided])


def compare_catalogs(left: Catalog, right: Catalog) -> list[Difference]:
    ours, theirs = _objects(left, right), _objects(right, left)
    # What is missing only because its table or type is missing needs no line of its own.
    found = [
        Difference(name, EXISTENCE, _present(name, left), "missing")
        if catalog is left
        else Difference(name, EXISTENCE, "absent", _present(name, right))
        for only, catalog in ((ours - theirs, left), (theirs - ours, right))
        for name in only
        if not _goes_with_parent(name, only, catalog.parents)
    ]
    one_sided = ours ^ theirs
    for reader in left.facts:
        left_facts, right_facts = _facts(left, right, reader), _facts(right, left, reader)
        for name in (left_facts.keys() | right_facts.keys()) - one_sided:
            left_rows, right_rows = left_facts.get(name, []), right_facts.get(name, [])
            if left_rows != right_rows:
                found += _compare_rows(name, reader, left_rows, right_rows)
    swapped = _swapped_names({it.object for it in found} - one_sided, left, right)
    return sorted(it for it in found if it.object not in swapped)


def compare_data(left: Data, right: Data, again: Data | None = None) -> list[Difference]:
    found = []
    for name in left.tables.keys() | right.tables.keys():
        ours, theirs = left.tables.get(name), right.tables.get(name)
        extra, other = surplus_rows(ours, theirs, again.tables.get(name) if again else None)
        if extra.count or other.count:
            found.append(Difference(name, ROWS, _summary(ours, extra), _summary(theirs, other)))
    for name in left.next_values.keys() & right.next_values.keys():
        value = left.next_values[name]
        if value != right.next_values[name] and (not again or again.next_values.get(name) == value):
            found.append(Difference(name, POSITION, str(value), str(right.next_values[name])))
    return sorted(found)


def _facts(side: Catalog, other: Catalog, reader: Reader) -> dict[str, list[Row]]:
    """A built-in object that only the other side altered is, on this side, as initdb made it."""
    originals = other.originals.get(reader)
    return originals | side.facts[reader] if originals else side.facts[reader]


def _objects(side: Catalog, other: Catalog) -> set[str]:
    readers = (reader for reader in side.facts if reader.defines_objects)
    return {name for reader in readers for name, rows in _facts(side, other, reader).items() if rows}


def _present(name: str, catalog: Catalog) -> str:
    """With its privileges, if they are all that there is to it."""
    for reader, facts in catalog.facts.items():
        if list(reader.attributes) == ["privileges"] and facts.get(name):
            return f"present: {_show(reader.attributes['privileges'], [facts[name][0][0]])}"
    return "present"


def _swapped_names(differing: set[str], left: Catalog, right: Catalog) -> set[str]:
    """Postgres numbers t_check, t_check1 in order of creation. These objects only hold each other's names."""
    groups: dict[str, list[str]] = {}
    for name in filter(_NUMBERED.search, differing):
        groups.setdefault(_NUMBERED.sub(r"\1", name), []).append(name)

    def described(side: Catalog, name: str) -> str:
        own = [re.escape(match[0]) for match in _NUMBERED.finditer(name)]
        facts = repr([side.facts[reader].get(name) for reader in left.facts])
        return re.sub(rf"(?:{'|'.join(own)})\b", lambda match: match[0].rstrip("0123456789"), facts)

    return {
        name
        for names in groups.values()
        if Counter(described(left, it) for it in names) == Counter(described(right, it) for it in names)
        for name in names
    }


def _goes_with_parent(name: str, missing: set[str], parents: dict[str, str]) -> bool:
    """False for objects that are each other's parents, such as a partitioned table and its key column."""
    seen, ancestor = {name}, parents.get(name)
    while ancestor in missing and ancestor not in seen:
        seen.add(ancestor)
        ancestor = parents.get(ancestor)
    return len(seen) > 1 and ancestor != name


def _compare_rows(name: str, reader: Reader, left: list[Row], right: list[Row]) -> Iterator[Difference]:
    if not reader.part.order:
        left, right = sorted(left, key=repr), sorted(right, key=repr)
    if reader.defines_objects and len(left) != len(right):
        yield Difference(name, "count", str(len(left)), str(len(right)))
        return
    for place, (label, attribute) in enumerate(reader.attributes.items()):
        form = FORMS["privileges" if attribute.acl else attribute.form]
        ours, theirs = [row[place] for row in left] or [None], [row[place] for row in right] or [None]
        if ours != theirs and not (len(ours) == len(theirs) and all(map(form.same, ours, theirs))):
            yield Difference(name, label, _show(attribute, ours), _show(attribute, theirs))


def _show(attribute: Attribute, values: list[str | None]) -> str:
    form = FORMS["privileges" if attribute.acl else attribute.form]
    shown = [
        "(none)" if value is None else attribute.values.get(value) or form.show(value) for value in values
    ]
    return ("\n" if len(shown) > 12 else ", ").join(shown)


def _summary(table: StoredRows | None, surplus: Surplus) -> str:
    count = table.count if table else 0
    head = f"{count:,} row{'s' * (count != 1)}"
    return "\n".join([f"{head}, {surplus.count:,} only here", *surplus.samples]) if surplus.count else head
