"""Many specs share each run here, since a verdict is the file's own."""

import json

import pytest


def spec(*lines, plan=1):
    return "\n".join([f"select tap.plan({plan});", *lines, "select * from tap.finish();\n"])


OK = "select tap.pass('fine');"
VERDICTS = {
    "equal": (
        "pass",
        spec("select tap.is(1::bigint, 1), tap.is(null::int, null), tap.isnt('a', 'b');", plan=3),
    ),
    "null_is_not_true": ("fail", spec("select tap.ok(null);")),
    "null_is_not_zero": ("fail", spec("select tap.is(null, 0);")),
    "same_is_not_different": ("fail", spec("select tap.isnt(1, 1);")),
    "arrays": ("pass", spec("select tap.is(array[1, null], array[1, null]);")),
    "sets": ("pass", spec("select tap.set_eq(array[1, 2, 2, null], array[null, 2, 1]);")),
    "sets_differ": ("fail", spec("select tap.set_eq(array[1, null], array[1]);")),
    "null_is_no_set": ("fail", spec("select tap.set_eq(null, '{}'::int[]);")),
    "throws": (
        "pass",
        spec("select tap.throws_ok('select 1/0', '22012'), tap.throws_ok('x', null);", plan=2),
    ),
    "throws_another": ("fail", spec("select tap.throws_ok('select 1/0', '42501');")),
    "throws_nothing": ("fail", spec("select tap.throws_ok('select 1', null);")),
    "throws_on_a_later_row": (
        "pass",
        spec("select tap.throws_ok('select 1/(2 - n) from generate_series(1, 2) n');"),
    ),
    "throws_null_sql": ("fail", spec("select tap.throws_ok(null, null);")),
    "dies": ("fail", spec("select tap.lives_ok('select 1/0');")),
    "forged_line": ("fail", spec("select tap.pass(e'a\\nok - b');", plan=2)),
    "forged_diag": ("fail", spec(OK, "select tap.diag(e'\\nok - b');", plan=2)),
    "forged_directive": ("fail", spec("select tap.fail(e'a \\\\# TODO b');")),
    "second_column": ("fail", spec("select tap.pass(), tap.fail();")),
    "performed": ("fail", spec(OK, "set client_min_messages = error; do $$begin perform tap.fail(); end$$;")),
    "redirected": ("fail", spec(OK, "\\o /dev/null", "select tap.is(1, 2);")),
    "branch_not_taken": ("pass", spec("select case when random() < 2 then tap.pass() else tap.fail() end;")),
    "todo": ("pass", spec("select tap.fail('soon') || ' # TODO later';")),
    "ignored_error": ("fail", spec("\\set ON_ERROR_STOP off", "select 1/0;", OK)),
    "missing_include": ("fail", spec("\\set ON_ERROR_STOP off", "\\ir nowhere.sql", OK)),
    "error_word_in_notice": ("pass", spec("do $$begin raise notice 'a:1: ERROR:  b'; end$$;", OK)),
    "quits_early": ("fail", f"select tap.no_plan();\n{OK}\n\\q\nselect * from tap.finish();"),
    "no_plan": ("pass", f"select tap.no_plan();\n{OK}\nselect * from tap.finish();"),
    "empty": ("fail", ""),
    "all_skipped": ("skip", spec("select tap.skip('no replica', 2);", plan=2)),
    "hostile_session": (
        "pass",
        spec(
            "set search_path = ''; set role pg_monitor; begin read only; savepoint s;",
            "select tap.is(1, 1); rollback to s; select tap.lives_ok('select 1'); rollback;",
            plan=2,
        ),
    ),
    "impl_path": ("pass", spec("select tap.ok(:'impl_path' like '/%/probe--1.sql');")),
    "utf16": ("fail", spec(OK).encode("utf-16")),
    "windows": ("pass", ("\ufeff-- expect-output: done\n\\echo done\n").replace("\n", "\r\n")),
    "sentinel_in_notice": ("pass", "-- expect-output: done\ndo $$begin raise notice 'done'; end$$;"),
    "sentinel_unprinted": ("fail", "-- expect-output: done\nselect 1;"),
    "sentinel_then_error": ("fail", "-- expect-output: done\n\\echo done\nselect 1/0;"),
    "sentinel_only_echoed": ("fail", "\\set ECHO all\n-- expect-output: done\nselect 1;"),
    "known": ("xfail", "-- known-failing: odd\n" + spec("select tap.fail();")),
    "known_but_passing": ("fail", "-- known-failing: odd\n" + spec(OK)),
    "known_state": ("xfail", "-- known-failing: odd, SQLSTATE 22012\n" + spec("select 1/0;")),
    "known_other_state": ("fail", "-- known-failing: odd, SQLSTATE 42501\n" + spec("select 1/0;")),
    "known_message": ("xfail", '-- known-failing: odd, message "by zero"\n' + spec("select 1/0;")),
    "known_other_message": ("fail", '-- known-failing: odd, message "denied"\n' + spec("select 1/0;")),
    "creates_it_itself": ("pass", "create extension probe;\n" + spec("select tap.is(double_it(1), 2);")),
}


