"""Proving that a cluster is as its template left it, and making it so again.

A borrower that left no trace, or only such as can be undone, passes its database on. Any other change to its
own database costs a new clone. Anything else, and any doubt, costs a new cluster.
"""

import os
import time
from contextlib import suppress
from typing import NamedTuple

from msgspec import Struct

from pgrig.errors import ServerError
from pgrig.files import packaged
from pgrig.postgres.cluster import DATABASE, Cluster
from pgrig.postgres.psql import Console

DATABASE_OID = 2**30  # the same in every clone, so that the shared catalogs compare equal
TEMPLATE = "pgrig_template"
MAX_HEIRS = 100  # rolled-back DDL leaves dead rows in the catalogs, which slow later borrowers
_LINGER = 0.2
_NEXT_TRANSACTION = "select pg_snapshot_xmax(pg_current_snapshot());"
_RESET_COUNTS = "select pg_stat_force_next_flush(); select pg_stat_reset();"
_SETTINGS_FILES = ("postgresql.auto.conf", "postgresql.conf", "pg_hba.conf", "pg_ident.conf")


class Baseline(Struct):
    next_transaction: int
    sessions_elsewhere: int
    shared: str
    statements: str  # prepares those of database_state.sql
    database: str
    rows: str
    has_rows: bool
    undo: str
    clonable: bool  # CREATE DATABASE copies no owner, privilege, comment or setting of the database itself


class State(NamedTuple):
    next_transaction: int
    committed: bool
    sessions_elsewhere: int
    shared: str  # a digest of all that belongs to no one database


def _script(*names: str) -> str:
    return "".join(packaged(__file__, name) for name in ("neutral.sql", *names))


def create_database(template: str = "template1") -> str:
    return f"create database {DATABASE} template {template} strategy file_copy oid {DATABASE_OID};"


def settings_stamp(cluster: Cluster) -> list[tuple[int, int]]:
    stats = [os.stat(f"{cluster.data}/{name}") for name in _SETTINGS_FILES]
    return [(stat.st_ino, stat.st_mtime_ns) for stat in stats]


class Overseer(Console):
    """A session beside the database that is lent."""

    def __init__(self, cluster: Cluster) -> None:
        super().__init__(cluster.database("postgres"))
        self.ask(_script("cluster_state.sql") + "select pg_stat_force_next_flush();")

    def await_quiet(self, spare: str = "0") -> bool:
        """Wait for the other sessions, besides the process `spare`, to end. False if one stays."""
        deadline = time.monotonic() + _LINGER
        while self.ask(f"execute others({spare});") != "0":
            if time.monotonic() > deadline:
                return False
            time.sleep(0.0005)
        return True

    def state(self, since_transaction: int = 2**62) -> State:
        upcoming, committed, sessions, shared = self.ask(
            f"execute cluster_state({since_transaction});"
        ).split("|")
        return State(int(upcoming), committed == "t", int(sessions), shared)

    def renew_database(self, template: str = "template1") -> int:
        """Returns the next transaction id. Wait for quiet first: DROP DATABASE waits far longer."""
        return int(self.ask(f"drop database {DATABASE}; {create_database(template)} {_NEXT_TRANSACTION}"))


def record(cluster: Cluster) -> Baseline:
    """Save the installed database as the template, and note how everything stands."""
    with Console(cluster.database()) as inside:
        statements = inside.ask(_script("database_state.sql"))
        inside.ask(statements + _RESET_COUNTS)
        database = inside.ask("execute database_state;")
        rows = inside.ask(f"execute row_state('{inside.ask(_NEXT_TRANSACTION)}');")
        undo = inside.ask(_script("undo.sql"))
        has_rows = inside.ask("""
            select count(*) > 0 from pg_class
            where oid >= 16384 and relkind in ('r', 'm') and pg_relation_size(oid) > 0;""")
        special = inside.ask("""
            select datdba <> 10 or datacl is not null or datconnlimit <> -1
                or shobj_description(oid, 'pg_database') is not null
                or exists (select from pg_db_role_setting where setdatabase = d.oid)
            from pg_database d where datname = current_database();""")
        inside.ask(_RESET_COUNTS)
    with Overseer(cluster) as overseer:
        if clonable := special == "f" and overseer.await_quiet():
            overseer.ask(f"create database {TEMPLATE} template {DATABASE} strategy file_copy;")
        state = overseer.state()
    return Baseline(
        state.next_transaction,
        state.sessions_elsewhere,
        state.shared,
        statements,
        database,
        rows,
        has_rows == "t",
        undo,
        clonable,
    )


