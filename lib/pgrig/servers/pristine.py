"""Proving that a cluster is as its template left it, and making it so again.

A borrower that committed nothing and left no trace passes its database on. One that changed only its own
database costs a new clone. Anything else, and any doubt, costs a new cluster.
"""

import os
import time
from contextlib import ExitStack
from functools import cached_property
from pathlib import Path

from msgspec import Struct

from pgrig.errors import ServerError
from pgrig.postgres.cluster import DATABASE, Cluster
from pgrig.postgres.psql import Session

DATABASE_OID = 2**30  # the same in every clone, so that the shared catalogs compare equal
TEMPLATE = "pgrig_template"
MAX_HEIRS = 100  # rolled-back DDL leaves dead rows in the catalogs, which slow later borrowers
_LINGER = 0.2
_CLONE = f"create database {DATABASE} template {TEMPLATE} strategy file_copy oid {DATABASE_OID};"
_NEUTRAL = (
    "set search_path = pg_catalog, pg_temp; set role none; set statement_timeout = '60s';"
    "set lock_timeout = '1s'; set default_transaction_read_only = off; set jit = off;"
    "set plan_cache_mode = force_generic_plan; set default_transaction_isolation = 'read committed';"
    "set log_statement = none; set log_min_duration_statement = -1; set client_min_messages = error;\n"
)
_SETTINGS_FILES = ("postgresql.auto.conf", "postgresql.conf", "pg_hba.conf", "pg_ident.conf")


class Baseline(Struct):
    next_transaction: int
    cluster: str
    database: str
    has_rows: bool
    clonable: bool  # CREATE DATABASE copies no owner, privilege, comment or setting of the database itself


def _query(name: str) -> str:
    return _NEUTRAL + Path(__file__).with_name(name).read_text()


def record(cluster: Cluster) -> Baseline:
    """Save the installed database as the template, and note how everything stands."""
    with Session(cluster.database()) as session:
        session.ask(
            _query("database_state.sql") + "select pg_stat_force_next_flush(); select pg_stat_reset();"
        )
        database, has_rows = session.ask("execute database_state;").split("|")
        session.ask("\\c postgres\n" + _query("cluster_state.sql"))
        deadline = time.monotonic() + _LINGER  # CREATE DATABASE would wait far longer for the last backend
        while session.ask("execute others(0);") != "0" and time.monotonic() < deadline:
            time.sleep(0.001)
        special = session.ask(f"""
            select datdba <> 10 or datacl is not null or datconnlimit <> -1
                or shobj_description(oid, 'pg_database') is not null
                or exists (select from pg_db_role_setting where setdatabase = d.oid)
                or exists (select from pg_stat_activity where datid = d.oid)
            from pg_database d where datname = '{DATABASE}';""")
        if special == "f":
            session.ask(f"create database {TEMPLATE} template {DATABASE} strategy file_copy;")
        next_transaction, _, _, state = session.ask(f"execute cluster_state({2**62});").split("|")
    return Baseline(int(next_transaction), state, database, has_rows == "t", special == "f")


class Keeper:
    """Watches one running copy of a template. It connects only when first asked to restore it."""

    def __init__(self, cluster: Cluster, baseline: Baseline) -> None:
        self._cluster, self._baseline = cluster, baseline
        self._next_transaction = baseline.next_transaction
        self._settings = self._settings_stamp()
        self._sessions = ExitStack()
        self._own_sessions = 0
        self._inside: Session | None = None
        self._inside_pid = "0"
        self._heirs = 0
        self._warm = False

    def close(self) -> None:
        self._leave_database()
        self._sessions.close()

    def restore(self) -> bool:
        """Make the database pristine for the next borrower. False means that only a new cluster will do."""
        try:
            if not self._cluster.running or self._settings_stamp() != self._settings:
                return False
            committed = self._committed()
            if committed is None:
                return False
            self._heirs += 1
            if not (committed or self._heirs > MAX_HEIRS) and self._untouched():
                return True
            if self._baseline.clonable:
                self._clone()
            return self._baseline.clonable
        except (ServerError, OSError, ValueError):
            return False

    def _settings_stamp(self) -> list[tuple[int, int]]:
        stats = [os.stat(self._cluster.data / name) for name in _SETTINGS_FILES]
        return [(stat.st_ino, stat.st_mtime_ns) for stat in stats]

    @cached_property
    def _outside(self) -> Session:
        session = self._sessions.enter_context(Session(self._cluster.database("postgres")))
        session.ask(_query("cluster_state.sql") + "select pg_stat_force_next_flush();")
        self._own_sessions += 1
        return session

    def _await_quiet(self) -> None:
        deadline = time.monotonic() + _LINGER
        while self._outside.ask(f"execute others({self._inside_pid});") != "0":
            if time.monotonic() > deadline:
                raise ServerError("a session lingers")
            time.sleep(0.0005)

    def _committed(self) -> bool | None:
        """Whether the borrower committed a write, or None if it changed something outside its database."""
        self._await_quiet()
        state = self._outside.ask(f"execute cluster_state({self._next_transaction});")
        next_transaction, committed, sessions, shared = state.split("|")
        self._next_transaction = int(next_transaction)
        unchanged = shared == self._baseline.cluster and int(sessions) == self._own_sessions
        return committed == "t" if unchanged else None

    def _untouched(self) -> bool:
        if self._inside is None:
            self._inside = Session(self._cluster.database())
            self._inside_pid = self._inside.ask(_query("database_state.sql") + "select pg_backend_pid();")
        state = self._inside.ask("execute database_state \\; select pg_stat_reset();")
        return state.partition("|")[0] == self._baseline.database

    def _leave_database(self) -> None:
        if self._inside:
            self._inside.close()
        self._inside, self._inside_pid = None, "0"

    def _clone(self) -> None:
        was_inside = self._inside is not None
        self._leave_database()
        if not self._warm:  # a first connection writes the relation cache file, which clones then inherit
            self._cluster.database(TEMPLATE).query("select")
            self._own_sessions += 1
        if was_inside or not self._warm:
            self._await_quiet()  # DROP DATABASE would wait a tenth of a second for it
        self._warm = True
        self._heirs = 0
        answer = self._outside.ask(
            f"drop database {DATABASE}; {_CLONE} select pg_snapshot_xmax(pg_current_snapshot());"
        )
        self._next_transaction = int(answer)
