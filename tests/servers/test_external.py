import re
import time

import pytest

from pgrig.extension.build import Build
from pgrig.extension.builder import Builder
from pgrig.postgres import psql
from pgrig.postgres.database import Database
from pgrig.postgres.installation import locate_postgres
from pgrig.project import Project
from pgrig.scratch import Scratch
from pgrig.servers.external import external_installation
from tests.clusters import new_cluster

SPEC = "create table t(); select tap.plan(1); select tap.is(double_it(2), 4);"
STATE = (
    "select array(select datname from pg_database order by 1), array(select rolname from pg_roles order by 1)"
)


@pytest.fixture
def repository(project):
    config = 'roles = ["theirs", "ours"]\n[settings]\nsearch_path = "public, extra"'
    shown = (
        "select tap.plan(1); select tap.is(current_setting('search_path'), 'public, extra'); set role ours;"
    )
    return project({"pgrig.toml": config, "spec/a.sql": SPEC, "spec/b.sql": SPEC, "spec/c.sql": shown})


def test_it_removes_exactly_what_it_made(repository, cluster):
    database = Database.of(cluster)
    database.query("create role theirs", "create database pgrig_0123456789ab_1")
    before = database.query(STATE)
    database.query(
        "create database pgrig_0123456789ab_2",
        "comment on database pgrig_0123456789ab_2 is 'made by pgrig test --external'",
    )
    run = repository.run("test", "--external", env=dict(database.variables))
    run.expect(0, "3 passed", "are shared", "as plain SQL")
    assert database.query(STATE) == before


def test_it_never_tests_a_stale_installation(repository):
    with new_cluster(Builder(Project.at(repository.root), locate_postgres()).bare()) as cluster:
        env = dict(Database.of(cluster).variables)
        repository.run("test", "--external", env=env).expect(0, never=["plain SQL"])
        repository.write({"probe--1.sql": "create function double_it(int) returns int return 5;"})
        repository.run("test", "--external", env=env).expect(1, "differs from this tree's", "have: 5")


def test_a_setting_that_it_cannot_give_is_an_error(repository, cluster):
    repository.write({"pgrig.toml": "settings.max_locks_per_transaction = 999"})
    run = repository.run("test", "--external", env=dict(Database.of(cluster).variables))
    run.expect(2, "max_locks_per_transaction = '64'")


def test_commands_never_reach_the_database_of_a_service(project, cluster, tmp_path):
    (tmp_path / "services").write_text(f"[s]\nhost={cluster.socket}\nuser=postgres\ndbname=pgrig\n")
    repository = project({"pgrig.toml": "commands.a.run = \"psql -Xc 'create table t()'\""})
    env = {"PGSERVICE": "s", "PGSERVICEFILE": str(tmp_path / "services")}
    repository.run("test", "--external", env=env).expect(0)
    assert Database.of(cluster).query("select to_regclass('t')") == ""


def passing(*conditions):
    return f"select tap.plan({len(conditions)});" + "".join(f"select tap.ok({it});" for it in conditions)


def test_plain_sql_gets_the_names_that_postgres_would_put_in(project):
    script = """\\echo not sent
        create function names() returns text return '@extschema@ @extowner@ @extschema:citext@ é';
        create table made as select current_setting('search_path') as path;
        alter table made owner to @extowner@;""".encode("latin-1")
    repository = project(
        {
            "probe.control": "default_version = '1'\nschema = odd\nrequires = citext\nencoding = latin1",
            "probe--1.sql": script + b"\n-- long" * 5000,
            "spec/a.sql": "select tap.plan(1); select tap.fail(odd.names() || ' | ' || path) from odd.made;",
        }
    )
    native = repository.run("test").expect(1, "odd postgres").output
    with new_cluster(Build("empty", locate_postgres(), repository.root, {})) as cluster:
        run = repository.run("test", "--external", env=dict(Database.of(cluster).variables))
        run.expect(1, "as plain SQL", re.search(r"odd postgres .* \| .*", native)[0])


@pytest.mark.parametrize("script", ["create table t(); commit;", "\\set a b\n", "\ufeffselect 1;"])
def test_plain_sql_refuses_what_postgres_refuses(project, cluster, script):
    repository = project({"probe--1.sql": script, "spec/a.sql": passing("true")})
    repository.run("test", "--external", env=dict(Database.of(cluster).variables)).expect(2, "probe--1.sql")


