"""Reads a database's catalog: all made since initdb, and whatever of initdb's was altered or dropped."""

import csv
import re
import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from psycopg import Connection

from pgrig.errors import PgrigError
from pgrig.files import packaged
from pgrig.snapshot.layout import Layout, Reader, catalog_columns, fit

Row = tuple[str | None, ...]
Facts = dict[str, list[Row]]
Connect = Callable[[], Connection[Any]]

_MAY_BE_NUMBERED = re.compile(r"_(?:check|key|fkey|excl|idx|stat)\d")
_TEMPORARY = re.compile(r"\bpg_(?:toast_)?temp(?:_\d+)?\.")


@dataclass(frozen=True)
class ObjectAddress:
    """Where an object is in the catalog.

    `name` is what reports call it. `type` and `identity` are pg_identify_object's. Only `name` is set for
    what Postgres gives no address, such as a role's settings in one database.
    """

    name: str
    catalog: str
    type: str
    identity: str
    parent: "ObjectAddress | None" = None


@dataclass
class Catalog:
    """A database's objects: for each reader, the rows of each.

    `originals` has initdb's rows for objects since changed.
    """

    facts: dict[Reader, Facts] = field(default_factory=dict)
    originals: dict[Reader, Facts] = field(default_factory=dict)
    parents: dict[str, str] = field(default_factory=dict)
    addresses: dict[str, str] = field(default_factory=dict)  # as `catalog(type,schema,name,identity)`
    generated: set[str] = field(default_factory=set)  # the objects whose names are as Postgres makes them

    def address(
        self, name: str, other: "Catalog | None" = None, below: tuple[str, ...] = ()
    ) -> ObjectAddress:
        """An object's address, from `other` if only that has the object.

        `below` ends the circle of two objects that are each other's parents.
        """
        if other and name not in self.addresses:
            return other.address(name)
        catalog, record = self.addresses.get(name, "(,)").split("(", 1)
        kind, *_, identity = next(csv.reader([record[:-1]], escapechar="\\"))
        above = self.parents.get(name)
        parent = self.address(above, None, (*below, name)) if above and above not in below else None
        return ObjectAddress(name, catalog, kind, identity, parent)


class CatalogSource:
    """Reads databases of one Postgres major, as a superuser. Catalogs compare only if one source read them.

    initdb's own objects are too many to read each time. A stamp shows the rare catalog in which one has
    changed, and only that catalog is read in full, here and in the cluster's untouched template1.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._layout: Layout | None = None
        self._stamps: dict[str, str | None] = {}

    def read(self, connection: Connection[Any], template1: Connect) -> Catalog:
        """The connection must be in autocommit, and is left with the settings in session.sql."""
        connection.execute(packaged(__file__, "session.sql"))
        layout = self.prepare(template1)
        census = {name: (used, stamp) for name, used, stamp in connection.execute(layout.census)}
        if unknown := [name for name in layout.unknown_catalogs if census[name][0]]:
            raise PgrigError(
                f"cannot compare the objects in {', '.join(unknown)}: this Postgres is newer than pgrig; "
                "update pgrig"
            )
        catalog = Catalog()
        for reader in layout.readers:
            used, _ = census[reader.part.catalog]
            catalog.facts[reader] = _read(connection, reader, catalog) if used else {}
        altered = [r for r in layout.readers if census[r.part.catalog][1] != self._stamps[r.part.catalog]]
        if altered:
            with _untouched(template1) as template:
                for reader in altered:
                    now = _read(connection, reader, catalog, built_in=True)
                    before = _read(template, reader, catalog, built_in=True)
                    changed = [it for it in now.keys() | before.keys() if now.get(it) != before.get(it)]
                    catalog.originals[reader] = {name: before.get(name, []) for name in changed}
                    current = {name: now.get(name, []) for name in changed}
                    catalog.facts[reader] = current | catalog.facts[reader]
        if any(map(_MAY_BE_NUMBERED.search, catalog.addresses)):
            catalog.generated = {name for (name,) in connection.execute(packaged(__file__, "generated.sql"))}
        return catalog

    def prepare(self, template1: Connect) -> Layout:
        """Any database that is still as initdb left it will do."""
        with self._lock:
            if not self._layout:
                with _untouched(template1) as template:
                    layout = fit(catalog_columns(template))
                    self._stamps = {name: stamp for name, _, stamp in template.execute(layout.census)}
                self._layout = layout
            return self._layout


def _untouched(template1: Connect) -> Connection[Any]:
    template = template1()
    template.execute(packaged(__file__, "session.sql"))
    return template


def _read(connection: Connection[Any], reader: Reader, catalog: Catalog, *, built_in: bool = False) -> Facts:
    facts: Facts = {}
    for row in connection.execute(reader.query(built_in=built_in)).fetchall():
        address, name, parent = row[:3]
        # A session that has just ended may still be dropping its temporary objects.
        if name is None or ("pg_t" in name and _TEMPORARY.search(name)):
            continue
        facts.setdefault(name, []).append(row[3:])
        if address:
            catalog.addresses[name] = address
        if parent and not built_in:
            catalog.parents[name] = parent
    return facts
