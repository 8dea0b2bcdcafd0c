"""Supabase's migrations as the subject, on the platform that pgrig supplies."""

from pathlib import Path

import pytest

from pgrig.postgres.database import Database
from tests.conftest import Repository
from tests.supabase.projects import ALICE, AS_ALICE, FIRST, LATER, NOTES, pgtap


def test_a_later_migration_that_opens_a_policy_fails_its_test(notes):
    it = notes()
    it.run("test").expect(0, "supabase/tests/notes.test")
    it.write({LATER: "alter policy mine on notes using (true)"}).run("test").expect(1, "only her own")


def test_files_are_chosen_and_ordered_as_supabase_does(notes):
    def log(word):
        return f"insert into log (word) values ('{word}');\r\n"

    order = "roles, 10, 9, z, a, b"
    it = notes(
        {
            "supabase/config.toml": '\ufeff[db.seed]\r\nsql_paths = ["./seed.sql", "seeds/z.sql", '
            '"./seeds/*.sql", "absent.sql"]\r\n[studio]\r\nkey = "env(KEY)"\r\n',
            "supabase/roles.sql": "create role clerk; create table log (n serial, word text);" + log("roles"),
            "supabase/migrations/10_a.sql": "\ufeff" + log(10) + "grant select on log to clerk",
            "supabase/migrations/9_b.sql": log(9) + "select set_config('search_path', '', false);",
            "supabase/migrations/91_empty.sql": "-- nothing yet\n",
            "supabase/migrations/draft.sql": log("draft"),
            "supabase/migrations/92_loud.SQL": log("loud"),
            "supabase/migrations/old/1_old.sql": log("old"),
            **{f"supabase/seeds/{word}.sql": log(word) for word in "abz"},
            "supabase/tests/a/b/order.pg": pgtap(
                f"select is(string_agg(word, ', ' order by n), '{order}') from log"
            ),
        }
    )
    it.run("test").expect(0, "a/b/order", "draft.sql", "92_loud.SQL", "migrations/old", "DIGITS_NAME.sql")
    it.write({"supabase/config.toml": "[db.seed]\nenabled = false\n"})
    it.run("test", "notes").expect(1, "only her own")
    it.write({"supabase/migrations/9_c.sql": ""}).run("test").expect(2, "9_c.sql", "version of 9_b.sql")
    it.write({"supabase/config.toml": "\n[db.seed]\nsql_paths = 1\n"}).run("test").expect(2, "config.toml:3")


@pytest.mark.parametrize(
    ("text", "line", "says"),
    [
        ("select 'é€';\n\nselect\n  nope;", 4, 'column "nope" does not exist'),
        (
            "create function f() returns int begin atomic\nselect 1; end;\n\nselect 1 / 0;\nselect",
            4,
            "by zero",
        ),
        ("select 1;\n\\i other.sql\n", 2, "no backslash command"),
        (
            "create type t as enum ('a'); commit;\nalter type t add value 'b';\nselect 'b'::t;",
            3,
            "unsafe use",
        ),
        ("select 1;\ncreate index concurrently on notes (body);", 2, "a file of its own"),
        ("create index concurrently on notes (body);\n\nselect 1 / 0;", 3, "by zero"),
        ("drop policy if exists p\n on auth.users;\nalter table auth.users add age int;", 3, "no superuser"),
        ("reset session authorization;\ncreate table auth.t ();", 2, "no superuser"),
        ("begin; select 1;", None, "never ends it"),
        ("select 1;\ninsert into storage.buckets values ('a');", 2, "does not supply Supabase's Storage"),
        ("create extension pg_cron;", 1, "Of Supabase's extensions"),
        ("select 1".encode("utf-16"), 1, "not UTF-8"),
    ],
)
def test_an_error_has_its_file_and_line(notes, text, line, says):
    notes({LATER: text}).run("test").expect(2, f"{LATER}:{line}: " if line else f"{LATER}: ", says)


