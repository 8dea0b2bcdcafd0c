"""The `verify` command: its exit statuses, its evidence, and what it keeps to itself."""

import json
from pathlib import Path
from urllib.parse import quote

import pytest

EARLIER_PASS = '{"schemaVersion": 1, "tool": "pgrig", "status": "PASS", "checks": []}'
CATALOG = {"tables": [{"name": "pg_catalog.pg_class"}]}
MAINTAIN = {
    "privileges": [{"role": "boss", "object": "pg_catalog.pg_am", "privilege": "MAINTAIN", "allowed": True}]
}


def verify(repository, url, *more, env=None):
    run = repository.run(
        "verify", "--output", "out/evidence.json", *more, env={"DATABASE_URL": url, **(env or {})}
    )
    return run, json.loads((repository.root / "out/evidence.json").read_text())


def test_it_migrates_and_the_evidence_follows_each_verdict(contract, server):
    psql = server.cluster.installation.program("psql")
    repository = contract(
        {"tables": [{"name": "public.made"}]}, migration={"command": f"{psql} -c 'create table made ()'"}
    )
    run, evidence = verify(repository, server.url(), "--skip-migration")
    run.expect(1, "table public.made", "it does not exist")
    assert (evidence["status"], evidence["checks"][0]["status"]) == ("FAIL", "FAIL")

    run, evidence = verify(repository, server.url(schema="public"))
    run.expect(0, "1 assertion")
    assert evidence == {
        "schemaVersion": 1,
        "tool": "pgrig",
        "status": "PASS",
        "database": {
            "name": "postgres",
            "user": "boss",
            "serverVersion": server.sql("show server_version")[0][0],
        },
        "checks": [{"kind": "table", "target": "public.made", "status": "PASS"}],
    }

    run, evidence = verify(repository, server.url())
    run.expect(2, "the migration failed: exit status 1", "already exists")
    assert evidence["status"] == "ERROR"


def test_the_migration_may_create_the_database(contract, server):
    createdb = server.cluster.installation.program("createdb")
    verify(contract(CATALOG, migration={"command": [str(createdb)]}), server.url("later"))[0].expect(0)


@pytest.mark.parametrize(
    ("url", "more", "message"),
    [
        ("", (), "DATABASE_URL is not set"),
        ("mysql://u:hunter2@127.0.0.1/x", (), "not hold a valid"),
        ("postgresql://u:hunter2%zz@127.0.0.1/x", (), "not hold a valid"),
        ("postgresql://u:a@hunter2@127.0.0.1/x", (), "percent-encode"),
        ("postgresql://u:hunter2/a@127.0.0.1/x", (), "percent-encode"),
        ("", ("--config", "absent.json"), "absent.json"),
        ("", ("--pg", "x"), "--pg takes"),
    ],
)
def test_an_error_replaces_an_earlier_pass(contract, url, more, message):
    repository = contract(CATALOG).write({"out/evidence.json": EARLIER_PASS})
    run, evidence = verify(repository, url, *more)
    run.expect(2, message, never=["hunter2"])
    assert evidence["status"] == "ERROR" and message in evidence["error"]


def test_a_killed_run_leaves_no_pass(contract, server):
    repository = contract(CATALOG, migration={"command": "echo begun; sleep 60"})
    repository.write({"e.json": EARLIER_PASS})
    with repository.start("verify", "--output", "e.json", env={"DATABASE_URL": server.url()}) as child:
        assert "begun" in child.stdout.readline()
        child.kill()
    assert json.loads((repository.root / "e.json").read_text())["status"] == "ERROR"


def test_the_evidence_never_replaces_the_contract(contract):
    repository = contract(CATALOG)
    repository.run("verify", "--output", "./contract.json").expect(2, "would replace this")
    assert "pg_class" in (repository.root / "contract.json").read_text()


@pytest.mark.parametrize(("major", "status"), [(16, 2), (17, 0)])
def test_maintain_is_refused_before_the_migration_where_it_does_not_exist(contract, listening, major, status):
    repository = contract(MAINTAIN, migration={"command": "touch migrated"})
    with listening(major) as server:
        verify(repository, server.url())[0].expect(status, *(["MAINTAIN"] if status else []))
    assert (repository.root / "migrated").exists() == (not status)


LEAK = """
import json, os, sys
for text in (os.environ.get("DATABASE_URL", ""), os.environ["PGPASSWORD"]):
    print("leak", text, json.dumps(text), repr(text))
    print("leak", text, file=sys.stderr)
sys.exit(int(sys.argv[1]))
"""


def assert_no_canary(server, repository, output):
    artifacts = {path: path.read_text() for path in (repository.root / "out").rglob("*") if path.is_file()}
    assert len(artifacts) > 5
    for name, text in {**artifacts, "the output": output}.items():
        assert "Tw33t" not in text and f"@127.0.0.1:{server.port}" not in text, name
    assert (
        "leak [redacted]" in output
        and "leak [redacted]" in artifacts[repository.root / "out/report/output.log"]
    )