def test_a_script_that_only_the_server_has_is_never_run(project):
    files = {"probe.control": "default_version = '2'", "spec/a.sql": passing("answer() = 42")}
    files |= {"probe--1.sql": "", "probe--1--2.sql": "create function answer() returns int return 7;"}
    repository = project(files)
    build = Builder(Project.at(repository.root), locate_postgres()).bare()
    leftover = {"share/extension/probe--2.sql": b"create function answer() returns int return 42;"}
    with new_cluster(build.with_files(leftover)) as cluster:
        env = dict(Database.of(cluster).variables)
        repository.run("test", "--external", env=env).expect(2, "probe--2.sql, which this tree lacks")
        repository.write({"probe--1.sql": "-- edited, so that it is loaded as plain SQL"})
        hidden = "drop function answer; do $$ begin execute 'create ' || 'extension probe'; end $$;"
        repository.write({"spec/a.sql": hidden + passing("answer() = 42")})
        repository.run("test", "--external", env=env).expect(2, "the server's own probe")


def test_roles_of_the_install_go_and_one_made_meanwhile_stays(project, cluster):
    script = """
        do $$ begin create role from_block; exception when division_by_zero then null; end $$;
        create role from_script;
        select pg_advisory_lock(1);
        do $$ begin
          while not exists (select from pg_stat_activity where application_name = 'done') loop
            perform pg_sleep(0.01), pg_stat_clear_snapshot();
          end loop;
        end $$;"""
    files = {"probe--1.sql": script, "spec/a.sql": passing("to_regrole('from_script') is not null")}
    files |= {"pgrig.toml": "setup = ['s.sql']\ntimeout = 30\ncommands.other.run = 'true'"}
    repository = project(files | {"s.sql": 'create role "From Setup";'})
    database = Database.of(cluster)
    child = repository.start("test", "--external", env=dict(database.variables))
    while child.poll() is None and not database.query("select 1 from pg_locks where locktype = 'advisory'"):
        time.sleep(0.01)
    database.query("create role bystander")
    with database.connect(application_name="done"):
        output = child.communicate()[0]
    assert child.returncode == 0 and "2 passed" in output, output
    assert database.query("select rolname from pg_roles where oid > 16383") == "bystander"


def test_a_server_in_another_language(project, tmp_path, monkeypatch):
    with Scratch(on_disk=True) as scratch:
        # gettext goes by the locale's name alone.
        (scratch.path / "ru_RU.UTF-8").symlink_to("/usr/lib/locale/C.utf8")
        monkeypatch.setenv("LOCPATH", str(scratch.path))
        with new_cluster(Build("empty", locate_postgres(), tmp_path, {})) as cluster:
            database = Database.of(cluster)
            said = psql.run(database, "-c", "set lc_messages = 'ru_RU.UTF-8'", "-c", "select 1 / 0").messages
            if "ОШИБКА" not in str([*said.errors, *said.notices]):
                pytest.skip("this Postgres or this machine has no Russian")
            database.query(
                "create role plain login createdb", "alter role all set lc_messages = 'ru_RU.UTF-8'"
            )
            noisy = "do $$ begin raise notice 'a' using errcode = '22012'; raise warning 'b'; end $$;"
            files = {
                "spec/noisy.sql": noisy + passing("true"),
                "spec/known.sql": "-- known-failing: SQLSTATE 22012\nselect 1 / 0;",
                "spec/unprinted.sql": "do $$ begin perform tap.fail('x'); end $$;" + passing("true"),
                "spec/error.sql": "\\set ON_ERROR_STOP off\n" + noisy.replace("notice", "") + passing("true"),
            }
            for user in ("postgres", "plain"):
                run = project(files).run("test", "--external", env={**database.variables, "PGUSER": user})
                run.expect(1, "ok    noisy", "XFAIL known", "never printed: not ok - x", "FAIL  error")


def test_the_server_says_which_extensions_there_are(project, monkeypatch):
    with new_cluster(Builder(Project.at(project().root), locate_postgres()).bare()) as cluster:
        for name, value in Database.of(cluster).variables.items():
            monkeypatch.setenv(name, value)
        assert external_installation(None).has_extension("probe")
    assert not locate_postgres().has_extension("probe")


def test_a_requirement_that_only_the_server_has_is_enough(project):
    control = "default_version = '1'\nrequires = probe"
    files = {"user.control": control, "user--1.sql": "", "spec/a.sql": SPEC}
    with new_cluster(Builder(Project.at(project().root), locate_postgres()).bare()) as cluster:
        project(files, "user").run("test", "--external", env=dict(Database.of(cluster).variables)).expect(0)
