"""A running server that libpq's variables name. pgrig removes from it exactly what it made."""

import os
import secrets
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from typing import Any

import psycopg
from psycopg import sql

from pgrig.errors import PgrigError, ServerError
from pgrig.extension.build import Build
from pgrig.extension.install import install, role_statement
from pgrig.postgres.database import Database
from pgrig.postgres.session import Refused, Session, connect_with_defaults, connected
from pgrig.servers.parity import installable

_RESTART_PATIENCE = 10
_LEAST_TIMEOUT = 10  # dropping a database waits for a checkpoint, however quick the tests must be
_MARK = "made by pgrig test --external"
_CAVEAT = (
    "On an external server each file has a database of its own, but roles, other databases, "
    "server settings and crashes are shared, and there is no server log to show."
)


class External:
    def __init__(
        self, build: Build, say: Callable[[str], object], major: int | None = None, timeout: float = 300
    ) -> None:
        self._timeout = max(timeout, _LEAST_TIMEOUT)
        self._subject, self._say, self._say_once = build, say, cache(say)
        self._prefix = f"pgrig_{secrets.token_hex(6)}"
        self._lock = threading.RLock()
        self._databases: list[str] = []
        self._roles: list[str] = []
        self._serial = 0
        self._closed = False
        self._prepared: dict[str, tuple[Build, str | None]] = {}
        self._connections = ExitStack()
        self._admin = self._connect()
        info = self._admin.connection.info
        self.version = str(info.parameter_status("server_version")).split()[0]
        self.password = info.password  # from wherever libpq found it
        if major not in (None, self._admin.major):
            self._connections.close()
            raise ServerError(f"the external server is Postgres {self.version}, not {major}")
        self._base = Database(build.installation, _variables(self._admin.connection))
        say(f"{build.name} on an external Postgres {self.version}")
        say(_CAVEAT)

    def _connect(self) -> Session:
        options: dict[str, Any] = {"application_name": self._prefix}
        if not {"PGDATABASE", "PGSERVICE"} & os.environ.keys():
            options["dbname"] = "postgres"
        try:
            return self._connections.enter_context(connected(connect_with_defaults, self._timeout, **options))
        except ServerError as error:
            raise ServerError(
                f"{error}\n  check PGHOST, PGPORT and PGUSER, which name the external server"
            ) from None

    def _reconnect(self) -> None:
        """A server that is restarting is worth a short wait, since only we know what to remove from it."""
        with suppress(ServerError):
            self._execute("select")  # only a query shows that a connection is gone
        deadline = time.monotonic() + _RESTART_PATIENCE
        while self._admin.connection.closed:
            try:
                self._admin = self._connect()
            except ServerError:
                if time.monotonic() > deadline:
                    raise
                time.sleep(0.1)

    def _execute(self, statement: str, *names: str, values: tuple[object, ...] = ()) -> list[Any]:
        """`{}` stands for each name, and then for each value."""
        composed = sql.SQL(statement).format(*map(sql.Identifier, names), *map(sql.Literal, values))
        try:
            return self._admin.rows(composed.as_string())
        except Refused as error:
            raise ServerError(f"the external server refused `{composed.as_string()}`: {error}") from None

    @contextmanager
    def lend(self, build: Build, *, alone: bool = False) -> Iterator[Database]:
        with self._lock:
            if build.key not in self._prepared:
                self._prepared[build.key] = self._prepare(build)
            build, template = self._prepared[build.key]
            database = self._create(build, template or "template0")
        if not template:
            install(build, database)
        yield database
        with self._lock:
            if database.keepers:
                self._execute("comment on database {} is 'kept by pgrig test --keep'", database.name)
                self._databases.remove(database.name)
                self._say(f"kept the database {database.name}; drop it when you are done")
            elif not self._closed:
                self._drop(database.name)

    def _prepare(self, build: Build) -> tuple[Build, str | None]:
        """The Build as this server can install it, and its template if a clone would be faithful."""
        if not self._prepared:
            self._drop_abandoned()
        with self._admin.answering():
            build = installable(build, self._subject, self._admin.connection, self._say_once)
        self._check_settings(build)
        for name, options in build.roles.items():
            if not self._execute("select from pg_roles where rolname = {}", values=(name,)):
                self._base.query(role_statement(name, options))
                self._roles.append(name)
        template = self._create(build, "template0")
        install(build, template)
        altered = self._execute(
            "select from pg_database d where datname = {} and (datacl is not null"
            " or exists (select from pg_db_role_setting where setdatabase = d.oid))",
            values=(template.name,),
        )
        return build, None if altered else template.name

    def _check_settings(self, build: Build) -> None:
        """A setting that no session can change must already be as configured."""
        for name, wanted in self._fixed_settings(build).items():
            [(current,)] = self._execute("select current_setting({})", values=(name,))
            have, want = ({word.strip().lower() for word in text.split(",")} for text in (current, wanted))
            if not want <= have and (have, want) not in (({"on"}, {"true"}), ({"off"}, {"false"})):
                raise ServerError(
                    f"the external server has {name} = '{current}', but the tests need '{wanted}'"
                )

    def _fixed_settings(self, build: Build) -> dict[str, str]:
        rows = self._execute("select lower(name) from pg_settings where context not in ('user', 'superuser')")
        return {name: value for name, value in build.settings.items() if (name.lower(),) in rows}

    def _with_options(self, database: Database, build: Build) -> Database:
        """The database, with the Build's other settings in force for every session."""
        fixed = self._fixed_settings(build) if build.settings else {}
        escapes = str.maketrans({"\\": "\\\\", " ": "\\ "})
        options = [
            f"-c {name}={it.translate(escapes)}" for name, it in build.settings.items() if name not in fixed
        ]
        joined = " ".join([database.variables.get("PGOPTIONS", ""), *options]).strip()
        return Database(database.installation, {**database.variables, "PGOPTIONS": joined})

    def _create(self, build: Build, template: str) -> Database:
        if self._closed:
            raise KeyboardInterrupt
        self._serial += 1
        name = f"{self._prefix}_{self._serial}"
        self._execute("create database {} template {}", name, template)
        self._databases.append(name)
        self._execute("comment on database {} is {}", name, values=(_MARK,))
        return self._with_options(self._base.named(name), build)

    def _drop(self, name: str) -> None:
        self._execute("drop database if exists {} with (force)", name)
        self._databases.remove(name)

    def _drop_abandoned(self) -> None:
        """What a killed run left: pgrig's name and mark, our own owner, and no run with that prefix."""
        for (name,) in self._execute(
            "select datname from pg_database d"
            " where datname ~ {} and shobj_description(oid, 'pg_database') = {}"
            " and pg_get_userbyid(datdba) = current_user and not exists (select from pg_stat_activity"
            " where datid = d.oid or application_name = left(d.datname, 18))",
            values=("^pgrig_[0-9a-f]{12}_[0-9]+$", _MARK),
        ):
            self._execute("drop database if exists {}", name)

    def close(self) -> None:
        with self._lock:
            self._closed = True
            try:
                if self._databases or self._roles:
                    self._reconnect()
                for name in reversed(list(self._databases)):
                    self._drop(name)
                for name in reversed(list(self._roles)):
                    self._execute("drop role if exists {}", name)
                    self._roles.remove(name)
            except PgrigError as error:
                self._say(
                    f"left on the external server: {', '.join(self._databases + self._roles)} ({error})"
                )
            finally:
                self._connections.close()


def _variables(connection: "psycopg.Connection[Any]") -> dict[str, str]:
    """The variables that reach the same server. A service file's dbname would outrank PGDATABASE."""
    return {
        option.envvar.decode(): option.val.decode()
        for option in connection.pgconn.info
        if option.envvar and option.val and option.val != option.compiled
        if option.keyword not in (b"service", b"application_name", b"client_encoding")
    }
