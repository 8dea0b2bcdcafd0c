"""Golden suites and isolation specs, as a Makefile names them."""

import json

import pytest

from pgrig.extension.builder import Builder
from pgrig.postgres.database import Database
from pgrig.postgres.installation import locate_postgres
from pgrig.project import Project
from tests.clusters import new_cluster

PGXS = "PG_CONFIG ?= pg_config\nPGXS := $(shell $(PG_CONFIG) --pgxs)\ninclude $(PGXS)\n"
CRASH = "copy (select limit 0) to program 'kill -9 $PPID';\n"
LOCKS = "session a\nstep a1 { create table t(); }\npermutation a1\n"
LOCKS_OUT = "Parsed test spec with 1 sessions\n\nstarting permutation: a1\nstep a1: create table t();\n"


def makefile(settings, rules=""):
    return {"Makefile": f"EXTENSION = probe\nDATA = probe--1.sql\n{settings}\n{PGXS}{rules}"}


def quiet(name, sql="select 1 as one \\gset\n", folder=""):
    """A test that passes unless its SQL fails."""
    return {f"{folder}sql/{name}.sql": sql, f"{folder}expected/{name}.out": sql}


def check(condition):
    return f"do $$ begin assert {condition}; end $$;\n"


def statuses(repo, *arguments):
    report = repo.root.parent / "report.json"
    run = repo.run("test", "--json", str(report), *arguments)
    assert "Traceback" not in run.output
    return {
        it["name"].split("/", 1)[-1]: it["status"] for it in json.loads(report.read_text())["results"]
    }, run


def test_settings_that_suites_read_are_the_stock_ones(project):
    stock = "current_setting('log_line_prefix') = '%m [%p] ' and current_setting('autovacuum') = 'on'"
    repo = project(makefile("REGRESS = a") | quiet("a", check(stock)))
    repo.write({"spec/b.sql": "select 1 / 0;"}).run("test").expect(
        1, "ok    regress/a", "log:\n    ERROR:  div"
    )


def test_files_share_a_database_and_a_filter_runs_those_before(project):
    files = quiet("z", "create extension probe;\n") | quiet("b", check("double_it(1) = 2")) | quiet("c")
    repo = project(makefile("REGRESS = z b c") | files, folder="it's a $(folder)")
    before = sorted(repo.root.rglob("*"))
    assert statuses(repo, "regress/b")[0] == {"z": "pass", "b": "pass"}
    assert sorted(repo.root.rglob("*")) == before


@pytest.mark.parametrize("pg", ["15", "18"])
def test_a_difference_is_shown_at_its_line_and_accepted(project, pg):
    files = quiet("a", folder="test/") | {
        "test/sql/a.sql": "\\echo one\n",
        "test/sql/new.sql": "\\echo new\n",
    }
    files["test/expected/a.out"] = "\\echo one\ntwo\n"
    repo = project(makefile("REGRESS = a new\nREGRESS_OPTS = --inputdir=test") | files)
    repo.run("test", "--pg", pg).expect(1, "test/expected/a.out:2", "-two", "+one", "test/expected/new.out")
    repo.run("test", "--pg", pg, "--accept").expect(0, "rewrote test/expected/a.out")
    assert (repo.root / "test/expected/new.out").read_text() == "\\echo new\nnew\n"
    repo.run("test", "--pg", pg).expect(0)


@pytest.mark.parametrize(
    ("options", "folder"),
    [("", ""), ("--expecteddir=want", "want/"), ("--outputdir=$(CURDIR)/test", "test/")],
)
def test_expected_files_lie_apart_from_the_scripts(project, options, folder):
    files = {"test/sql/a.sql": "\\echo 1\n", f"{folder}expected/a.out": "other\nplatform\nentirely\n"}
    files[f"{folder}expected/a_1.out"] = "\\echo 1\n2\n"
    repo = project(makefile(f"REGRESS = a\nREGRESS_OPTS = --inputdir test {options}") | files)
    repo.run("test", "--accept").expect(0, f"rewrote {folder}expected/a_1.out")
    repo.run("test").expect(0)


