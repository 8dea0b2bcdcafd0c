"""A session for statements that may crash the server, never end, or take all memory."""

import os
import select
import signal
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from enum import Enum, auto
from pathlib import Path
from typing import Any

import psycopg
from psycopg import pq
from psycopg.pq.abc import PGresult

from pgrig.errors import ServerError
from pgrig.postgres.cluster import Crash
from pgrig.postgres.database import Database

USER = "pgrig_user"  # a role with no privileges
CANCELLED = "57014"
STATEMENT_SECONDS = 10.0
GRACE_SECONDS = 2.0  # for a statement to end once it is cancelled
_CANCEL_MEMORY, MAX_MEMORY = 2**29, 5 * 2**28  # the latter leaves room for the largest palloc
_OWN_SECONDS = 300.0
_CRASH_PATIENCE = 3.0
_TICK = 0.01
_TERM_SECONDS = 0.1
_MAX_NOTICES = 20
_SANITIZER_SLOWNESS = 4
# Errors are expected by the thousand, and are not logged. A crash still is.
_SETTINGS = (
    "-c log_min_messages=log -c log_min_error_statement=panic -c client_min_messages=warning "
    "-c temp_file_limit=256MB -c statement_timeout=0 -c default_transaction_read_only=off"
)


@dataclass
class Answer:
    """The first column of each row of each statement, as text; or the error."""

    values: list[str | None] = field(default_factory=list)
    error: str | None = None
    sqlstate: str = ""
    notices: list[str] = field(default_factory=list)

    @property
    def value(self) -> str | None:
        return self.values[-1] if self.values else None


class Ending(Enum):
    CRASH = auto()
    STUCK = auto()  # it never looked for the cancel, and was killed
    SWALLOWED = auto()  # it went on after a cancel, but ended when it was told to
    MEMORY = auto()  # it went on after a cancel, and was killed at MAX_MEMORY


class Died(Exception):
    """A backend ended. `script` is what it ran in its last transaction."""

    def __init__(self, ending: Ending, crash: Crash, script: list[str]) -> None:
        super().__init__(crash.cause)
        self.ending, self.crash, self.script = ending, crash, script

    @property
    def ignored_cancel(self) -> bool:
        return self.ending is not Ending.CRASH

    @property
    def place(self) -> str | None:
        """The line of the project's C that it was in, if the stack tells."""
        return next((it for it in self.crash.stack if it.startswith("in ")), None)


