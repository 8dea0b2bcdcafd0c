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
    "no_equality": (
        "pass",
        spec(
            "select tap.is(point(1, 2), point(1, 2)), tap.isnt('{}'::json, '[]'),",
            "tap.set_eq(array['1', '2']::json[], array['2', '1']::json[]), tap.diag(7), tap.diag(null);",
            plan="3::bigint",
        ),
    ),
    "no_equality_differs": ("fail", spec("select tap.is('{}'::json, '[]');")),
    "no_equality_sets_differ": ("fail", spec("select tap.set_eq(array[point(1, 2)], array[point(2, 1)]);")),
    "data_is_no_assertion": ("fail", spec(OK, "select 7, 'ok';", plan=2)),
    "data_beside_an_assertion": ("pass", spec("select 7, 'ok', '1..5', tap.pass('a');")),
    "performed_behind_a_todo": ("fail", spec("\\echo not ok # TODO a", "select tap.fail('b') \\gset")),
    "error_line_in_notice": ("pass", spec("do $$begin raise notice e'a\\nERROR:  b'; end$$;", OK)),
    "tap_on_the_path": ("pass", "set search_path = tap; select plan(1), throws_ok('x', '42601', 'words');"),
    "sentinel_in_its_path": ("fail", "-- expect-output: its_path\ndo $$begin raise notice 'a'; end$$;"),
    "sentinel_with_level": ("pass", "-- expect-output: NOTICE:  a\ndo $$begin raise notice 'a'; end$$;"),
    "sentinel_in_query": ("fail", "-- expect-output: hi\n\\set ECHO queries\nselect; select 'hi' limit 0;"),
    "known_in_a_string": ("fail", spec("select tap.fail($$\n-- known-failing: odd\n$$);")),
    "known_bare_state": ("fail", "-- known-failing: denied (42501)\n" + spec("select 1/0;")),
    "known_issue_number": ("xfail", "-- known-failing: #42501, at 25000 rows\n" + spec("select 1/0;")),
    "known_on_a_second_line": ("fail", "-- known-failing: a\n-- known-failing: errcode 42501\nselect 1/0;"),
    "known_caught": (
        "xfail",
        "-- known-failing: SQLSTATE 22012\n" + spec("select tap.lives_ok('select 1/0');"),
    ),
    "known_only_wanted": ("fail", "-- known-failing: message 'b2'\n" + spec("select tap.is('a', 'b2');")),
    "mentions_an_include": ("pass", spec("/*\n\\ir only_mentioned.sql\n*/", OK)),
    "only_mentioned": ("fail", "select tap.plan(1); select tap.fail();"),
    "circle_a": ("fail", "\\if false\n\\ir circle_b.sql\n\\endif"),
    "circle_b": ("fail", "\\if false\n\\ir circle_a.sql\n\\endif"),
    "creates_it_by_a_variable": ("pass", '\\set name probe\ncreate extension :"name";\n' + spec(OK)),
    "creates_it_unseen": ("pass", "select format('create %s %I', 'extension', 'probe') \\gexec\n" + spec(OK)),
    "creates_it_twice": (
        "fail",
        "select 'create ext' || 'ension probe' from generate_series(1, 2) \\gexec\n" + spec(OK),
    ),
    "rounded_to_real": ("fail", spec("select tap.is(16777217, 16777216::real);")),
    "rounded_from_numeric": ("fail", spec("select tap.is(0.1::real, 0.1, 'words');")),
    "padded": ("fail", spec("select tap.is('a'::char(1), 'a '::text);")),
    "cut_to_a_name": ("fail", spec("select tap.is(repeat('a', 63)::name, repeat('a', 64));")),
    "its_own_operator": (
        "fail",
        "create type duo as (a int); create function never(duo, duo) returns boolean return false;"
        "create operator = (function = never, leftarg = duo, rightarg = duo);"
        + spec("select tap.is(row(1)::duo, row(1)::duo);"),
    ),
    "its_own_operator_under_a_domain": (
        "fail",
        "create type duo as (a int); create function never(duo, duo) returns boolean return false;"
        "create operator = (function = never, leftarg = duo, rightarg = duo); create domain pair as duo;"
        + spec("select tap.is(row(1)::duo::pair, row(1)::duo::pair);"),
    ),
    "rounded_in_an_array": ("fail", spec("select tap.is(array[16777217], array[16777216::real]);")),
    "rounded_in_a_set": ("fail", spec("select tap.set_eq(array[16777217], array[16777216::real]);")),
    "rounded_as_text": (
        "fail",
        spec("set extra_float_digits = -12; select tap.is(point(0, 1000), point(0, 1000.4));"),
    ),
    "sets_of_two_types_and_literals": (
        "pass",
        spec(
            "select tap.set_eq(array[1, null], array[null, 1.0]), tap.set_eq(array[1, 2], '{2, 1}'),",
            "tap.set_eq('{a}', array['a'::name]), tap.set_eq('{a, b}', '{b, a}'), tap.set_eq(null, null),",
            "tap.set_eq(array['a'::varchar], array['a']), tap.is(array[[1]], array[[1.0]]);",
            plan=7,
        ),
    ),
    "creates_it_in_an_assertion": ("pass", spec("select tap.lives_ok('create extension probe');")),
    "creates_it_if_absent_under_an_unseen_name": (
        "pass",
        "select 'probe' as e \\gset\ncreate schema s; create extension if not exists :\"e\" schema s;"
        + spec("select tap.is(s.double_it(1), 2);"),
    ),
    "header": ("skip", "select tap.plan(1);"),
    "planned_by_a_header": ("fail", "\\ir header.sql\nselect tap.is(current_setting('work_mem'), '9MB');"),
    "prepares_another_test": ("pass", "set work_mem = '9MB';\n\\ir planned_by_a_header.sql"),
    "literals_take_the_other_type": (
        "pass",
        "create extension citext; create domain sure as int not null;"
        + spec(
            "select tap.is(date '2001-02-03', '2001-2-3'), tap.is('1', 1), tap.is(0.1::real, '0.1'),",
            "tap.is('A'::citext, 'a'), tap.is('A'::citext, 'a'::citext), tap.is('a'::char(3), 'a '),",
            "tap.isnt(1::sure, null), tap.is(null, null), tap.is(array[1], array[1::bigint]),",
            "tap.is(row(1, 'a'::text), row(1, 'a'::text)), tap.isnt(16777217, 16777216::real);",
            plan=11,
        ),
    ),
    "todo_after_another_hash": ("fail", spec("\\echo not ok - issue #4 # TODO later")),
    "todo_after_an_escaped_hash": ("pass", spec("select tap.fail('issue #4') || ' # TODO later';")),
    "logs_like_a_crash": (
        "pass",
        spec("do $$begin raise log 'server process (PID 1) was terminated by signal 11'; end$$;", OK),
    ),
    "failing_program": ("pass", spec("select tap.throws_ok($$copy (select limit 0) to program 'exit 2'$$);")),
    "includes_a_test": ("pass", spec("\\if false", "\\ir has_a_plan.sql", "\\endif", OK)),
    "has_a_plan": ("fail", "select tap.plan(1); select tap.fail();"),
    "creates_it_itself": ("pass", "create extension probe;\n" + spec("select tap.is(double_it(1), 2);")),
}


