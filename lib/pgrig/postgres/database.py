"""A database to connect to, with psql or psycopg."""

import os
import shlex
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import quote, urlencode

from pgrig import process
from pgrig.postgres.cluster import DATABASE, SUPERUSER, Cluster
from pgrig.postgres.installation import Installation

if TYPE_CHECKING:
    import psycopg

# What libpq does without these settings, for which it refuses an empty value.
_UNSET = {
    "connect_timeout": b"0",
    "sslcertmode": b"allow",
    "min_protocol_version": b"3.0",
    "max_protocol_version": b"3.0",
}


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


@dataclass(frozen=True, repr=False)
class Database:
    """Users get `connect`, `url`, `psql` and `query`, which docs/reference/python.md describes."""

    installation: Installation
    variables: Mapping[str, str]  # libpq's, such as PGHOST and PGPASSWORD
    cluster: Cluster | None = None  # None on an external server
    severities: Mapping[str, str] = field(default_factory=dict)  # the English for those of another language
    keepers: list[str] = field(default_factory=list, compare=False)
    prechecks: list[Precheck] = field(default_factory=list, compare=False)  # for the next psql to run first
    connections: list["psycopg.Connection[Any]"] = field(default_factory=list, compare=False)

    @classmethod
    def of(cls, cluster: Cluster, name: str = DATABASE) -> "Database":
        variables = cls.at(cluster.installation, cluster.socket).variables
        return cls(
            cluster.installation, {**variables, "PGUSER": cluster.superuser, "PGDATABASE": name}, cluster
        )

    @classmethod
    def at(cls, installation: Installation, socket: Path) -> "Database":
        variables = {"PGHOST": str(socket), "PGPORT": "5432", "PGUSER": SUPERUSER, "PGDATABASE": DATABASE}
        return cls(installation, variables)

    def __repr__(self) -> str:
        return f"<Database {self.name} on Postgres {self.installation.version}>"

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

    @property
    def for_tests(self) -> "Database":
        """This database as the user's code gets it: as `postgres`, even where that is not the superuser."""
        if not self.cluster or self.cluster.superuser == SUPERUSER:
            return self
        return replace(self, variables={**self.variables, "PGUSER": SUPERUSER})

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

    def psql_argv(self, *arguments: str | Path) -> list[str | Path]:
        """The command line of a quiet psql that prints bare rows and stops at an error. Run it with `env`."""
        plain = ("-X", "-q", "-w", "-At", "-P", "pager=off", "-v", "ON_ERROR_STOP=1")
        return [self.installation.bindir / "psql", *plain, "-d", self.name, *arguments]

    def psql(self, *arguments: str | Path, timeout: float | None = None) -> str:
        """Run psql with these arguments, and return what it prints. Raises PgrigError at its first error."""
        return process.output(
            self.psql_argv(*arguments), env=self.env, timeout=timeout, failure="a query failed:"
        )

    def query(self, *statements: str, timeout: float | None = None) -> str:
        """Run statements, each in a transaction of its own, and return their rows as text."""
        return self.psql(*(word for statement in statements for word in ("-c", statement)), timeout=timeout)

    def connect(self, **options: Any) -> "psycopg.Connection[Any]":
        """A psycopg connection, in autocommit mode unless told otherwise."""
        import psycopg

        settings: dict[str, Any] = {}
        for it in psycopg.pq.Conninfo.get_defaults():
            keyword = it.keyword.decode()
            if it.envvar and it.envvar.decode() in self.variables:
                settings[keyword] = self.variables[it.envvar.decode()]
            elif it.val != it.compiled and keyword not in ("service", "servicefile"):
                # This value comes from the user's environment, and so is meant for some other server.
                settings[keyword] = (it.compiled or _UNSET.get(keyword, b"")).decode()
        settings |= {"autocommit": True, "client_encoding": "UTF8", **options}
        connection = psycopg.connect(**settings)
        self.connections[:] = [*(it for it in self.connections if not it.closed), connection]
        return connection

    def disconnect(self) -> None:
        """Close what `connect` opened."""
        while self.connections:
            self.connections.pop().close()
