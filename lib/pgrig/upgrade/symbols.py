"""The C symbols that a database's functions name, and that the installed libraries lack."""

from collections.abc import Iterator
from contextlib import contextmanager

import psycopg

from pgrig.errors import InstallError
from pgrig.postgres.database import Database
from pgrig.snapshot.catalog import ObjectAddress
from pgrig.snapshot.diff import reading
from pgrig.snapshot.difference import Breakage, Difference

_C_FUNCTIONS = """
select p.oid, pg_describe_object(p.tableoid, p.oid, 0), (pg_identify_object(p.tableoid, p.oid, 0)).identity,
  p.prosrc, p.probin
from pg_proc p join pg_language l on l.oid = p.prolang where l.lanname = 'c' and p.oid >= 16384"""
_SET_VALIDATOR = "update pg_catalog.pg_language set lanvalidator = {} where lanname = 'c'"
NO_SYMBOL_CHECKS = _SET_VALIDATOR.format(0)
SYMBOL_CHECKS = _SET_VALIDATOR.format("'pg_catalog.fmgr_c_validator'::pg_catalog.regproc")
_CURE = "until users update, calls of it and pg_upgrade fail; keep it, if only as a function that raises"


@contextmanager
def without_symbol_checks(database: Database) -> Iterator[None]:
    """CREATE FUNCTION then leaves what it would with the library that the script was written for."""
    database.query(NO_SYMBOL_CHECKS)
    try:
        yield
    finally:
        if database.cluster and database.cluster.running:
            database.query(SYMBOL_CHECKS)


def missing_symbols(database: Database) -> list[Difference]:
    """The C symbols that the library lacks.

    Postgres looks each one up, as when pg_upgrade creates the function.
    """
    found: list[Difference] = []
    with reading(database) as connection:
        connection.execute("set search_path = pg_catalog")
        for oid, name, identity, symbol, library in connection.execute(_C_FUNCTIONS).fetchall():
            try:
                connection.execute("select fmgr_c_validator(%s::oid)", [oid])
            except psycopg.Error as error:
                if connection.broken:
                    raise InstallError(f"loading {library} under the old SQL crashed the server") from error
                if isinstance(error, psycopg.errors.UndefinedFunction):
                    seen = f"the old SQL names {symbol}, which the new {library} lacks"
                else:
                    seen = f"the old SQL names {library}: {error.diag.message_primary}"
                found.append(
                    Breakage(ObjectAddress(name, "pg_proc", "function", identity), "symbol", seen, _CURE)
                )
    return found
