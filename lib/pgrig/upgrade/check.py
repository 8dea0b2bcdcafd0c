"""Proof that an old version, once updated, is what a fresh install is."""

import threading
import time
from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import cached_property, partial
from pathlib import Path

from pgrig.errors import InstallError, PgrigError
from pgrig.extension.build import Step
from pgrig.extension.install import StepError
from pgrig.extension.releases import files_for
from pgrig.postgres.database import identifier
from pgrig.results import Cause, Check, Result, Status
from pgrig.run.schedule import Job
from pgrig.snapshot.catalog import CatalogSource
from pgrig.snapshot.diff import Snapshot, compare, reading
from pgrig.snapshot.difference import Difference
from pgrig.snapshot.rows import Stamps, read_stamps
from pgrig.upgrade.installs import Install, Installs
from pgrig.upgrade.intended import IntendedDifferences
from pgrig.upgrade.routes import LeftOut, Route, Routes
from pgrig.upgrade.seeds import overwritten, without_widened_views

SAME = "same"
DRIFT = "DRIFT"
FAILED = "UPGRADE FAILED"
NO_PATH = "NO PATH"
NOT_INSTALLED = "OLD VERSION DOES NOT INSTALL"
NOT_COMPARED = "NOTHING TO COMPARE"

_UNDEFINED_FUNCTION, _UNDEFINED_FILE = "42883", "58P01"


class _OldVersionError(InstallError):
    pass


class SeedError(PgrigError):
    """A seed did not load, so what it was to prove is unknown."""


@dataclass
class _Fresh:
    """A fresh install with these seeds; and a second one, made if chance must be told from drift."""

    seeds: list[Path]
    first: Future[Snapshot] = field(default_factory=Future)
    done: float = 0
    repeat: Snapshot | None = None
    repeating: threading.Lock = field(default_factory=threading.Lock)


