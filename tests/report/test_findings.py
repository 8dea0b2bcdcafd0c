"""What tasks other than `test` leave in the report folder, and the rules of lcov 2."""

import json
import re

SCRIPT = """\
create function band(n int) returns text language plpgsql as $$
begin
  if 1 / n > 0 then
    return 'some';
  end if;
exception when others then
  return 'none';
end $$;
create function unused(n int)
returns int language sql as
'select n + 1';
"""
BAND = {"probe--1.sql": SCRIPT, "spec/a.sql": "select tap.plan(1); select tap.is(band(0), 'none');"}


def stored(repository):
    return json.loads((repository.root / "out/results.json").read_text())["results"]


def test_upgrades_keep_repeated_differences_and_each_version_left_out(project):
    files = {f"probe--{n}.sql": "create table t();" for n in range(1, 5)}
    files |= {f"probe--{n}--{n + 1}.sql": "" for n in range(1, 5)}
    files |= {"probe--5.sql": "create table t(); create table forgotten();"}
    files |= {"probe.control": "default_version = '5'", "pgrig.toml": "upgrade.oldest = '3'"}
    repository = project(files)
    repository.run("check-upgrade", "--report", "out").expect(1, "already shown")
    found = [(it["name"][0], it["status"], "forgotten" in str(it)) for it in stored(repository)]
    assert found == [("4", "fail", True), ("3", "fail", True), ("2", "skip", False), ("1", "skip", False)]


def test_a_stale_section_is_kept(project):
    section = "-- >>> a section: begin\n{}\n-- <<< a section: end\n"
    files = {"probe--2.sql": section.format("select 2;"), "probe--1--2.sql": section.format("select 1;")}
    repository = project(files | {"probe.control": "default_version = '2'"})
    repository.run("sync-upgrade", "--check", "--report", "out").expect(1)
    assert "+select 2;" in stored(repository)[0]["checks"][0]["details"]


def test_lcov_agrees_with_itself(project):
    repository = project(BAND)
    repository.run("coverage", "--lcov", "a.info").expect(0)
    text = (repository.root / "a.info").read_text()
    lines = {line: int(count) for line, count in re.findall(r"(?m)^DA:(\d+),(\d+)", text)}
    calls = {name: int(count) for count, name in re.findall(r"(?m)^FNDA:(\d+),(.*)", text)}
    for line, name in re.findall(r"(?m)^FN:(\d+),(.*)", text):
        assert bool(lines[line]) == bool(calls[name])
    branches = re.findall(r"(?m)^BRDA:(\d+),\d+,\d+,(.*)", text)
    assert len(calls) == 2 and len(branches) >= 4
    for line, _ in branches:
        assert bool(lines[line]) == any(taken not in "-0" for at, taken in branches if at == line)
    assert f"LF:{len(lines)}\nLH:{sum(map(bool, lines.values()))}\n" in text


def test_coverage_keeps_its_gaps_and_its_threshold(project):
    repository = project(BAND)
    repository.run("coverage", "--fail-under", "99", "--report", "out").expect(1)
    failed = {it["name"]: it["checks"][0] for it in stored(repository) if it["status"] == "fail"}
    assert failed["coverage of public.unused(integer)"]["line"] == 9
    assert "under 99%" in failed["coverage"]["description"]


def test_mutate_keeps_its_survivors(project):
    repository = project(BAND | {"probe--1.sql": SCRIPT.partition("create function unused")[0]})
    repository.run("mutate", "--fresh", "--report", "out").expect(1, "SURVIVED")
    survivors = [it for it in stored(repository) if it.get("label") == "SURVIVED"]
    assert survivors and all(it["status"] == "fail" and it["checks"][0]["details"] for it in survivors)


def test_doctor_keeps_what_is_missing(project):
    repository = project({"probe--1.sql": "select 1 / 0;"})
    repository.run("doctor", "--report", "out").expect(2)
    assert [it["name"] for it in stored(repository) if it["status"] == "fail"] == ["install", "doctor"]