class Keeper:
    """Watches one running copy of a template. It connects only when first asked to restore it."""

    def __init__(self, cluster: Cluster, baseline: Baseline) -> None:
        self._cluster, self._baseline = cluster, baseline
        self._next_transaction = baseline.next_transaction
        self._settings = settings_stamp(cluster)
        self._overseer: Overseer | None = None
        self._inside: Console | None = None
        self._inside_pid = "0"
        self._heirs = 0
        self._warm = False
        self._doubt = self._commits_to_clone = 0

    def close(self) -> None:
        self._leave_database()
        if self._overseer:
            self._overseer.close()

    def restore(self) -> bool:
        """Make the database pristine for the next borrower. False means that only a new cluster will do."""
        try:
            if not self._cluster.running:
                return False
            overseer = self._overseer = self._overseer or Overseer(self._cluster)
            if not overseer.await_quiet(self._inside_pid) or settings_stamp(self._cluster) != self._settings:
                return False
            state = overseer.state(self._next_transaction)
            own_sessions = self._baseline.sessions_elsewhere + 1 + self._warm
            if (state.shared, state.sessions_elsewhere) != (self._baseline.shared, own_sessions):
                return False
            first, self._next_transaction = self._next_transaction, state.next_transaction
            self._heirs += 1
            if self._heirs <= MAX_HEIRS and (self._undone(first) if state.committed else self._as_new()):
                return True
            return self._baseline.clonable and self._cloned(overseer)
        except (ServerError, OSError, ValueError):
            return False

    def _ask_inside(self, script: str) -> str:
        if self._inside is None:
            self._inside = Console(self._cluster.database())
            self._inside_pid = self._inside.ask(
                f"{_script()}{self._baseline.statements} select pg_backend_pid();"
            )
        return self._inside.ask(script)

    def _undone(self, first_transaction: int) -> bool:
        """A failed attempt costs about as much as a clone, so each makes the next wait longer."""
        if self._commits_to_clone:
            self._commits_to_clone -= 1
            return False
        with suppress(ServerError):  # as when a table is gone
            rows = self._ask_inside(f"execute new_objects \\gexec\nexecute row_state('{first_transaction}');")
            if rows == self._baseline.rows and self._as_new(written=True):
                self._doubt = max(self._doubt - 1, 0)
                return True
        self._doubt += 3
        self._commits_to_clone = 2**self._doubt
        return False

    def _as_new(self, *, written: bool = False) -> bool:
        if written or self._ask_inside("execute database_state;") != self._baseline.database:
            self._ask_inside(f"{self._baseline.undo}\nselect pg_stat_force_next_flush();")
            if self._ask_inside("execute database_state;") != self._baseline.database:
                return False
            self._next_transaction = int(self._ask_inside(_NEXT_TRANSACTION))
        self._ask_inside("select pg_stat_reset();")
        return True

    def _leave_database(self) -> None:
        if self._inside:
            self._inside.close()
        self._inside, self._inside_pid = None, "0"

    def _cloned(self, overseer: Overseer) -> bool:
        settled = self._warm and not self._inside
        self._leave_database()
        if not self._warm:  # a first connection writes the relation cache file, which clones then inherit
            self._cluster.database(TEMPLATE).query("select")
            self._warm = True
        if not (settled or overseer.await_quiet()):
            return False
        self._heirs = 0
        self._next_transaction = overseer.renew_database(TEMPLATE)
        return True
