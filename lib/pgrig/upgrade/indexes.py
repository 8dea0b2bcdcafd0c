"""Whether indexes still find their rows, once the functions that built them have been replaced."""

from typing import Any, NamedTuple

import psycopg
from psycopg import sql

from pgrig.errors import InstallError
from pgrig.files import packaged
from pgrig.postgres.database import Database
from pgrig.results import Check, Result, Status
from pgrig.snapshot.catalog import ObjectAddress
from pgrig.snapshot.diff import reading
from pgrig.snapshot.difference import Breakage, Difference

_CURE = "if the order, the hash or the indexed function had to change, REINDEX in the upgrade script"
_AMCHECK_SCHEMA = (
    "select extnamespace::regnamespace::text from pg_catalog.pg_extension where extname = 'amcheck'"
)
_SAMPLE = (
    "create temp table pgrig_sample as select {key} as pgrig_key from only {table} where {predicate} limit 50"
)
_MATCHES = """select count(*) from pgrig_sample,
  lateral (select from only {table} where {predicate} and ({key}) {operator} pgrig_key offset 0) hit"""


class _Index(NamedTuple):
    """A row of indexes.sql. Postgres has quoted all that goes back into a query."""

    name: str
    identity: str
    method: str
    table: str
    key: str
    predicate: str
    operators: list[str]


def broken_indexes(database: Database, result: Result) -> list[Difference]:
    """The indexes that are wrong.

    A B-tree is judged by amcheck, and any other must give the answers that a scan of its table gives.
    """
    found: list[Difference] = []
    with reading(database) as connection, connection.transaction(force_rollback=True):
        # Names are read in full; the functions that an index calls then get their usual search path.
        connection.execute("set local search_path = pg_catalog")
        indexes = [_Index(*row) for row in connection.execute(packaged(__file__, "indexes.sql"))]
        connection.execute(
            "reset search_path; set local session_replication_role = replica"
        )  # no event triggers
        amcheck = None
        if indexes and database.installation.has_extension("amcheck"):
            connection.execute("create extension if not exists amcheck schema pg_catalog")
            [(amcheck,)] = connection.execute(_AMCHECK_SCHEMA)
        for index in indexes:
            try:
                with connection.transaction(force_rollback=True):
                    fault = _fault(connection, index, amcheck)
            except (psycopg.errors.IndexCorrupted, psycopg.errors.DataCorrupted) as error:
                fault = error.diag.message_primary
            except (psycopg.Error, _NoWayToCheck) as error:
                if connection.broken:
                    raise InstallError(f"reading {index.name} crashed the server") from error
                fault, reason = None, str(error).splitlines()[0]
                if (
                    skipped := Check(f"{index.name}: amcheck", Status.SKIP, reason=reason)
                ) not in result.checks:
                    result.add(skipped)
            if fault:
                address = ObjectAddress(index.name, "pg_class", "index", index.identity)
                found.append(Breakage(address, "amcheck", f"on {index.table}: {fault}", _CURE))
    return found


class _NoWayToCheck(Exception):
    pass


def _fault(connection: psycopg.Connection[Any], index: _Index, amcheck: str | None) -> str | None:
    if index.method == "btree":
        if not amcheck:
            raise _NoWayToCheck("this Postgres lacks amcheck; install its contrib package")
        call = sql.SQL("select {}.bt_index_parent_check({}::regclass, true, true)")
        connection.execute(call.format(sql.SQL(amcheck), index.identity))
        return None
    if not index.operators:
        raise _NoWayToCheck(f"it has no check for {index.method}, and no operator compares two keys")
    connection.execute(_SAMPLE.format(**index._asdict()))
    for operator in index.operators:
        query = _MATCHES.format(operator=operator, **index._asdict())
        counts = []
        for scan, by_index in (("on", "off"), ("off", "on")):
            connection.execute(
                f"set local enable_seqscan = {scan}; set local enable_indexscan = {by_index};"
                f"set local enable_bitmapscan = {by_index}; set local jit = off"
            )
            counts += [number for (number,) in connection.execute(query)]
        if counts[0] != counts[1]:
            return f"{operator} finds {counts[0]:,} rows in the table, but {counts[1]:,} through the index"
    return None
