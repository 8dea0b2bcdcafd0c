"""`test`: choosing files, configuration, reports and mistakes."""

import json
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest

PASSES = "select tap.plan(1); select tap.pass('fine');"
FAILS = "select tap.plan(1); select tap.fail(e'<b> & \\x01');"
TASKS = "from pgrig.cli.tasks import collection\nnamespace = collection()\n"


@pytest.mark.parametrize(
    ("arguments", "says"),
    [
        ("tset", "no task 'tset'"),
        ("test --jbos 2", "does not take '--jbos'"),
        ("test -j", "-j needs a value"),
        ("test -j 0", "-j takes a number from 1"),
        ("test --timeout nan", "--timeout takes a number"),
        ("test --pg 9", "Postgres 9 is not available"),
        ("test --shard 3/2", "--shard takes I/N"),
        ("test a nothing", "no test matches 'nothing'"),
        ("test --impl absent.sql", "no file absent.sql"),
        ("test --design z", "no design 'z'"),
        ("test --variant z", "no variant 'z'"),
        ("test --upgrade-from 0", "no upgrade scripts lead from 0"),
    ],
)
def test_usage_mistakes(project, arguments, says):
    project({"spec/a.sql": PASSES}).run(*arguments.split()).expect(2, says)


@pytest.mark.parametrize(
    ("files", "says"),
    [
        ({"pgrig.toml": "\n\nstup = []"}, "pgrig.toml:3: unknown key 'stup'"),
        (
            {"pgrig.toml": "\ufeff\r\ntimeout = 'long'\r\n"},
            "pgrig.toml:2: timeout: expected a number, got text",
        ),
        (
            {"pgrig.toml": "timeout =\xa05"},
            "pgrig.toml:1: invalid TOML: Invalid value, at '\\xa0' in column 10",
        ),
        ({"pgrig.toml": "requires.x = { git = 'g', commit = 'v1' }"}, "expected a full hash"),
        ({"pgrig.toml": "settings.work_mem = 'x'", "spec/a.sql": ""}, "check [settings]"),
        ({"pgrig.toml": "\nroles = ["}, "invalid TOML"),
        ({"pgrig.toml": "setup = ['absent.sql']"}, "no file matches 'absent.sql'"),
        ({"pgrig.toml": "settings.work_mem = 'lots'"}, "work_mem"),
        ({"probe--1.sql": "select 1;\n\ncreate table t(a nope);"}, "probe--1.sql:3: ERROR"),
        ({"probe--1.sql": "\ufeffselect 1;"}, "byte order mark"),
        ({"probe.control": "default_version = '2'", "probe--1.sql": ""}, "found no probe--2.sql"),
        (
            {"probe.control": "default_version = '1'\nrequires = 'absent'", "probe--1.sql": ""},
            "[requires.absent]",
        ),
    ],
)
def test_project_mistakes(project, files, says):
    project({"spec/a.sql": PASSES} | files).run("test").expect(2, says)


def test_a_bad_pgbin_is_never_passed_over(project, tmp_path):
    project({"spec/a.sql": PASSES}).run("test", env={"PGBIN": str(tmp_path)}).expect(2, "has no postgres")


@pytest.mark.parametrize("major", [13, 14, 15, 16, 17, 18])
def test_each_pinned_major_loads_the_working_tree(project, major):
    checks = f"""select tap.plan(5);
        select tap.is(current_setting('server_version_num')::int / 10000, {major});
        select tap.is((select extversion from pg_extension where extname = 'probe'), '1');
        select tap.is(current_setting('listen_addresses') || current_setting('timezone'), 'UTC');
        select tap.is(upper('żółć'), 'ŻÓŁĆ');
        select tap.is('a'::citext, 'A');"""
    files = {
        "ext/probe.control": "default_version = '1'\nrequires = 'citext'",
        "ext/sql/probe--1.sql": "\\echo no \\quit\n",
        "spec/a.sql": checks,
    }
    env = {"PGRIG_PINNED": "1", "PGTZ": "Asia/Tokyo", "TZ": "Asia/Tokyo"}
    project(files).run("test", "--pg", str(major), env=env).expect(0)


def test_designs_choose_their_folders(project):
    config = "[designs]\na = {}\nd = { extension = true, shared = false }"
    names = ["20_shared", "a/10_own", "a/30_own", "d/10_own"]
    repository = project(
        {"pgrig.toml": config, "a-x.sql": "", "my.sql": ""} | {f"spec/{n}.sql": PASSES for n in names}
    )
    assert repository.run("test", "--list").output.split() == ["d/10_own"]
    assert repository.run("test", "--list", "--impl", "a-x.sql").output.split() == [
        "a/10_own",
        "20_shared",
        "a/30_own",
    ]
    assert repository.run("test", "--list", "--impl", "my.sql").output.split() == ["20_shared"]
    assert repository.run("test", "--list", "--impl", "my.sql", "--design", "d").output.split() == [
        "d/10_own"
    ]


def test_shards_cover_each_file_once(project):
    repository = project({f"spec/{n}.sql": PASSES for n in range(7)})
    shards = [repository.run("test", "--list", "--shard", f"{n}/3").output.split() for n in (1, 2, 3)]
    assert sorted(name for shard in shards for name in shard) == list("0123456")
    assert sorted(map(len, shards)) == [2, 2, 3]


