"""A file's verdict is the same alone and after any others."""

import json
import random

import pytest

SCRIPT = """
create table ledger(id serial primary key, n int); insert into ledger(n) values (1);
create table blank(id serial primary key); create unlogged table cache(n int); create sequence ticket;
create function save(name text) returns void language plpgsql as $$begin
    execute format('copy (select) to %L', current_setting('data_directory') || '/' || name); end$$;
create function world() returns text return concat_ws(' ',
    array(select (ctid, ledger) from ledger), array(table blank), array(table cache),
    array(select relname from pg_class where relnamespace = 'public'::regnamespace),
    array(select (relpages, reltuples, relhasindex) from pg_class where relname in ('ledger', 'cache')),
    array(select proname from pg_proc where pronamespace = 'public'::regnamespace),
    array(select datname from pg_database), array(select rolname from pg_roles),
    array(select last_value from pg_sequences), array(select pg_ls_dir('.') order by 1),
    array(select slot_name from pg_replication_slots), current_setting('work_mem'),
    (select count(*) from pg_stat_activity where datid is not null),
    pg_stat_get_numscans('blank'::regclass), pg_relation_size('blank'), current_setting('mine.flag', true));
"""
WORK = [
    "insert into ledger(n) values (2)",
    "insert into blank default values",
    "insert into cache values (1)",
    "update ledger set n = 3",
    "truncate blank",
    "select nextval('ticket')",
    "table blank",
    "analyze ledger",
    "create index on cache (n)",
    "create temp table scratch(n int)",
    "create table mine(n int)",
    "grant select on blank to public",
    "create role clerk",
    "alter role postgres set work_mem = '7MB'",
    "select save('report')",
    "select pg_create_physical_replication_slot('s')",
    "select set_config('mine.flag', 'on', false)",
    "select pg_stat_reset()",
]


def observations(repository, *arguments):
    """Each file fails on purpose, with all that it saw as its description."""
    repository.run("test", "--json", "out.json", *arguments).expect(1)
    results = json.loads((repository.root / "out.json").read_text())["results"]
    return {it["name"][3:]: [check["description"] for check in it["checks"]] for it in results}


@pytest.mark.parametrize("seed", [1, 2])
def test_a_file_sees_the_same_alone_and_in_any_order(project, seed):
    draw = random.Random(seed)
    specs = {}
    for number in range(8):
        work, ending = "; ".join(draw.sample(WORK, draw.randint(1, 2))), draw.choice(["commit", "rollback"])
        look = "select tap.fail(world())"
        specs[f"f{number}"] = f"select tap.plan(2); {look}; begin; {work}; {look}; {ending};"

    def written(folder, names):
        files = {f"spec/{place:02}-{name}.sql": specs[name] for place, name in enumerate(names)}
        return project(files | {"probe--1.sql": SCRIPT}, folder)

    repository, alone = written("alone", specs), {}
    for name in specs:
        alone |= observations(repository, name)
    assert all(len(seen) == 2 for seen in alone.values())
    for jobs in ("1", "1", "2"):
        order = draw.sample(list(specs), len(specs))
        assert observations(written("".join(order), order), "-j", jobs) == alone
