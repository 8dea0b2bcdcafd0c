"""Proof that an old version, once updated, is what a fresh install is."""

import re
import threading
import time
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import cached_property
from pathlib import Path

from pgrig.analysis.findings import Findings
from pgrig.analysis.lab import Lab, Labs
from pgrig.analysis.routes import Route, Routes
from pgrig.analysis.seeds import overwritten, without_widened_views
from pgrig.errors import InstallError, PgrigError
from pgrig.extension.build import Step
from pgrig.extension.releases import files_for
from pgrig.postgres.database import identifier
from pgrig.results import Check, Result, Status
from pgrig.snapshot.catalog import CatalogSource
from pgrig.snapshot.diff import Snapshot, compare, reading
from pgrig.snapshot.difference import Difference
from pgrig.snapshot.rows import Stamps, read_stamps

SAME = "same"
DRIFT = "DRIFT"
FAILED = "UPGRADE FAILED"
NO_PATH = "NO PATH"
NOT_INSTALLED = "OLD VERSION DOES NOT INSTALL"
NOT_COMPARED = "NOTHING TO COMPARE"

_LIBRARY_FAULT = re.compile(r"could not (find function|access file)")


class SeedError(PgrigError):
    """A seed did not load, so what it was to prove is unknown."""


@dataclass
class _Fresh:
    """A fresh install with these seeds; and a second one, made if chance must be told from drift."""

    seeds: list[Path]
    first: Future[Snapshot] = field(init=False)
    done: float = 0
    repeat: Snapshot | None = None
    repeating: threading.Lock = field(default_factory=threading.Lock)


