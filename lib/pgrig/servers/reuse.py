"""Showing that a used cluster is as its template left it, so that it can be lent again.

A borrower that left no trace passes its database on. One that changed only its own database costs a new
clone of that. Anything else, and anything that cannot be checked, costs a new cluster.
"""

import time
from typing import NamedTuple

from pgrig.errors import ServerError
from pgrig.extension.build import Build
from pgrig.files import packaged
from pgrig.postgres.cluster import DATABASE, SUPERUSER, Cluster
from pgrig.postgres.database import Precheck
from pgrig.postgres.wire import Wire
from pgrig.servers.datafiles import DataFiles

DATABASE_OID = 2**30  # the same in every clone, so that the shared catalogs compare equal
TEMPLATE = "pgrig_template"
MAX_USES = 100  # of one clone: DDL that was rolled back leaves dead rows, which slow later borrowers
_LONGEST_PRECHECK = 12_000  # characters
FIRST_REUSED = 15  # before, statistics arrive late or never, and so cannot show that nothing happened
# The end of the part of shared memory that is in use.
MEMORY_IN_USE = "select off from pg_get_shmem_allocations() where name is null"
_LINGER = 0.2  # seconds that a session may take to end
# A session's counts are otherwise stored up to a second later, which would be after a reset.
_STORE_COUNTS = "select pg_stat_force_next_flush();"
_RESET_TIME = f"select pg_stat_get_db_stat_reset_time({DATABASE_OID});"
_RESET_COUNTS = f"select pg_stat_reset();\n{_RESET_TIME}"


class Activity(NamedTuple):
    """The answer to activity.sql."""

    busy: bool
    next_transaction: int
    committed: bool
    sessions_elsewhere: int
    resets_elsewhere: str
    memory: str

    @classmethod
    def parse(cls, row: str) -> "Activity":
        busy, upcoming, committed, sessions, resets, memory = row.split("|")
        return cls(busy == "t", int(upcoming), committed == "t", int(sessions), resets, memory)


def create_database(cluster: Cluster, template: str = "template1") -> str:
    options = f"strategy file_copy oid {DATABASE_OID}" if cluster.installation.major >= FIRST_REUSED else ""
    return f"create database {DATABASE} owner {SUPERUSER} template {template} {options}"


def activity(wire: Wire, since_transaction: int = 2**62) -> Activity:
    """What has gone on in the cluster. It waits a little for other sessions to end."""
    deadline = time.monotonic() + _LINGER
    while (now := Activity.parse(wire.value(_activity_query(since_transaction)))).busy:
        if time.monotonic() > deadline:
            break
        time.sleep(0.0005)
    return now


def _activity_query(since_transaction: int) -> str:
    return packaged(__file__, "activity.sql").format(since=since_transaction, memory=MEMORY_IN_USE)


def cluster_state(wire: Wire) -> str:
    return wire.value(packaged(__file__, "cluster_state.sql"))


def template_of(build: Build) -> str:
    """The database to clone. One in which nothing was installed is still a clone of template1."""
    return TEMPLATE if build.steps else "template1"


def finish_template(cluster: Cluster, template: str) -> bool:
    """Give a new install a database to clone, and empty statistics. False if no copy can be lent twice."""
    with cluster.wire() as wire:
        if cluster.installation.major < FIRST_REUSED:
            if not cluster.is_confined:  # with no network there is no statistics collector to wait for
                wire.values(_RESET_COUNTS)
            return False
        reusable, clonable = wire.values(packaged(__file__, "traits.sql"))
        is_quiet = reusable == "t" and not activity(wire).busy
        if is_quiet and clonable == "t" and template == TEMPLATE:
            wire.values(f"create database {TEMPLATE} template {DATABASE} strategy file_copy")
            # This moves its row of pg_database to the end, where that of each clone will be.
            wire.values(f"alter database {DATABASE} connection limit -1")
        wire.values(_STORE_COUNTS)
        wire.values(_RESET_COUNTS)
    return is_quiet