def test_a_migration_that_never_ends_is_stopped(notes):
    endless = "do $$ begin loop raise notice 'more'; perform pg_sleep(0.1); end loop; end $$"
    notes({LATER: endless, "pgrig.toml": "timeout = 2"}).run("test").expect(2, LATER, "after 2 s")


PULLED = """
set statement_timeout = 0;
select pg_catalog.set_config('search_path', '', false);
create extension if not exists "pg_graphql" with schema "graphql";
create extension if not exists "supabase_vault" with schema "vault";
create extension if not exists "pg_stat_statements" with schema "extensions";
create extension if not exists "uuid-ossp" with schema "extensions";
create extension moddatetime with schema extensions;
alter default privileges revoke execute on functions from public;
create extension pgtap with schema extensions;
comment on extension pgcrypto is 'hashes';
comment on schema "public" is 'standard public schema';
alter table "public"."notes" owner to "postgres";
alter publication "supabase_realtime" owner to "postgres";
alter publication "supabase_realtime" add table only "public"."notes";
create function public.signed_up() returns trigger language plpgsql as 'begin return new; end';
create trigger signed_up after insert on auth.users for each row execute function public.signed_up();
drop trigger signed_up on auth.users;
create function public.on_ddl() returns event_trigger language plpgsql as 'begin end';
create event trigger on_ddl on ddl_command_end execute function public.on_ddl();
create table public.after_that ();
create user prisma bypassrls;
alter role authenticator set pgrst.db_pre_request = 'public.check';
grant usage on schema public to supabase_auth_admin;
set session_replication_role = replica;
alter database postgres set timezone = 'Asia/Tokyo';
reset all;
"""


def test_the_platform_takes_a_pulled_schema_and_tests_run_as_postgres(notes):
    checks = pgtap(
        "select is(current_user, 'postgres')",
        "select isnt_superuser('postgres')",
        "select is(current_setting('timezone'), 'Asia/Tokyo')",
        "select hasnt_function('pgrig_as_superuser')",
        "select table_owner_is('after_that', 'postgres')",
        "select is(extnamespace::regnamespace::text, 'extensions') from pg_extension where extname = 'pgtap'",
        "select is(count(*), 2::bigint, 'postgres bypasses row security') from auth.users",
        "select lives_ok($$select crypt(uuid_generate_v4()::text, gen_salt('md5'))$$)",
        "select is(auth.uid(), null)",
        "set local role service_role",
        "select is(count(*), 2::bigint) from notes",
        "set local role anon",
        "select is_empty('select from notes')",
        "select throws_ok('select from auth.users', '42501')",
        AS_ALICE,
        f"select is(auth.jwt() ->> 'sub', '{ALICE}')",
        "set local request.jwt.claim.role = 'older'",
        "select is(auth.role(), 'older')",
    )
    it = notes({LATER: PULLED, "supabase/tests/platform.sql": checks})
    it.run("test", "-j1").expect(0)
    it.write({"supabase/tests/vault.sql": pgtap("select vault.create_secret('a')")})
    it.write({"supabase/config.toml": "[api]\nauto_expose_new_tables = false\n[db]\nmajor_version = 17\n"})
    it.run("test").expect(1, "Postgres 17", "permission denied for table notes", "supply Supabase's Vault")


def test_what_is_absent_can_be_supplied(notes):
    page = (Path(__file__).parents[2] / "docs/how-to/supabase.md").read_text()
    it = notes(
        {
            LATER: "create policy p on storage.objects using ((storage.foldername(name))[1] = 'a')",
            "storage.sql": page.partition("```sql")[2].partition("```")[0],
            "helpers/greet.control": "default_version = 0.0.1\n",
            "helpers/greet--0.0.1.sql": "create function hello() returns text return 'hi';",
            "supabase/tests/b.sql": pgtap('create extension "acme-greet"', "select is(hello(), 'hi')"),
            "pgrig.toml": 'before-install = ["storage.sql"]\nrequires.acme-greet.path = "helpers"\n',
        }
    )
    it.run("test").expect(0, "tests/b")