def test_verdicts(project):
    repository = project({f"spec/{name}.sql": text for name, (_, text) in VERDICTS.items()})
    repository.run("test", "--json", "out.json").expect(1)
    results = json.loads((repository.root / "out.json").read_text())["results"]
    assert {it["name"]: it["status"] for it in results} == {name: it[0] for name, it in VERDICTS.items()}


def test_a_failure_says_all_in_one_place(project):
    files = {
        "fixtures/more.sql": "\n\nselect tap.fail('same');\n",
        "spec/a.sql": spec(
            "\\set n 20",
            "\\if false\nselect tap.fail('skipped');\n\\endif",
            "do $$begin raise warning 'careful'; end$$;",
            "select tap.is(\n  double_it(:n), 41, 'twenty');",
            "select tap.fail('same');",
            "\\ir ../fixtures/more.sql",
            "select tap.fail('same');",
            plan=4,
        ),
    }
    project(files).run("test").expect(
        1,
        "spec/a.sql:7  twenty\n    have: 40\n    want: 41",
        "spec/a.sql:9  same\n  fixtures/more.sql:3  same\n  spec/a.sql:11  same",
        "notices:\n    spec/a.sql:6  WARNING: careful",
        "server log:\n    WARNING:  careful",
        "rerun: pgrig test a --keep",
    )


@pytest.mark.parametrize("major", ["15", "18"])
def test_pgtap_files_run_on_the_real_pgtap(project, major):
    files = {
        "t/a.sql": "begin; select plan(1); select throws_ok('select 1/0', '22012', 'division by zero');"
        "select * from finish(); rollback;",
        "test/b.pg": "create extension pgtap; create extension probe;\n"
        "select plan(1);\nselect is(double_it(1), 3);",
        "tests/c.sql": "create function test_it() returns setof text language sql as $$select ok(true)$$;"
        "select * from runtests();",
        "supabase/tests/database/d.sql": "\\ir helper.sql\nselect plan(1); select pass();",
        "supabase/tests/database/helper.sql": "select 1;",
        "tests/data/rows.sql": "select 1;",
    }
    run = project(files).run("test", "--pg", major)
    run.expect(1, "test/b.pg:3", "have: 2", "3 passed, 1 failed", never=["helper", "rows"])


def test_an_ordered_suite_shares_one_database(project):
    files = {
        "pgrig.toml": '[[suites]]\nfiles = ["spec/*.sql"]\nordered = true\n',
        "spec/1.sql": spec("create table t();", OK),
        "spec/2.sql": spec("select tap.lives_ok('table t');"),
        "spec/3.sql": spec("select tap.fail();"),
    }
    project(files).run("test", "2").expect(0, "2 passed")


def test_endless_output_is_stopped(project):
    files = {"spec/a.sql": "\\! yes " + "x" * 2000}
    project(files).run("test").expect(1, "more than the limit of 256 MiB")


def test_endless_logging_is_stopped(project):
    files = {"spec/a.sql": "do $$begin loop raise log '%', repeat('x', 1000000); end loop; end$$;"}
    project(files).run("test").expect(1, "logged more than the limit")


def test_a_timeout_fails_only_its_file(project):
    files = {"spec/a.sql": spec("select pg_sleep(100);", OK), "spec/b.sql": spec(OK)}
    project(files).run("test", "-j1", "--timeout", "1").expect(1, "timed out after 1 s", "1 passed, 1 failed")


def test_a_crash_fails_only_its_file(project):
    crash = "select format('copy (select) to program ''kill -SEGV %s; sleep 1''', pg_backend_pid()) \\gexec"
    files = {"spec/a.sql": "-- known-failing: no excuse\n" + spec(crash, OK), "spec/b.sql": spec(OK)}
    project(files).run("test", "-j1").expect(1, "crashed", "signal 11", "1 passed, 1 failed")