def test_results_come_in_file_order_and_fail_fast_stops(project):
    repository = project(
        {"spec/a.sql": "select pg_sleep(0.5);" + PASSES, "spec/b.sql": FAILS, "spec/c.sql": PASSES}
    )
    output = repository.run("test", "-j2").expect(1).output
    assert output.index("ok    a") < output.index("FAIL  b") < output.index("ok    c")
    repository.run("test", "-j1", "--fail-fast").expect(1, "1 passed, 1 failed, 1 not run")


def test_reports(project):
    repository = project({"spec/a.sql": PASSES, "spec/b.sql": FAILS, "spec/c.sql": "\\echo 1..0 # SKIP why"})
    repository.run("test", "--junit", "out/r.xml", "--json", "out/r.json").expect(1, never=["\x01"])
    suite = ElementTree.parse(repository.root / "out/r.xml").find("testsuite")
    assert [suite.get(name) for name in ("tests", "failures", "skipped")] == ["3", "1", "1"]
    assert suite.find("testcase[@name='b']/failure").get("message").startswith("<b> &")
    report = json.loads((repository.root / "out/r.json").read_text())
    assert (report["version"], report["status"], report["results"][1]["checks"][0]["line"]) == (1, "fail", 1)


def test_an_upgraded_install_is_what_every_file_gets(project):
    asks = "select tap.plan(1); select tap.is((select n from t), 2);"
    files = {
        "probe.control": "default_version = '2'",
        "probe--1.sql": "create table t as select 1 as n;",
        "probe--2.sql": "create table t as select 2 as n;",
        "probe--1--2.sql": "",
        "spec/a.sql": asks,
        "spec/b.sql": "create extension probe;" + asks,
    }
    repository = project(files)
    repository.run("test").expect(0)
    repository.run("test", "--upgrade-from", "1").expect(1, "0 passed, 2 failed", "--upgrade-from 1 --keep")


def test_invoke_and_nox_give_the_same_verdict(project):
    asks = "select tap.plan(1); select tap.is(current_setting('work_mem'), '9MB');"
    files = {
        "pgrig.toml": "majors = [17]\nvariants.roomy.work_mem = '9MB'",
        "tasks.py": TASKS,
        "noxfile.py": "from pgrig.cli.sessions import register\nregister()\n",
        "spec/a.sql": asks,
    }
    repository = project(files)
    repository.run("test", "--only", "a", "-j", "2", "-v", program="invoke").expect(1, "have: 4MB")
    repository.run("test", "-j", "many", program="invoke").expect(2, "-j takes a number")
    repository.run("-s", "test", program="nox").expect(1, "on Postgres 17", "have: 4MB")
    repository.run("-s", "variant(roomy)", program="nox").expect(0, "1 passed")


def test_a_plain_run_imports_nothing_heavy(project):
    command = [sys.executable, "-X", "importtime", "-m", "pgrig", "test"]
    root = project({"spec/a.sql": PASSES, "spec/b.sql": PASSES}).root
    imports = subprocess.run(command, cwd=root, capture_output=True, text=True, check=True).stderr
    assert not {"psycopg", "pglast", "nox", "jinja2", "rattler"} & set(imports.split())


def test_the_wheel_holds_every_file_of_the_package(tmp_path):
    from zipfile import ZipFile

    root = Path(__file__).parents[2]
    subprocess.run(
        [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path], cwd=root, check=True
    )
    packaged = set(ZipFile(next(tmp_path.glob("*.whl"))).namelist())
    files = [path for path in (root / "lib").rglob("*") if path.is_file() and path.suffix != ".pyc"]
    assert {str(path.relative_to(root / "lib")) for path in files} <= packaged


def test_help_names_each_value_and_a_typo_gets_the_nearest_word(project):
    repository = project()
    assert repository.run("--help").expect(0).output.split("\n\n")[2].split()[0] == "test"
    repository.run("test", "--help").expect(0, "--pg MAJOR", "-j, --jobs N", "--upgrade-from VERSION")
    repository.run("check-upgrade", "--help").expect(0, "--from VERSION", "--seed FILE")
    repository.run("check-upgrades").expect(2, "did you mean check-upgrade?")
    repository.run("test", "--failfast").expect(2, "did you mean --fail-fast?")


def test_a_pattern_is_a_whole_file_a_folder_or_a_part(project):
    repository = project(dict.fromkeys(["spec/a.sql", "spec/more/a.sql", "spec/more/spec/a.sql"], ""))

    def listed(pattern):
        return repository.run("test", "--list", pattern).expect(0).output.split()

    assert listed("spec/a.sql") == ["a"]
    assert listed("./spec/more/") == listed("more") == ["more/a", "more/spec/a"]


def test_a_set_up_script_saved_with_other_line_ends_is_loaded_again(project):
    setup = "create function body() returns text return 'a\nb';\n"
    spec = "select tap.plan(1); select tap.is(length(body()), 3);"
    repository = project({"pgrig.toml": "setup = ['set.sql']", "set.sql": setup, "spec/a.sql": spec})
    repository.run("test").expect(0)
    repository.write({"set.sql": setup.replace("\n", "\r\n")}).run("test").expect(1, "have: 4")
