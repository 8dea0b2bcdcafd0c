import pytest

from pgrig.writing.listings import with_data

PGXS = "PG_CONFIG ?= pg_config\nPGXS := $(shell $(PG_CONFIG) --pgxs)\ninclude $(PGXS)\n"
META = """\ufeff{\r
  "version": "%s", "prereqs": {"runtime": {"requires": {"PostgreSQL": "1.0.0"}}},\r
  "provides": {"probe": {"file": "sql/probe--%s.sql", "version": "%s"}}, "meta-spec": {"version": "1.0.0"}\r
}"""


def files(repository):
    paths = (it for it in repository.root.rglob("*") if it.is_file() and ".pgrig" not in it.parts)
    return {str(it.relative_to(repository.root)): it.read_bytes().decode() for it in paths}


def test_only_the_version_values_change(project):
    before = {
        "probe.control": "# since 1.0\r\ndefault_version = '1.0'  # mine\r\n",
        "sql/probe--1.0.sql": "create table t();\r\n",
        "Makefile": f"EXTENSION = probe\nDATA = \\\n\tsql/probe--1.0.sql\n{PGXS}",
        "META.json": META % ("1.0.0", "1.0", "1.0.0"),
    }
    repository = project(before)
    repository.run("bump", "1.1").expect(0, "copied from probe--1.0.sql", "DATA")
    assert files(repository) == before | {
        "probe.control": "# since 1.0\r\ndefault_version = '1.1'  # mine\r\n",
        "sql/probe--1.1.sql": "create table t();\r\n",
        "sql/probe--1.0--1.1.sql": "\\echo Use \"ALTER EXTENSION probe UPDATE TO '1.1'\""
        " to load this file. \\quit\n",
        "Makefile": "EXTENSION = probe\nDATA = \\\n\tsql/probe--1.0.sql \\\n\tsql/probe--1.1.sql"
        f" \\\n\tsql/probe--1.0--1.1.sql\n{PGXS}",
        "META.json": META % ("1.1.0", "1.1", "1.1.0"),
    }


def test_a_generated_install_script_is_left_to_make(project):
    rule = "sql/probe--$(EXTVERSION).sql: sql/probe.sql\n\tcp $< $@\n"
    head = "EXTENSION = probe\nEXTVERSION = %s\nDATA = $(wildcard sql/*--*--*.sql)\n"
    head += "DATA_built = sql/probe--$(EXTVERSION).sql\n"
    control = "default_version = '1.0'\n"
    repository = project(
        {"probe.control": control, "sql/probe.sql": "select 1;", "Makefile": head % "1.0" + PGXS + rule}
    )
    repository.run("bump", "1.1").expect(0, "The build generates")
    after = files(repository)
    assert after.keys() == {"probe.control", "sql/probe.sql", "sql/probe--1.0--1.1.sql", "Makefile"}
    assert after["Makefile"] == head % "1.1" + PGXS + rule


def test_a_refusal_changes_nothing(project):
    repository = project({"probe--2.sql": "-- mine", "META.json": "{"})
    before = files(repository)
    for version, message in (("2", "already"), ("0.9", "older"), ("../3", "cannot be"), ("3", "META.json:1")):
        repository.run("bump", version).expect(2, message)
    assert files(repository) == before


def test_a_first_upgrade_script_reaches_the_build(project):
    makefile = "EXTENSION = probe\nEXTVERSION = 1\nDATA_built = probe--$(EXTVERSION).sql\n"
    makefile += f"{PGXS}$(DATA_built): probe.sql\n\tcp $< $@\n"
    control = "default_version = '1'\n"
    sources = {"probe.control": control, "probe.sql": "", "Makefile": makefile, ".gitignore": "*--*.sql"}
    repository = project(sources)
    for command in (["init"], ["add", "."], ["commit", "-m", "one"]):
        repository.git(*command)
    repository.run("bump", "2").expect(0, "`git add -f probe--1--2.sql`", "`git tag v1`")
    assert "probe\nDATA += probe--1--2.sql\n" in (repository.root / "Makefile").read_text()
    repository.git("tag", "v1")
    (repository.root / "probe--1--2.sql").unlink()
    repository.write({"probe.sql": "create table t ();", "Makefile": makefile.replace("N = 1", "N = 2")})
    repository.run("write-upgrade").expect(1, "`git add -f probe--1--2.sql`", never=["NO PATH"])
    repository.git("add", "-f", "probe--1--2.sql")
    repository.run("write-upgrade").expect(0, "same  1 -> 2")


@pytest.mark.parametrize(
    "line",
    [
        "DATA = $(shell ls sql)",
        "A = $(wildcard *.sql)\nB = $(A)\nDATA = $(B)",
        "DATA = $(UPDATES:%=probe--%.sql)",
        "include files.mk",
    ],
)
def test_a_list_that_make_computes_is_left_alone(tmp_path, line):
    makefile = f"EXTENSION = probe\n{line}\n{PGXS}"
    assert with_data(makefile, tmp_path, [tmp_path / "probe--1--2.sql"]) == makefile


def test_a_version_with_no_install_script_of_its_own_is_written_by_hand(project):
    repository = project(
        {"probe.control": "default_version = '2'", "probe--1.sql": "", "probe--1--2.sql": ""}
    )
    repository.run("bump", "3").expect(0, "write version 3 in probe--2--3.sql", never=["write-upgrade"])