def statuses(repository):
    repository.run("test", "--json", "out.json").expect(1)
    results = json.loads((repository.root / "out.json").read_text())["results"]
    return {it["name"]: it["status"] for it in results}


def test_verdicts(project):
    repository = project({f"spec/{name}.sql": text for name, (_, text) in VERDICTS.items()})
    assert statuses(repository) == {name: it[0] for name, it in VERDICTS.items()}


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
            "\\echo 'not ok - echoed'",
            plan=5,
        ),
    }
    project(files).run("test").expect(
        1,
        "spec/a.sql:7  twenty\n    have: 40\n    want: 41",
        "spec/a.sql:9  same\n  fixtures/more.sql:3  same\n  spec/a.sql:11  same",
        "spec/a.sql:12  echoed",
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
    run.expect(1, "test/b.pg:3", "have: 2", "3 passed, 1 failed", never=["helper"])
    run.expect(1, "SKIP  tests/data/")


def test_pg_prove_folders_get_its_verdicts_and_our_specs_get_ours(project):
    goes_on = "\\set ON_ERROR_STOP off\n"
    verdicts = {
        "t/isolation": (
            "pass",
            "begin; set transaction isolation level serializable; select plan(1); select pass();",
        ),
        "t/aborted": ("fail", goes_on + "begin; select plan(1); select 1/0; select pass();"),
        "t/goes_on": ("pass", goes_on + "select plan(1); select 1/0; select pass();"),
        "t/ours": ("fail", goes_on + spec("select 1/0;", OK)),
        "t/indirect": ("pass", "select unnest(array[plan(1), pass()]);"),
        "t/real": (
            "pass",
            "set search_path = tap, public; select plan(1); select has_function('double_it');",
        ),
        "t/alone/planless": ("fail", "select ok(false);"),
    }
    repository = project({f"{name}.sql": text for name, (_, text) in verdicts.items()})
    assert statuses(repository) == {name: it[0] for name, it in verdicts.items()}


@pytest.mark.parametrize("name", ["spec/b.sql", "spec/more", "t"])
def test_a_link_to_nowhere_is_named(project, name):
    repository = project({"spec/a.sql": spec(OK)}).write({"debian/doc.control": "Package: doc\n"})
    (repository.root / name).symlink_to("gone.sql")
    repository.run("test").expect(2, f"{name}: No such file")


def test_what_pg_prove_would_run_is_run_whatever_its_text(project):
    runner = "create function checks() returns setof text begin atomic values ('1..1'), ('not ok'); end;"
    repository = project({"probe--1.sql": runner, "qa/deep/b.sql": "select checks();", "tests/c.sql": ""})
    repository.run("test").expect(2, "found no tests")
    repository.write({"t/a.sql": "select checks();", ".proverc": "-r qa"})
    repository.run("test").expect(1, "FAIL  t/a", "FAIL  qa/deep/b", "SKIP  tests/")


def test_set_up_helpers_call_tap_and_line_ends_are_named(project):
    files = {
        "pgrig.toml": 'setup = ["helpers.sql"]\n',
        "helpers.sql": "create function fine() returns text return tap.pass();",
        "spec/helped.sql": spec("select fine();"),
        "spec/crlf.sql": spec("select tap.is('a\nb', e'a\\nb');").replace("\n", "\r\n"),
        "spec/cr.sql": spec("\\set n 1", OK).replace("\n", "\r"),
    }
    project(files).run("test").expect(1, "have: a\\r", "CRLF line ends", "CR alone", "1 passed, 2 failed")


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
    project(files).run("test", "-j1", "--timeout", "1").expect(
        1, "a.sql:2  timed out after 1 s", "1 passed, 1 failed"
    )


def test_a_crash_is_found_before_a_long_log(project):
    flood = "\\! yes 'LOG:  more' | head -c 300000 >>$PGHOST/../server.log"
    crash = "select pg_backend_pid() as pid \\gset\n\\setenv PID :pid\n\\! kill -KILL $PID; sleep 0.2"
    project({"spec/a.sql": spec(OK) + f"{crash}\n{flood}\n"}).run("test").expect(1, "crashed", "signal 9")


def test_pgtap_and_tap_come_before_the_extension(project):
    script = """
        alter default privileges revoke execute on functions from public;
        create table seen(tag text);
        create function note() returns event_trigger language plpgsql as
            $$begin insert into seen values (tg_tag); end$$;
        create event trigger note on ddl_command_start execute function note();"""
    files = {
        "t/a.sql": "begin; select plan(1); set role pg_monitor; select ok(true); rollback;",
        "spec/b.sql": spec("select tap.is(count(*), 0) from seen;"),
    }
    project(files | {"probe--1.sql": script}).run("test").expect(0, "2 passed")


def test_a_set_up_may_install_pgtap_its_own_way(project):
    files = {
        "pgrig.toml": 'setup = ["own.sql"]',
        "own.sql": "create schema checks; create extension pgtap schema checks;",
        "t/a.sql": "set search_path = checks; select plan(1); select pass();",
    }
    project(files).run("test").expect(0, "1 passed")


def test_a_header_that_plans_for_its_includer_is_no_test(project):
    files = {"t/head.sql": "select plan(2); select pass();", "t/a.sql": "\\ir head.sql\nselect pass();"}
    project(files).run("test").expect(0, "1 passed, 0 failed")


def test_proverc_names_files_variables_and_test_functions(project):
    files = {
        ".proverc": "# ours\n--ext .tap -d mine\n--set 'wanted=4' --recurse\nchecks\n--schema units\r\n",
        "checks/a.tap": "select plan(1); select is(double_it(2), :wanted);",
        "t/b.tap": "select plan(1); select fail('must be seen');",
        "pgrig.toml": 'setup = ["units.sql"]',
        "units.sql": "create schema units; create function units.test_it() returns setof text"
        " language sql as $$select fail('in a function')$$;",
    }
    repository = project(files)
    repository.run("test").expect(1, "ok    checks/a", "must be seen", "in a function", "1 passed, 2 failed")
    repository.write({".proverc": "gone"}).run("test").expect(2, ".proverc: it names gone")


@pytest.mark.parametrize("name", ["t/a.sql", "test.sql"])
def test_an_unreadable_pgtap_file_is_an_error(project, name):
    repository = project({"spec/a.sql": spec(OK), "t/data.txt": ""})
    (repository.root / name).symlink_to(repository.root / name)
    repository.run("test").expect(2, f"{name}: Too many levels")


def test_a_crash_fails_only_its_file(project):
    crash = "select format('copy (select) to program ''kill -SEGV %s; sleep 1''', pg_backend_pid()) \\gexec"
    files = {"spec/a.sql": "-- known-failing: no excuse\n" + spec(crash, OK), "spec/b.sql": spec(OK)}
    project(files).run("test", "-j1").expect(1, "crashed", "signal 11", "1 passed, 1 failed")
