"""A running server that libpq's variables name. pgrig removes from it exactly what it made."""

import os
import secrets
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import asdict, dataclass, replace
from functools import cache
from typing import Any

import psycopg
from psycopg import sql

from pgrig.errors import PgrigError, ServerError
from pgrig.extension.build import Build, Step
from pgrig.extension.install import PlainStep, StepError, install, role_statement, run_step
from pgrig.extension.roles import MadeRoles
from pgrig.postgres.database import Database
from pgrig.postgres.installation import Installation, locate_postgres
from pgrig.postgres.session import Refused, Session, connect_with_defaults, connected
from pgrig.recorder import Recorder
from pgrig.redact import hide
from pgrig.servers.parity import installable, refuse_stale_copy

_RESTART_PATIENCE = 10
_LEAST_TIMEOUT = 10  # dropping a database waits for a checkpoint, however quick the tests must be
_DUPLICATE_OBJECT = "42710"
_MARK = "made by pgrig test --external"
_CAVEAT = (
    "On an external server each file has a database of its own, but roles, other databases, "
    "server settings and crashes are shared, and there is no server log to show."
)


@dataclass(frozen=True)
class _Offering(Installation):
    """Local programs and headers, for a server that has extensions of its own."""

    extensions: frozenset[str]
    is_external = True

    def has_extension(self, name: str) -> bool:
        return name in self.extensions


def external_installation(major: int | None) -> Installation:
    """What to build with: a Postgres of the server's major if there is one, with the server's extensions."""
    with _session(_LEAST_TIMEOUT) as session:
        names = frozenset(name for (name,) in session.rows("select name from pg_available_extensions"))
        theirs = session.major
    try:
        local = locate_postgres(major or theirs)
    except ServerError:
        local = locate_postgres(major)
    return _Offering(**asdict(local), extensions=names)


@contextmanager
def _session(timeout: float, **options: Any) -> Iterator[Session]:
    if not {"PGDATABASE", "PGSERVICE"} & os.environ.keys():
        options["dbname"] = "postgres"
    with ExitStack() as stack:
        try:
            session = stack.enter_context(connected(connect_with_defaults, timeout, **options))
        except ServerError as error:
            raise ServerError(
                f"{error}\n  check PGHOST, PGPORT and PGUSER, which name the external server"
            ) from None
        yield session


