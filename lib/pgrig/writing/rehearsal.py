"""Installs the new version, and tries draft scripts on old ones, all in a schema that no script can name."""

import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, NamedTuple

import psycopg

from pgrig.errors import InstallError
from pgrig.extension.releases import files_for
from pgrig.files import packaged
from pgrig.results import Result, Status
from pgrig.snapshot.catalog import CatalogSource
from pgrig.snapshot.diff import Snapshot, compare, reading
from pgrig.snapshot.difference import Difference
from pgrig.snapshot.rows import read_data
from pgrig.sql.parsing import Script
from pgrig.upgrade.installs import Install, Installs
from pgrig.upgrade.routes import Route, Routes
from pgrig.upgrade.updater import OldVersionError, Updater
from pgrig.writing.change import Change
from pgrig.writing.dependencies import Dependencies
from pgrig.writing.provenance import Origins, with_marks
from pgrig.writing.script_file import ScriptFile
from pgrig.writing.sides import Side, Wanted
from pgrig.writing.spelling import PLANNING_SCHEMA, Placeholders, dollar_quoted

_REPORTED = "PGR01"  # the SQLSTATE of the messages that are for pgrig
_BUILT_IN_NAMES = """
select proname from pg_proc where pronamespace = 'pg_catalog'::regnamespace
union select typname from pg_type where typnamespace = 'pg_catalog'::regnamespace"""
# A refusal outlives its session as a large object with a number from here on, which takes no DDL.
_FIRST_REFUSAL = 4_000_000_000
_TAKE_REFUSALS = f"""
select oid::int8 - {_FIRST_REFUSAL}, convert_from(lo_get(oid), 'UTF8'), lo_unlink(oid)
from pg_catalog.pg_largeobject_metadata where oid >= {_FIRST_REFUSAL}"""


class UpdateError(InstallError):
    """The scripts that the project has fail by themselves."""


class Refusal(NamedTuple):
    sqlstate: str
    message: str


@dataclass(frozen=True)
class Starting:
    """The way that one group of users takes. Its last script is the one being written."""

    route: Route
    released: Mapping[str, Path] = field(default_factory=dict)  # scripts as they were before an edit


@dataclass
class Rehearsed:
    side: Side
    differences: list[Difference]
    refusals: dict[int, Refusal]  # by the statement's place in the draft


class Rehearsal:
    """Tries a draft of the script on each group of users. `routes` are those of a DraftBuilder."""

    def __init__(self, routes: Routes, installs: Installs, folder: Path, usual_schema: str) -> None:
        self._routes, self._installs, self._folder, self._usual_schema = (
            routes,
            installs,
            folder,
            usual_schema,
        )
        self.extension, self._project = routes.builder.extension, routes.builder.project
        self._config = self._project.config
        self._source, self._started, self._installed = CatalogSource(), datetime.now(UTC), 0.0

    @contextmanager
    def fresh(self) -> Iterator[Wanted]:
        extension = self.extension
        (path,) = extension.install_path()
        script = ScriptFile.of(extension, path)
        parsed = Script(script.text, path)
        create = self._routes.builder.create_step()
        with self._borrow() as install:
            install.provide(files_for(extension, []) | self._saved(path, script.encode(with_marks(parsed))))
            install.run(*self._routes.builder.before_install())
            try:
                sql = (
                    packaged(__file__, "provenance.sql"),
                    str(create.source),
                    "drop event trigger pgrig_report",
                )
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
            self._created(install, start.route.version, start.route.tag)
            return self._compare(wanted, install, start)

    def update(
        self, wanted: Wanted, start: Starting, script: ScriptFile, changes: Sequence[Change]
    ) -> Rehearsed:
        """A change that Postgres refuses is skipped, so that one run tells of them all."""
        attempts = "".join(_attempt(number, it.sql) for number, it in enumerate(changes))
        draft = self._saved(script.path, script.encode(f"{script.kept}\n;\n{attempts}"))
        with self._borrow() as install:
            updater = self._created(install, start.route.version, start.route.tag)
            try:
                updater.update(start.route, {**start.released, **draft})
            except InstallError as error:
                raise UpdateError(self.shown(str(error))) from error
            return self._compare(wanted, install, start)

    def old_texts(self, start: Starting) -> list[str]:
        """The text of each script that users of this start will have run."""
        old = self._routes.package(start.route.version, start.route.tag)
        scripts = [(old, it) for it in old.install_path(start.route.version)]
        scripts += [(self.extension, it) for it in self._routes.scripts(start.route)]
        return [ScriptFile.of(*it).text for it in scripts]

    def shown(self, text: str) -> str:
        """The text with the schema that check-upgrade uses in the place of the one used for planning."""
        return text.replace(PLANNING_SCHEMA, self._usual_schema)

    def _placeholders(self, origins: Origins, connection: psycopg.Connection[Any]) -> Placeholders:
        control = self.extension.control_of(self.extension.version)
        is_qualified = any("@extschema@" in it.words[:6] for it in origins.all)
        return Placeholders(
            schema=None if "schema" in control else self._config.schema or "public",
            is_relocatable=control.get("relocatable", "").lower() in ("true", "t", "on", "yes", "y", "1"),
            # Required extensions go to the same schema here, but need not for users.
            qualifies=is_qualified and not self.extension.requires(),
            built_in={name for (name,) in connection.execute(_BUILT_IN_NAMES)},
            library=control.get("module_pathname"),
        )

    def _compare(self, wanted: Wanted, install: Install, start: Starting) -> Rehearsed:
        with reading(install.database) as connection:
            refusals = {
                number: Refusal(text[:5], text[5:]) for number, text, _ in connection.execute(_TAKE_REFUSALS)
            }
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
        return Rehearsed(side, found, refusals)

    def _second_install(self) -> Snapshot:
        with self._borrow() as install:
            self._created(install, self.extension.version, None)
            return Snapshot.take(
                install.database, self._source, self._folder, since=self._started, views=True
            )

    def _read(self, install: Install, connection: psycopg.Connection[Any]) -> Side:
        catalog = self._source.read(connection, install.database.named("template1").connect)
        data = read_data(connection, self._folder, since=self._started, views=True)
        return Side(Snapshot(catalog, data), Dependencies(connection, catalog))

    def _created(self, install: Install, version: str, tag: str | None) -> Updater:
        updater = Updater(self._routes, install, Result("", Status.PASS), seeded=False)
        try:
            updater.create(version, tag)
        except OldVersionError as error:
            raise InstallError(f"version {version} does not install: {error}") from error
        return updater

    @contextmanager
    def _borrow(self) -> Iterator[Install]:
        with self._installs.borrow() as install:
            self._source.prepare(install.database.connect)
            yield install

    def _saved(self, script: Path, content: bytes) -> dict[str, Path]:
        """A file with this content, under the name by which the script is installed."""
        (draft := Path(tempfile.mkdtemp(dir=self._folder), script.name)).write_bytes(content)
        return {name: draft for name, path in self.extension.files.items() if path == script}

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
    report = f"perform lo_from_bytea({_FIRST_REFUSAL + number}, convert_to(sqlstate || sqlerrm, 'UTF8'))"
    body = f"begin execute {dollar_quoted(sql, 'sql')}; exception when others then {report}; end"
    return f"do {dollar_quoted(body, 'attempt')};\n"
