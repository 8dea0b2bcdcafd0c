"""A connection that fails closed: any fault of it is an error with its cause, never an answer or a hang."""

import os
import re
import socket
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

import psycopg
from psycopg import pq
from psycopg.pq.abc import PGresult

from pgrig.errors import PgrigError, ServerError

CONNECT_TIMEOUT = 10
_PATIENCE = 2  # beyond the statement timeout, for the server's own error to arrive
# Lost connections, lack of resources, cancellations, and failing disks.
_FAULTS = ("08", "53", "55P03", "57", "58030", "XX001", "XX002")
_PRISMA_ONLY = re.compile(r"(?<=[?&])(schema|connection_limit|pool_timeout|pgbouncer)=[^&]*&?")

Connect = Callable[..., psycopg.Connection[Any]]


class Refused(PgrigError):
    """The server answered a statement with an error."""

    def __init__(self, error: psycopg.Error) -> None:
        super().__init__(f"{error.diag.message_primary} (SQLSTATE {error.sqlstate})")
        self.sqlstate = error.sqlstate or ""
        self.in_parser = bool(error.diag.statement_position)


class Address:
    """The connection string in an environment variable. No message quotes it."""

    def __init__(self, variable: str) -> None:
        self.url = os.environ.get(variable, "").strip()
        if not self.url:
            raise PgrigError(f"{variable} is not set; set it to the connection string of the database")
        problem = f"{variable} does not hold a valid connection string"
        try:
            options = pq.Conninfo.parse(os.fsencode(_PRISMA_ONLY.sub("", self.url).rstrip("?&")))
            given = [(it, it.val.decode()) for it in options if it.val is not None]
        except (psycopg.Error, UnicodeError) as error:
            if unknown := re.search(r'invalid URI query parameter: "(\w+)"', str(error)):
                problem += f": libpq has no parameter '{unknown[1]}'"
            raise PgrigError(f"{problem}; it should read postgresql://USER@HOST:PORT/DATABASE") from None
        self.options = {it.keyword.decode(): value for it, value in given}
        self.variables = {it.envvar.decode(): value for it, value in given if it.envvar}
        # A bare @ or / in a password ends it early, and libpq would quote the rest as a host or port.
        host, port, name = (self.options.get(key, "") for key in ("host", "port", "dbname"))
        spilt = re.match(r"[^/@][^/]*@", host) or (
            "@" in name and "://" in self.url and "%40" not in self.url
        )
        if spilt or not re.fullmatch(r"[\d,]*", port):
            raise PgrigError(f"{problem}; check its port, and percent-encode any @ or / in its password")

    def connect(self, **options: Any) -> psycopg.Connection[Any]:
        return connect_with_defaults(**self.options | options)


class Session:
    def __init__(self, connection: psycopg.Connection[Any], timeout: float) -> None:
        self.connection, self.timeout = connection, timeout
        self.is_superuser = connection.info.parameter_status("is_superuser") == "on"
        self._due: float | None = None
        self._abandoned = False

    @property
    def major(self) -> int:
        return self.connection.info.server_version // 10000

    def rows(self, query: str, *parameters: object) -> list[Any]:
        with self.answering():
            cursor = self.connection.execute(query, parameters or None)
            return cursor.fetchall() if cursor.description is not None else []

    def error_of(self, query: str) -> psycopg.errors.Diagnostic | None:
        """Any error of the server's is an answer here. Only a lost or silent server raises ServerError."""
        with self.answering():
            try:
                self.connection.execute(query)
            except psycopg.Error as error:
                if self.connection.broken or not error.sqlstate:
                    raise
                return error.diag
        return None

    @contextmanager
    def answering(self) -> Iterator[None]:
        """Around one exchange with the server. Raises Refused for its errors, ServerError for faults."""
        self._due = time.monotonic() + self.timeout + _PATIENCE
        try:
            yield
        except psycopg.Error as error:
            if self._abandoned:
                raise ServerError(f"timed out: the server did not answer within {self.timeout:g} s") from None
            if self.connection.broken:
                raise ServerError(f"lost the connection to Postgres: {_words(error)}") from None
            if not error.sqlstate or error.sqlstate.startswith(_FAULTS):
                raise ServerError(f"a query could not finish: {_words(error)}") from None
            raise Refused(error) from None
        finally:
            self._due = None

    @contextmanager
    def rolled_back(self, *first: str, writing: bool = False) -> Iterator[None]:
        """A transaction that is never committed: the next one rolls it back, or else the session's end.

        That saves an exchange. Its settings are local, so that none stays behind on a pooler's connection.
        """
        is_open = self.connection.pgconn.transaction_status != pq.TransactionStatus.IDLE
        opening = [
            *(["rollback"] if is_open else []),
            f"begin {'read write' if writing else 'read only'}",
            f"set local statement_timeout = {max(int(self.timeout * 1000), 1)}",
            "set local standard_conforming_strings = on",  # so that the server splits statements as we do
        ]
        self.rows("\n;".join([*opening, *first]))
        yield

    def each(self, statements: list[str]) -> list[PGresult | None]:
        """Inside a transaction: the result of each, or None where it is refused. One exchange if none is."""
        if not statements:
            return []
        script = ";".join(["savepoint each", *statements, "release each"])
        try:
            with self.answering():
                cursor = self.connection.execute(script)
            return [cursor.pgresult for _ in statements if cursor.nextset()]
        except Refused:
            self.rows("rollback to each; release each")
        half = len(statements) // 2
        return self.each(statements[:half]) + self.each(statements[half:]) if half else [None]

    def severities(self) -> dict[str, str]:
        """The English for each word with which this server heads its messages."""
        words: dict[str, str] = {}

        def note(said: psycopg.errors.Diagnostic) -> None:
            if said.severity and said.severity_nonlocalized:
                words[said.severity] = said.severity_nonlocalized

        raises = "".join(
            f"raise {it} '';" for it in ("debug", "log", "info", "warning", "notice", "exception")
        )
        self.connection.add_notice_handler(note)
        with self.answering():
            try:
                self.connection.execute(
                    "set local client_min_messages = debug1; do $$begin " + raises + " end$$"
                )
            except psycopg.errors.RaiseException as error:
                note(error.diag)
        self.connection.remove_notice_handler(note)
        return words

    def watch(self, done: threading.Event) -> None:
        """A server that has frozen, or a network that drops packets, enforces no statement timeout."""
        while not done.wait(0.25):
            if (due := self._due) and time.monotonic() > due:
                self._abandoned = True
                with (
                    suppress(OSError, psycopg.Error),
                    socket.socket(fileno=os.dup(self.connection.fileno())) as it,
                ):
                    it.shutdown(socket.SHUT_RDWR)


def connect_with_defaults(**options: Any) -> psycopg.Connection[Any]:
    """What the options leave out comes from libpq's variables, as for any client."""
    options.setdefault("connect_timeout", os.environ.get("PGCONNECT_TIMEOUT") or CONNECT_TIMEOUT)
    options["client_encoding"] = "UTF8"
    return psycopg.connect(**options, autocommit=True)


@contextmanager
def connected(connect: Connect, timeout: float, **options: Any) -> Iterator[Session]:
    try:
        connection = connect(prepare_threshold=None, fallback_application_name="pgrig", **options)
    except psycopg.Error as error:
        raise ServerError(f"cannot connect to Postgres: {_words(error)}") from None
    session, done = Session(connection, timeout), threading.Event()
    threading.Thread(target=session.watch, args=(done,), daemon=True).start()
    try:
        yield session
    finally:
        done.set()
        connection.close()


def _words(error: psycopg.Error) -> str:
    return " ".join(str(error).split())