@pytest.mark.parametrize("status", [0, 1])
def test_no_artifact_of_verify_holds_the_canary(contract, server, status):
    probe = {"role": "boss", "sql": "select current_setting('app.secret')::int", "allowed": True}
    repository = contract({"probes": [probe]}, migration={"command": f"python leak.py {status}"})
    server.sql(f"alter role boss set app.secret = $${server.password}$$")
    run, _ = verify(repository.write({"leak.py": LEAK}), server.url(), "--report", "out/report")
    assert_no_canary(server, repository, run.expect(1 + status).output)


def test_no_artifact_of_an_external_run_holds_the_canary(project, server):
    repository = project(
        {
            "leak.py": LEAK,
            "pgrig.toml": """
                commands.leaks.run = "python leak.py 1"
                services.leaky = { command = "python leak.py 0; sleep 60", ready.command = "sleep 0.2" }
            """,
            "spec/leak.sql": "\\getenv it PGPASSWORD\nselect tap.plan(1); select tap.is(:'it'::text, '');",
        }
    )
    env = {"PGHOST": "127.0.0.1", "PGPORT": str(server.port), "PGUSER": "boss", "PGPASSWORD": server.password}
    reports = ["--report", "out/report", "--json", "out/r.json", "--junit", "out/r.xml"]
    run = repository.run("test", "--external", *reports, env=env).expect(1, "have: [redacted]")
    assert_no_canary(server, repository, run.output)


def test_a_password_from_a_file_is_hidden_too(project, server):
    repository = project(
        {"pgrig.toml": 'commands.leaks.run = "cat pgpass; exit 1"', "pgpass": f"*:*:*:*:{server.password}\n"}
    )
    (repository.root / "pgpass").chmod(0o600)
    env = {"PGHOST": "127.0.0.1", "PGPORT": str(server.port), "PGUSER": "boss"}
    env["PGPASSFILE"] = str(repository.root / "pgpass")
    repository.run("test", "--external", env=env).expect(1, "*:[redacted]", never=["Tw33t"])


@pytest.mark.skipif(not Path("/proc/self/cmdline").exists(), reason="needs /proc")
def test_no_process_argument_holds_the_url(contract, server):
    repository = contract(
        CATALOG, migration={"command": "cat /proc/$$/cmdline /proc/$PPID/cmdline > arguments"}
    )
    verify(repository, server.url())[0].expect(0)
    arguments = (repository.root / "arguments").read_text()
    assert "verify" in arguments and quote(server.password, safe="") not in arguments


def test_a_url_in_the_place_of_a_variable_is_not_echoed(contract):
    repository = contract(CATALOG, database={"urlEnv": "host=x password = hunter2"})
    repository.run("verify").expect(2, "name of an environment variable", never=["hunter2"])


def test_without_a_database_it_checks_a_throwaway_install(project):
    repository = project({"contract.toml": 'verify.security.public-execute = ["public.double_it"]'})
    repository.run("verify", "-v").expect(0, "ok  security PUBLIC can write no table")
    repository.write({"contract.toml": "verify.security = {}"})
    repository.run("verify").expect(1, "public.double_it(integer): revoke EXECUTE")


def test_the_security_flag_spares_harmless_and_listed_functions_and_tries_planted_objects(project):
    definer = "returns int language sql security definer set search_path = pg_catalog, pg_temp as 'select 1';"
    repository = project(
        {
            "probe.control": "default_version = '1'\nschema = probe\n",
            "probe--1.sql": f"""create function harmless() returns int language sql as 'select 1';
                create function listed() {definer} create function unlisted() {definer}
                select format('%s', 1);""",
            "spec/rights.contract.toml": 'verify.security.public-execute = ["probe.listed"]',
        }
    )
    repository.run("verify", "--security").expect(
        1, "probe.unlisted(): revoke", "probe--1.sql:3: format(", never=["harmless", "probe.listed"]
    )


def test_a_contract_is_a_case_that_never_leaves_its_lent_database(project, server):
    repository = project(
        {
            "spec/good.contract.toml": """
                database.url-env = "APP_URL"
                migration.command = 'psql "$APP_URL" -c "create table lent ()"'
                verify.tables = [{ name = "public.lent" }]
            """,
            "spec/bad.contract.json": '{"verify": {"functions": [{"name": "public.double_it(text)"}]}}',
        }
    )
    run = repository.run("test", env={"APP_URL": server.url()})
    run.expect(1, "ok    good.contract", "FAIL  bad.contract", "only public.double_it(integer)")
    assert server.sql("select to_regclass('lent')") == [(None,)]


def test_help_explains_each_option(project):
    project().run("verify", "--help").expect(0, "Check the database as it is", "--report")