def test_a_set_up_file_serves_the_tests_after_it(notes):
    set_up = "create function one() returns int language sql as 'select 1';\n"
    it = notes(
        {
            "supabase/tests/000-setup.sql": "create extension if not exists pgtap with schema extensions;\n"
            + set_up
            + pgtap("select pass()"),
            "supabase/tests/db/uses.sql": pgtap("\\i shared/two.sql\nselect is(one() + 1, two())"),
            "supabase/tests/shared/two.sql": "create function two() returns int language sql as 'select 2';",
        }
    )
    it.run("test", "--changed").expect(0, "000-setup", never=["shared/two"])
    it.write({"supabase/tests/000-setup.sql": set_up.replace("1", "1 / 0") + "select one();"})
    it.run("test", "--changed", "uses").expect(1, "000-setup runs before it, and failed")


@pytest.mark.parametrize("ending", ["end", "commit and chain", "select 'commit' \\gexec\nselect"])
def test_a_commit_within_a_file_reaches_the_tests_after_it(notes, ending):
    opens = pgtap("select pass()", "alter policy mine on notes using (true)", ending)
    notes({"supabase/tests/a.sql": opens}).run("test", "notes.test").expect(1, "only her own")


def test_files_that_never_roll_back_share_a_database_in_order(notes):
    step = "select plan(1); insert into notes default values; select is(count(*)::int, {}) from notes;"
    notes({f"supabase/tests/z{n}.sql": step.format(3 + n) for n in range(6)}).run("test").expect(0, "z5")


def test_a_project_in_a_subfolder(tmp_path):
    it = Repository(tmp_path).write({f"apps/web/{name}": text for name, text in NOTES.items()})
    it.git("init")
    it.run("test", "--list").expect(0, "apps/web/supabase/tests/notes.test")
    it.write({"apps/shop/" + FIRST: "select 1 / 0"})
    it.run("test").expect(2, "several Supabase projects", 'migrations = "apps/shop/supabase/migrations"')
    Repository(tmp_path / "apps/web/supabase/tests").run("test").expect(0, "notes.test")
    it.write({"pgrig.toml": 'migrations = "apps/web/supabase/migrations"'}).run("test").expect(0)
    it.write({"pgrig.toml": 'migrations = "apps/web"'}).run("test").expect(2, "not a folder such as")


def test_an_extension_asks_for_the_platform_with_one_line(project):
    script = "create function me() returns uuid language sql as 'select auth.uid()';"
    it = project(
        {
            "probe.control": "default_version = '2'\n",
            "probe--1.sql": script,
            "probe--1--2.sql": "",
            FIRST: "select 1 / 0",
            "test/me.sql": pgtap(AS_ALICE, f"select is(me(), '{ALICE}')"),
            "test/sql/golden.sql": "create extension probe;\n",
            "test/expected/golden.out": "create extension probe;\n",
        }
    )
    it.run("test").expect(1, '"authenticated" does not exist')
    it.write({"pgrig.toml": 'platform = "supabase"'})
    it.run("test").expect(0, "test/me", "golden")
    it.run("check-upgrade").expect(0)


def test_the_other_tasks_work_or_say_why_not(notes, cluster):
    test = """def test_it(pgrig_database):
    assert pgrig_database.query("select current_user, count(*) from notes") == "postgres|2"
"""
    it = notes({"test_it.py": test})
    it.run("init").expect(0)
    it.run("test", "signed_in").expect(0, "1 passed")
    it.run("verify", "--security").expect(0)
    it.run("test", "--external", env=dict(Database.of(cluster).variables)).expect(2, "leave out --external")
    it.run("doctor").expect(0, "1 migration and 1 seed")
    it.run("-q", "-p", "no:cacheprovider", program="pytest").expect(0, "1 passed")
    for task in (["check-upgrade"], ["roundtrip"], ["bump", "2"], ["sync-upgrade"], ["test", "--tle"]):
        it.run(*task).expect(2, "the project is the migrations in supabase/migrations")