class Caller:
    """A session on a lent database. It connects when first asked, and restarts the server after a crash."""

    def __init__(self, database: Database, opening: Sequence[str] = ()) -> None:
        assert database.cluster
        self.database, self._cluster, self._opening = database, database.cluster, list(opening)
        self._slowness = _SANITIZER_SLOWNESS if database.installation.is_sanitized else 1
        self._connection: psycopg.Connection[Any] | None = None
        self._role: str | None = None
        self._notices: list[str] = []
        self._script: list[str] | None = None  # of the open transaction
        self.count = 0  # of the statements that it was asked

    def become(self, role: str | None) -> None:
        """Run all later statements as this role. None is the superuser."""
        if role != self._role:
            self._role = role
            if self._connection:
                self.run(f"set session authorization {role or 'default'}")

    def ask(self, sql: str, seconds: float = STATEMENT_SECONDS, grace: float = GRACE_SECONDS) -> Answer:
        """Run statements, and take back what they did. Raises Died."""
        if self._script is None:
            return self.run(f"{sql}\n;rollback", seconds, grace, shown=sql)
        answer = self.run(f"savepoint ask;{sql}\n;rollback to ask;release ask", seconds, grace, shown=sql)
        if answer.error and self._connection:
            self.run("rollback to ask;release ask", shown=sql)
        return answer

    def read(self, sql: str) -> list[str | None]:
        """Ask a query of pgrig's own, which has no reason to fail."""
        if (answer := self.ask(sql, _OWN_SECONDS)).error:
            raise ServerError(f"could not read the catalog: {answer.error}")
        return answer.values

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """A transaction that is rolled back at its end. What `do` does inside it lasts until then."""
        self.run("begin")
        self._script = []
        try:
            yield
        finally:
            self._script = None
            if self._connection:
                self.run("rollback")

    def do(self, *statements: str, seconds: float = STATEMENT_SECONDS) -> Answer:
        """Inside a transaction: run all of them, or after an error none."""
        assert self._script is not None
        answer = self.run(
            ";\n".join(["savepoint did", *statements, "release did"]), seconds, shown=statements
        )
        if not answer.error:
            self._script += statements
        elif self._connection:
            self.run("rollback to did;release did")
        return answer

    def receive(self, type_oid: int, data: bytes, sql: str, seconds: float = STATEMENT_SECONDS) -> Answer:
        """Ask a query whose $1 is given in binary form."""
        self._connect().pgconn.send_query_params(sql.encode(), [data], [type_oid], [pq.Format.BINARY])
        return self._answer([], seconds, GRACE_SECONDS)

    def run(
        self,
        sql: str,
        seconds: float = STATEMENT_SECONDS,
        grace: float = GRACE_SECONDS,
        *,
        shown: str | Sequence[str] = (),
    ) -> Answer:
        """Run statements and keep their effects.

        They are cancelled after `seconds`, and killed after `grace` more.
        """
        with suppress(psycopg.OperationalError):  # the wait finds out what became of the server
            self._connect().pgconn.send_query(sql.encode())
        return self._answer([shown] if isinstance(shown, str) else list(shown), seconds, grace)

    def close(self) -> None:
        """The next statement gets a new backend. Raises Died if this one crashes on its way out."""
        if self._connection:
            self._disconnect()
            if crash := self._cluster.crash():
                self._cluster.stop()
                raise Died(Ending.CRASH, crash, [])

    def renew(self) -> None:
        """Like `close`, but a crash of the old backend is ignored."""
        with suppress(Died):
            self.close()

    def _disconnect(self) -> None:
        assert self._connection
        self._connection.close()
        self._connection = None

    def _connect(self) -> psycopg.Connection[Any]:
        if self._connection:
            return self._connection
        if not self._cluster.running:
            self._cluster.stop()
            self._cluster.start()
        try:
            connection = self._connection = self.database.connect(options=_SETTINGS)
        except psycopg.Error as error:
            raise ServerError(f"cannot connect to Postgres: {error}") from None
        connection.pgconn.nonblocking = 0
        connection.pgconn.notice_handler = self._note
        self._poller = select.poll()
        self._poller.register(connection.fileno(), select.POLLIN)
        role = [f"set session authorization {self._role}"] if self._role else []
        if error_text := self.run(";".join([*self._opening, *role])).error:
            raise ServerError(f"could not open a session: {error_text}")
        return connection

    def _note(self, notice: PGresult) -> None:
        is_ours = notice.error_field(pq.DiagnosticField.SQLSTATE) == b"25P01"  # of the closing ROLLBACK
        if not is_ours and len(self._notices) < _MAX_NOTICES:
            self._notices.append(_text(notice.error_field(pq.DiagnosticField.MESSAGE_PRIMARY)) or "")

    def _answer(self, script: list[str], seconds: float, grace: float) -> Answer:
        assert self._connection
        pgconn, answer = self._connection.pgconn, Answer()
        self._notices, self.count = answer.notices, self.count + 1
        watch = _Watch(pgconn.backend_pid if pgconn.status == pq.ConnStatus.OK else 0)
        with suppress(psycopg.OperationalError):
            while True:
                while pgconn.is_busy():
                    if self._poller.poll(_TICK * 1000):
                        pgconn.consume_input()
                    watch.enforce(seconds * self._slowness, grace * self._slowness)
                if (result := pgconn.get_result()) is None:
                    break
                if result.status == pq.ExecStatus.FATAL_ERROR and not answer.error:
                    answer.error = _text(result.error_field(pq.DiagnosticField.MESSAGE_PRIMARY)) or "an error"
                    answer.sqlstate = _text(result.error_field(pq.DiagnosticField.SQLSTATE)) or ""
                elif result.nfields:
                    answer.values += [_text(result.get_value(row, 0)) for row in range(result.ntuples)]
        if pgconn.status == pq.ConnStatus.OK and not watch.ending:
            return answer
        self._disconnect()
        script = [*(self._script or ()), *script]
        if not answer.sqlstate:  # the backend said nothing, and a busy machine may be slow to tell why
            self._cluster.await_crash(_CRASH_PATIENCE)
        if crash := self._cluster.crash(lost=True):
            self._cluster.stop()
            is_ours = watch.ending in (Ending.STUCK, Ending.MEMORY)
            raise Died(watch.ending if watch.ending and is_ours else Ending.CRASH, crash, script)
        if watch.ending:
            raise Died(Ending.SWALLOWED, Crash("it was terminated", []), script)
        return Answer(error=answer.error or "the session ended", sqlstate=answer.sqlstate)


class _Watch:
    """One statement's time and memory. Time spent waiting for a CPU does not count, where Linux tells it."""

    def __init__(self, pid: int) -> None:
        self._pid, self._started = pid, time.monotonic()
        self._next_look = self._started + _TICK
        self._queued_at_first: float | None = None
        self._cancelled_at: float | None = None
        self.ending: Ending | None = None

    def enforce(self, seconds: float, grace: float) -> None:
        if (now := time.monotonic()) < self._next_look or not self._pid:
            return
        self._next_look = now + _TICK / 2
        queued = self._figure("schedstat") / 1e9
        if self._queued_at_first is None:
            self._queued_at_first = queued
        spent = now - self._started - (queued - self._queued_at_first)
        memory = self._figure("statm") * os.sysconf("SC_PAGE_SIZE")
        if self._cancelled_at is None:
            if spent > seconds or memory > _CANCEL_MEMORY:
                self._cancelled_at = spent
                self._signal(signal.SIGINT)  # which is what a client's cancel sends
        elif memory > 1.2 * MAX_MEMORY or spent > self._cancelled_at + 2 * grace + 1:
            self.ending = self.ending if self.ending is Ending.STUCK else Ending.MEMORY
            self._signal(signal.SIGKILL)
        elif memory > MAX_MEMORY and self.ending in (None, Ending.SWALLOWED):
            self.ending = Ending.MEMORY
            self._signal(signal.SIGABRT)
        elif spent > self._cancelled_at + grace and not self.ending:
            self.ending = Ending.SWALLOWED
            self._signal(signal.SIGTERM)
        elif spent > self._cancelled_at + grace + _TERM_SECONDS and self.ending is Ending.SWALLOWED:
            self.ending = Ending.STUCK
            self._signal(signal.SIGABRT)  # so that it logs its stack

    def _figure(self, name: str) -> int:
        with suppress(OSError, IndexError):
            return int(Path(f"/proc/{self._pid}/{name}").read_bytes().split()[1])
        return 0

    def _signal(self, number: int) -> None:
        with suppress(ProcessLookupError):
            os.kill(self._pid, number)


def _text(data: bytes | None) -> str | None:
    return None if data is None else bytes(data).decode(errors="replace")
