"""A snapshot of a database, and the comparison of two."""

import re
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from datetime import datetime
from functools import cache
from itertools import zip_longest
from pathlib import Path
from typing import TYPE_CHECKING, Any

import psycopg

from pgrig.errors import PgrigError
from pgrig.files import packaged
from pgrig.postgres.database import Database
from pgrig.postgres.session import Session, connected
from pgrig.snapshot.catalog import Catalog, CatalogSource, ObjectAddress, Row
from pgrig.snapshot.difference import Difference, Existence, Multiplicity, Position, Rows, Values
from pgrig.snapshot.forms import FORMS, SameSql
from pgrig.snapshot.grants import Privileges
from pgrig.snapshot.layout import Reader
from pgrig.snapshot.rows import Data, Period, read_data, surplus_rows

if TYPE_CHECKING:
    from pgrig.sql.expression import Expressions

_Places = dict[tuple[str, str], Difference]

_FOLDING_TIMEOUT = 60
_NUMBERED = re.compile(r'(_(?:check|key|fkey|excl|idx|stat))\d*(?="?(?: |$))')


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
        """A Snapshot that outlives the database.

        Its rows are a file in `folder`, which the caller removes.
        """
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


def compare(
    left: Snapshot,
    right: Snapshot,
    again: Snapshot | None = None,
    *,
    database: Database | None = None,
    right_again: Snapshot | None = None,
) -> list[Difference]:
    """The differences between two snapshots.

    `again` is the left side made a second time: what differs between those two is chance, not drift. With
    `right_again`, it must vary on the right side too, so that a constant cannot pass for a random value.
    `database` holds either side and folds constants. Without it, a constant in another spelling differs.
    """
    found = compare_catalogs(left.catalog, right.catalog, database)
    if again:
        ours = _by_place(compare_catalogs(left.catalog, again.catalog, database))
        theirs = (
            _by_place(compare_catalogs(right.catalog, right_again.catalog, database)) if right_again else ours
        )
        found = [it for it in found if not _is_chance(it, ours, theirs)]
    one_sided = _objects(left.catalog, right.catalog) ^ _objects(right.catalog, left.catalog)
    data = compare_data(left, right, again, right_again)
    return sorted(found + [it for it in data if it.object not in one_sided])


def _by_place(found: list[Difference]) -> _Places:
    return {(it.object, it.attribute): it for it in found}


def _is_chance(found: Difference, ours: _Places, theirs: _Places) -> bool:
    """Whether a difference is mere chance.

    Then each word in which the two sides differ also varies between two installs of each.
    """
    place = found.object, found.attribute
    if not (found.may_be_chance and place in ours and place in theirs):
        return False
    return _changed_words(found) <= _changed_words(ours[place]) & _changed_words(theirs[place])


def _changed_words(found: Difference) -> set[int]:
    pairs = zip_longest(repr(found.left).split(), repr(found.right).split())
    return {number for number, (one, other) in enumerate(pairs) if one != other}


def compare_catalogs(left: Catalog, right: Catalog, database: Database | None = None) -> list[Difference]:
    ours, theirs = _objects(left, right), _objects(right, left)
    found: list[Difference] = [
        Existence(
            side.address(name, other), "existence", side is left, side is right, _privileges(name, side)
        )
        for only, side, other in ((ours - theirs, left, right), (theirs - ours, right, left))
        for name in only
        if not _goes_with_parent(name, only, side.parents)
    ]
    one_sided = ours ^ theirs
    with _comparing_sql(database) as same_sql:
        for reader in left.facts:
            left_facts, right_facts = _facts(left, right, reader), _facts(right, left, reader)
            for name in (left_facts.keys() | right_facts.keys()) - one_sided:
                rows = left_facts.get(name, []), right_facts.get(name, [])
                if rows[0] != rows[1]:
                    found += _compare_rows(left.address(name, right), reader, *rows, same_sql)
    swapped = _swapped_names({it.object for it in found} - one_sided, left, right)
    return sorted(it for it in found if it.object not in swapped)