def test_a_schedule_with_groups_comments_and_an_ignored_test(project):
    files = quiet("a") | quiet("b") | quiet("sub/c") | quiet("d", "select 1/0;\n")
    files["plan"] = "# first\r\ntest: a b\r\n\r\nignore: d\r\ntest: d\r\n"
    repo = project(makefile("REGRESS = --schedule plan sub/c") | files)
    assert statuses(repo)[0] == {"a": "pass", "b": "pass", "d": "xfail", "sub/c": "pass"}
    repo.write({"plan": "tset: a\n"}).run("test").expect(2, "plan:1")


def test_options_and_exported_variables_reach_the_driver(project):
    facts = (
        "double_it(1) = 2 and current_setting('max_connections') = '23' and to_regrole('ann') is not null"
        " and current_setting('work_mem') = '5MB' and getdatabaseencoding() = 'LATIN1'"
    )
    settings = "REGRESS = a\nENCODING = LATIN1\nNO_INSTALLCHECK = 1\nexport PGOPTIONS = -c work_mem=5MB\n"
    settings += "REGRESS_OPTS = --load-extension=probe --create-role=ann --port=1"
    settings += " --temp-config $(top_srcdir)/contrib/probe/my.conf"
    files = quiet("a", check(facts)) | {"my.conf": "max_connections = 23\n"}
    project(makefile(settings) | files).run("test").expect(0, "1 passed")


def test_use_existing_gets_the_database_that_the_project_prepares(project):
    files = quiet("a", check("to_regproc('double_it') is null and current_database() = 'contrib_regression'"))
    repo = project(makefile("REGRESS = a\nREGRESS_OPTS = --use-existing") | files)
    repo.run("test").expect(0)
    repo.write({"pgrig.toml": 'setup = ["seed.sql"]', "seed.sql": "create table seeded();"})
    repo.write(quiet("a", check("double_it(1) = 2 and to_regclass('seeded') is not null"))).run(
        "test"
    ).expect(0)


def test_data_files_generated_tests_and_installed_programs(project):
    source = (
        "create table t(i int);\n\\set ECHO none\ncopy t from 'HERE/data/t.csv';\n\\copy t from data/t.csv\n"
    )
    source += check("(select sum(i) from t) = 2") + "\\! greet\n"
    files = {"a.source": source, "data/t.csv": "1\n", "greet": "#!/bin/sh\necho hello\n", "sql/.keep": ""}
    files["expected/a.out"] = "create table t(i int);\n\\set ECHO none\nhello\n"
    rule = "sql/a.sql: a.source\n\tmkdir -p sql; sed 's,HERE,$(CURDIR),' $< >$@\n"
    project(makefile("REGRESS = a\nREGRESS_PREP = sql/a.sql\nSCRIPTS = greet", rule) | files).run(
        "test"
    ).expect(0)


def test_a_missing_script_fails_alone(project):
    found, run = statuses(project(makefile("REGRESS = a gone b") | quiet("a") | quiet("b")), "--accept")
    assert found == {"a": "pass", "gone": "fail", "b": "pass"}
    run.expect(1, "sql/gone.sql")


def test_a_missing_extension_is_an_error_with_its_cure_and_is_never_accepted(project):
    repo = project(makefile("REGRESS = a") | quiet("a", "create extension absent;\n"))
    repo.run("test", "--accept").expect(2, "[requires.absent]")
    assert "ERROR" not in (repo.root / "expected/a.out").read_text()


def test_an_extension_that_does_not_load_is_an_error(project):
    files = makefile("REGRESS = a\nREGRESS_OPTS = --load-extension=probe") | quiet("a")
    project(files | {"probe--1.sql": "select 1/0;"}).run("test").expect(2, "division by zero")


@pytest.mark.parametrize("pg", ["15", "18"])
def test_a_crash_fails_its_file_alone_and_is_never_accepted(project, pg):
    files = quiet("a", "create table t();\n") | quiet("b", CRASH) | quiet("c", "drop table t;\n")
    files |= quiet("beside", "select pg_sleep(0.4) \\gset\n") | {"plan": "test: a\ntest: beside b\ntest: c\n"}
    repo = project(makefile("REGRESS = --schedule=plan") | files)
    found, run = statuses(repo, "--accept", "--pg", pg)
    assert found == {"a": "pass", "beside": "pass", "b": "fail", "c": "pass"}
    run.expect(1, "signal 9", never=["rewrote"])


