"""Each kind of assertion holds on a database that meets it, and fails when the database changes under it."""

from functools import partial
from pathlib import Path

import pytest

from pgrig.contracts.assertions import Contract, load
from pgrig.contracts.verification import Verification
from pgrig.errors import PgrigError

RESET = """
drop schema if exists public, "Odd.One" cascade;
create schema public;
grant usage on schema public to public;
"""
SCHEMA = """
create domain code as varchar(5);
create table teams (id int8 primary key);
create table members (
    id uuid primary key, team int8 constraint on_team references teams, active boolean not null,
    tier varchar(10) constraint known check (tier <> ''), badge code, "joinedAt" timestamptz);
create index current on members (team) where active and tier in ('gold', 'silver');
create index late on members (tier) where tier collate "C" > 'm';
create unique index one_badge on members (badge);
alter table members owner to keeper;
grant select on members to reader;
alter table members enable row level security;
create policy own on members for select to reader
    using (tier = current_setting('app.tier', true) and team in (select 1));
insert into teams values (1);
insert into members values (gen_random_uuid(), 1, true, 'gold'), (gen_random_uuid(), 1, true, 'tin');
create schema "Odd.One";
create table "Odd.One"."100% ""Sure\""" ("A b" int[]);
create sequence tickets;
create function promote(int8, varchar) returns int language sql security definer
    set search_path = pg_catalog, pg_temp return 1;
revoke all on function promote from public;
create function hello() returns int return 1;
"""
CONTRACT = '''
[verify]
constraints = [
    { table = "public.members", name = "members_pkey", type = "PRIMARY KEY" },
    { table = "public.members", name = "known", type = "check" },
    { table = "public.members", name = "on_team", type = "FOREIGN KEY" },
    { table = "public.teams", name = "gone", exists = false },
]
indexes = [
    { table = "public.members", name = "current", predicate = "ACTIVE and tier in ('gold','silver')" },
    { table = "public.members", name = "late", predicate = """tier collate "C" > 'm'""" },
    { table = "public.members", name = "one_badge", unique = true, primary = false, predicate = false },
]
functions = [
    { name = "public.promote(bigint, varchar)", securityDefiner = true, search_path = "pg_catalog,pg_temp" },
]
ownership = [
    { object = "PUBLIC.Members", owner = "keeper" },
    { object = "public.promote(int8, varchar)", owner = "postgres" },
]
privileges = [
    { role = "reader", object = "public.members", privilege = "select", allowed = true },
    { role = "reader", object = "public.members", privilege = "UPDATE", allowed = false },
    { role = "reader", object = "public.members", column = "tier", privilege = "INSERT", allowed = false },
    { role = "reader", object = "public.promote", privilege = "EXECUTE", allowed = false },
    { role = "reader", object = '"Odd.One"', privilege = "USAGE", allowed = false },
    { role = "PUBLIC", object = "public.tickets", privilege = "USAGE", allowed = false },
]
probes = [
    { name = "own", role = "reader", sql = "set app.tier = gold; table members", allowed = true, rows = 1 },
    { name = "no delete", role = "reader", sql = "delete from members", allowed = false },
    { name = "no escape", role = "reader", sql = "set role keeper", allowed = false },
    { name = "closed", role = "reader", sql = 'table "Odd.One"."100% ""Sure"""', allowed = false },
    { name = "rolled back", role = "keeper", sql = "delete from members", allowed = true, rows = 2 },
    { role = "keeper", sql = "update members set team = 9", allowed = false, sqlstate = "23503" },
]
security.public-execute = ["public.hello()"]
cleanliness.maxIdleInTransaction = 0

[[verify.tables]]
name = "public.members"
rls = true
force-rls = false
policies = ["own"]
columns = [
    { name = "active", type = "bool", nullable = false },
    { name = "team", type = "int8", nullable = true },
    { name = "tier", type = "VARCHAR(10)" },
    { name = "badge", type = "public.code" },
    { name = "joinedAt", type = "timestamptz" },
    { name = "gone", exists = false },
]

[[verify.tables]]
name = '"Odd.One"."100% ""Sure"""'
columns = [{ name = '"A b"', type = "int4[]" }]

[[verify.tables]]
name = "public.gone"
exists = false

[[verify.policies]]
table = "public.members"
name = "own"
command = "select"
roles = ["reader"]
permissive = true
using = "tier = current_setting('app.tier', true) and team in (select 1)"
withCheck = false
'''
ODD = '"Odd.One"."100% ""Sure"""'
PATH = "security definer functions have a safe search_path"
CHANGES = [
    ("create table gone ()", "table public.gone"),
    (f'drop table {ODD}; create view {ODD} as select array[1] "A b"', f"table {ODD}"),
    (f"drop table {ODD}", "probe closed"),
    (f'alter table {ODD} alter "A b" type int8[]', f'column {ODD}."A b"'),
    ("alter table members alter active drop not null", "column public.members.active"),
    ("alter table members alter team set not null", "column public.members.team"),
    (
        "drop policy own on members; alter table members alter tier type varchar(11)",
        "column public.members.tier",
    ),
    ("alter table members alter badge type varchar(5)", "column public.members.badge"),
    ("alter table members add gone int", "column public.members.gone"),
    ('alter table members drop "joinedAt"', "column public.members.joinedAt"),
    ("alter table members drop constraint members_pkey", "constraint public.members.members_pkey"),
    (
        "alter table members drop constraint known, add constraint known unique (tier)",
        "constraint public.members.known",
    ),
    (
        "alter table members drop constraint known, add constraint known check (true) not valid",
        "constraint public.members.known",
    ),
    ("alter table teams disable trigger all", "constraint public.members.on_team"),
    ("drop table teams cascade", "constraint public.teams.gone"),
    (
        "drop index current; create index current on members (team) where active",
        "index public.members.current",
    ),
    ("drop index current; create index current on members (team)", "index public.members.current"),
    ("drop index late; create index late on members (tier) where tier > 'm'", "index public.members.late"),
    ("drop index one_badge; create index one_badge on members (badge)", "index public.members.one_badge"),
    (
        "drop index one_badge; create unique index one_badge on members (badge) where active",
        "index public.members.one_badge",
    ),
    (
        "update pg_index set indisvalid = false where indexrelid = 'late'::regclass",
        "index public.members.late",
    ),
    ("alter table members owner to postgres", "ownership PUBLIC.Members"),
    ("alter function promote owner to keeper", "ownership public.promote(int8, varchar)"),
    ("revoke select on members from reader", "privilege reader:public.members:SELECT"),
    ("grant update on members to public", "privilege reader:public.members:UPDATE"),
    ("grant update (tier) on members to reader", "privilege reader:public.members:UPDATE"),
    ("grant insert (tier) on members to reader", "privilege reader:public.members.tier:INSERT"),
    ("create function promote() returns int return 1", "privilege reader:public.promote:EXECUTE"),
    ("drop function promote", "privilege reader:public.promote:EXECUTE"),
    ('grant usage on schema "Odd.One" to reader', 'privilege reader:"Odd.One":USAGE'),
    ("grant usage on tickets to public", "privilege PUBLIC:public.tickets:USAGE"),
    ("alter function promote security invoker", "function public.promote(bigint, varchar)"),
    ("alter function promote reset all", "function public.promote(bigint, varchar)"),
    ("alter table members disable row level security", "policy public.members.own"),
    ("alter table members force row level security", "table public.members"),
    ("create policy everyone on members using (true)", "table public.members"),
    ("alter policy own on members to public", "policy public.members.own"),
    (
        "alter policy own on members using (tier = current_setting('app.tier', true) and team in (select 2))",
        "policy public.members.own",
    ),
    ("alter policy own on members using (true)", "probe own"),
    ("grant delete on members to reader", "probe no delete"),
    ("alter table members rename to people", "probe no delete"),
    ("alter function promote reset all", PATH),
    ("alter function promote set search_path = ''", PATH),
    ("alter function promote set search_path = pg_temp, pg_catalog", PATH),
    ("alter function promote set search_path = nowhere, pg_temp", PATH),
    (
        "alter function promote set search_path = public, pg_temp; grant create on schema public to reader",
        PATH,
    ),
    ("grant insert (id) on teams to public", "security PUBLIC can write no table"),
    ("grant execute on function promote to public", "security PUBLIC executes only the listed functions"),
    ("drop function hello", "security PUBLIC executes only the listed functions"),
]


