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
    files = seeded("create role keeper;" + TABLE + DUMPED, SEED + "grant keeper to reader;")
    project(files).run("roundtrip").expect(0, "same", never=["empty"])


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
    repository.run(*arguments, env={"PGBIN": ""}).expect(0, "same  pg_upgrade from 16 to 18")
    repository.write({"probe--1.sql": TABLE + "create table handlers(f regproc);"})
    repository.run(*arguments, env={"PGBIN": ""}).expect(1, "pg_upgrade failed", "public.handlers.f")
