"""The two databases that a plan is made from: a fresh install, and an updated one."""

import json
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from psycopg import Connection

from pgrig.snapshot.catalog import Facts, ObjectAddress
from pgrig.snapshot.diff import Snapshot
from pgrig.writing.dependencies import Dependencies
from pgrig.writing.provenance import Origins
from pgrig.writing.spelling import Placeholders


@dataclass
class Side:
    snapshot: Snapshot
    dependencies: Dependencies

    def has(self, name: str) -> bool:
        return name in self.snapshot.catalog.addresses

    def address(self, name: str) -> ObjectAddress:
        return self.snapshot.catalog.address(name)

    def is_internal(self, name: str) -> bool:
        """Whether only another object's statement makes it. An operator can join its class later."""
        return self.dependencies.owner(name) != name and self.address(name).catalog not in (
            "pg_amop",
            "pg_amproc",
        )

    def values(self, name: str, attribute: str) -> list[str]:
        """An attribute as the snapshot read it, from each catalog row that has it."""
        cells = (
            row[place] for facts, place in self._columns.get(attribute, ()) for row in facts.get(name, ())
        )
        return [cell for cell in cells if cell is not None]

    def value(self, name: str, attribute: str) -> str | None:
        return next(iter(self.values(name, attribute)), None)

    def columns(self, relation: str) -> list[str]:
        """The object names of a relation's columns, in order."""
        return self._relations.get(relation, [])

    @cached_property
    def _relations(self) -> dict[str, list[str]]:
        found: dict[str, list[str]] = {}
        for name, parent in self.snapshot.catalog.parents.items():
            if name.startswith("column "):
                found.setdefault(parent, []).append(name)
        for parent, names in found.items():
            order = json.loads(self.value(parent, "column order") or "[]")
            found[parent] = [it for it in (f"column {own} of {parent}" for own in order) if it in names]
        return found

    @cached_property
    def _columns(self) -> dict[str, list[tuple[Facts, int]]]:
        found: dict[str, list[tuple[Facts, int]]] = {}
        for reader, facts in self.snapshot.catalog.facts.items():
            for place, attribute in enumerate(reader.attributes):
                found.setdefault(attribute, []).append((facts, place))
        return found


@dataclass
class Wanted(Side):
    """The fresh install, which stays open for questions."""

    connection: Connection[Any]
    origins: Origins
    placeholders: Placeholders
    extension: str
    repeat: Snapshot | None = None  # a second install, if chance had to be told from drift

    def ask(self, query: str, *parameters: object) -> Any:
        """The first value of the first row, if there is one."""
        row = self.connection.execute(query, parameters).fetchone()
        return row[0] if row else None

    def position(self, name: str) -> int:
        """Where the install script makes it, which is after all that it needs."""
        if name.startswith("column "):
            name = self.snapshot.catalog.parents.get(name, name)
        maker = self.origins.maker(name)
        return maker.number if maker else -1
