"""Installs the new version, and tries draft scripts on old ones, all in a schema that no script can name."""

import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, NamedTuple

import psycopg

from pgrig.errors import InstallError
from pgrig.extension.build import Step
from pgrig.extension.install import StepError
from pgrig.extension.model import Extension
from pgrig.extension.releases import files_for
from pgrig.files import packaged
from pgrig.postgres.database import identifier, literal
from pgrig.snapshot.catalog import CatalogSource
from pgrig.snapshot.diff import Snapshot, compare, reading
from pgrig.snapshot.difference import Difference
from pgrig.snapshot.rows import read_data
from pgrig.sql.parsing import Script
from pgrig.upgrade.installs import Install, Installs
from pgrig.upgrade.routes import Route, Routes
from pgrig.writing.change import Change
from pgrig.writing.dependencies import Dependencies
from pgrig.writing.origins import Origins, with_marks
from pgrig.writing.script_file import ScriptFile
from pgrig.writing.sides import Side, Wanted
from pgrig.writing.spelling import PLANNING_SCHEMA, Placeholders, dollar_quoted

_REPORTED = "PGR01"  # the SQLSTATE of the messages that are for pgrig
_BUILT_IN_NAMES = """
select proname from pg_proc where pronamespace = 'pg_catalog'::regnamespace
union select typname from pg_type where typnamespace = 'pg_catalog'::regnamespace"""
_LACKS_A_SYMBOL = ("42883", "58P01")


class UpdateError(InstallError):
    """The scripts that the project has fail by themselves."""


class Refusal(NamedTuple):
    sqlstate: str
    message: str


@dataclass(frozen=True)
class Starting:
    """What one group of users has, and the scripts that update them. The last of those is being written."""

    route: Route
    scripts: list[Path]
    released: Mapping[str, Path] = field(default_factory=dict)  # scripts as they were before an edit


@dataclass
class Rehearsed:
    side: Side
    differences: list[Difference]
    refusals: dict[int, Refusal]  # by the statement's place in the draft


