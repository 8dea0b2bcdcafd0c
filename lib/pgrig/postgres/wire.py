"""A short session for pgrig's own questions to a cluster that it started.

One may be opened after every test file. Starting psql that often would add a third to a run, and importing
psycopg takes longer than a small run does. These clusters trust their socket, so little protocol is needed.
"""

import socket
import struct
import time
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Self

from pgrig.errors import ServerError

_PROTOCOL = 3 << 16
_PATIENCE = 120
# These settings outrank whatever the project has configured for the server, the database or the role.
_SETTINGS = {
    "client_encoding": "UTF8",
    "search_path": "pg_catalog",
    "role": "none",
    "statement_timeout": "0",
    "lock_timeout": "1s",
    "default_transaction_read_only": "off",
    "default_transaction_isolation": "read committed",
    "session_replication_role": "replica",  # no triggers fire
    "jit": "off",
    "max_parallel_workers_per_gather": "0",
    "log_statement": "none",
    "log_min_duration_statement": "-1",
}


class QueryError(ServerError):
    """`fields` has the server's error by the protocol's letters. `completed` statements came before it."""

    def __init__(self, fields: Mapping[str, str], completed: int) -> None:
        super().__init__(fields.get("M", ""))
        self.fields, self.completed = fields, completed


class Wire:
    """A session. When its `with` block ends, the backend has gone, so no test can see it."""

    def __init__(
        self,
        socket_file: Path,
        user: str,
        database: str,
        major: int,
        as_configured: bool = False,
        patience: float | None = None,
    ) -> None:
        """`patience` is the seconds that one call may take."""
        self.in_transaction = False
        self._patience = patience or _PATIENCE
        self._socket = socket.socket(socket.AF_UNIX)
        self._socket.settimeout(self._patience)
        self._incoming = self._socket.makefile("rb")
        try:
            self._socket.connect(str(socket_file))
            settings = _SETTINGS | ({"stats_fetch_consistency": "none"} if major >= 15 else {})
            if as_configured:
                settings = {"client_encoding": "UTF8"}
            self._exchange(b"", _greeting({"user": user, "database": database, **settings}))
        except (OSError, ServerError) as error:
            self._close()
            raise ServerError(f"cannot connect to Postgres: {error}") from error

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        with suppress(OSError, ValueError):  # it is closed already after a timeout
            self._send(b"X", b"")
            self._incoming.read()  # Postgres leaves the socket open until the process exits
        self._close()

    def values(self, statements: str) -> list[str]:
        """Run them as one transaction, and return the first column of each row. A null is empty text."""
        try:
            return self._exchange(b"Q", statements.encode() + b"\0")
        except TimeoutError:
            self._close()
            raise ServerError(f"Postgres was still at work after {self._patience:g} s") from None
        except OSError as error:
            raise ServerError(f"lost the connection to Postgres: {error}") from error

    def value(self, statements: str) -> str:
        """The last value that the statements give."""
        return self.values(statements)[-1]

    def _close(self) -> None:
        self._incoming.close()
        self._socket.close()

    def _send(self, kind: bytes, body: bytes) -> None:
        self._socket.sendall(kind + struct.pack("!i", len(body) + 4) + body)

    def _exchange(self, kind: bytes, body: bytes) -> list[str]:
        self._send(kind, body)
        rows = []
        completed, deadline = 0, time.monotonic() + self._patience
        error: QueryError | None = None
        while len(head := self._incoming.read(5)) == 5:
            if time.monotonic() > deadline:
                raise TimeoutError
            kind, size = struct.unpack("!ci", head)
            body = self._incoming.read(size - 4)
            if kind == b"D" and len(body) > 2:
                (length,) = struct.unpack_from("!i", body, 2)
                rows.append(body[6:][: max(length, 0)].decode(errors="replace"))
            elif kind == b"C":
                completed += 1
            elif kind == b"G":
                self._send(b"f", b"there is no input to copy from\0")
            elif kind == b"Z":
                self.in_transaction = body != b"I"
                if error:
                    break
                return rows
            elif kind == b"E":
                fields = body.decode(errors="replace").split("\0")
                error = QueryError({field[:1]: field[1:] for field in fields}, completed)
            elif kind == b"R" and any(body):
                raise ServerError("its pg_hba.conf asks for a password")
        raise error or ServerError("lost the connection to Postgres")


def _greeting(parameters: Mapping[str, str]) -> bytes:
    pairs = "".join(f"{name}\0{value}\0" for name, value in parameters.items())
    return struct.pack("!i", _PROTOCOL) + pairs.encode() + b"\0"
