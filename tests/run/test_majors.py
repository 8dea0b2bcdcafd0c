"""Several majors in one run."""

import json
import threading

import pytest

from pgrig import processors
from pgrig.recorder import Recorder
from pgrig.run.majors import on_each_major
from pgrig.testing import options

RECENT = (
    "select tap.plan(1); select tap.ok(current_setting('server_version_num')::int > 150000, 'is recent');"
)


def test_one_report_has_each_major_and_a_shared_failure_once(project):
    repository = project({"spec/a.sql": RECENT, "pgrig.toml": "majors = [13, 14, 18]"})
    run = repository.run("test", "--pg", "all", "--json", "out.json")
    run.expect(
        1, "FAIL  pg13/a", "as on Postgres 13", "ok    pg18/a", "pgrig test a --pg 13", "1 passed, 2 failed"
    )
    assert run.output.count("is recent") == 1
    assert [line.split()[1:3] for line in run.output.splitlines() if line[:3] in ("14.", "18.")] == [
        ["0", "1"],
        ["1", "0"],
    ]
    results = json.loads((repository.root / "out.json").read_text())["results"]
    assert [(it["pg"], it["status"], len(it.get("checks", []))) for it in results] == [
        (13, "fail", 1),
        (14, "fail", 1),
        (18, "pass", 0),
    ]


def test_a_major_that_cannot_run_is_an_error_beside_the_others(project):
    files = {"probe--1.sql": "create function f() returns int return 1;", "spec/a.sql": RECENT}
    project(files).run("test", "--pg", "13,18").expect(
        2, "syntax error", "ok    pg18/a", "could not run on Postgres 13"
    )


@pytest.mark.parametrize(
    ("task", "says"), [("check-upgrade", "DRIFT pg14/1 -> 2"), ("roundtrip", "same  pg14/")]
)
def test_the_upgrade_tasks_take_several(project, task, says):
    table = "create table t(i int);"
    files = {"probe.control": "default_version = '2'", "probe--1.sql": table, "probe--1--2.sql": ""}
    repository = project(files | {"probe--2.sql": table + "grant select on t to public;"})
    repository.run(task, "--pg", "13,14").expect(int("DRIFT" in says), says, says.replace("14", "13"))


@pytest.mark.parametrize(
    ("arguments", "says"),
    [
        ("test --pg 14,x", "--pg takes a number"),
        ("test --pg 14,", "--pg takes a number"),
        ("test --pg 14,18 --accept", "--accept works on one major"),
        ("coverage --pg 14,18", "--pg takes a number"),
    ],
)
def test_mistakes(project, arguments, says):
    project({"spec/a.sql": RECENT}).run(*arguments.split()).expect(2, says)


def test_files_are_isolated_on_the_majors_that_reuse_no_cluster(project):
    spec = (
        "create role once; create table once(); create database once; select tap.plan(1); select tap.pass();"
    )
    repository = project({f"spec/{name}.sql": spec for name in "abc"})
    repository.run("test", "--pg", "13,14", "-j1").expect(0, "6 passed")


def test_majors_that_run_side_by_side_share_the_processors(monkeypatch):
    monkeypatch.setattr(processors, "count", lambda: 8)
    together, shares = threading.Barrier(3, timeout=10), []

    def entry(*_):
        together.wait()
        shares.append(processors.share())
        together.wait()
        return []

    list(on_each_major(entry, options.TestOptions(pg="14,15,16"), Recorder()))
    assert shares == [3, 3, 3]
    assert processors.share() == 8
