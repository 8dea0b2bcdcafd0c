"""Proof that an old version, once updated, is what a fresh install is."""

import threading
import time
from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import partial
from pathlib import Path

from pgrig.errors import InstallError, PgrigError
from pgrig.extension.model import Extension
from pgrig.results import Check, Result, Status
from pgrig.run.schedule import Job
from pgrig.snapshot.catalog import CatalogSource
from pgrig.snapshot.diff import Snapshot, compare
from pgrig.snapshot.difference import Difference
from pgrig.snapshot.rows import Data
from pgrig.upgrade.after import AfterScripts
from pgrig.upgrade.indexes import broken_indexes
from pgrig.upgrade.installs import Install, Installs
from pgrig.upgrade.intended import IntendedDifferences
from pgrig.upgrade.origins import add_origin
from pgrig.upgrade.routes import LeftOut, PathResult, Route, Routes
from pgrig.upgrade.seeds import without_widened_views
from pgrig.upgrade.updater import OldVersionError, SeedError, Updater
from pgrig.upgrade.written import Written, let_the_clock_tick, read_exactly

SAME = "same"
DRIFT = "DRIFT"
FAILED = "UPGRADE FAILED"
NO_PATH = "NO PATH"
NOT_INSTALLED = "OLD VERSION DOES NOT INSTALL"
NOT_COMPARED = "NOTHING TO COMPARE"


@dataclass
class _Fresh:
    """A fresh install with these seeds; and a second one, made if chance must be told from drift."""

    version: str
    seeds: list[Path]
    first: Future[Snapshot] = field(default_factory=Future)
    done: float = 0
    repeat: Snapshot | None = None
    repeating: threading.Lock = field(default_factory=threading.Lock)
    unfit: set[Path] = field(default_factory=set)  # the `after` scripts that this version cannot run


@dataclass
class _Updated:
    """One run of a route."""

    install: Install
    snapshot: Snapshot
    written: Written | None
    done: float


