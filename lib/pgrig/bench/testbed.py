"""One build's database for the length of a benchmark, as its owner sees it."""

import os
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import psycopg
from psycopg import sql

from pgrig.bench.folder import BenchFolder, Equivalence
from pgrig.bench.pgbench import WorkloadError
from pgrig.bench.record import TableSize, View
from pgrig.errors import PgrigError, SourceError, locate
from pgrig.files import packaged, read_text
from pgrig.postgres import psql
from pgrig.postgres.database import Database
from pgrig.scratch import server_pid

_MAX_USERS = 1000
_SHOWN_ROWS = 5
_TABLES = packaged(__file__, "tables.sql")
# A sum needs no sort and no memory, however many rows there are.
_DIGEST = """
    select count(*), md5(coalesce(sum(('x' || left(md5((seen.*)::text), 16))::bit(64)::bigint), 0)::text)
    from ({}\n) seen"""
_BUFFERS = """
    select coalesce(sum(pg_stat_get_blocks_fetched(relation)), 0)
    from pg_stat_user_tables t join pg_class c on c.oid = t.relid, lateral (
        values (c.oid), (c.reltoastrelid)
        union all
        select indexrelid from pg_index where indrelid in (c.oid, c.reltoastrelid)) own (relation)"""
_CLIENTS_LEFT = """
    select case when %s then pg_terminate_backend(pid) end
    from pg_stat_activity where datname = current_database() and application_name = 'pgbench'"""
_EXIT_SECONDS = 5


@dataclass(frozen=True)
class Testbed:
    suite: BenchFolder
    design: str
    role: str
    variables: dict[str, str]
    database: Database
    owner: psycopg.Connection[Any]

    def load(self, path: Path) -> float:
        """Runs a psql script, and returns its seconds."""
        started, root = time.monotonic(), self.suite.folder.parent
        defined = [f"--set={name}={value}" for name, value in self.variables.items()]
        outcome = psql.run(
            self.database,
            *defined,
            "-o",
            "/dev/null",
            "-f",
            path,
            cwd=root,
            timeout=self.suite.config.timeout,
        )
        if not outcome.clean:
            error = outcome.error
            raise SourceError(
                root / (error.path or path), error.line, "\n  ".join([error.text, *error.details[:8]])
            )
        return round(time.monotonic() - started, 3)

    def compact(self) -> list[TableSize]:
        """Rewrites and analyses the tables that have rows; returns those of the configured schemas."""
        tables, schemas = [], self.suite.config.schemas
        for name, schema, _ in self.owner.execute(_TABLES).fetchall():
            table = sql.SQL(name)  # quoted by the server
            if rows := self._one(sql.SQL("select count(*) from only {}").format(table))[0]:
                self.owner.execute(sql.SQL("vacuum (full, analyze) {}").format(table))
                # VACUUM FULL leaves no visibility map, and so would rule out index-only scans.
                self.owner.execute(sql.SQL("vacuum {}").format(table))
            if not schemas or schema in schemas:
                tables.append(
                    TableSize(name, rows, self._one("select pg_total_relation_size(%s::regclass)", name)[0])
                )
        return tables

    def sweep(self) -> None:
        """Clears the dead rows of one pgbench run, so that the next starts alike."""
        self._await_clients()
        for name, _, has_dead_rows in self.owner.execute(_TABLES).fetchall():
            if has_dead_rows:
                self.owner.execute(sql.SQL("vacuum (index_cleanup on) {}").format(sql.SQL(name)))

    @contextmanager
    def on_one_cpu(self) -> Iterator[None]:
        """Pin pgbench and the server to one CPU, on which they take turns anyway.

        Waking across CPUs is slow and erratic.
        """
        with ExitStack() as stack:
            cluster = self.database.cluster
            if sys.platform == "linux" and self.suite.config.pin and cluster:
                allowed = sorted(os.sched_getaffinity(0))
                with suppress(OSError):
                    for pid in {server_pid(cluster.scratch.path) or 0, 0}:
                        stack.callback(_pin, pid, os.sched_getaffinity(pid))
                        _pin(pid, {allowed[os.getpid() % len(allowed)]})
            yield

    def buffers(self) -> int:
        """How many buffers of user tables and their indexes were touched so far."""
        self._await_clients()
        if self.owner.info.server_version >= 150000:
            self.owner.execute("select pg_stat_force_next_flush()")
        else:  # a session sends its counts twice a second, and a reader takes ones that are as old
            for _ in range(2):
                time.sleep(0.55)
                self.owner.execute("select")
        return int(self._one(_BUFFERS)[0])

    def views(self, asked: Equivalence) -> dict[str, View]:
        """What each sample user sees, as the client role."""
        users = [self.role]
        if asked.users:
            with self._asking(asked.users):
                found = self.owner.execute(asked.users).fetchmany(_MAX_USERS + 1)
            users = [str(row[0]) for row in found]
            if len(users) > _MAX_USERS:
                raise self.suite.error(
                    f"`users` gives more than {_MAX_USERS} users; take a sample", asked.users
                )
        views = {}
        for user in users:
            # A session of its own, so that nothing which `become` sets can outlast the user.
            with self.database.connect(cursor_factory=psycopg.RawCursor) as client, client.transaction():
                client.execute(sql.SQL("set local role {}").format(sql.Identifier(self.role)))
                if asked.become:
                    with self._asking(asked.become):
                        client.execute(asked.become, [user])
                with self._asking(asked.rows):
                    (row,) = client.execute(_DIGEST.format(asked.rows.strip().rstrip(";")))
            views[user] = View(*row)
        return views

    def check_invariant(self, path: Path) -> None:
        try:
            with self.owner.transaction(), self.owner.cursor("invariant") as cursor:
                rows = cursor.execute(read_text(path)).fetchmany(_SHOWN_ROWS)
        except psycopg.Error as error:
            raise WorkloadError(f"{locate(path)}: the invariant did not run: {error}") from None
        if rows:
            raise WorkloadError(
                "\n  ".join([f"{locate(path)} must return no row, but returns:", *map(str, rows)])
            )

    def _one(self, query: str | sql.Composed, *arguments: str) -> tuple[Any, ...]:
        (row,) = self.owner.execute(query, arguments or None)
        return tuple(row)

    def _await_clients(self) -> None:
        """Wait for pgbench's backends to exit, since only then do they report their counts."""
        started = time.monotonic()
        # One whose pgbench timed out may still be in its query.
        while self.owner.execute(_CLIENTS_LEFT, [time.monotonic() - started > _EXIT_SECONDS]).rowcount:
            if time.monotonic() - started > 12 * _EXIT_SECONDS:
                raise PgrigError("a session of pgbench is stuck in code that cannot be interrupted")
            time.sleep(0.001)

    @contextmanager
    def _asking(self, query: str) -> Iterator[None]:
        try:
            yield
        except psycopg.Error as error:
            raise self.suite.error(
                f"`{query}` failed: {error.diag.message_primary or error}", query
            ) from None


def _pin(pid: int, cpus: set[int]) -> None:
    """Keep a process, and the children that it starts from now on, on these CPUs."""
    if sys.platform == "linux":
        with suppress(OSError):  # it has crashed, or is not ours to move
            os.sched_setaffinity(pid, cpus)