class Rehearsal:
    """`extension` has the script that is being written, even if the project has not yet."""

    def __init__(
        self, routes: Routes, extension: Extension, installs: Installs, folder: Path, is_open: bool
    ) -> None:
        self._routes, self.extension, self._installs, self._folder = routes, extension, installs, folder
        project = routes.builder.project
        self._config = project.config
        self._before = [Step(path) for path in project.matching(project.config.before_install)]
        self._schema = PLANNING_SCHEMA if is_open else project.config.schema
        self._source, self._started, self._installed = CatalogSource(), datetime.now(UTC), 0.0

    @contextmanager
    def fresh(self) -> Iterator[Wanted]:
        extension = self.extension
        (path,) = extension.install_path()
        script = ScriptFile.of(extension, path)
        parsed = Script(script.text, path)
        create = self._create(extension, extension.version)
        with self._borrow() as install:
            install.provide(self._with(files_for(extension, [path]), path, script.encode(with_marks(parsed))))
            install.run(*self._before)
            try:
                sql = packaged(__file__, "origins.sql"), str(create.source), "drop event trigger pgrig_report"
                messages = self._run(install, *sql, "discard temp")
            except psycopg.Error as error:
                install.provide(files_for(extension, [path]))
                install.run(create)  # this names the line
                raise InstallError(f"could not follow the install script as it ran: {error}") from error
            self._installed = time.monotonic()
            with reading(install.database) as connection:
                side = self._read(install, connection)
                origins = Origins(parsed, messages, side.dependencies)
                placeholders = self._placeholders(origins, connection)
                yield Wanted(
                    side.snapshot, side.dependencies, connection, origins, placeholders, extension.name
                )

    def before_update(self, wanted: Wanted, start: Starting) -> Rehearsed:
        with self._borrow() as install:
            self._install_old(start.route, install)
            return self._compare(wanted, install, start, [])

    def update(
        self, wanted: Wanted, start: Starting, script: ScriptFile, changes: Sequence[Change]
    ) -> Rehearsed:
        """A change that Postgres refuses is skipped, so that one run tells of them all."""
        extension, version = self.extension, start.route.version
        files = files_for(extension, start.scripts) | dict(start.released)
        statement = f"alter extension {identifier(extension.name)} update to {literal(extension.version)}"
        needed = [
            name
            for (_, new), path in extension.upgrade_scripts.items()
            if path in start.scripts
            for name in extension.requires(new)
        ]
        with self._borrow() as install:
            had = self._install_old(start.route, install).requires(version)
            attempts = "".join(_attempt(number, it.sql) for number, it in enumerate(changes))
            install.provide(
                self._with(files, start.scripts[-1], script.encode(f"{script.kept}\n;\n{attempts}"))
            )
            for name in (it for it in dict.fromkeys(needed) if it not in had):
                install.run(Step(f"create extension if not exists {identifier(name)} cascade{self._place}"))
            try:
                messages = self._run(install, statement)
            except psycopg.Error as error:
                install.provide(files)
                try:
                    install.run(Step(statement, tuple(start.scripts), extension))  # this names the line
                except StepError as located:
                    raise UpdateError(located) from error
                raise UpdateError(
                    f"the update from {version} fails with the new statements: {error}"
                ) from error
            for name in {*had, *needed} - set(extension.requires()):
                with suppress(InstallError):
                    install.run(Step(f"drop extension {identifier(name)}"))
            return self._compare(wanted, install, start, messages)

    def old_texts(self, start: Starting) -> list[str]:
        """Of each script that these users will have run."""
        old = self._routes.old_extension(start.route)
        scripts = [(old, it) for it in old.install_path(start.route.version)]
        return [ScriptFile.of(*it).text for it in scripts + [(self.extension, it) for it in start.scripts]]

    def shown(self, text: str) -> str:
        """With the schema that check-upgrade uses."""
        return text.replace(PLANNING_SCHEMA, self._config.schema or "public")

    def _placeholders(self, origins: Origins, connection: psycopg.Connection[Any]) -> Placeholders:
        control = self.extension.control_of(self.extension.version)
        is_qualified = any("@extschema@" in it.words[:6] for it in origins.all)
        return Placeholders(
            schema=None if "schema" in control else self._schema or "public",
            is_relocatable=control.get("relocatable", "").lower() in ("true", "t", "on", "yes", "y", "1"),
            # Required extensions go to the same schema here, but need not for users.
            qualifies=is_qualified and not self.extension.requires(),
            built_in={name for (name,) in connection.execute(_BUILT_IN_NAMES)},
            library=control.get("module_pathname"),
        )

    def _compare(self, wanted: Wanted, install: Install, start: Starting, messages: list[str]) -> Rehearsed:
        with reading(install.database) as connection:
            side = self._read(install, connection)
        found = compare(wanted.snapshot, side.snapshot, wanted.repeat, database=install.database)
        if not wanted.repeat and (
            varying := [it for it in found if it.may_be_chance and it.attribute != "version"]
        ):
            if any(it.may_hold_a_time for it in varying):
                time.sleep(max(0, self._installed + 1 - time.monotonic()))  # a clock of seconds must tick
            wanted.repeat = self._second_install()
            found = compare(wanted.snapshot, side.snapshot, wanted.repeat, database=install.database)
        intended = [
            it
            for it in self._config.upgrade.intended
            if it.check == "upgrade" and start.route.version in (it.versions or [start.route.version])
        ]
        found = [
            it for it in found if not any(one.covers(self.shown(it.object), it.attribute) for one in intended)
        ]
        parts = (message.split(" ", 2) for message in messages)
        return Rehearsed(side, found, {int(number): Refusal(state, text) for number, state, text in parts})

    def _second_install(self) -> Snapshot:
        with self._borrow() as install:
            create = self._create(self.extension, self.extension.version)
            install.provide(files_for(self.extension, list(create.scripts)))
            install.run(*self._before, create)
            return Snapshot.take(
                install.database, self._source, self._folder, since=self._started, views=True
            )

    def _read(self, install: Install, connection: psycopg.Connection[Any]) -> Side:
        catalog = self._source.read(connection, install.database.named("template1").connect)
        data = read_data(connection, self._folder, since=self._started, views=True)
        return Side(Snapshot(catalog, data), Dependencies(connection, catalog))

    def _install_old(self, route: Route, install: Install) -> Extension:
        try:
            old = self._routes.old_extension(route)
            create = self._create(old, route.version)
            install.provide(files := files_for(old, list(create.scripts)))
            install.run(*self._before)
            try:
                install.run(create)
            except StepError as error:
                if not (route.tag and self.extension.has_library and error.sqlstate in _LACKS_A_SYMBOL):
                    raise
                install.provide(files | self._routes.releases.libraries(route.version))
                install.run(create)
        except InstallError as error:
            message = self._routes.tidy(route, str(error))
            raise InstallError(f"version {route.version} does not install: {message}") from error
        return old

    @property
    def _place(self) -> str:
        return f" schema {identifier(self._schema)}" if self._schema else ""

    def _create(self, extension: Extension, version: str) -> Step:
        statement = (
            f"create extension {identifier(extension.name)} version {literal(version)} cascade{self._place}"
        )
        if self._schema:
            statement = f"create schema if not exists {identifier(self._schema)}; {statement}"
        return Step(statement, tuple(extension.install_path(version)), extension)

    @contextmanager
    def _borrow(self) -> Iterator[Install]:
        with self._installs.borrow() as install:
            self._source.prepare(install.database.connect)
            yield install

    def _with(self, files: dict[str, Path], script: Path, content: bytes) -> dict[str, Path]:
        (draft := Path(tempfile.mkdtemp(dir=self._folder), script.name)).write_bytes(content)
        return {name: draft if path == script else path for name, path in files.items()}

    def _run(self, install: Install, *statements: str) -> list[str]:
        messages: list[str] = []

        def note(it: psycopg.errors.Diagnostic) -> None:
            if it.sqlstate == _REPORTED:
                messages.append(it.message_primary or "")

        with install.database.connect() as connection:
            connection.add_notice_handler(note)
            connection.execute(f"set statement_timeout = {int((install.build.timeout or 0) * 1000)}")
            for statement in statements:
                connection.execute(statement)
        return messages


def _attempt(number: int, sql: str) -> str:
    report = f"raise info using errcode = '{_REPORTED}', message = '{number} ' || sqlstate || ' ' || sqlerrm"
    body = f"begin execute {dollar_quoted(sql, 'sql')}; exception when others then {report}; end"
    return f"do {dollar_quoted(body, 'attempt')};\n"
