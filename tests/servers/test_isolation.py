"""Whatever one borrower does, the next finds the cluster as the Build left it."""

from dataclasses import replace

import pytest

from pgrig.extension.build import Build, Step
from pgrig.postgres.installation import locate
from pgrig.servers.pristine import DATABASE_OID
from pgrig.servers.throwaway import Throwaway

SETUP = """
    create table ledger(n int); insert into ledger values (1);
    create table blank(id serial primary key, memo text); create table note(id int references blank);
    insert into note values (null);
    create table lone(id serial primary key, memo text);
    create sequence ticket; create unlogged sequence cheap; create role clerk;
"""
# What a borrower does, and a query whose answer shows it.
TRACES = {
    "row": ("insert into ledger values (2)", "table ledger"),
    "sequence": ("begin; select nextval('ticket'); rollback", "select is_called from ticket"),
    "unlogged sequence": ("begin; select nextval('cheap'); rollback", "select is_called from cheap"),
    "setval": ("begin; select setval('ticket', 9, false); rollback", "select last_value from ticket"),
    "dead row": (
        "begin; insert into ledger values (2); rollback",
        "begin; insert into ledger values (3) returning ctid; rollback",
    ),
    "dead row in an empty table": (
        "begin; insert into lone default values; rollback",
        "select pg_total_relation_size('lone'), last_value, is_called from lone_id_seq",
    ),
    "dead row in a table that others refer to": (
        "begin; insert into blank default values; rollback",
        "select pg_relation_size('blank'), count(*) from note",
    ),
    "analyze": ("begin; analyze ledger; rollback", "select reltuples from pg_class where relname = 'ledger'"),
    "vacuum": ("vacuum ledger", "select relallvisible from pg_class where relname = 'ledger'"),
    "scan counts": ("table ledger", "select pg_stat_get_numscans('ledger'::regclass)"),
    "role": ("create role alice", "select count(*) from pg_roles"),
    "role attribute": ("alter role clerk login", "select rolcanlogin from pg_roles where rolname = 'clerk'"),
    "membership": ("grant pg_monitor to clerk", "select pg_has_role('clerk', 'pg_monitor', 'usage')"),
    "role setting": ("alter role postgres set work_mem = '7MB'", "show work_mem"),
    "database setting": ("alter database pgrig set work_mem = '7MB'", "show work_mem"),
    "system setting": ("alter system set work_mem = '7MB'", "select count(*) from pg_file_settings"),
    "database": ("create database other", "select count(*) from pg_database"),
    "slot": ("select pg_create_physical_replication_slot('s')", "select count(*) from pg_replication_slots"),
    "prepared": ("begin; prepare transaction 'p'", "select count(*) from pg_prepared_xacts"),
    "large object": ("select lo_create(7)", "select count(*) from pg_largeobject_metadata"),
}


@pytest.fixture(scope="module", params=[15, 18])
def lending(request, tmp_path_factory):
    build = Build("probe", locate(request.param), tmp_path_factory.getbasetemp(), {}, (Step(SETUP),))
    with Throwaway() as server:
        yield server, build.with_settings({"max_prepared_transactions": 1})


@pytest.mark.parametrize("trace", TRACES)
def test_no_trace_reaches_the_next_borrower(lending, trace):
    server, build = lending
    act, ask = TRACES[trace]
    with server.lend(build) as database:
        before = database.query(ask)
    with server.lend(build) as database:
        database.query(*act.split(";"))
        assert database.query(ask) != before or trace == "scan counts"
    with server.lend(build) as database:
        assert database.query(ask) == before


@pytest.mark.parametrize("other", ["postgres", "template1", "pgrig_template"])
def test_other_databases_are_pristine_too(lending, other):
    server, build = lending
    for _ in range(2):
        with server.lend(build) as database:
            assert database.named(other).query("create table stray()", "select 1") == "1"


def test_a_clean_borrower_passes_its_database_on(lending):
    server, build = lending
    seen = []
    for work in ["begin; create temp table t(); insert into lone default values; rollback"] * 2 + [
        "create table t()"
    ] * 2:
        with server.lend(build) as database:
            copied = (database.cluster.data / f"base/{DATABASE_OID}/PG_VERSION").stat()
            seen.append((database.cluster, (copied.st_ino, copied.st_mtime_ns)))
            database.query(*work.split(";"))
    clusters, clones = zip(*seen, strict=True)
    assert len(set(clusters)) == 1
    assert clones[0] == clones[1] == clones[2] != clones[3]


def test_settings_of_the_database_itself_survive(lending):
    server, build = lending
    build = build.then(Step("alter database pgrig set work_mem = '9MB'"))
    for _ in range(2):
        with server.lend(build) as database:
            assert database.query("create table t()", "show work_mem") == "9MB"


def test_a_preloaded_library_keeps_nothing(lending):
    server, build = lending
    build = replace(build, steps=(Step("create extension pg_stat_statements"),))
    build = build.with_settings({"shared_preload_libraries": "pg_stat_statements"})
    for _ in range(2):
        with server.lend(build) as database:
            assert database.query("select count(*) from pg_stat_statements where query like '%cbrt(%'") == "0"
            database.query("select cbrt(8)")
