"""The public API and the pytest plugin, and the manual's examples of them."""

import json
import re
from pathlib import Path

import pytest
from markdown_it import MarkdownIt

import pgrig
from tests.conftest import Repository

DOCS = Path(__file__).parents[1] / "docs"
PAGE = (DOCS / "reference/python.md").read_text()
TOKENS = MarkdownIt().parse(PAGE + (DOCS / "how-to/pytest.md").read_text())
EXAMPLES = [token.content for token in TOKENS if token.info == "python"]
TAX = "create function with_tax(int) returns int language sql as 'select $1 * 12 / 10';\n"
SHOP = {
    "shop.control": "default_version = '1.1'\n",
    "shop--1.0.sql": TAX,
    "shop--1.0--1.1.sql": "",
    "shop--1.1.sql": TAX + "revoke all on function with_tax from public;\n",
    "spec/tax.sql": "select tap.plan(1); select tap.is(with_tax(100), 120);\n",
}
LEAVES_TRACES = """
import pytest

@pytest.mark.parametrize("number", range(6))
def test_alone(pgrig_database, number):
    connection = pgrig_database.connect()
    connection.execute("create table once (n int)")
    if number % 3 == 2:
        connection.execute("create role once")
    pgrig_database.connect(autocommit=False).execute("lock once")
"""


def run_pytest(repository, *arguments, **options):
    return repository.run("-p", "no:pytest_postgresql", *arguments, program="pytest", **options)


@pytest.mark.parametrize("example", EXAMPLES, ids=range(len(EXAMPLES)))
def test_the_examples_run(project, example):
    repository = project(SHOP | {"test_example.py": example})
    if "def test_" in example:
        run_pytest(repository).expect(0, "2 passed")
    else:
        drift = ["1.0 -> 1.1: function public.with_tax(integer): privileges"] * ("check_upgrade" in example)
        run = repository.run("test_example.py", program="python").expect(0, *drift)
        assert len(run.output.splitlines()) == len(drift)


def test_every_public_name_is_on_the_page():
    assert all(getattr(pgrig, name) and re.search(rf"\b{name}\b", PAGE) for name in pgrig.__all__)
    assert all(f"`{it.name}`" in PAGE for it in (*pgrig.Cause, *pgrig.Status))


def test_a_function_takes_the_options_of_its_task(project):
    root = project({"spec/a.sql": "select tap.plan(1); select 1 / 0;"}).root
    (result,) = pgrig.run_tests(root=root, pg=18, json=root / "out.json")
    assert (result.pg, result.failures[0].cause) == (18, pgrig.Cause.ERROR)
    assert json.loads((root / "out.json").read_text())["results"][0]["pg"] == 18
    with pytest.raises(pgrig.PgrigError, match="-j takes a number"):
        pgrig.run_tests(root=root, jobs=0)


def test_a_release_from_python(project, capfd):
    root = project({"probe--1.sql": TAX}).root
    pgrig.bump(root=root, to="2")
    (root / "probe--2.sql").write_text(TAX + "create table rate(percent int);")
    assert [it.failed for it in pgrig.write_upgrade(root=root, check=True)] == [True]
    assert not any(it.failed for it in pgrig.write_upgrade(root=root))
    assert "create table" in (root / "probe--1--2.sql").read_text().lower()
    assert not capfd.readouterr().out


@pytest.mark.parametrize("arguments", [[], ["-n", "2"]])
def test_each_test_has_a_database_of_its_own(project, arguments):
    elsewhere = {"PGHOST": "/nowhere", "PGUSER": "nobody", "PGOPTIONS": "-c nonsense", "PGSSLMODE": "require"}
    run_pytest(project({"test_a.py": LEAVES_TRACES}), *arguments, env=elsewhere).expect(0, "6 passed")


@pytest.mark.parametrize("own", [False, True])
def test_the_major_is_chosen_beside_an_option_of_the_same_name(project, own):
    test = "def test(pgrig_database):\n    assert pgrig_database.query('show server_version')[:2] == '17'\n"
    conftest = "def pytest_addoption(parser):\n    parser.addoption('--pg')\n" * own
    arguments = ["--pg", "theirs", "--pgrig-pg", "17"] if own else ["--pg", "17"]
    run_pytest(project({"test_a.py": test, "conftest.py": conftest}), *arguments).expect(0, "1 passed")


def test_a_failure_has_the_log_and_a_crash_is_one(project):
    tests = """
import contextlib, os, signal

def test_fails(pgrig_database):
    pgrig_database.query("do $$begin raise log 'seen %', 6 * 7; end$$")
    assert False

def test_crashes(pgrig_database):
    connection = pgrig_database.connect()
    os.kill(connection.info.backend_pid, signal.SIGKILL)
    with contextlib.suppress(Exception):
        connection.execute("select")

def test_goes_on(pgrig_database):
    assert pgrig_database.query("select double_it(2)") == "4"
"""
    run = run_pytest(project({"test_a.py": tests}))
    run.expect(1, "LOG:  seen 42", "the server crashed", "2 failed, 1 passed")


def test_a_broken_install_is_a_plain_error(project):
    repository = project({"probe--1.sql": "select nonsense;", "test_a.py": "def test(pgrig_database): pass"})
    run_pytest(repository).expect(1, "pgrig: probe--1.sql:1", "1 error", never=["StepError"])


def test_the_plugin_costs_nothing_where_it_is_not_used(tmp_path):
    test = """
import sys

def test_a():
    loaded = {it for it in sys.modules if it.startswith(("pgrig", "psycopg"))}
    assert loaded == {"pgrig", "pgrig.pytest_plugin"}
"""
    run_pytest(Repository(tmp_path).write({"test_a.py": test})).expect(0, "1 passed")


def test_the_fixture_serves_this_repository(pgrig_database):
    assert "pg_permissions" in pgrig_database.query("select extname from pg_extension").split()
