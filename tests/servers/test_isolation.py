"""Whatever one borrower does, the next finds the cluster as the Build left it."""

import random
import re
from contextlib import suppress
from dataclasses import replace

import pytest

from pgrig.extension.build import Build, Step
from pgrig.postgres import psql
from pgrig.postgres.database import Database, NotAsNew
from pgrig.postgres.installation import locate_postgres
from pgrig.servers.reuse import DATABASE_OID
from pgrig.servers.throwaway import Throwaway
from pgrig.snapshot.catalog import CatalogSource
from pgrig.snapshot.diff import Snapshot, compare
from pgrig.snapshot.rows import read_data
from tests.clusters import new_cluster

SETUP = """
    create table ledger(n int); insert into ledger values (1);
    create table blank(id serial primary key, memo text); create table note(id int references blank);
    insert into note values (null);
    create table lone(id serial primary key, memo text);
    create sequence ticket; create unlogged sequence cheap; create role clerk;
    create function one() returns int return 1; create materialized view stale as select 1 as n;
    create unique index on stale (n); create unlogged table cache as select 1 as n;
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
    "file": (
        "copy (select limit 0) to program 'cat >base/x'",
        "select count(*) from pg_ls_dir('base')",
    ),
    "changed file": (
        "copy (select limit 0) to program 'echo >> pg_ident.conf'",
        "select size from pg_stat_file('pg_ident.conf')",
    ),
    "removed file": (
        "copy (select limit 0) to program 'rm postmaster.opts'",
        "select count(*) from pg_ls_dir('.')",
    ),
    "hidden by a reset": (
        "begin; insert into ledger values (2); rollback;"
        "select pg_stat_force_next_flush(); select pg_stat_reset()",
        "begin; insert into ledger values (3) returning ctid; rollback",
    ),
    "large object": ("select lo_create(7)", "select count(*) from pg_largeobject_metadata"),
}
COMMITS = [
    "insert into lone default values",
    "create temp table scratch(id serial primary key, memo text)",
    "create table mine(id serial primary key, memo text); insert into mine default values",
    "create schema own; create view own.v as table ledger; create procedure own.p() begin atomic end",
    "create type mood as enum (); create type duo as (a mood); create function f(duo) returns int return 1",
    "create domain positive as int check (value > 0); create sequence more; create extension tsm_system_rows",
    "delete from ledger",
    "update ledger set n = 2",
    "delete from ledger; insert into ledger values (5)",
    "set track_counts = off; update ledger set n = 2",
    "set track_counts = off; delete from cache",
    "update cache set n = 2; select pg_stat_force_next_flush(); select pg_stat_reset()",
    "truncate ledger",
    "drop table ledger; create table ledger as select 1 as n",
    "refresh materialized view stale with no data",
    "create or replace function one() returns int return 2",
    "drop function one",
    "create type colour as enum ('red'); alter table lone add column colour colour",
    "create index on lone (memo)",
    "grant select on ledger to clerk",
    "revoke execute on function abs(int) from public",
    "comment on table lone is 'mine'",
    "alter default privileges grant select on tables to clerk",
    "create policy p on lone using (true)",
    "alter sequence ticket increment 2",
    "create cast (text as int) with inout",
    "create function watch() returns event_trigger language plpgsql as $$begin create role spy;  end$$;"
    "create event trigger w on sql_drop execute function watch(); alter event trigger w enable always",
]


@pytest.fixture(scope="module", params=[15, 18])
def lending(request, tmp_path_factory):
    build = Build("probe", locate_postgres(request.param), tmp_path_factory.getbasetemp(), {}, (Step(SETUP),))
    with Throwaway() as server:
        yield server, build.with_settings({"max_prepared_transactions": 1})


@pytest.mark.parametrize("trace", TRACES)
def test_no_trace_reaches_the_next_borrower(lending, trace):
    server, build = lending
    act, ask = TRACES[trace]
    with server.lend(build) as database:
        before = database.query(ask)
    with server.lend(build) as database:
        commit(database, act)
        assert database.query(ask) != before or trace == "scan counts"
    with server.lend(build) as database:
        assert database.query(ask) == before


@pytest.mark.parametrize("trace", TRACES)
def test_no_trace_reaches_a_psql_that_checks_the_database_itself(lending, trace):
    server, build = lending
    act, ask = TRACES[trace]

    def answer():
        with suppress(NotAsNew), server.lend(build, to_psql=True) as database:
            rows = []
            assert psql.run(database, "-c", ask, stdout=rows.append).clean
            return rows
        return answer()

    before = answer()
    with server.lend(build) as database:
        commit(database, act)
    assert answer() == before


def test_only_a_server_with_no_library_under_test_gets_another_allocator(lending, monkeypatch):
    monkeypatch.delenv("GLIBC_TUNABLES", raising=False)

    def is_tuned(build, **options):
        with Throwaway(once=True, **options) as server, server.lend(build) as database:
            shown = "create table env(line text); copy env from program 'env | grep -c ^GLIBC_; true'"
            return database.query(shown, "table env") == "1"

    build = lending[1]
    assert is_tuned(build)
    assert not is_tuned(build, on_disk=True)
    assert not is_tuned(build.with_files({"lib/probe.so": b""}))


@pytest.mark.parametrize("other", ["postgres", "template1", "pgrig_template"])
def test_other_databases_are_pristine_too(lending, other):
    server, build = lending
    for _ in range(2):
        with server.lend(build) as database:
            assert database.named(other).query("create table stray()", "select 1") == "1"


def clone_of(database):
    copied = (database.cluster.data / f"base/{DATABASE_OID}/PG_VERSION").stat()
    return copied.st_ino, copied.st_mtime_ns


def commit(database, work):
    database.query(*re.split(r";(?! +end)", work))


@pytest.fixture
def changes_since_install(lending, tmp_path):
    source = CatalogSource()

    def snapshot(database):
        with database.connect() as connection:  # reading template1 again would cost the cluster
            return Snapshot(
                source.read(connection, None), read_data(connection, tmp_path, since=None, views=True)
            )

    server, build = lending
    with server.lend(build) as database:
        installed = Snapshot.take(database, source, tmp_path, since=None, views=True)
    return lambda database: compare(installed, snapshot(database))


def test_any_run_of_commits_leaves_nothing_and_keeps_the_catalogs_in_order(lending, changes_since_install):
    server, build = lending
    catalogs = ("pg_class", "pg_proc", "pg_database", "pg_authid")
    order = [f"select md5(array(select oid from {it})::text)" for it in catalogs]
    with server.lend(build) as database:
        cluster, new = database.cluster, database.query(*order)
    for work in random.Random(9).sample(COMMITS, len(COMMITS)):
        with server.lend(build) as database:
            assert (database.cluster, database.query(*order)) == (cluster, new)
            assert changes_since_install(database) == []
            commit(database, work)


def test_no_session_of_pgrigs_is_seen(lending):
    server, build = lending
    others = "select count(*) from pg_stat_activity where datid is not null and pid <> pg_backend_pid()"
    for work in ["select", "select", "create table t()", "create table t()", "select", "select"]:
        with server.lend(build) as database:
            assert database.query(others, work) == "0"


def test_a_slot_of_the_install_holds_only_the_borrowers_own_changes(lending):
    server, build = lending
    build = build.with_settings({"wal_level": "logical"})
    build = build.then(Step("select pg_create_logical_replication_slot('s', 'test_decoding')"))
    for _ in range(2):
        with server.lend(build) as database:
            database.query("select pg_logical_emit_message(false, 'a', 'b')", "checkpoint")
            changes = (
                "select count(*) from pg_logical_slot_peek_changes('s', null, null) where data ~ 'message'"
            )
            assert database.query(changes) == "1"


def test_shared_memory_that_a_library_takes_later_is_not_passed_on(lending):
    server, build = lending
    for _ in range(2):
        with server.lend(build) as database:
            before = database.query("select count(*) from pg_shmem_allocations")
            database.query(
                "begin", "create extension pg_prewarm", "select autoprewarm_dump_now()", "rollback"
            )
            (database.cluster.data / "autoprewarm.blocks").unlink()
            if database.installation.major < 17:  # later ones take a segment of their own
                assert database.query("select count(*) from pg_shmem_allocations") != before
        with server.lend(build) as again:
            assert again.cluster is not database.cluster


def test_a_clean_borrower_passes_its_database_on(lending):
    seen = []
    with Throwaway() as server:
        for work in ["begin; create temp table t(); rollback"] * 2 + ["drop table lone"] * 2:
            with server.lend(lending[1]) as database:
                seen.append((database.cluster, clone_of(database)))
                commit(database, work)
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


def test_autovacuum_sleeps_even_when_its_launcher_is_woken(lending):
    server, build = lending
    with server.lend(build) as database, new_cluster(build) as uncached:
        for it in (database, Database.of(uncached)):
            it.query("insert into lone select generate_series(1, 5000)", "select pg_stat_force_next_flush()")
            it.query("create database other", "drop database other", "select pg_sleep(0.4)")
            assert it.query("select count(last_autoanalyze) from pg_stat_all_tables") == "0"
