"""Showing that a used cluster is as its template left it, so that it can be lent again.

A borrower that left no trace passes its database on. One that changed only its own database costs a new
clone of that. Anything else, and anything that cannot be checked, costs a new cluster.
"""

import time
from typing import NamedTuple

from pgrig.errors import ServerError
from pgrig.files import packaged
from pgrig.postgres.cluster import DATABASE, Cluster
from pgrig.postgres.wire import Wire
from pgrig.servers.datafiles import DataFiles

DATABASE_OID = 2**30  # the same in every clone, so that the shared catalogs compare equal
TEMPLATE = "pgrig_template"
MAX_USES = 100  # of one clone: DDL that was rolled back leaves dead rows, which slow later borrowers
_LINGER = 0.2  # seconds that a session may take to end
_NEXT_TRANSACTION = "select pg_snapshot_xmax(pg_current_snapshot());"
# A session's counts are otherwise stored up to a second later, which would be after a reset.
_STORE_COUNTS = "select pg_stat_force_next_flush();"
_RESET_COUNTS = f"select pg_stat_reset(); select pg_stat_get_db_stat_reset_time({DATABASE_OID});"


class Activity(NamedTuple):
    """The columns of activity.sql."""

    busy: bool
    next_transaction: int
    committed: bool
    sessions_elsewhere: int
    reset_elsewhere: str
    memory: str


def create_database(template: str = "template1") -> str:
    return f"create database {DATABASE} template {template} strategy file_copy oid {DATABASE_OID}"


def activity(wire: Wire, since_transaction: int = 2**62, also: str = "") -> tuple[Activity, list[list[str]]]:
    """Waits a little for other sessions to end. The rows of the statements in `also` come with it."""
    query = packaged(__file__, "activity.sql").format(since=since_transaction)
    deadline = time.monotonic() + _LINGER
    while True:
        (busy, upcoming, committed, sessions, reset, memory), *rest = wire.rows(query + also)
        if busy == "f" or time.monotonic() > deadline:
            return Activity(busy == "t", int(upcoming), committed == "t", int(sessions), reset, memory), rest
        time.sleep(0.0005)


def cluster_state(wire: Wire) -> str:
    return wire.row(packaged(__file__, "cluster_state.sql"))[0]


def finish_template(cluster: Cluster) -> bool:
    """Give a new install a database to clone, and empty statistics. False if no copy can be lent twice."""
    with cluster.wire() as wire:
        reusable, clonable = wire.row(packaged(__file__, "traits.sql"))
        is_quiet = reusable == "t" and not activity(wire)[0].busy
        if is_quiet and clonable == "t":
            wire.rows(f"create database {TEMPLATE} template {DATABASE} strategy file_copy")
            # This moves its row of pg_database to the end, where that of each clone will be.
            wire.rows(f"alter database {DATABASE} connection limit -1")
        wire.rows(_STORE_COUNTS)
        wire.rows(_RESET_COUNTS)
    return is_quiet


class Restorer:
    """Looks after one newly started copy of a template. It has no session while the copy is lent."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        with cluster.wire() as wire:
            # Asked again, as ALTER SYSTEM in the install takes effect only now.
            self._is_reusable = wire.row(packaged(__file__, "traits.sql"))[0] == "t"
            self._cluster_state = cluster_state(wire)
            self._database_query = wire.row(packaged(__file__, "database_state.sql"))[0] + _STORE_COUNTS
            self._expected, ((_, *self._database_state), _) = activity(wire, also=self._database_query)
            (self._counts_reset,) = wire.row(_RESET_COUNTS)
        self._files = DataFiles(cluster.data, DATABASE_OID)
        self._uses = 0
        self._template_is_warm = False
        self._expect_commit = False

    def restore(self) -> bool:
        """Make the database as new for the next borrower. False means that only a new cluster will do."""
        self._uses += 1
        try:
            if not self._is_reusable:
                return False
            # After one file that committed, the next likely has too, and then looking is a waste.
            worth_a_look = self._uses <= MAX_USES and not self._expect_commit
            if worth_a_look and not self._files.tables_have_grown() and self._is_as_new():
                return True
            return self._clone()
        except (ServerError, OSError):
            return False

    def _is_as_new(self) -> bool:
        with self._cluster.wire() as wire:
            now, ((reset, *state), _) = activity(wire, self._expected.next_transaction, self._database_query)
            if now.committed or (reset, state) != (self._counts_reset, self._database_state):
                return False
            if not self._is_undisturbed(now):
                return False
            (self._counts_reset,) = wire.row(_RESET_COUNTS)
        self._expected = now
        return True

    def _clone(self) -> bool:
        with self._cluster.wire("postgres") as wire:
            wire.rows(_STORE_COUNTS)
            self._count_own_session()
            now, _ = activity(wire, self._expected.next_transaction)
            if not self._is_undisturbed(now):
                return False
            self._expect_commit = now.committed
            if (
                not self._template_is_warm
            ):  # a first session caches the catalogs in a file, which clones inherit
                with self._cluster.wire(TEMPLATE):
                    self._template_is_warm = True
                self._count_own_session()
            wire.rows(f"drop database {DATABASE}")
            wire.rows(create_database(TEMPLATE))
            if cluster_state(wire) != self._cluster_state:
                return False
            (upcoming,) = wire.row(_NEXT_TRANSACTION)
        self._expected = self._expected._replace(next_transaction=int(upcoming))
        self._uses, self._counts_reset = 0, ""
        return self._files.are_untouched()  # a file that the install put among the database's is not cloned

    def _count_own_session(self) -> None:
        self._expected = self._expected._replace(sessions_elsewhere=self._expected.sessions_elsewhere + 1)

    def _is_undisturbed(self, now: Activity) -> bool:
        """Outside the lent database."""
        same = now._replace(next_transaction=0, committed=False)
        return same == self._expected._replace(next_transaction=0) and self._files.are_untouched()
