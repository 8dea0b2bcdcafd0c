"""A failure for something missing names its cure, and that cure works."""

import re

import pytest

from tests.conftest import PROBE

PLAN = "select tap.plan(1);\n{}\nselect tap.pass();\n"
TABLE = "create table orders (id int);\n"


def spec(sql):
    return {"spec/a.sql": PLAN.format(sql)}


def golden(sql):
    return {
        "sql/a.sql": f"create extension probe;\n{sql}\n",
        "expected/a.out": f"create extension probe;\n{sql}\n",
    }


@pytest.mark.parametrize(
    ("files", "setting"),
    [
        (spec("set role clerk;"), 'roles = ["clerk"]'),
        (spec("") | {"probe--1.sql": TABLE + "grant select on orders to clerk;"}, 'roles = ["clerk"]'),
        (spec("select shop.double_it(1);"), 'schema = "shop"'),
        (spec("table shop.orders;") | {"probe--1.sql": TABLE}, 'schema = "shop"'),
        (
            spec("select double_it(1);")
            | PROBE
            | {"probe.control": "default_version = '1'\nschema = shop\n"},
            'settings.search_path = "shop, public"',
        ),
        (spec("table orders;") | {"my data/o.sql": "CREATE TABLE Orders ();"}, 'setup = ["my data/o.sql"]'),
        (
            {"spec/a.sql": "select tap.plan(1); select tap.lives_ok('table orders');", "o.sql": TABLE},
            'setup = ["o.sql"]',
        ),
        (
            spec("") | {"probe--1.sql": "create table app.t ();", "test/app.sql": "create schema app;"},
            'before-install = ["test/app.sql"]',
        ),
        (spec("create extension probe; table orders;") | {"o.sql": TABLE}, 'before-install = ["o.sql"]'),
        (spec("select auth.uid();"), 'platform = "supabase"'),
    ],
)
def test_the_setting_that_a_failure_names_cures_it(project, files, setting):
    repo = project(files)
    run = repo.run("test")
    assert run.status and re.findall(r"write in pgrig\.toml: (.*)", run.output) == [setting], run.output
    repo.write({"pgrig.toml": setting}).run("test").expect(0, "1 passed")


def test_other_causes_are_told_apart(project):
    files = {
        "pgrig.toml": 'setup = ["o.sql"]',
        "o.sql": TABLE,
        "spec/creates.sql": PLAN.format("create extension probe; table orders;"),
        "spec/first.sql": PLAN.format("create table shared ();"),
        "spec/second.sql": PLAN.format("table shared;"),
        "spec/contrib.sql": PLAN.format("select 'a'::citext;"),
        "spec/includes.sql": PLAN.format("\\i first.sql"),
    }
    project(files | golden("table orders;")).run("test").expect(
        1,
        "o.sql creates it, but a `setup` script runs only once",
        "in its first test, add \\i o.sql",
        "the test spec/first.sql creates it, but each test has its own database",
        "the extension citext has it",
        "write \\ir first.sql",
    )


def test_a_tests_own_mistake_gets_no_hint(project):
    mistakes = [
        "select double_it('a', 'b');",
        "table no_such_table;",
        "drop table orders; table orders;",
        "\\ir ../late.sql\n drop table late; table late;",
        "table other.late;",
        "drop function double_it; select double_it(1);",
        "do $$ begin raise 'role \"clerk\" does not exist'; end $$;",
    ]
    files = {f"spec/{number}.sql": PLAN.format(sql) for number, sql in enumerate(mistakes)}
    files |= {"pgrig.toml": 'setup = ["o.sql"]', "o.sql": TABLE, "late.sql": "create table public.late ();"}
    project(files).run("test").expect(1, "0 passed, 7 failed", never=["pgrig.toml", "has it", "creates it"])


def test_a_library_that_nothing_built_names_the_build_setting(project):
    script = "create function f() returns int as '$libdir/probe' language c;"
    project(spec("") | {"probe--1.sql": script}).run("test").expect(2, 'build = "COMMAND"')
