"""No output option replaces a file that pgrig did not write."""

import json
import os
import pkgutil
import subprocess
import sys
from pathlib import Path

import pytest

from pgrig.commands import COMMANDS
from pgrig.errors import PgrigError
from pgrig.files import blank_reports
from pgrig.formats import is_report
from pgrig.report.json import write_json
from pgrig.report.terminal import Terminal

SPEC = {"spec/a.sql": "select tap.plan(1); select tap.is(double_it(2), 4);"}
XML = '<?xml version="1.0" encoding="UTF-8"?>\n'
TOTALS = 'tests="1" failures="0" errors="0" skipped="0" time="0.018"'
JUNIT = (
    f'{XML}<testsuites {TOTALS}>\n  <testsuite {TOTALS} name="probe 1">\n'
    '    <testcase name="a" classname="probe 1" time="0.018" assertions="1" />\n  </testsuite>\n</testsuites>'
)
LCOV = (
    "TN:\nSF:probe--1.sql\nFN:1,f(integer)\nFNDA:1,f(integer)\nFNF:1\nFNH:1\nBRF:0\nBRH:0\n"
    "DA:1,1\nLF:1\nLH:1\nend_of_record\n"
)
FOREIGN = [
    '{"version": 1, "results": []}',
    '{"schemaVersion": 1, "tool": "pg-runtime-verifier", "checks": []}',
    '{"version": 1, "capabilities": {"a": {"violating": "select", "control": "select"}}}',
    JUNIT.replace(' assertions="1"', ""),
    LCOV.replace("probe--1.sql", "probe.cpp"),
    LCOV + LCOV.replace("probe--1.sql", "probe.c"),
    '<!doctype html>\n<html lang="en">\n<title>Coverage of mine</title>',
    "[" * 100_000,
    "\n",
]


def check_outputs(task, options):
    """A command's report checks them as it opens."""
    (command,) = (it for it in COMMANDS if it.name == task)
    pkgutil.resolve_name(f"pgrig.report.{command.report}")(task, command.options(**options), Terminal())


def contents(root):
    return {path: path.read_bytes() for path in root.rglob("*") if path.is_file()}


@pytest.mark.parametrize("text", FOREIGN, ids=range(len(FOREIGN)))
def test_a_lookalike_is_refused_by_every_option(tmp_path, text):
    (page := tmp_path / "index.html").write_text(text)
    (tmp_path / "link").symlink_to(page)
    for path in (page, tmp_path / "link", tmp_path / "new/../index.html"):
        for task, option in (("test", "json"), ("test", "junit"), ("coverage", "lcov"), ("verify", "output")):
            with pytest.raises(PgrigError, match="no report of pgrig's"):
                check_outputs(task, {option: str(path)})
    with pytest.raises(PgrigError, match="no report of pgrig's"):
        check_outputs("coverage", {"html": str(tmp_path)})
    with pytest.raises(PgrigError, match="no report of pgrig's"):
        check_outputs("capabilities", {"config": "a.toml", "output": str(page)})


def test_the_first_releases_reports_are_ours():
    assert is_report(JUNIT.encode()) and is_report(LCOV.encode())


@pytest.mark.parametrize(
    "options",
    [
        {"json": "a", "junit": "./a"},
        {"json": "a", "junit": "a/b"},
        {"lcov": "a/index.html", "html": "a"},
        {"json": "a", "report": "a"},
        {"json": "a/output.log", "report": "a"},
        {"json": "a/junit.xml", "report": "a"},
    ],
)
def test_two_options_cannot_share_a_place(tmp_path, monkeypatch, options):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(PgrigError, match="would both write"):
        check_outputs("coverage" if "lcov" in options else "test", options)
    check_outputs("test", {"junit": "a/junit.xml", "json": "a/mine.json", "report": "a"})


def test_a_refusal_touches_nothing(project):
    repository = project(SPEC | {"spec/capabilities.json": "{}"})
    repository.run("test", "--junit", "a.xml", "--report", "out").expect(0)
    before = contents(repository.root)
    repository.run("test", "--junit", "a.xml", "--report", "out", "--json", "spec/a.sql").expect(2, "a.sql")
    repository.run("capabilities", "--report", "out").expect(2, "capabilities.json")
    assert contents(repository.root) == before


def test_each_report_replaces_its_own_kind(project):
    probes = '[capabilities.a]\nviolating = "select 1 / 0"\ncontrol = "select 1"'
    repository = project(SPEC | {"spec/capabilities.toml": probes, "e.json": ""})
    repository.run("test", "--json", "a.json", "--junit", "a.xml").expect(0)
    repository.run("coverage", "--lcov", "a.info", "--html", ".").expect(0)
    repository.run("verify", "--output", "e.json").expect(2, "name a contract")
    for name in ("a.json", "a.xml", "a.info", "index.html", "e.json"):
        assert is_report((repository.root / name).read_bytes())
    for _ in range(2):
        repository.run("capabilities").expect(0)
    repository.run("test", "--json", "spec/capabilities.json").expect(2, "no report")


def test_a_hard_link_keeps_the_earlier_report_and_a_late_file_is_spared(tmp_path):
    write_json(path := tmp_path / "a.json", [], "18")
    os.link(path, kept := tmp_path / "kept.json")
    blank_reports(path)
    assert not path.read_text() and json.loads(kept.read_text())
    path.write_text("saved meanwhile")
    with pytest.raises(PgrigError):
        write_json(path, [], "18")


def test_streams_are_written_and_never_replaced(project):
    root = project(SPEC | {"log": "earlier\n"}).root
    os.mkfifo(root / "pipe")
    command = [Path(sys.executable).with_name("pgrig"), "test", "--json", "/dev/stdout", "--junit", "pipe"]
    with (root / "log").open("a") as log, subprocess.Popen(command, cwd=root, stdout=log):
        assert "<testcase" in (root / "pipe").read_text()
    said = (root / "log").read_text()
    assert said.startswith("earlier\n") and "1 passed" in said and '"counts"' in said


def test_a_report_folder_spares_files_that_only_have_our_names(project):
    repository = project(SPEC)
    repository.run("test", "--report", "out").expect(0)
    mine = {"out/service-notes.log": "mine", "out/evidence.json": "mine"}
    repository.write(mine).run("test", "--report", "out").expect(0)
    assert {name: (repository.root / name).read_text() for name in mine} == mine
    for name in ("out/junit.xml", "out/output.log"):
        before = contents(repository.write({name: "mine"}).root)
        repository.run("test", "--report", "out").expect(2, name)
        assert contents(repository.root) == before
        (repository.root / name).unlink()
    repository.write({"out/.pgrig-report": "pgrig replaces its own files here on each run.\n"})
    repository.run("test", "--report", "out").expect(0)  # as the first release left it
