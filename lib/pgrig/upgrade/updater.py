"""A user's steps in one database: an old package, their data, a new package, and the updates."""

import json
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

from pgrig.errors import InstallError, PgrigError
from pgrig.extension.build import Step
from pgrig.extension.install import StepError
from pgrig.extension.releases import files_for
from pgrig.files import packaged
from pgrig.postgres.database import identifier
from pgrig.results import Check, Result, Status
from pgrig.snapshot.difference import Difference
from pgrig.upgrade.installs import Install
from pgrig.upgrade.routes import Route, Routes
from pgrig.upgrade.symbols import missing_symbols, without_symbol_checks

_UNDEFINED_FUNCTION, _UNDEFINED_FILE = "42883", "58P01"


class OldVersionError(InstallError):
    """The version to start from has no install script, or that fails on this Postgres."""


class SeedError(PgrigError):
    """A seed did not load, so what it was to prove is unknown."""


class Updater:
    """Installs an old version and updates it.

    `result` gets the notices, the locks and what could not be done. `seeded` says that users' data will
    follow.
    """

    def __init__(self, routes: Routes, install: Install, result: Result, *, seeded: bool) -> None:
        self._routes, self._install, self._result, self._seeded = routes, install, result, seeded
        self._builder, self._extension = routes.builder, routes.builder.extension
        self._required: list[str] = []
        self._symbols_are_proven = True
        self.has_old_library = False

    def create(
        self, version: str, tag: str | None, around: AbstractContextManager[None] | None = None
    ) -> None:
        """Raises OldVersionError, or InstallError for the current version or for a script on the way.

        `around` encloses CREATE EXTENSION, but not the before-install scripts.
        """
        is_current = version == self._extension.version and not tag
        with self._blaming_old_version():
            package = self._routes.package(version, tag)
        self._required = package.requires(version)
        create = self._builder.create_step(version, package)
        files = files_for(package, list(create.scripts))
        wants_library = self._seeded and self._extension.has_library and not is_current
        libraries = self._libraries(version, tag) if wants_library else {}
        with self._blaming_old_version():
            self._provide(files, libraries)
        self._run_before_install()
        with around or nullcontext():
            if is_current:
                self._install.run(create)
                return
            try:
                self._create_old(create, files, version, tag)
            except InstallError as error:
                self._run_scripts_on_the_way(create)
                raise OldVersionError(error) from error

    def seed(self, seeds: list[Path], where: str) -> None:
        try:
            self._install.run(*map(Step, seeds))
        except InstallError as error:
            cure = "a seed must suit every version checked, if need be by testing pg_extension.extversion"
            raise SeedError(f"{error}\n  in {where}; {cure}") from error

    def exchange_package(self) -> list[Difference]:
        """Leave the old SQL on the new library. Returns the symbols that it then lacks."""
        if self._symbols_are_proven:  # Postgres looked each one up as it created the function
            return []
        self._install.provide(files_for(self._extension, []))
        return missing_symbols(self._install.database)

    def update(self, route: Route, released: Mapping[str, Path] | None = None) -> None:
        """Follow the route, with a new session for each update.

        `released` are scripts to run in the place of the tree's.
        """
        extension, needed = self._extension, set(self._required)
        for start, target in pairwise(route.stops):
            step = self._builder.update_step(start, target)
            files = files_for(extension, list(step.scripts))
            self._install.provide(files | {k: v for k, v in (released or {}).items() if k in files})
            versions = [new for _, new in extension.upgrade_steps(start, target) or ()]
            wanted = dict.fromkeys(name for version in versions for name in extension.requires(version))
            self._create_required([name for name in wanted if name not in needed])
            needed |= wanted.keys()
            self._run_watched(step)
        for name in needed - set(extension.requires(route.target)):  # no script can drop one either
            with suppress(InstallError):  # then it stays, and shows as drift
                self._install.run(Step(f"drop extension {identifier(name)}"))
        if self._seeded and extension.has_library and (tag := self._routes.tag_of(route.target)):
            self._provide(files_for(extension, []), self._libraries(route.target, tag))

    @contextmanager
    def _blaming_old_version(self) -> Iterator[None]:
        try:
            yield
        except InstallError as error:
            raise OldVersionError(error) from error

    def _run_before_install(self) -> None:
        try:
            self._install.run(*self._builder.before_install())
        except InstallError as error:
            raise PgrigError(
                f"{error}\n  it is a before-install script, which runs before any version"
            ) from error

    def _provide(self, files: Mapping[str, Path], libraries: Mapping[str, Path]) -> None:
        self._install.provide({**files, **libraries})
        if libraries:
            self.has_old_library, self._symbols_are_proven = True, False

    def _libraries(self, version: str, tag: str | None) -> dict[str, Path]:
        reason, details = "no git tag has that version", []
        if tag:
            try:
                return self._routes.releases.libraries(version)
            except InstallError as error:
                reason, details = f"tag {tag} does not build on this Postgres", str(error).splitlines()
        skipped = Check(
            f"data written by the library of {version}", Status.SKIP, details=details, reason=reason
        )
        if self._seeded and skipped not in self._result.checks:
            self._result.add(skipped)
        return {}

    def _create_old(self, create: Step, files: Mapping[str, Path], version: str, tag: str | None) -> None:
        """Create the old version, on the current library if that will do: the old one must be built."""
        try:
            self._install.run(create)
            return
        except StepError as error:
            lacks_symbol = self._extension.has_library and error.sqlstate == _UNDEFINED_FUNCTION
            if self.has_old_library or not (lacks_symbol or error.sqlstate == _UNDEFINED_FILE):
                raise
        self._symbols_are_proven = False
        if not self._seeded:
            with suppress(StepError), without_symbol_checks(self._install.database):
                self._install.run(create)
                return
        self._provide(files, self._libraries(version, tag))
        with without_symbol_checks(self._install.database):
            self._install.run(create)

    def _run_scripts_on_the_way(self, create: Step) -> None:
        """Raises if it was not the install script that failed, but an upgrade script still shipped."""
        package = create.extension
        assert package
        (first,) = (version for version, path in package.install_scripts.items() if path == create.scripts[0])
        steps = [step for step, path in package.upgrade_scripts.items() if path in create.scripts]
        if not steps or not set(steps) <= self._extension.upgrade_scripts.keys():
            return
        (last,) = (new for (_, new), path in package.upgrade_scripts.items() if path == create.scripts[-1])
        with without_symbol_checks(self._install.database):
            try:
                self._install.run(self._builder.create_step(first, package))
            except InstallError:
                return
            self.update(Route("", (first, last), None, tuple(steps)))

    def _create_required(self, names: list[str]) -> None:
        listing = "select extname from pg_catalog.pg_extension"
        present = self._install.database.query(listing).split("\n") if names else []
        for name in (name for name in names if name not in present):
            self._install.run(self._builder.require_step(name))
            self._result.notices.append(f"users must create the extension {name} before they update")

    def _run_watched(self, step: Step) -> None:
        """Locks last only as long as the update's transaction, so they are read inside it."""
        before, after = (packaged(__file__, name) for name in ("before_update.sql", "after_update.sql"))
        lines: list[str] = []
        self._install.run(replace(step, source=f"{before};{step.source};\n{after}"), stdout=lines.append)
        rewrites, locks = json.loads(lines[-1])
        self._result.rewrites = sorted({*self._result.rewrites, *(rewrites or ())})
        self._result.access_exclusive_locks = sorted({*self._result.access_exclusive_locks, *(locks or ())})