def test_a_hang_fails_its_file_alone(project):
    files = quiet("a") | quiet("b", "select pg_sleep(100);\n") | quiet("c") | {"plan": "test: a b\ntest: c\n"}
    files["expected/b.out"] += "(1 row)\n"
    found, run = statuses(project(makefile("REGRESS = --schedule=plan") | files), "--timeout", "3")
    assert found == {"a": "pass", "b": "fail", "c": "pass"}
    run.expect(1, "timed out after 3 s")


def test_windows_files_pass_and_stay_windows_files(project):
    files = {"sql/a.sql": "\ufeff\\echo 1\r\n", "expected/a.out": "\\echo 1\r\n1\r\n"}
    files |= {"sql/b.sql": "\\echo 1\r\n", "expected/b.out": "\\echo 1\r\n1\n"}  # recorded on Linux
    repo = project(makefile("REGRESS = a b") | files)
    repo.run("test").expect(0)
    repo.write({"sql/a.sql": "\\echo 2\r\n"}).run("test", "--accept").expect(0)
    assert (repo.root / "expected/a.out").read_bytes() == b"\\echo 2\r\n2\r\n"


def test_expected_files_count_though_git_ignores_them(project):
    repo = project(makefile("REGRESS = a") | quiet("a") | {".gitignore": "*.out\n"})
    repo.git("init")
    repo.run("test").expect(0)


def test_what_installcheck_does_besides_is_run_or_visibly_skipped(project):
    rules = "installcheck: more needs-server\nmore:\n\t$(pg_regress_installcheck) b\nneeds-server:\n\tfalse\n"
    files = quiet("a") | quiet("b") | {"specs/locks.spec": LOCKS, "expected/locks.out": LOCKS_OUT}
    found, _ = statuses(project(makefile("REGRESS = a\nISOLATION = locks\nTAP_TESTS = 1", rules) | files))
    assert found == {
        "a": "pass",
        "b": "pass",
        "locks": "pass",
        "TAP_TESTS": "skip",
        "make needs-server": "skip",
    }


def test_a_spec_file_keeps_its_output_beside_it(project):
    repo = project({"spec/locks.spec": LOCKS})
    repo.run("test").expect(1, "spec/locks.out")
    repo.run("test", "--accept").expect(0)
    assert (repo.root / "spec/locks.out").read_text() == LOCKS_OUT


def test_on_an_external_server_only_its_own_database_is_touched(project):
    settings = "REGRESS = a\nREGRESS_OPTS = --load-extension=probe"
    repo = project(makefile(settings) | quiet("a", check("double_it(1) = 2")))
    with new_cluster(Builder(Project.at(repo.root), locate_postgres()).bare()) as cluster:
        (database := Database.of(cluster)).query("create database contrib_regression")
        before = database.query(listing := "select oid, datname from pg_database order by 1")
        repo.run("test", "--external", env=dict(database.variables)).expect(0)
        assert database.query(listing) == before


def test_a_top_makefile_that_hands_the_work_to_its_folders(project):
    top = "all install installcheck:\n\tfor it in lib regress; do $(MAKE) -C $$it $@; done\n"
    files = {
        "Makefile": top,
        "lib/Makefile": makefile("")["Makefile"],
        "regress/Makefile": "REGRESS = a\n" + PGXS,
    }
    files |= {"lib/probe.control": "default_version = '1'\n", "lib/probe--1.sql": "create table t();"}
    repo = project(files | quiet("a", "create extension probe;\ndrop table absent;\n", "regress/"))
    repo.run("test").expect(1, "regress/expected/a.out:3", '"absent" does not exist', never=['"probe"'])


