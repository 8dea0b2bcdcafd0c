"""A database to connect to, with psql or psycopg."""

import os
import shlex
import threading
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import quote, urlencode

from pgrig import process
from pgrig.postgres.installation import Installation

if TYPE_CHECKING:
    import psycopg

    from pgrig.postgres.cluster import Cluster

_connecting = threading.Lock()


def identifier(name: str) -> str:
    """Quoted for SQL. psycopg.sql does the same, but takes longer to import than most runs take."""
    return '"' + name.replace('"', '""') + '"'


def literal(text: str) -> str:
    return "E'" + text.replace("\\", "\\\\").replace("'", "''") + "'"


@dataclass(frozen=True)
class Precheck:
    """Queries of one column that show whether a used database is as new."""

    transactions: list[str]
    accepts: Callable[[list[str]], bool]  # given all their rows


class NotAsNew(Exception):
    """The database failed its Precheck before the borrower's work began. Borrow again."""


@dataclass(frozen=True)
class Database:
    installation: Installation
    variables: Mapping[str, str]  # libpq's, such as PGHOST
    cluster: "Cluster | None" = None  # None on an external server
    keepers: list[str] = field(default_factory=list, compare=False)
    prechecks: list[Precheck] = field(default_factory=list, compare=False)  # for the next psql to run first

    def keep(self, owner: str) -> bool:
        """Ask the Server that lent it to leave it be when it comes back. False if someone already did."""
        self.keepers.append(owner)
        return len(self.keepers) == 1

    @property
    def name(self) -> str:
        return self.variables["PGDATABASE"]

    def named(self, name: str) -> "Database":
        """Another database of the same server."""
        return replace(self, variables={**self.variables, "PGDATABASE": name})

    @cached_property
    def env(self) -> dict[str, str]:
        """The whole environment for a client of this database. Its PATH leads to this Postgres's programs."""
        path = f"{self.installation.bindir}{os.pathsep}{os.environ.get('PATH', os.defpath)}"
        return process.environment({"PGCLIENTENCODING": "UTF8", "PATH": path, **self.variables})

    @property
    def url(self) -> str:
        """A connection string with no password in it."""
        known = {"host": "PGHOST", "port": "PGPORT", "user": "PGUSER"}
        query = {word: self.variables[name] for word, name in known.items() if name in self.variables}
        return f"postgresql:///{quote(self.name)}?{urlencode(query, safe='/', quote_via=quote)}"

    @property
    def psql_command(self) -> str:
        """What a user types to get in."""
        return shlex.join([str(self.installation.program("psql")), self.url])

    def psql(self, *arguments: str | Path) -> list[str | Path]:
        """The command line of a quiet psql that prints bare rows and stops at an error. Run it with `env`."""
        plain = ("-X", "-q", "-w", "-At", "-P", "pager=off", "-v", "ON_ERROR_STOP=1")
        return [self.installation.bindir / "psql", *plain, "-d", self.name, *arguments]

    def query(self, *statements: str, timeout: float | None = None) -> str:
        """Run statements, each in a transaction of its own, and return their rows as text."""
        arguments = [word for statement in statements for word in ("-c", statement)]
        return process.output(self.psql(*arguments), env=self.env, timeout=timeout, failure="a query failed:")

    def connect(self, **options: Any) -> "psycopg.Connection[Any]":
        """A psycopg connection, in autocommit mode unless told otherwise."""
        import psycopg

        # libpq reads its defaults from our own environment, and no argument can unsay PGSERVICE.
        with _connecting:
            ambient = {
                name: os.environ.pop(name) for name in list(os.environ) if process.is_libpq_variable(name)
            }
            os.environ.update(self.variables)
            try:
                defaults: dict[str, Any] = {
                    "dbname": self.name,
                    "autocommit": True,
                    "client_encoding": "UTF8",
                }
                return psycopg.connect(**defaults | options)
            finally:
                for name in self.variables:
                    del os.environ[name]
                os.environ.update(ambient)