class External:
    def __init__(self, build: Build, recorder: Recorder, major: int | None = None) -> None:
        self._timeout = max(build.timeout or 0, _LEAST_TIMEOUT)
        self._subject, self._say, self._say_once = build, recorder.say, cache(recorder.say)
        self._prefix = f"pgrig_{secrets.token_hex(6)}"
        self._lock = threading.RLock()
        self._databases: list[str] = []
        self._returned = threading.Condition(self._lock)
        self._turn = threading.Lock()  # to borrow; it stays held while a borrower waits for `_returned`
        self._lent = 0
        self._configured, self._installed = MadeRoles(), MadeRoles()  # the Builds' roles, and their steps'
        self._serial = 0
        self._closed = False
        self._prepared: dict[str, tuple[Build, str | None]] = {}
        self._connections = ExitStack()
        self._admin = self._connect()
        info = self._admin.connection.info
        version = str(info.parameter_status("server_version")).split()[0]
        hide(info.password)  # from wherever libpq found it
        if major not in (None, self._admin.major):
            self._connections.close()
            raise ServerError(f"the external server is Postgres {version}, not {major}")
        self._base = Database(build.installation, _variables(self._admin.connection))
        self._language = self._choose_language()
        self._roles_before = self._role_names()
        recorder.begin(build.name, version, external=True)
        recorder.say(_CAVEAT)

    def _connect(self) -> Session:
        return self._connections.enter_context(_session(self._timeout, application_name=self._prefix))

    def _choose_language(self) -> dict[str, str]:
        """English, as on pgrig's own servers, if this user may choose. Else learn the server's severities."""
        with suppress(Refused):  # PL/pgSQL is barred: every notice in another language is then an error
            self._base = replace(self._base, severities=self._admin.severities())
        try:
            self._admin.rows("set lc_messages = 'C'")
        except Refused:
            return {}
        return {"lc_messages": "C"}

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
    def lend(self, build: Build, *, to_psql: bool = False) -> Iterator[Database]:
        with self._turn, self._lock:
            try:
                build, database = self._installed_database(build)
            except StepError as error:
                if error.sqlstate != _DUPLICATE_OBJECT or not self._start_over():
                    raise
                build, database = self._installed_database(build)
            self._lent += 1
        try:
            yield database
            if any(isinstance(step, PlainStep) for step in build.steps):
                refuse_stale_copy(build, database.query("select extname from pg_extension").splitlines())
            with self._lock:
                if database.keepers:
                    self._execute("comment on database {} is 'kept by pgrig test --keep'", database.name)
                    self._databases.remove(database.name)
                    self._say(f"kept the database {database.name}; drop it when you are done")
                elif not self._closed:
                    self._drop(database.name)
        finally:
            with self._lock:
                self._lent -= 1
                self._returned.notify_all()

    def _installed_database(self, build: Build) -> tuple[Build, Database]:
        if build.key not in self._prepared:
            self._prepared[build.key] = self._prepare(build)
        build, template = self._prepared[build.key]
        database = self._create(build, template or "template0")
        if not template:
            install(build, database, self._installed)
        return build, database

    def _start_over(self) -> bool:
        """A script that creates a role can run again only once that role, and all that uses it, is gone."""
        if not self._installed.oids or not self._returned.wait_for(lambda: not self._lent, self._timeout):
            return False
        self._prepared.clear()
        for name in reversed(list(self._databases)):
            self._drop(name)
        self._drop_roles(self._installed)
        return True

    def _prepare(self, build: Build) -> tuple[Build, str | None]:
        """The Build as this server can install it, and its template if a clone would be faithful."""
        if not self._prepared:
            self._drop_abandoned()
        build = installable(build, self._subject, self._admin, self._say_once)
        self._check_settings(build)
        for name, options in build.roles.items():
            if not self._execute("select from pg_roles where rolname = {}", values=(name,)):
                step = Step(role_statement(name, options))
                run_step(step, self._base, build, self._configured)
        template = self._create(build, "template0")
        install(build, template, self._installed)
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
        settings = {**self._language, **build.settings}
        escapes = str.maketrans({"\\": "\\\\", " ": "\\ "})
        options = [f"-c {name}={it.translate(escapes)}" for name, it in settings.items() if name not in fixed]
        joined = " ".join([database.variables.get("PGOPTIONS", ""), *options]).strip()
        return replace(database, variables={**database.variables, "PGOPTIONS": joined})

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

    def _role_names(self) -> dict[int, str]:
        return dict(self._execute("select oid, rolname from pg_roles"))

    def _drop_roles(self, made: MadeRoles) -> None:
        for oid in reversed(list(made.oids)):
            if name := self._role_names().get(oid):
                # DROP OWNED revokes its grants on databases and settings. It must find nothing to drop.
                owned = "select from pg_shdepend where refobjid = {} and (deptype <> 'a' or dbid <> 0)"
                with suppress(ServerError):
                    if not self._execute(owned, values=(oid,)):
                        self._execute("drop owned by {}", name)
                try:
                    self._execute("drop role {}", name)
                except ServerError as error:  # the others can still go
                    self._say_once(f"left on the external server: role {name} ({error})")
                    continue
            made.oids.remove(oid)

    def close(self) -> None:
        with self._lock:
            self._closed = True
            try:
                if self._serial or self._configured.oids:
                    self._remove_all()
            except PgrigError as error:
                left = [*self._databases, *(f"the role with OID {it}" for it in self._made_roles)]
                self._say(f"left on the external server: {', '.join(left) or 'nothing'} ({error})")
            finally:
                self._connections.close()

    @property
    def _made_roles(self) -> list[int]:
        return self._configured.oids + self._installed.oids

    def _remove_all(self) -> None:
        self._reconnect()
        for name in reversed(list(self._databases)):
            self._drop(name)
        self._drop_roles(self._installed)
        self._drop_roles(self._configured)
        known = {*self._roles_before, *self._made_roles}
        if new := sorted(name for oid, name in self._role_names().items() if oid not in known):
            self._say(f"New roles stay, as another session may have made them: {', '.join(new)}")


def _variables(connection: "psycopg.Connection[Any]") -> dict[str, str]:
    """The variables that reach the same server. A service file's dbname would outrank PGDATABASE."""
    return {
        option.envvar.decode(): option.val.decode()
        for option in connection.pgconn.info
        if option.envvar and option.val and option.val != option.compiled
        if option.keyword not in (b"service", b"application_name", b"client_encoding")
    }