def compare_data(
    left: Snapshot, right: Snapshot, again: Snapshot | None = None, right_again: Snapshot | None = None
) -> list[Difference]:
    ours, theirs = left.data, right.data
    found: list[Difference] = []
    for name in ours.tables.keys() | theirs.tables.keys():
        repeats = (it.data.tables.get(name) if it else None for it in (again, right_again))
        extra, other = surplus_rows(ours.tables.get(name), theirs.tables.get(name), *repeats)
        if extra.count or other.count:
            found.append(Rows(left.catalog.address(name, right.catalog), "rows", extra, other))
    for name in ours.next_values.keys() & theirs.next_values.keys():
        value, reached = ours.next_values[name], theirs.next_values[name]
        varies = again and again.data.next_values.get(name) != value
        if value != reached and (
            not varies or (right_again and right_again.data.next_values.get(name) == reached)
        ):
            found.append(Position(left.catalog.address(name), "next value", value, reached))
    return sorted(found)


@contextmanager
def _comparing_sql(database: Database | None) -> Iterator[SameSql]:
    """A comparison of SQL texts. It imports the parser, and connects, only once each is needed."""
    with ExitStack() as stack:

        @cache
        def session() -> Session:
            assert database
            opened = stack.enter_context(connected(database.connect, _FOLDING_TIMEOUT))
            stack.enter_context(opened.rolled_back(packaged(__file__, "session.sql")))
            return opened

        @cache
        def expressions() -> "Expressions":
            from pgrig.sql.expression import Expressions

            return Expressions(lambda sql: session().each(sql) if database else [None] * len(sql))

        yield lambda left, right: expressions().same(left, right)


def _facts(side: Catalog, other: Catalog, reader: Reader) -> dict[str, list[Row]]:
    """A built-in object that only the other side altered is, on this side, as initdb made it."""
    originals = other.originals.get(reader)
    return originals | side.facts[reader] if originals else side.facts[reader]


def _objects(side: Catalog, other: Catalog) -> set[str]:
    readers = (reader for reader in side.facts if reader.defines_objects)
    return {name for reader in readers for name, rows in _facts(side, other, reader).items() if rows}


def _privileges(name: str, catalog: Catalog) -> Privileges | None:
    """The privileges of an object that has no other attribute."""
    for reader, facts in catalog.facts.items():
        if list(reader.attributes) == ["privileges"] and facts.get(name):
            return Privileges.read(str(facts[name][0][0]))
    return None


def _swapped_names(differing: set[str], left: Catalog, right: Catalog) -> set[str]:
    """The objects that only hold each other's names, as Postgres numbers t_check, t_check1 by creation."""
    groups: dict[str, list[str]] = {}
    for name in filter(_NUMBERED.search, differing & left.generated & right.generated):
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
    """Whether it is missing only because its table or type is, so that it needs no finding of its own.

    Not so for objects that are each other's parents, such as a partitioned table and its key column.
    """
    seen, ancestor = {name}, parents.get(name)
    while ancestor in missing and ancestor not in seen:
        seen.add(ancestor)
        ancestor = parents.get(ancestor)
    return len(seen) > 1 and ancestor != name


def _compare_rows(
    address: ObjectAddress, reader: Reader, left: list[Row], right: list[Row], same_sql: SameSql
) -> Iterator[Difference]:
    if not reader.part.order:
        left, right = sorted(left, key=repr), sorted(right, key=repr)
    if reader.defines_objects and len(left) != len(right):
        yield Multiplicity(address, "count", len(left), len(right))
        return
    for place, (label, attribute) in enumerate(reader.attributes.items()):
        texts = [[row[place] for row in rows] or [None] for rows in (left, right)]
        if texts[0] == texts[1]:
            continue
        form = FORMS[attribute.form_name]
        ours, theirs = (tuple(None if it is None else form.read(it) for it in side) for side in texts)
        pairs = zip(ours, theirs, strict=False)
        if len(ours) != len(theirs) or not all(a == b or form.same(a, b, same_sql) for a, b in pairs):
            yield Values(address, label, ours, theirs, attribute)