def test_passes_are_reported_while_later_files_still_run(project, tmp_path):
    files = quiet("a") | quiet("b") | quiet("c")
    files |= quiet("d", f"\\! until [ -e {tmp_path}/go ]; do sleep 0.05; done\n")
    with project(makefile("REGRESS = a b c d") | files).start("test", "--timeout", "30") as child:
        assert any("regress/a" in line for line in child.stdout)
        (tmp_path / "go").touch()
        assert "4 passed" in child.stdout.read()


def test_the_makefiles_folders_reach_options_variables_and_path(project):
    settings = "REGRESS = a\nSCRIPTS = installed\nexport PATH := $(CURDIR)/tools:$(PATH)\n"
    settings += "REGRESS_OPTS = --launcher='$(CURDIR)/run.sh $(CURDIR)/word'"
    settings += " --temp-config=$(CURDIR)/made.conf"
    rules = "export BIN = $(bindir)\nexport SHARE = $(datadir)\n"
    rules += "all: made.conf\nmade.conf:\n\techo \"my.word = '$(CURDIR)/word'\" >$@\n"
    sql = check("pg_read_file(current_setting('my.word')) = 'hello'") + "\\echo :word\n"
    shell = "\\! helper; $BIN/installed; $BIN/psql -XAtc 'select 3' postgres; cat $SHARE/*/probe.control\n"
    programs = {
        "run.sh": '#!/bin/sh\nword=$(cat "$1"); shift; exec "$@" -v word="$word"\n',
        "tools/helper": "#!/bin/sh\necho 1\n",
        "installed": "#!/bin/sh\necho 2\n",
    }
    expected = f"{sql}hello\n{shell}1\n2\n3\ndefault_version = '1'\n"
    repo = project(makefile(settings, rules) | programs | {"word": "hello"})
    for name in programs:
        (repo.root / name).chmod(0o755)
    repo.write({"sql/a.sql": sql + shell, "expected/a.out": expected}).run("test").expect(0, "1 passed")


def test_vpath_names_the_input_folder(project):
    files = {"src/probe.control": "default_version = '1'\n", "src/probe--1.sql": "select;"}
    repo = project(makefile("REGRESS = a\nVPATH = src") | files)
    repo.write(quiet("a", "create extension probe;\n", "src/")).run("test").expect(0, "1 passed")


@pytest.mark.parametrize("pg", ["15", "18"])
def test_resultmap_chooses_the_expected_file(project, pg):
    files = {
        "test/sql/a.sql": "\\echo one\n",
        "test/resultmap": "a:out:.*=a-here.out\r\na:out:no-such-platform=a-there.out\r\n",
        "test/expected/a-here.out": "\\echo one\none\n",
        "test/expected/a-there.out": "\\echo two\ntwo\n",
    }
    repo = project(makefile("REGRESS = a\nREGRESS_OPTS = --inputdir=test") | files)
    repo.run("test", "--pg", pg).expect(0, "1 passed")
    repo.write({"test/sql/a.sql": "\\echo two\n"}).run("test", "--pg", pg).expect(1, "expected/a-here.out")


def test_regress_prep_makes_libraries_and_folders(project):
    settings = "REGRESS = a\nREGRESS_PREP = helper.so out\nREGRESS_OPTS = --dlpath=$(CURDIR)"
    sql = "\\getenv dir PG_LIBDIR\n\\set library :dir /helper\nload :'library';\n\\copy (select) to out/x\n"
    files = {"helper.c": '#include "postgres.h"\n#include "fmgr.h"\nPG_MODULE_MAGIC;\n'}
    repo = project(makefile(settings, "CFLAGS += -fPIC\nout:\n\tmkdir $@\n") | files | quiet("a", sql))
    repo.run("test", "--pg", "15").expect(0, "1 passed")


def test_a_prep_rule_may_fail_only_for_want_of_a_server(project):
    rules = "served:\n\tpsql -c select\nbroken:\n\tfalse\nonce:\n\tmkdir made\n"
    repo = project(makefile("REGRESS = a\nREGRESS_PREP = served once", rules) | quiet("a"))
    repo.run("test").expect(0, "SKIP  make served", "1 passed", never=["make once"])
    repo.write(makefile("REGRESS = a\nREGRESS_PREP = broken", rules)).run("test").expect(2, "broken] Error")
