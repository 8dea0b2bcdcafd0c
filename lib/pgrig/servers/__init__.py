"""Servers turn a Build into a template and lend out pristine databases."""

from contextlib import AbstractContextManager
from typing import Protocol

from pgrig.extension.build import Build
from pgrig.postgres.database import Database


class Server(Protocol):
    """Safe to use from several threads. Each lent database is the borrower's alone."""

    def lend(self, build: Build, *, alone: bool = False) -> AbstractContextManager[Database]:
        """A database just as the Build leaves it.

        `alone` is for a borrower that would notice pgrig's idle sessions, or earlier statistics.
        """

    def close(self) -> None: ...
