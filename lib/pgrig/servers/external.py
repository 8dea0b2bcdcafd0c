"""A running server that libpq's variables name. pgrig removes from it exactly what it made."""

import os
import secrets
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

import psycopg
from psycopg import sql

from pgrig.errors import PgrigError, ServerError
from pgrig.extension.build import Build
from pgrig.extension.install import install, role_statement
from pgrig.postgres.database import Database
from pgrig.servers.parity import installable

CONNECT_TIMEOUT = 10
_MARK = "made by pgrig test --external"
_CAVEAT = (
    "On an external server each file has a database of its own, but roles, other databases, "
    "server settings and crashes are shared, and there is no server log to show."
)


class External:
    def __init__(self, build: Build, say: Callable[[str], object], major: int | None = None) -> None:
        self._subject, self._say, self._say_once = build, say, cache(say)
        self._prefix = f"pgrig_{secrets.token_hex(6)}"
        self._lock = threading.RLock()
        self._databases: list[str] = []
        self._roles: list[str] = []
        self._serial = 0
        self._closed = False
        self._prepared: dict[str, tuple[Build, str | None]] = {}
        self._admin = self._connect()
        self.version = str(self._admin.info.parameter_status("server_version")).split()[0]
        if major not in (None, self._admin.info.server_version // 10000):
            self._admin.close()
            raise ServerError(f"the external server is Postgres {self.version}, not {major}")
        self._base = Database(build.installation, _variables(self._admin))
        say(f"{build.name} on an external Postgres {self.version}")
        say(_CAVEAT)

    def _connect(self) -> "psycopg.Connection[Any]":
        options: dict[str, Any] = {"application_name": self._prefix}
        if not {"PGDATABASE", "PGSERVICE"} & os.environ.keys():
            options["dbname"] = "postgres"
        if "PGCONNECT_TIMEOUT" not in os.environ:
            options["connect_timeout"] = CONNECT_TIMEOUT
        try:
            return psycopg.connect(autocommit=True, **options)
        except psycopg.Error as error:
            raise ServerError(
                f"cannot connect to the external server; check PGHOST, PGPORT and PGUSER: {error}"
            ) from None

    def _execute(self, statement: str, *names: str, values: tuple[object, ...] = ()) -> list[Any]:
        """`{}` stands for each name, and then for each value."""
        composed = sql.SQL(statement).format(*map(sql.Identifier, names), *map(sql.Literal, values))
        try:
            cursor = self._admin.execute(composed)
            return cursor.fetchall() if cursor.description is not None else []
        except psycopg.Error as error:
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
        build = installable(build, self._subject, self._admin, self._say_once)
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
                if self._admin.broken and (self._databases or self._roles):
                    self._admin = self._connect()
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
                self._admin.close()


def _variables(connection: "psycopg.Connection[Any]") -> dict[str, str]:
    """The variables that reach the same server. A service file's dbname would outrank PGDATABASE."""
    return {
        option.envvar.decode(): option.val.decode()
        for option in connection.pgconn.info
        if option.envvar and option.val and option.val != option.compiled
        if option.keyword not in (b"service", b"application_name", b"client_encoding")
    }
