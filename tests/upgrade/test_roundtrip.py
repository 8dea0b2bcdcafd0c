from tests.upgrade.projects import GRANT, LEDGER, library, versions

TABLE = "create table ledger(id serial primary key, memo varchar(9));\n"
DUMPED = (
    "select pg_extension_config_dump('ledger', ''); select pg_extension_config_dump('ledger_id_seq', '');\n"
)
SEED = """insert into ledger(memo) values ('a'), ('a');
create role reader; grant select on ledger to reader;
create table mine(m varchar(9) check (m in ('a', 'b')), ledger int references ledger);
"""


def seeded(script, seed=SEED):
    return {"probe--1.sql": script, "seed.sql": seed, "pgrig.toml": '[upgrade]\nseeds = ["seed.sql"]\n'}


def test_everything_comes_back(project):
    role = "do $$ begin create role keeper; exception when duplicate_object then null; end $$;"
    files = seeded(role + TABLE + DUMPED, SEED + "grant keeper to reader;")
    project(files).run("roundtrip").expect(0, "same", never=["empty", "pg_restore -j"])


def test_roles_come_first_and_the_data_is_still_compared(project):
    files = seeded("create role keeper;" + TABLE)
    files["pgrig.toml"] += 'after = ["use.sql"]'
    project(files | {"use.sql": "select 1 / count(*) from ledger;"}).run("roundtrip").expect(
        1, "probe--1.sql:1  role keeper: restore", "ledger: rows", "use.sql:1: ERROR: division by zero"
    )


def test_foreign_keys_between_dumped_tables_get_a_notice(project):
    script = TABLE + DUMPED + "create table line(l int references ledger);"
    files = {"probe--1.sql": script + "select pg_extension_config_dump('line', '');"}
    project(files).run("roundtrip").expect(0, "pg_restore -j", "public.line to public.ledger")


def test_a_type_must_print_all_that_it_stores(project):
    script = """create type angle;
        create function angle_in(cstring) returns angle language internal immutable strict as 'float8in';
        create function angle_out(angle) returns cstring language c immutable strict as '$libdir/probe';
        create type angle (input = angle_in, output = angle_out, like = float8);"""
    seed = "create table sky as select '0.5'::angle short, '0.1234'::angle long, '{0.1234}'::angle[] many;"
    files = seeded(script, seed) | library(
        angle_out='PG_RETURN_CSTRING(psprintf("%.2f", PG_GETARG_FLOAT8(0)))'
    )
    project(files).run("roundtrip").expect(1, "sky: stored values of long", "of many", never=["short"])


def test_a_grant_in_an_upgrade_script_hides_users_grants_until_it_is_cured(project):
    files = versions(LEDGER, LEDGER + GRANT, GRANT) | {
        "s.sql": "create role app; grant insert on ledger to app;"
    }
    repository, arguments = project(files), ("roundtrip", "--from", "1", "--seed", "s.sql")
    said = repository.run(*arguments).expect(1, "ledger: privileges", "app (INSERT)", "roundtrip --from 1")
    (cure,) = (line for line in said.output.splitlines() if "delete from" in line)
    repository.write({"probe--1--2.sql": GRANT + cure}).run(*arguments).expect(0, "after an update from 1")


def test_the_missing_calls_are_named(project):
    calls = [f"pg_extension_config_dump('public.{name}', '')" for name in ("ledger", "ledger_id_seq")]
    project(seeded(TABLE)).run("roundtrip").expect(1, "2 rows, 2 only here", *calls)


def test_a_restore_error_fails(project):
    script = TABLE + DUMPED + "insert into ledger(memo) values ('installed');"
    project(seeded(script)).run("roundtrip").expect(1, "the restore failed", "duplicate key")


def test_times_that_users_wrote_must_come_back(project):
    script = """create table made as select now(); create table log(at timestamptz);
        create function stamp() returns trigger language plpgsql as 'begin new.at = now(); return new; end';
        create trigger stamp before insert on log for each row execute function stamp();
        select pg_extension_config_dump('log', '');"""
    files = seeded(script, "insert into log default values;")
    files["pgrig.toml"] = '[upgrade]\nroundtrip-seeds = ["seed.sql"]\n'
    project(files).run("roundtrip").expect(1, "log: rows", never=["made"])


def test_it_says_when_every_table_was_empty(project):
    project({"probe--1.sql": TABLE}).run("roundtrip").expect(0, "every table was empty")


def test_pg_upgrade(project):
    script = TABLE + "create view recent as select id from ledger; grant all on ledger to public;"
    repository = project(seeded(script))
    arguments = ("roundtrip", "--pg", "16", "--to-pg", "18")
    repository.write(
        {"pgrig.toml": seeded("")["pgrig.toml"] + 'after = ["use.sql"]', "use.sql": "table gone;"}
    )
    repository.run(*arguments, env={"PGBIN": ""}).expect(
        1, "pg_upgrade from 16 to 18", "use.sql:1", never=["before:"]
    )
    repository.write({"probe--1.sql": TABLE + "create table handlers(f regproc);"})
    repository.run(*arguments, env={"PGBIN": ""}).expect(1, "pg_upgrade failed", "public.handlers.f")


def test_pg_upgrade_finds_builds_that_suit_each_other(project):
    project(seeded(TABLE)).run("roundtrip", "--pg", "15", "--to-pg", "18", env={"PGBIN": ""}).expect(
        0, "same  pg_upgrade from 15 to 18"
    )
