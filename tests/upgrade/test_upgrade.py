import json

import pytest

from tests.upgrade.projects import GRANT, LEDGER, released, versions


def test_each_path_gets_its_own_verdict(project):
    role = "create role probe_user;\n"  # fails unless each install has a clean cluster
    repository = project(
        {
            "probe.control": "default_version = '10'\n",
            "probe--10.sql": role + LEDGER + GRANT,
            "probe--9.sql": role + LEDGER,
            "probe--9--10.sql": GRANT,
            "probe--8.sql": role + LEDGER,
            "probe--8--10.sql": "select 1;",
            "probe--7.sql": LEDGER,
            "probe--7--9.sql": "select 1;\nalter table nowhere add x int;\n",
            "probe--6.sql": LEDGER,
            "probe--5.sql": "select no_such_function();",
            "probe--5--9.sql": "select 1;",
            "probe--4.sql": LEDGER,
            "pgrig.toml": '[upgrade]\noldest = "5"\n',
        }
    )
    repository.run("check-upgrade", "--json", "out.json").expect(
        1,
        "table public.ledger: privileges\n    fresh:    owner, PUBLIC (SELECT)\n    upgraded: owner only\n",
        'probe--7--9.sql:2: ERROR: relation "nowhere" does not exist',
        "add probe--6--7.sql",
        "no_such_function",
        "older than 5",
    )
    results = json.loads((repository.root / "out.json").read_text())["results"]
    assert [(it["name"], it["status"], it.get("label")) for it in results] == [
        ("9 -> 10", "pass", "same"),
        ("8 -> 10", "fail", "DRIFT"),
        ("7 -> 10", "fail", "UPGRADE FAILED"),
        ("6 -> 10", "fail", "NO PATH"),
        ("5 -> 10", "skip", "OLD VERSION DOES NOT INSTALL"),
        ("4 -> 10", "skip", None),
    ]
    repository.run("check-upgrade", "--from", "5").expect(2, "no upgrade was checked")
    repository.run("check-upgrade", "--from", "3").expect(2, "'3' is not an older version", "9, 8, 7")


def test_a_fresh_install_that_fails_is_an_error(project):
    project(versions(LEDGER, "select broken();")).run("check-upgrade").expect(2, "probe--2.sql:1")


def test_rows_that_cannot_be_read_are_an_error(project):
    script = "create type mood as enum ('ok'); create table t as select 'ok'::mood; delete from pg_enum;"
    project(versions(script, script)).run("check-upgrade").expect(2, "could not read the database")


def test_without_an_install_script_it_says_so(project):
    project(versions(LEDGER, None, GRANT)).run("check-upgrade").expect(
        0, "NOTHING TO COMPARE", "probe--2.sql"
    )


def test_time_chance_and_new_requirements_are_no_drift(project):
    script = """create table meta(k text, v text, at timestamptz default now());
        insert into meta values ('id', gen_random_uuid()), ('made', now()::timestamp(0));
        create role probe_user password 'hunter2';"""
    files = versions(script, script) | {
        "probe--1.control": "requires = 'cube'",
        "probe--2.control": "requires = 'seg, plpgsql'",
    }
    project(files).run("check-upgrade").expect(
        0, "differ between two fresh installs", "create the extension seg", never=["plpgsql"]
    )


def test_what_was_released_wins(project):
    repository = released(project, "v1", {"probe.control": "default_version = '1'\n", "probe--1.sql": LEDGER})
    repository.write(versions(LEDGER + GRANT, LEDGER + GRANT))
    repository.run("check-upgrade").expect(1, "DRIFT", "probe--1.sql was edited after its release in tag v1")
    repository.write(versions("-- reworded\r\n" + LEDGER.upper(), LEDGER + GRANT, GRANT))
    repository.run("check-upgrade").expect(0, never=["edited"])
    repository.write({"probe.control": "default_version = '1'\n", "probe--1.sql": LEDGER + GRANT})
    repository.run("check-upgrade").expect(1, "DRIFT 1 as released -> 1")


def test_an_edit_to_a_released_upgrade_script_mends_nobody(project):
    repository = released(project, "v2", versions(LEDGER, LEDGER + GRANT))
    repository.write(versions(LEDGER, LEDGER + GRANT, GRANT))
    repository.run("check-upgrade", "--from", "1").expect(
        1, "ledger: privileges", "probe--1--2.sql as released"
    )
    later = {
        "probe.control": "default_version = '3'",
        "probe--3.sql": LEDGER + GRANT,
        "probe--2--3.sql": GRANT,
    }
    repository.write(later).run("check-upgrade", "--from", "1").expect(0, "probe--1--2.sql was edited")


def test_a_tag_needs_no_pgxs(project):
    makefile = "all:\n\tsed s/@V@/1/ probe.control.in >probe.control\n\tcp source.sql probe--1.sql\n"
    old = {"probe.control.in": "default_version = '@V@'\n", "Makefile": makefile, "source.sql": LEDGER}
    repository = released(project, "v1", old).write(versions(None, LEDGER + GRANT))
    repository.run("check-upgrade").expect(1, "ledger: privileges")