class UpgradeCheck:
    """Runs routes side by side. `folder` takes the snapshots' rows."""

    def __init__(self, routes: Routes, installs: Installs, seeds: list[Path], folder: Path) -> None:
        self._routes, self._installs, self._seeds, self._folder = routes, installs, seeds, folder
        self._extension, self._project = routes.builder.extension, routes.builder.project
        intended = [entry for entry in self._project.config.upgrade.intended if entry.check == "upgrade"]
        self.intended = IntendedDifferences(intended, ("fresh", "upgraded"))
        self.compared: set[Route] = set()
        self.seed_errors: list[SeedError] = []
        self._after = AfterScripts(self._project, self.intended)
        self._source = CatalogSource()
        self._started = datetime.now(UTC)
        self._fresh: dict[str, list[_Fresh]] = {}  # for each target: with the seeds, if any, and without
        self._own_seeds: dict[Route, _Fresh] = {}

    def seed_only(self, route: Route, seeds: list[Path]) -> None:
        """Have one route run with these seeds too."""
        if seeds:
            self._own_seeds[route] = _Fresh(route.target, seeds)

    def jobs(self, routes: list[Route]) -> list[Job]:
        """The jobs for these routes. The fresh installs come first, since every route waits for them."""
        for target in dict.fromkeys(route.target for route in routes):
            self._fresh[target] = [_Fresh(target, self._seeds)] + (
                [_Fresh(target, [])] if self._seeds else []
            )
        fresh = [*(it for each in self._fresh.values() for it in each), *self._own_seeds.values()]
        first = [Job([], partial(self._first_fresh, it)) for it in fresh]
        return first + [Job([route.name], partial(self._check, route)) for route in routes]

    def _check(self, route: Route) -> list[Result]:
        if route.left_out:
            return [LeftOut(route.name, Status.SKIP, reason=route.left_out, version=route.version)]
        to = f" --to {route.target}" if route.target != self._extension.version else ""
        rerun = f"pgrig check-upgrade --from {route.version}{to}"
        result = PathResult(route.name, Status.PASS, label=SAME, rerun=rerun)
        if route.steps is None:
            result.label = NO_PATH
            return [result.fail(*self._routes.explain_no_path(route))]
        started = time.monotonic()
        try:
            self._follow(route, result)
        except SeedError as error:
            self.seed_errors.append(error)
            result.status, result.label, result.reason = Status.NOT_RUN, None, "a seed does not load"
        if result.label == DRIFT and not to:  # write-upgrade mends only the paths to the current version
            is_released = route.version == route.target
            result.mend = (
                "pgrig bump VERSION, then pgrig write-upgrade" if is_released else "pgrig write-upgrade"
            )
        result.notices[:] = dict.fromkeys(result.notices)
        result.seconds = time.monotonic() - started
        return [result]

    def _follow(self, route: Route, result: Result) -> None:
        found: list[Difference] = []
        try:
            self._compare(route, found, result)
        except OldVersionError as error:
            self._require_fresh(route)
            result.status, result.label = Status.SKIP, NOT_INSTALLED
            result.reason, *details = self._routes.tidy(route, str(error)).splitlines()
            result.notices += map(str.strip, details)
            return
        except InstallError as error:
            self._require_fresh(route, unless=self._routes.scripts(route))
            result.status, result.label = Status.XFAIL, FAILED
            result.add(self.intended.error(f"path {route.name}", str(error), route.version))
            for check in self._checks(found, route):
                result.add(check)
            if not result.failed:
                result.reason = result.checks[-1].reason
                self.compared.add(route)
            return
        self.compared.add(route)
        result.checks += self._checks(found, route) + self._with_released_scripts(found, route, result)
        if result.failures:
            result.status, result.label = Status.FAIL, DRIFT
        elif self._ran_the_same_scripts(route):
            result.label = NOT_COMPARED
            wanted = f"{self._extension.name}--{route.target}.sql"
            result.reason = f"the scripts ran, but no {wanted} is shipped: a fresh install runs them too"
            result.notices += self._routes.not_in_data(route.target)

    def _compare(self, route: Route, found: list[Difference], result: Result) -> None:
        """A seed can hide drift, as by granting what the upgrade forgot to: so the route runs without too."""
        old = self._old_scripts(route)
        result.notices += [edit.notice for edit in self._routes.edits(route, old)]
        for fresh in filter(None, [self._own_seeds.get(route), *self._fresh[route.target]]):
            with self._updated(route, fresh, found, result) as updated:
                found += self._differences(route, updated, fresh, result)
                if fresh.seeds == self._seeds:  # last, since these scripts may write
                    result.checks += self._after.run(updated.install, route.version, fresh.unfit)
        if self._seeds and self._seeds_are_idle(route.target):
            result.notices.append("the seed left nothing in the database; does it lack a COMMIT?")

    def _checks(self, found: list[Difference], route: Route, advice: tuple[str, ...] = ()) -> list[Check]:
        """One Check for each object and attribute that differs."""
        checks = []
        for difference in sorted({(it.object, it.attribute): it for it in reversed(found)}.values()):
            checks.append(self.intended.check(difference, route.version, advice))
            add_origin(checks[-1], difference.address, self._fresh_scripts(route.target), self._project.root)
        return checks

    def _old_scripts(self, route: Route) -> Extension:
        try:
            return self._routes.package(route.version, route.tag)
        except InstallError as error:
            raise OldVersionError(error) from error

    def _fresh_scripts(self, version: str) -> list[Path]:
        try:
            return self._routes.package(version, self._routes.tag_of(version)).install_path(version)
        except InstallError:
            return []

    def _ran_the_same_scripts(self, route: Route) -> bool:
        updated = self._old_scripts(route).install_path(route.version) + self._routes.scripts(route)
        fresh = self._fresh_scripts(route.target)
        if not route.steps or [it.name for it in updated] != [it.name for it in fresh]:
            return False
        return all(one.read_bytes() == other.read_bytes() for one, other in zip(updated, fresh, strict=True))

    def _seeds_are_idle(self, version: str) -> bool:
        seeded, bare = (it.first.result() for it in self._fresh[version])
        return seeded.data.sizes().items() <= bare.data.sizes().items() and not any(
            it.address.type != "materialized view" for it in compare(bare, seeded)
        )

    def _with_released_scripts(self, known: list[Difference], route: Route, result: Result) -> list[Check]:
        """An edit to a released upgrade script does nothing for the users who have run it."""
        if not (edited := list(self._routes.edited_on_the_way(route))):
            return []
        result.notices += [edit.notice for edit in edited]
        released, fresh = {edit.name: edit.released for edit in edited}, self._fresh[route.target][-1]
        try:
            with self._updated(route, fresh, [], result, released) as updated:
                found = self._differences(route, updated, fresh, result, released)
        except InstallError:
            return []  # then nobody got through it, and the edit was the cure
        names = ", ".join(edit.released.name for edit in edited)
        advice = f"for users who ran {names} as released; mend it in a later upgrade script"
        places = {(it.object, it.attribute) for it in known}
        return self._checks([it for it in found if (it.object, it.attribute) not in places], route, (advice,))

    @contextmanager
    def _updated(
        self,
        route: Route,
        fresh: _Fresh,
        found: list[Difference],
        result: Result,
        released: dict[str, Path] | None = None,
    ) -> Iterator[_Updated]:
        """`found` gets the missing symbols at once, since they may be why the update then fails."""
        with self._borrow() as install:

            def read() -> Data:
                return read_exactly(install.database, self._folder) if fresh.seeds else Data()

            updater = Updater(self._routes, install, result, seeded=bool(fresh.seeds))
            updater.create(route.version, route.tag)
            installed = read()
            updater.seed(fresh.seeds, f"version {route.version}")
            seeded = read()
            let_the_clock_tick(seeded)
            found += (missing := updater.exchange_package())
            with _blaming_the_library(updater):
                reread = read() if updater.has_old_library and not missing else seeded
            updater.update(route, released)
            with _blaming_the_library(updater):
                written = Written(installed, seeded, reread, read()) if fresh.seeds else None
                snapshot = self._snapshot(install, fresh)
            yield _Updated(install, snapshot, written, time.monotonic())

    def _differences(
        self,
        route: Route,
        updated: _Updated,
        fresh: _Fresh,
        result: Result,
        released: dict[str, Path] | None = None,
    ) -> list[Difference]:
        """The route runs a second time only if that could show a value to be chance."""
        first, database, written = fresh.first.result(), updated.install.database, updated.written
        catalog, may_drop = updated.snapshot.catalog, self._routes.is_downgrade(route)
        found = certain = compare(first, updated.snapshot, database=database)
        varying = [difference for difference in found if difference.may_be_chance]
        has_time = any(difference.may_hold_a_time for difference in varying)
        if varying:
            certain = compare(first, updated.snapshot, self._repeat(fresh, has_time), database=database)
        lost, is_open = written.lost(catalog, may_drop=may_drop) if written else ([], False)
        if certain != found or is_open:
            _wait_a_second(updated.done if has_time else 0)
            with self._updated(route, fresh, [], Result("", Status.PASS), released) as again:
                certain = compare(
                    first, updated.snapshot, fresh.repeat, database=database, right_again=again.snapshot
                )
            if written and again.written:
                lost, _ = written.lost(catalog, may_drop=may_drop, again=again.written.seeded)
        for difference in sorted(set(found) - set(certain)):
            place = f"{difference.object}: {difference.attribute}"
            result.notices.append(f"{place}: values that differ between two fresh installs were not compared")
        broken = broken_indexes(database, result) if updated.snapshot.data.tables else []
        return without_widened_views(certain, fresh.seeds) + lost + broken

    def _repeat(self, fresh: _Fresh, has_time: bool) -> Snapshot:
        with fresh.repeating:
            if not fresh.repeat:
                _wait_a_second(fresh.done if has_time else 0)
                fresh.repeat = self._install_fresh(fresh)
            return fresh.repeat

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
        with self._borrow() as install:
            updater = Updater(self._routes, install, Result("", Status.PASS), seeded=bool(fresh.seeds))
            updater.create(fresh.version, self._routes.tag_of(fresh.version))
            updater.seed(fresh.seeds, f"a fresh install of {fresh.version}")
            snapshot = self._snapshot(install, fresh)
            if fresh.version != self._extension.version:
                fresh.unfit = set(self._after.errors(install))
            return snapshot

    @contextmanager
    def _borrow(self) -> Iterator[Install]:
        with self._installs.borrow() as install:
            self._source.prepare(install.database.connect)  # a session in template1 would cost a new cluster
            yield install

    def _require_fresh(self, route: Route, unless: list[Path] | None = None) -> None:
        """No verdict on a route holds if the target does not install, `unless` those scripts are why."""
        error = self._fresh[route.target][0].first.exception()
        if not error or isinstance(error, SeedError) or route.target != self._routes.target:
            return
        if not set(unless or ()) & set(self._fresh_scripts(route.target)):
            raise error

    def _snapshot(self, install: Install, fresh: _Fresh) -> Snapshot:
        # A materialized view holds the seed's rows or not, as it was made after the seed or before.
        views = not fresh.seeds
        return Snapshot.take(install.database, self._source, self._folder, since=self._started, views=views)


@contextmanager
def _blaming_the_library(updater: Updater) -> Iterator[None]:
    """The old library has just read these rows, so an error is a finding."""
    try:
        yield
    except PgrigError as error:
        if not updater.has_old_library:
            raise
        raise InstallError(f"the new library cannot read what the old one stored\n{error}") from error


def _wait_a_second(since: float) -> None:
    """Wait until a second after `since`, so that a clock of whole seconds ticks between two installs."""
    time.sleep(max(0, since + 1 - time.monotonic()))
