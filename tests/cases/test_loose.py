"""Golden suites that no Makefile names."""

import pytest

QUERY = "select double_it(2), date '2001-02-03', interval '1 day';\n"
ROWS = "4|2001-02-03|1 day\n"
TABLE = " one \n-----\n   1\n(1 row)\n\n"
LOCKS = "session a\nstep a1 { do $$begin assert double_it(1) = 2; end$$; }\npermutation a1\n"
LOCKS_OUT = (
    "Parsed test spec with 1 sessions\n\nstarting permutation: a1\n"
    "step a1: do $$begin assert double_it(1) = 2; end$$;\n"
)


def echoed(folder, name, sql, output=""):
    return {f"{folder}sql/{name}.sql": sql, f"{folder}expected/{name}.out": sql + output}


@pytest.mark.parametrize("folder", ["", "test/", "tests/pg_regress/"])
def test_a_suite_in_the_form_of_pg_regress_creates_the_extension_itself(project, folder):
    files = echoed(folder, "setup", "create extension probe;\n")
    files |= echoed(folder, "a", "select double_it(1) - 1 as one;\n", TABLE)
    repo = project(files | {"sql/probe.sql": "not a test"})
    repo.run("test").expect(0, "2 passed")
    repo.write({f"{folder}sql/new.sql": "select 1 as one;\n"}).run("test").expect(
        1, "expected/new.out  missing"
    )
    repo.run("test", "--accept").expect(0)
    assert (repo.root / folder / "expected/new.out").read_text() == "select 1 as one;\n" + TABLE


@pytest.mark.parametrize("pg", ["15", "18"])
def test_expected_files_that_hold_only_rows_get_an_unaligned_psql(project, pg):
    files = {"tests/regression/sql/10-a.sql": "-- why\n" + QUERY, "tests/regression/expected/10-a.out": ROWS}
    repo = project(files, folder="it's here")
    repo.run("test", "--pg", pg).expect(0, "ok    regress/10-a")
    repo.write({"tests/regression/expected/10-a.out": "\ufeff5|2001-02-03|1 day\r\n"})
    repo.run("test", "--pg", pg).expect(1, "10-a.out:1", "-5|2001", "+4|2001", never=["white space"])
    repo.run("test", "--pg", pg, "--accept").expect(0)
    repo.run("test", "--pg", pg).expect(0)


@pytest.mark.parametrize("include", ["sql/shared.sql", "test/sql/shared.sql"])
def test_an_included_file_is_no_test_and_shows_where_the_suite_runs(project, include):
    files = {"test/sql/a.sql": f"\\i {include}\n", "test/sql/shared.sql": QUERY, "test/expected/a.out": ROWS}
    project(files).run("test").expect(0, "1 passed, 0 failed")


@pytest.mark.parametrize("rows", [ROWS.strip(), ROWS + "\n", ROWS.replace("\n", " \n")])
def test_a_difference_that_cannot_be_seen_is_named(project, rows):
    project({"sql/a.sql": QUERY, "expected/a.out": rows}).run("test").expect(1, "only in white space")


@pytest.mark.parametrize(
    ("script", "output", "status", "message"),
    [
        ("a.SQL", "a.out", 1, "its script is missing: sql/a.sql"),
        ("a.sql", "a.OUT", 1, "expected/a.out  missing"),
        ("a b.sql", "a b.out", 2, "sql/a b.sql: pg_regress cannot run"),
    ],
)
def test_a_name_that_the_driver_cannot_take_is_never_passed_over(project, script, output, status, message):
    files = {f"sql/{script}": QUERY, f"expected/{output}": ROWS, "spec/b.sql": "select '1..1', 'ok';"}
    project(files).run("test").expect(status, message)


def test_a_schedule_chooses_the_isolation_specs(project):
    files = {f"test/isolation/specs/{name}.spec": LOCKS for name in ("locks", "open_defect")}
    files |= {
        "test/isolation/expected/locks.out": LOCKS_OUT,
        "test/isolation/isolation_schedule": "test: locks\n",
    }
    project(files).run("test").expect(0, "ok    isolation/locks", "open_defect.spec  no schedule lists it")


@pytest.mark.parametrize(
    "second", ["security_schedule", "schedule_2", "schedules/more", "b.sch", "more.list"]
)
def test_every_schedule_runs(project, second):
    files = {f"test/sql/{name}.sql": QUERY for name in "ab"} | {"test/scheduler.c": "int main;\n"}
    files |= {"test/expected/a.out": ROWS, "test/expected/b.out": "wrong\n"}
    files |= {"test/basic_schedule": "test: a\n", f"test/{second}": "test: b\n"}
    project(files).run("test").expect(1, "-wrong", "1 passed, 1 failed")


def test_scripts_that_print_tap_are_judged_by_it(project):
    files = {"test/sql/a.sql": "select '1..1'; select 'not ok 1';", "test/expected/a.out": "1..1\nnot ok 1\n"}
    project(files).run("test").expect(1, "FAIL  test/sql/a")


def test_a_configured_suite_runs_in_the_order_given(project):
    files = echoed("qa/", "z", "create table t();\n") | echoed("qa/", "a", "drop table t;\n")
    suite = "suites = [{{ kind = 'golden', files = {} }}]"
    repo = project(files | {"pgrig.toml": suite.format(["qa/sql/z.sql", "qa/sql/*.sql"])})
    repo.run("test").expect(0, "2 passed")
    repo.write({"pgrig.toml": suite.format(["qa/expected/*"])}).run("test").expect(2, "must be sql/NAME.sql")