def test_a_tag_is_built_by_its_own_make_and_brings_its_own_control_file(project):
    makefile = (
        "EXTENSION = probe\nDATA_built = probe--1.sql\nPGXS := $(shell pg_config --pgxs)\n"
        "DATA = ./probe--1.sql\n"  # listed twice, which fails its `make install`
        "MODULE_big = probe\nHEADERS = source.sql\n"  # PGXS refuses headers once the library is left out
        "include $(PGXS)\n"
        "probe--1.sql: source.sql\n\tcp $< $@\n"
    )
    old = {
        "probe.control": "default_version = '1'\nschema = old\n",
        "Makefile": makefile,
        "source.sql": LEDGER,
    }
    repository = released(project, "release-1", old).write(versions(None, LEDGER))
    before = repository.git("status", "--short")
    repository.run("check-upgrade").expect(1, "extension probe: schema", "upgraded: schema old")
    assert repository.git("status", "--short") == before


def test_the_suite_can_start_from_a_version_that_only_a_tag_has(project):
    repository = released(project, "v1", {"probe.control": "default_version = '1'\n", "probe--1.sql": LEDGER})
    spec = "select tap.plan(1); select tap.lives_ok('table ledger', 'kept'); select * from tap.finish();"
    repository.write(versions(None, "") | {"spec/a.sql": spec}).run("test", "--upgrade-from", "1").expect(0)


def test_a_seed_shows_what_an_upgrade_loses(project):
    table = "create table ledger(i serial);"
    seed = "insert into ledger default values; create view mine as table ledger;" + GRANT
    repository = project(versions(table, table, "drop table ledger cascade;" + table) | {"my seed.sql": seed})
    repository.run("check-upgrade", "--seed", "my seed.sql").expect(
        1,
        "ledger: rows",
        "(i=1)",
        "ledger: privileges",
        "mine: existence",
        "next value",
        "--seed 'my seed.sql'",
    )


def test_an_upgrade_may_restamp_its_own_rows_but_not_a_seeds(project):
    script = """create table own as select now() as at;
        create table ids(id uuid default gen_random_uuid()); create table log(at timestamp default now());
        create table filled(at timestamp default now());"""
    upgrade = """update own set at = now(); update ids set id = default; update log set at = default;
        alter table filled alter at set default now(); update filled set at = default;"""
    old = script.replace("filled(at timestamp default now())", "filled(at timestamp)")
    seed = "".join(f"insert into {table} default values;" for table in ("ids", "log", "filled"))
    repository = project(versions(old, script, upgrade) | {"seed.sql": seed})
    repository.run("check-upgrade", "--seed", "seed.sql").expect(
        1, "such as (id=", "log: rows", never=["own: rows", "filled"]
    )


def test_a_seed_neither_hides_drift_nor_makes_any(project):
    seed = GRANT + "create view mine as select * from ledger;"
    files = versions(LEDGER, "create table ledger(i int, j int);" + GRANT, "alter table ledger add j int;")
    repository = project(files | {"seed.sql": seed, "open.sql": "begin;" + seed})
    repository.run("check-upgrade", "--seed", "seed.sql").expect(
        1, "ledger: privileges", never=["mine", "COMMIT"]
    )
    repository.run("check-upgrade", "--seed", "open.sql").expect(1, "does it lack a COMMIT?")


@pytest.mark.parametrize(
    ("old", "new", "where"), [("", LEDGER, "version 1"), (LEDGER, "", "a fresh install")]
)
def test_a_seed_that_does_not_load_is_an_error(project, old, new, where):
    files = versions(old, new) | {"seed.sql": "\ninsert into ledger values (1);"}
    project(files).run("check-upgrade", "--seed", "seed.sql").expect(2, "seed.sql:2", where)


def test_intended_differences_pass_and_stale_ones_fail(project):
    config = '[[upgrade.intended]]\nobject = "table *.ledger"\nattribute = "privileges"\nreason = "opt in"\n'
    repository = project(versions(LEDGER, LEDGER + GRANT) | {"pgrig.toml": config})
    repository.run("check-upgrade").expect(0, "ledger: privileges (opt in)")
    repository.write({"probe--1--2.sql": GRANT}).run("check-upgrade").expect(1, "STALE", "remove the entry")


def test_nox_has_a_session_for_each_major_and_old_version(project):
    noxfile = "from pgrig.cli.sessions import register\nregister()\n"
    files = versions(LEDGER, LEDGER) | {"noxfile.py": noxfile, "pgrig.toml": "majors = [16, 17]\n"}
    project(files).run("--list", program="nox").expect(
        0, "upgrade(16-from-1)", "upgrade(17-from-1)", never=["from-2"]
    )