class UpgradeCheck:
    """Runs routes side by side. `folder` takes the snapshots' rows."""

    def __init__(self, routes: Routes, installs: Installs, seeds: list[Path], folder: Path) -> None:
        self._routes, self._installs, self._folder = routes, installs, folder
        self._builder = routes.builder
        self._extension = self._builder.extension
        project = self._builder.project
        self._before = [Step(path) for path in project.matching(project.config.before_install)]
        intended = [entry for entry in project.config.upgrade.intended if entry.check == "upgrade"]
        self.intended = IntendedDifferences(intended, ("fresh", "upgraded"))
        self.compared: set[str] = set()
        self.seed_errors: list[SeedError] = []
        self._source = CatalogSource()
        self._started = datetime.now(UTC)
        self._fresh = _Fresh(seeds)
        self._unseeded = _Fresh([]) if seeds else None

    def jobs(self, routes: list[Route]) -> list[Job]:
        """The fresh installs come first, since every route waits for them."""
        first = [Job([], partial(self._first_fresh, it)) for it in (self._fresh, self._unseeded) if it]
        return first + [Job([route.name], partial(self._check, route)) for route in routes]

    def _check(self, route: Route) -> list[Result]:
        if route.left_out:
            return [LeftOut(route.name, Status.SKIP, reason=route.left_out, version=route.version)]
        result = Result(
            route.name, Status.PASS, label=SAME, rerun=f"pgrig check-upgrade --from {route.version}"
        )
        if route.scripts is None:
            result.label = NO_PATH
            return [result.fail(*self._routes.explain_no_path(route))]
        started = time.monotonic()
        try:
            self._follow(route, result)
        except SeedError as error:
            self.seed_errors.append(error)
            result.status, result.label, result.reason = Status.NOT_RUN, None, "a seed does not load"
        result.seconds = time.monotonic() - started
        return [result]

    def _follow(self, route: Route, result: Result) -> None:
        try:
            found = self._upgrade(route, self._fresh, result)
            if self._unseeded:
                found = self._beside_unseeded(found, self._unseeded, route, result)
        except _OldVersionError as error:
            self._require_fresh()
            result.status, result.label = Status.SKIP, NOT_INSTALLED
            result.reason, *details = self._routes.tidy(route, str(error)).splitlines()
            result.notices += map(str.strip, details)
            return
        except InstallError as error:
            self._require_fresh(unless=route.scripts)
            headline, *details = (line.strip() for line in str(error).splitlines())
            result.label = FAILED
            result.fail(headline, details, cause=Cause.ERROR)
            return
        self.compared.add(route.version)
        result.checks += [self.intended.check(difference, route.version) for difference in found]
        result.checks += self._with_released_scripts(found, route, result)
        result.notices[:] = dict.fromkeys(result.notices)
        if result.failures:
            result.status, result.label = Status.FAIL, DRIFT
        elif self._extension.version not in self._extension.install_scripts:
            result.label = NOT_COMPARED
            wanted = f"{self._extension.name}--{self._extension.version}.sql"
            result.reason = f"the scripts ran, but no {wanted} is shipped: a fresh install runs them too"

    def _upgrade(
        self, route: Route, fresh: _Fresh, result: Result, released: dict[str, Path] | None = None
    ) -> list[Difference]:
        with self._borrow() as install:
            try:
                old_requires = self._install_old(route, install, result)
            except InstallError as error:
                raise _OldVersionError(error) from error
            installed = self._stamps(install, fresh)
            self._seed(install, fresh, f"version {route.version}")
            seeded = self._stamps(install, fresh)
            install.provide(files_for(self._extension, route.scripts or []) | (released or {}))
            self._update(route, install, old_requires, result)
            upgraded = self._snapshot(install, fresh)
            lost = sorted(overwritten(installed, seeded, self._stamps(install, fresh), upgraded.catalog))
            found = self._differences(upgraded, fresh, install, result)
        reported = {(it.object, it.attribute) for it in found}
        found += [it for it in lost if (it.object, it.attribute) not in reported]
        return without_widened_views(found, fresh.seeds)

    def _beside_unseeded(
        self, found: list[Difference], unseeded: _Fresh, route: Route, result: Result
    ) -> list[Difference]:
        """A seed can hide drift, as by granting what the upgrade forgot to: so the route runs without too."""
        bare = self._upgrade(route, unseeded, result)
        if self._seeds_are_idle:
            result.notices.append("the seed left nothing in the database; does it lack a COMMIT?")
        return sorted({(it.object, it.attribute): it for it in bare + found}.values())

    @cached_property
    def _seeds_are_idle(self) -> bool:
        assert self._unseeded
        bare, seeded = self._unseeded.first.result(), self._fresh.first.result()
        return seeded.data.sizes().items() <= bare.data.sizes().items() and not any(
            it.address.type != "materialized view" for it in compare(bare, seeded)
        )

    def _with_released_scripts(self, known: list[Difference], route: Route, result: Result) -> list[Check]:
        """An edit to a released upgrade script does nothing for the users who have run it."""
        if not (edited := list(self._routes.edited_on_the_way(route))):
            return []
        result.notices += [edit.notice for edit in edited]
        released = {edit.name: edit.released for edit in edited}
        try:
            found = self._upgrade(route, self._unseeded or self._fresh, result, released)
        except InstallError:
            return []  # then nobody got through it, and the edit was the cure
        names = ", ".join(edit.released.name for edit in edited)
        advice = [f"for users who ran {names} as released; mend it in a later upgrade script"]
        places = {(it.object, it.attribute) for it in known}
        new = (it for it in found if (it.object, it.attribute) not in places)
        return [self.intended.check(difference, route.version, advice) for difference in new]

    def _install_old(self, route: Route, install: Install, result: Result) -> list[str]:
        """Returns the extensions that the old version requires."""
        old = self._routes.old_extension(route)
        result.notices += [edit.notice for edit in self._routes.edits(route, old)]
        create = self._builder.create_step(route.version, old)
        files = files_for(old, list(create.scripts))
        install.provide(files)
        install.run(*self._before)
        try:
            install.run(create)
        except StepError as error:
            has_library = any(name.startswith("lib/") for name in self._extension.files)
            lacks_symbol = has_library and error.sqlstate == _UNDEFINED_FUNCTION
            if not (route.tag and (lacks_symbol or error.sqlstate == _UNDEFINED_FILE)):
                raise
            install.provide(files | self._routes.releases.libraries(route.version))
            install.run(create)
        return old.requires(route.version)

    def _update(self, route: Route, install: Install, old_requires: list[str], result: Result) -> None:
        extension = self._extension
        # No script can add a required extension or drop one: the user does that, before and after.
        on_the_way = [
            new for (_, new), path in extension.upgrade_scripts.items() if path in (route.scripts or [])
        ]
        needed = dict.fromkeys(name for version in on_the_way for name in extension.requires(version))
        schema = install.build.schema
        new = [name for name in needed if name not in old_requires]
        present = (
            install.database.query("select extname from pg_catalog.pg_extension").split("\n") if new else []
        )
        for name in (name for name in new if name not in present):
            place = f" schema {identifier(schema)}" if schema else ""
            install.run(Step(f"create extension if not exists {identifier(name)} cascade{place}"))
            result.notices.append(f"users must create the extension {name} before they update")
        install.run(self._builder.update_step(route.version))
        for name in {*old_requires, *needed} - set(extension.requires()):
            with suppress(InstallError):  # then it stays, and shows as drift
                install.run(Step(f"drop extension {identifier(name)}"))

    def _differences(
        self, upgraded: Snapshot, fresh: _Fresh, install: Install, result: Result
    ) -> list[Difference]:
        first = fresh.first.result()
        found = compare(first, upgraded, database=install.database)
        if not (varying := [difference for difference in found if difference.may_be_chance]):
            return found
        with fresh.repeating:
            if not fresh.repeat:
                if any(difference.may_hold_a_time for difference in varying):
                    # A clock of whole seconds must tick.
                    time.sleep(max(0, fresh.done + 1 - time.monotonic()))
                fresh.repeat = self._install_fresh(fresh)
        certain = compare(first, upgraded, fresh.repeat, database=install.database)
        for difference in sorted(set(found) - set(certain)):
            place = f"{difference.object}: {difference.attribute}"
            result.notices.append(f"{place}: values that differ between two fresh installs were not compared")
        return certain

    def _first_fresh(self, fresh: _Fresh) -> list[Result]:
        """An error is kept for the routes, whose verdict it is part of."""
        try:
            snapshot = self._install_fresh(fresh)
        except BaseException as error:
            fresh.first.set_exception(error)
        else:
            fresh.done = time.monotonic()
            fresh.first.set_result(snapshot)
        return []

    def _install_fresh(self, fresh: _Fresh) -> Snapshot:
        create = self._builder.create_step()
        with self._borrow() as install:
            install.provide(files_for(self._extension, list(create.scripts)))
            install.run(*self._before, create)
            self._seed(install, fresh, f"a fresh install of {self._extension.version}")
            return self._snapshot(install, fresh)

    @contextmanager
    def _borrow(self) -> Iterator[Install]:
        with self._installs.borrow() as install:
            self._source.prepare(install.database.connect)  # a session in template1 would cost a new cluster
            yield install

    def _require_fresh(self, unless: list[Path] | None = None) -> None:
        """No verdict on a route holds if the extension does not install, `unless` those scripts are why."""
        error = self._fresh.first.exception()
        if (
            error
            and not isinstance(error, SeedError)
            and not set(unless or ()) & set(self._extension.install_path())
        ):
            raise error

    def _seed(self, install: Install, fresh: _Fresh, where: str) -> None:
        try:
            install.run(*map(Step, fresh.seeds))
        except InstallError as error:
            cure = "a seed must suit every version checked, if need be by testing pg_extension.extversion"
            raise SeedError(f"{error}\n  in {where}; {cure}") from error

    def _stamps(self, install: Install, fresh: _Fresh) -> Stamps:
        if not fresh.seeds:
            return {}
        with reading(install.database) as connection:
            return read_stamps(connection, self._folder, self._started.replace(microsecond=0))

    def _snapshot(self, install: Install, fresh: _Fresh) -> Snapshot:
        # A materialized view holds the seed's rows or not, as it was made after the seed or before.
        views = not fresh.seeds
        return Snapshot.take(install.database, self._source, self._folder, since=self._started, views=views)