@pytest.fixture(scope="module", params=[16, 17, 18])
def failures(request, listening, tmp_path_factory):
    """`failures(change)` names what fails on the database after that change."""
    (path := tmp_path_factory.mktemp("contract") / "contract.toml").write_text(CONTRACT)
    with listening(request.param) as server:
        server.sql("create role keeper; create role reader; create role outsider login")
        server.sql("create database app")

        def check(change="select", edit=str, fresh=True, **login):
            if fresh:
                server.sql(f"{RESET} {SCHEMA}", "app")
                server.sql(change, "app")
            path.write_text(edit(CONTRACT))
            verification = Verification(
                load(path, Contract), partial(server.connect, "app", **login), {}, Path()
            )
            verification.run()
            assert len(verification.findings) > 25
            return {f"{it.kind} {it.target}": it.problems for it in verification.findings if it.problems}

        check.server, check.major = server, request.param
        yield check


def test_a_database_that_meets_the_contract_passes_and_is_left_as_it_was(failures):
    assert failures() == {}
    assert failures.server.sql("select count(*) from members", "app") == [(2,)]


@pytest.mark.parametrize(("change", "broken"), CHANGES)
def test_a_change_fails_its_assertion(failures, change, broken):
    assert broken in failures(change)


def test_a_missing_role_fails_even_where_nothing_is_allowed(failures):
    failed = failures(edit=lambda text: text.replace("reader", "nobody"))
    assert failed["privilege nobody:public.members:UPDATE"] == ["there is no role nobody"]
    assert failed["probe no delete"] == ["there is no role nobody"]


def test_a_denial_before_the_last_statement_is_not_the_probe_s(failures):
    failed = failures(edit=lambda text: text.replace('"set role keeper"', '"table teams; select"'))
    assert list(failed) == ["probe no escape"]


def test_what_postgres_18_declares_without_enforcing_fails(failures):
    if failures.major == 18:
        assert "constraint public.members.on_team" in failures(
            "alter table members alter constraint on_team not enforced"
        )
        unproven = "alter table members alter active drop not null, add not null active not valid"
        assert "column public.members.active" in failures(unproven)
    else:
        assert failures("alter table members alter constraint on_team deferrable initially deferred") == {}


@pytest.mark.parametrize("statement", ["select 1", "select 1 / 0"])
def test_an_idle_transaction_counts_even_if_aborted(failures, statement):
    failures()
    with failures.server.connect("app") as idler:
        idler.pgconn.exec_(f"begin; {statement}".encode())
        assert list(failures(fresh=False)) == ["cleanliness idle in transaction"]


def test_a_user_without_privileges_gets_the_same_answers_or_an_error(failures):
    def without_probes(text):
        return text[: text.index("probes = [")] + text[text.index("security.public") :]

    assert failures(edit=without_probes, user="outsider") == {}
    with pytest.raises(PgrigError, match="cannot probe as reader"):
        failures(user="outsider")
    with failures.server.connect("app"), pytest.raises(PgrigError, match="pg_read_all_stats"):
        failures(edit=without_probes, fresh=False, user="outsider")