class Restorer:
    """Looks after one newly started copy of a template. It has no session while the copy is lent."""

    def __init__(self, cluster: Cluster, template: str) -> None:
        self._cluster, self._template = cluster, template
        with cluster.wire() as wire:
            # Asked again, as an ALTER SYSTEM in the install takes effect only now.
            self._is_reusable = wire.values(packaged(__file__, "traits.sql"))[0] == "t"
            self._cluster_state = cluster_state(wire)
            self._database_query = wire.value(packaged(__file__, "database_state.sql"))
            self._database_state, _ = wire.values(self._database_query + _STORE_COUNTS)
            self._expected = activity(wire)
            wire.values(_STORE_COUNTS)
            self._counts_reset = wire.value(_RESET_COUNTS)
        self._files = DataFiles(cluster.data, DATABASE_OID)
        self._uses = 0
        self._template_is_warm = False
        self._needs_clone = template != TEMPLATE  # a borrower of an empty database installs something

    def precheck(self) -> Precheck | None:
        """What shows in a session that the database is as new, unless that is known to be in vain.

        A backend costs as much as a third of a small test, so the next borrower's own can be the one to ask.
        """
        try:
            may_be_new = self._is_reusable and not self._needs_clone and self._uses < MAX_USES
            if not (may_be_new and self._files.are_untouched() and not self._files.tables_have_grown()):
                return None
        except OSError:
            return None
        ask = _activity_query(self._expected.next_transaction) + self._database_query + _RESET_TIME
        if len(ask) > _LONGEST_PRECHECK:  # with that many sequences to read, a clone is quicker
            return None
        return Precheck([ask + _STORE_COUNTS, _RESET_COUNTS], self._accepts)

    def _accepts(self, answers: list[str]) -> bool:
        match answers:
            case [row, state, last_reset, _, _, reset]:
                now = Activity.parse(row)
                is_same = (state, last_reset) == (self._database_state, self._counts_reset)
                if is_same and not now.committed and self._is_undisturbed(now):
                    self._expected, self._counts_reset = now, reset
                    self._uses += 1
                    return True
        self._needs_clone = True
        return False

    def restore(self) -> bool:
        """Make the database as new for the next borrower. False means that only a new cluster will do."""
        try:
            if check := self.precheck():
                with self._cluster.wire() as wire:
                    activity(wire)
                    if check.accepts([value for it in check.transactions for value in wire.values(it)]):
                        return True
            return self._is_reusable and self._clone()
        except (ServerError, OSError):
            return False

    def _clone(self) -> bool:
        with self._cluster.wire("postgres") as wire:
            wire.values(_STORE_COUNTS)
            self._count_own_session()
            if not self._is_undisturbed(now := activity(wire, self._expected.next_transaction)):
                return False
            if not self._template_is_warm:  # a first session caches the catalogs in a file, for clones too
                with self._cluster.wire(self._template):
                    self._template_is_warm = True
                self._count_own_session()
            wire.values(f"drop database {DATABASE}")
            wire.values(create_database(self._cluster, self._template))
            upcoming, state = wire.values(
                "select pg_snapshot_xmax(pg_current_snapshot());" + packaged(__file__, "cluster_state.sql")
            )
        self._expected = self._expected._replace(next_transaction=int(upcoming))
        self._uses, self._counts_reset = 0, ""
        self._needs_clone = now.committed  # after one file that committed, the next likely does too
        return state == self._cluster_state and self._files.are_untouched()

    def _count_own_session(self) -> None:
        self._expected = self._expected._replace(sessions_elsewhere=self._expected.sessions_elsewhere + 1)

    def _is_undisturbed(self, now: Activity) -> bool:
        """Whether nothing has happened outside the lent database."""
        return now._replace(next_transaction=0, committed=False) == self._expected._replace(
            next_transaction=0
        )