class UpgradeCheck:
    """Runs routes side by side. `folder` takes the snapshots' rows."""

    def __init__(self, routes: Routes, labs: Labs, seeds: list[Path], folder: Path) -> None:
        self._routes, self._labs, self._folder = routes, labs, folder
        self._builder = routes.builder
        self._extension = self._builder.extension
        project = self._builder.project
        self._before = [Step(path) for path in project.matching(project.config.before_install)]
        intended = [entry for entry in project.config.upgrade.intended if entry.check == "upgrade"]
        self.findings = Findings(intended, ("fresh", "upgraded"))
        self.compared: set[str] = set()
        self.seed_errors: list[SeedError] = []
        self._source = CatalogSource()
        self._started = datetime.now(UTC)
        self._fresh = _Fresh(seeds)
        self._unseeded = _Fresh([]) if seeds else None

    def results(self, routes: list[Route]) -> Iterator[Result]:
        pool = ThreadPoolExecutor(self._labs.count)
        try:
            for fresh in filter(None, (self._fresh, self._unseeded)):
                fresh.first = pool.submit(self._first_fresh, fresh)
            for outcome in [pool.submit(self._check, route) for route in routes]:
                yield outcome.result()
        finally:
            pool.shutdown(wait=False, cancel_futures=True)

    def _check(self, route: Route) -> Result:
        result = Result(
            route.name, Status.PASS, label=SAME, rerun=f"pgrig check-upgrade --from {route.version}"
        )
        if route.left_out:
            return Result(route.name, Status.SKIP, reason=route.left_out)
        if route.scripts is None:
            result.label = NO_PATH
            result.fail(*self._routes.explain_no_path(route))
            return result
        with self._labs.borrow() as lab:
            started = time.monotonic()
            try:
                self._follow(route, lab, result)
            except SeedError as error:
                self.seed_errors.append(error)
                result.status, result.label, result.reason = Status.NOT_RUN, None, "a seed does not load"
            result.seconds = time.monotonic() - started
        return result

    def _follow(self, route: Route, lab: Lab, result: Result) -> None:
        try:
            old_requires = self._install_old(route, lab, result)
        except InstallError as error:
            self._require_fresh()
            result.status, result.label = Status.SKIP, NOT_INSTALLED
            result.reason, *details = self._routes.tidy(route, str(error)).splitlines()
            result.notices += map(str.strip, details)
            return
        try:
            found = self._upgrade(route, lab, old_requires, self._fresh, result)
            if self._unseeded:
                found = self._beside_unseeded(found, self._unseeded, route, lab, result)
        except InstallError as error:
            self._require_fresh(unless=route.scripts)
            headline, *details = (line.strip() for line in str(error).splitlines())
            result.label = FAILED
            result.fail(headline, details)
            return
        self.compared.add(route.version)
        result.checks += [self.findings.check(difference, route.version) for difference in found]
        result.checks += self._with_released_scripts(found, route, lab, result)
        result.notices[:] = dict.fromkeys(result.notices)
        if result.failures:
            result.status, result.label = Status.FAIL, DRIFT
        elif self._extension.version not in self._extension.install_scripts:
            result.label = NOT_COMPARED
            wanted = f"{self._extension.name}--{self._extension.version}.sql"
            result.reason = f"the scripts ran, but no {wanted} is shipped: a fresh install runs them too"

    def _upgrade(
        self,
        route: Route,
        lab: Lab,
        old_requires: list[str],
        fresh: _Fresh,
        result: Result,
        released: dict[str, Path] | None = None,
    ) -> list[Difference]:
        installed = self._stamps(lab, fresh)
        self._seed(lab, fresh, f"version {route.version}")
        seeded = self._stamps(lab, fresh)
        lab.show(files_for(self._extension, route.scripts or []) | (released or {}))
        self._update(route, lab, old_requires, result)
        upgraded = self._snapshot(lab, fresh)
        lost = sorted(overwritten(installed, seeded, self._stamps(lab, fresh), upgraded.catalog))
        found = self._differences(upgraded, fresh, lab, result)
        reported = {(it.object, it.attribute) for it in found}
        found += [it for it in lost if (it.object, it.attribute) not in reported]
        return without_widened_views(found, fresh.seeds)

    def _beside_unseeded(
        self, found: list[Difference], unseeded: _Fresh, route: Route, lab: Lab, result: Result
    ) -> list[Difference]:
        """A seed can hide drift, as by granting what the upgrade forgot to: so the route runs without too."""
        bare = self._upgrade(route, lab, self._install_old(route, lab, result), unseeded, result)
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

    def _with_released_scripts(
        self, known: list[Difference], route: Route, lab: Lab, result: Result
    ) -> list[Check]:
        """An edit to a released upgrade script does nothing for the users who have run it."""
        if not (edited := list(self._routes.edited_on_the_way(route))):
            return []
        result.notices += [edit.notice for edit in edited]
        released = {edit.name: edit.released for edit in edited}
        try:
            old_requires = self._install_old(route, lab, result)
            found = self._upgrade(route, lab, old_requires, self._unseeded or self._fresh, result, released)
        except InstallError:
            return []  # then nobody got through it, and the edit was the cure
        names = ", ".join(edit.released.name for edit in edited)
        advice = [f"for users who ran {names} as released; mend it in a later upgrade script"]
        places = {(it.object, it.attribute) for it in known}
        new = (it for it in found if (it.object, it.attribute) not in places)
        return [self.findings.check(difference, route.version, advice) for difference in new]

    def _install_old(self, route: Route, lab: Lab, result: Result) -> list[str]:
        """Returns the extensions that the old version requires."""
        old = self._routes.old_extension(route)
        result.notices += [edit.notice for edit in self._routes.edits(route, old)]
        create = self._builder.create_step(route.version, old)
        files = files_for(old, list(create.scripts))
        lab.begin()
        lab.show(files)
        lab.run(*self._before)
        try:
            lab.run(create)
        except InstallError as error:
            if not (route.tag and _LIBRARY_FAULT.search(str(error))):
                raise
            lab.show(files | self._routes.releases.libraries(route.version))
            lab.run(create)
        return old.requires(route.version)

    def _update(self, route: Route, lab: Lab, old_requires: list[str], result: Result) -> None:
        extension = self._extension
        # No script can add a required extension or drop one: the user does that, before and after.
        on_the_way = [
            new for (_, new), path in extension.upgrade_scripts.items() if path in (route.scripts or [])
        ]
        needed = dict.fromkeys(name for version in on_the_way for name in extension.requires(version))
        schema = self._builder.project.config.schema
        new = [name for name in needed if name not in old_requires]
        present = lab.database.query("select extname from pg_catalog.pg_extension").split("\n") if new else []
        for name in (name for name in new if name not in present):
            place = f" schema {identifier(schema)}" if schema else ""
            lab.run(Step(f"create extension if not exists {identifier(name)} cascade{place}"))
            result.notices.append(f"users must create the extension {name} before they update")
        lab.run(self._builder.update_step(route.version))
        for name in {*old_requires, *needed} - set(extension.requires()):
            with suppress(InstallError):  # then it stays, and shows as drift
                lab.run(Step(f"drop extension {identifier(name)}"))

    def _differences(self, upgraded: Snapshot, fresh: _Fresh, lab: Lab, result: Result) -> list[Difference]:
        first = fresh.first.result()
        found = compare(first, upgraded, database=lab.database)
        if not (doubtful := [difference for difference in found if difference.may_be_chance]):
            return found
        with fresh.repeating:
            if not fresh.repeat:
                if any(difference.may_hold_a_time for difference in doubtful):
                    # A clock of whole seconds must tick.
                    time.sleep(max(0, fresh.done + 1 - time.monotonic()))
                fresh.repeat = self._install_fresh(lab, fresh)
        certain = compare(first, upgraded, fresh.repeat, database=lab.database)
        for difference in sorted(set(found) - set(certain)):
            place = f"{difference.object}: {difference.attribute}"
            result.notices.append(f"{place}: values that differ between two fresh installs were not compared")
        return certain

    def _first_fresh(self, fresh: _Fresh) -> Snapshot:
        with self._labs.borrow() as lab:
            snapshot = self._install_fresh(lab, fresh)
        fresh.done = time.monotonic()
        return snapshot

    def _install_fresh(self, lab: Lab, fresh: _Fresh) -> Snapshot:
        create = self._builder.create_step()
        lab.begin()
        lab.show(files_for(self._extension, list(create.scripts)))
        lab.run(*self._before, create)
        self._seed(lab, fresh, f"a fresh install of {self._extension.version}")
        return self._snapshot(lab, fresh)

    def _require_fresh(self, unless: list[Path] | None = None) -> None:
        """No verdict on a route holds if the extension does not install, `unless` those scripts are why."""
        error = self._fresh.first.exception()
        if (
            error
            and not isinstance(error, SeedError)
            and not set(unless or ()) & set(self._extension.install_path())
        ):
            raise error

    def _seed(self, lab: Lab, fresh: _Fresh, where: str) -> None:
        try:
            lab.run(*map(Step, fresh.seeds))
        except InstallError as error:
            cure = "a seed must suit every version checked, if need be by testing pg_extension.extversion"
            raise SeedError(f"{error}\n  in {where}; {cure}") from error

    def _stamps(self, lab: Lab, fresh: _Fresh) -> Stamps:
        if not fresh.seeds:
            return {}
        with reading(lab.database) as connection:
            return read_stamps(connection, self._folder, self._started.replace(microsecond=0))

    def _snapshot(self, lab: Lab, fresh: _Fresh) -> Snapshot:
        # A materialized view holds the seed's rows or not, as it was made after the seed or before.
        views = not fresh.seeds
        return Snapshot.take(lab.database, self._source, self._folder, since=self._started, views=views)
