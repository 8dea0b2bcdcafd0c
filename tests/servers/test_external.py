import pytest

from pgrig.extension.build import Builder
from pgrig.postgres.installation import locate_postgres
from pgrig.project import Project
from pgrig.servers.template import new_cluster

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
    database = cluster.database()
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
        env = dict(cluster.database().variables)
        repository.run("test", "--external", env=env).expect(0, never=["plain SQL"])
        repository.write({"probe--1.sql": "create function double_it(int) returns int return 5;"})
        repository.run("test", "--external", env=env).expect(1, "differs from this tree's", "have: 5")


def test_a_setting_that_it_cannot_give_is_an_error(repository, cluster):
    repository.write({"pgrig.toml": "settings.max_locks_per_transaction = 999"})
    run = repository.run("test", "--external", env=dict(cluster.database().variables))
    run.expect(2, "max_locks_per_transaction = '64'")


def test_commands_never_reach_the_database_of_a_service(project, cluster, tmp_path):
    (tmp_path / "services").write_text(f"[s]\nhost={cluster.socket}\nuser=postgres\ndbname=pgrig\n")
    repository = project({"pgrig.toml": "commands.a.run = \"psql -Xc 'create table t()'\""})
    env = {"PGSERVICE": "s", "PGSERVICEFILE": str(tmp_path / "services")}
    repository.run("test", "--external", env=env).expect(0)
    assert cluster.database().query("select to_regclass('t')") == ""
