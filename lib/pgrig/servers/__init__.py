"""Servers turn a Build into a template and lend out pristine databases."""

from contextlib import AbstractContextManager
from typing import Protocol

from pgrig.extension.build import Build
from pgrig.postgres.database import Database


class Server(Protocol):
    """Lends databases, each the borrower's alone. Safe to use from several threads."""

    def lend(self, build: Build, *, to_psql: bool = False) -> AbstractContextManager[Database]:
        """A database just as the Build leaves it.

        With `to_psql`, the borrower begins with `psql.run` under psql's usual settings, and borrows again
        if that raises NotAsNew. The database can then be checked in that same session.
        """

    def close(self) -> None: ...
