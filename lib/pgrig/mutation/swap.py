"""Putting a mutant's body straight into the catalog, which is far quicker than installing it."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import psycopg

from pgrig.coverage.trace import Installed
from pgrig.errors import ServerError
from pgrig.extension.build import Build
from pgrig.mutation.mutants import InBody
from pgrig.postgres.database import Database
from pgrig.servers import Server
from pgrig.sql.edits import applied

_UPDATE = (
    "update pg_catalog.pg_proc set prosrc = %(new)s"
    " where oid = pg_catalog.to_regprocedure(%(signature)s) and prosrc = %(old)s"
)
_SESSION = "-c default_transaction_read_only=off -c statement_timeout=0 -c search_path=pg_catalog"


@dataclass(frozen=True)
class Swap:
    signature: str
    old: str
    new: str

    @classmethod
    def of(cls, change: InBody, installed: Installed) -> "Swap":
        text = change.unit.body.script.text
        old, new = (
            it.replace("@extschema@", installed.schema or "").encode(errors="replace").decode()
            for it in (text, applied(text, [change.edit]))
        )
        return cls(installed.signature, old, new)

    def apply(self, connection: psycopg.Connection[Any]) -> bool:
        """False if the catalog does not hold the script's own text."""
        return connection.execute(_UPDATE, vars(self)).rowcount == 1


class Compiler:
    """Tries swaps, and takes them back. CREATE EXTENSION itself would accept a body with a syntax error."""

    def __init__(self, connection: psycopg.Connection[Any]) -> None:
        self._connection, self._lock = connection, threading.Lock()

    def accepts(self, swap: Swap) -> bool | None:
        """Whether the new body is as valid as the old, or None if it cannot be swapped in."""
        with self._lock, self._connection.transaction(force_rollback=True):
            was_valid = self._compiles(swap.signature)
            if not swap.apply(self._connection):
                return None
            return self._compiles(swap.signature) or not was_valid

    def _compiles(self, signature: str) -> bool:
        try:
            with self._connection.transaction(force_rollback=True):
                for (text,) in self._connection.execute(
                    "select pg_catalog.pg_get_functiondef(%s::regprocedure)", [signature]
                ):
                    self._connection.execute(text)
        except psycopg.Error as error:
            if self._connection.broken:
                raise ServerError(f"lost the connection to Postgres: {error}") from error
            return False
        return True


@contextmanager
def compiler(server: Server, build: Build) -> Iterator[Compiler]:
    options = "-c session_replication_role=replica -c check_function_bodies=on"  # no event triggers
    with server.lend(build) as database, database.connect(options=options) as connection:
        yield Compiler(connection)


@dataclass(frozen=True)
class Swapping:
    """A Server whose databases have the mutant in them."""

    server: Server
    swap: Swap

    @contextmanager
    def lend(self, build: Build, *, to_psql: bool = False) -> Iterator[Database]:
        with self.server.lend(build) as database:
            with database.connect(options=_SESSION) as connection:
                if not self.swap.apply(connection):
                    raise Unswappable
            yield database

    def close(self) -> None:
        """Leave the server open, since it belongs to the caller."""


class Unswappable(Exception):
    """A case's database does not have the routine as the subject's has it."""
