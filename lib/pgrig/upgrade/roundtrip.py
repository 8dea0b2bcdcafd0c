"""Proof that a seeded database comes back whole from pg_dump, or from pg_upgrade."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, NamedTuple

from pgrig.errors import InstallError, PgrigError
from pgrig.extension.build import Step
from pgrig.extension.releases import files_for
from pgrig.files import packaged
from pgrig.postgres.database import Database, literal
from pgrig.results import Check, Result, Status
from pgrig.snapshot.catalog import CatalogSource
from pgrig.snapshot.diff import Snapshot, compare, compare_catalogs, compare_data, reading
from pgrig.snapshot.difference import Breakage, Difference, Position, Rows, Values
from pgrig.snapshot.rows import Period
from pgrig.upgrade.after import AfterScripts
from pgrig.upgrade.indexes import broken_indexes
from pgrig.upgrade.installs import Install, Installs
from pgrig.upgrade.intended import IntendedDifferences
from pgrig.upgrade.lossy import lossy_columns
from pgrig.upgrade.origins import add_origin
from pgrig.upgrade.pg_upgrade import moved_by_pg_upgrade
from pgrig.upgrade.restore import MoveError, dump, restore, roles_of
from pgrig.upgrade.routes import Routes
from pgrig.upgrade.updater import Updater

_INITIAL_PRIVILEGES = """select pg_describe_object(classoid, objoid, objsubid), initprivs::text
from pg_init_privs where privtype = 'e'"""
_ROLE_CURE = (
    "pg_dumpall restores roles before databases, so the install script must allow for that:\n"
    "do $$ begin create role ...; exception when duplicate_object then null; end $$;"
)


class _Member(NamedTuple):
    """A table or sequence of the extension. `condition` is None unless pg_dump is told to dump it."""

    relation: str
    condition: str | None


@dataclass
class Roundtrip:
    """One dump and restore, or one pg_upgrade.

    `folder` takes the dump and the snapshots' rows. With `start`, that version gets the `seeds` and is
    updated; the `later_seeds` follow the update.
    """

    source: Installs
    target: Installs
    seeds: list[Path]
    later_seeds: list[Path]
    start: str | None
    folder: Path
    intended: IntendedDifferences
    was_compared: bool = False
    _started: datetime = field(default_factory=lambda: datetime.now(UTC))
    _source: CatalogSource = field(default_factory=CatalogSource)
    _seeding: Period | None = None
    _members: dict[str, _Member] = field(default_factory=dict)
    _script_roles: set[str] = field(default_factory=set)
    _misrecorded: set[str] = field(default_factory=set)  # whose initial privileges are not a fresh install's

    def __post_init__(self) -> None:
        self._after = AfterScripts(self.source.builder.project, self.intended)

    def through_dump(self) -> Result:
        return self._result("pg_dump and restore", "pg_restore", self._dump_and_restore)

    def through_pg_upgrade(self) -> Result:
        old, new = (it.builder.installation.major for it in (self.source, self.target))
        return self._result(f"pg_upgrade from {old} to {new}", "pg_upgrade", self._pg_upgrade)

    def _dump_and_restore(self, first: Install, result: Result) -> list[Difference]:
        before = self._fill(self.source, first, result)
        self._warn_of_foreign_keys(first.database, result)
        dump(first.database, self.folder)
        try:
            return self._restore(first, before, None, result)
        except MoveError as error:
            if not self._script_roles:
                raise
            # If it works when the script creates its own roles, those are why. The data is still compared.
            found = self._restore(first, before, roles_of(first.database) - self._script_roles, result)
            said = "\n".join(line.strip() for line in str(error).splitlines()[:2])
            roles = (before.catalog.address(f"role {name}") for name in sorted(self._script_roles))
            return [*(Breakage(role, "restore", said, _ROLE_CURE) for role in roles), *found]

    def _restore(
        self, first: Install, before: Snapshot, roles: set[str] | None, result: Result
    ) -> list[Difference]:
        extension = self.target.builder.extension
        with self.target.borrow() as second:
            second.provide(files_for(extension, extension.install_path()))
            restore(second.database, self.folder, roles)
            found = compare(before, self._snapshot(second.database), database=second.database)
            if self.start:
                ours, fresh = (set(_rows(it.database, _INITIAL_PRIVILEGES)) for it in (first, second))
                self._misrecorded = {name for name, _ in ours - fresh}
            result.checks += self._after.run(second, self.start or "")
        return found + lossy_columns(first.database, before, self.folder, result)

    def _pg_upgrade(self, old: Install, result: Result) -> list[Difference]:
        """Two majors print their catalogs differently, so that is held against an install on the newer."""
        before = self._fill(self.source, old, result)
        self._source = CatalogSource()
        with self.target.borrow() as new:
            wanted = self._fill(self.target, new, Result("", Status.PASS))
            with moved_by_pg_upgrade(old, new) as moved:
                after = self._snapshot(moved.database)
                found = compare_catalogs(wanted.catalog, after.catalog, moved.database)
                found += broken_indexes(moved.database, result)
                result.checks += self._after.run(moved, self.start or "")
        if (
            old.build.installation.major < 17
        ):  # GRANT ALL gives MAINTAIN since 17, and pg_upgrade does not add it
            found = [d for d in found if not (isinstance(d, Values) and d.is_only_privilege("MAINTAIN"))]
        self._members.clear()  # pg_upgrade moves every table, marked for dumping or not
        return found + compare_data(before, after)

    def _result(self, name: str, program: str, move: Callable[[Install, Result], list[Difference]]) -> Result:
        started = time.monotonic()
        name += f" after an update from {self.start}" if self.start else ""
        result = Result(name, Status.PASS, label="same")
        try:
            with self.source.borrow() as first:
                differences = move(first, result)
        except MoveError as error:
            result.status, result.label = Status.XFAIL, None
            result.add(check := self.intended.error(program, str(error), self.start or ""))
            result.reason = check.reason
        else:
            self.was_compared = True
            result.checks += map(self._check, differences)
            if result.failures:
                result.status, result.label = Status.FAIL, "DRIFT"
        result.seconds = time.monotonic() - started
        return result

    def _check(self, difference: Difference) -> Check:
        builder = self.source.builder
        check = self.intended.check(difference, self.start or "", self._advice(difference))
        add_origin(check, difference.address, builder.extension.install_path(), builder.project.root)
        return check

    def _fill(self, installs: Installs, install: Install, result: Result) -> Snapshot:
        """Install, seed and, from an old version, update."""
        routes, version = Routes(installs.builder), installs.builder.extension.version
        route = routes.shortest(self.start) if self.start else None
        if route and route.steps is None:
            headline, details = routes.explain_no_path(route)
            raise PgrigError("\n  ".join([headline, *details]))
        updater = Updater(routes, install, result, seeded=bool(self.seeds))
        updater.create(self.start or version, route.tag if route else None, self._noting_roles(install))
        started = datetime.now(UTC)
        updater.seed(self.seeds, f"version {self.start or version}")
        seeded = datetime.now(UTC)
        if route:
            try:
                updater.exchange_package()
                with self._noting_roles(install):
                    updater.update(route)
            except InstallError as error:
                raise MoveError(f"the update failed: {error}") from error
            install.provide(files_for(installs.builder.extension, []))
        install.run(*map(Step, self.later_seeds))
        # An update's own times are those of an install, so the period ends before it.
        self._seeding = self._seeding or (started, seeded if route else datetime.now(UTC))
        snapshot = self._snapshot(install.database)
        members = _rows(install.database, packaged(__file__, "members.sql"), installs.builder.extension.name)
        self._members = {name: _Member(relation, condition) for name, relation, condition in members}
        self._warn_of_empty_tables(snapshot, result)
        return snapshot

    @contextmanager
    def _noting_roles(self, install: Install) -> Iterator[None]:
        before = roles_of(install.database)
        yield
        self._script_roles |= roles_of(install.database) - before

    def _warn_of_foreign_keys(self, database: Database, result: Result) -> None:
        if keys := _rows(database, packaged(__file__, "dumped_keys.sql"), self.source.builder.extension.name):
            result.notices.append(
                "pg_restore -j can lose rows of dumped tables that have a foreign key, since it may load "
                "them before those they refer to; tell users to restore without -j: "
                f"{', '.join(it for (it,) in keys)}"
            )

    def _warn_of_empty_tables(self, snapshot: Snapshot, result: Result) -> None:
        tables = {
            name: it for name, it in self._members.items() if snapshot.catalog.address(name).type == "table"
        }
        unproven = [it.relation for name, it in tables.items() if name not in snapshot.data.tables]
        if not snapshot.data.tables or (tables and len(unproven) == len(tables)):
            result.notices.append(
                "every table was empty, so no rows were put to the test; add some with --seed FILE"
            )
        elif unproven:
            result.notices.append(f"empty, and so not put to the test: {', '.join(sorted(unproven))}")

    def _snapshot(self, database: Database) -> Snapshot:
        """The restore installs anew, at another time. The times that the seed wrote must come back."""
        return Snapshot.take(
            database, self._source, self.folder, since=self._started, views=False, exact=self._seeding
        )

    def _advice(self, difference: Difference) -> list[str]:
        if difference.attribute == "privileges" and difference.object in self._misrecorded:
            identity = literal(difference.address.identity).removeprefix("E")
            return [
                "a GRANT or REVOKE in an upgrade script records users' grants as the extension's own, and "
                "pg_dump leaves those out; end the upgrade script with:",
                "delete from pg_catalog.pg_init_privs where privtype = 'e' and "
                f"(pg_catalog.pg_identify_object(classoid, objoid, objsubid)).identity = {identity};",
            ]
        member = self._members.get(difference.object)
        if not member or not isinstance(difference, Rows | Position):
            return []
        call = f"select pg_extension_config_dump({literal(member.relation).removeprefix('E')}, '');"
        if member.condition is None:
            return [f"pg_dump leaves it out; add to the install script and to an upgrade script: {call}"]
        return [
            f"its pg_extension_config_dump filter is '{member.condition}'; "
            "that must take in all of the users' rows, and none that the install script inserts"
        ]


def _rows(database: Database, query: str, *parameters: str) -> list[Any]:
    with reading(database) as connection:
        connection.execute("set search_path = pg_catalog")
        return connection.execute(query, parameters or None).fetchall()
