import pytest

from tests.upgrade.projects import library, released, scripts

CENTS = """create type cents;
create function cents_in(cstring) returns cents immutable strict language c as '$libdir/probe';
create function cents_out(cents) returns cstring immutable strict language c as '$libdir/probe';
create type cents (input = cents_in, output = cents_out, like = int4);
create cast (cents as int) without function; create cast (int as cents) without function;
create function rank(int) returns int immutable strict language c as '$libdir/probe';
create table own as select '7'::cents c;
"""
SEED = """create table wallet as select (1000 + random() * 1e6)::int::text::cents c;
create table ranked as select generate_series(1, 500) n;
create index tree on ranked (rank(n)); create index hashed on ranked using hash (rank(n));
"""
SPEC = (
    "select tap.plan(1); select tap.ok((select c::text = '7' from own), 'read'); select * from tap.finish();"
)


def cents(scale):
    return library(
        cents_in=f"PG_RETURN_INT32(atoi(PG_GETARG_CSTRING(0)) * {scale})",
        cents_out=f'PG_RETURN_CSTRING(psprintf("%d", PG_GETARG_INT32(0) / {scale}))',
        rank=f"PG_RETURN_INT32(PG_GETARG_INT32(0) * {scale})",
    )


def test_what_the_old_library_stored_must_suit_the_new_one(project):
    repository = released(project, "v1", scripts("1", v1=CENTS) | cents(1))
    repository.write(scripts("2", v2=CENTS, v1_2="") | cents(100) | {"seed.sql": SEED, "spec/a.sql": SPEC})
    check = ("check-upgrade", "--seed", "seed.sql")
    repository.run(*check).expect(
        1, "wallet: rows", "index public.tree: amcheck", "index public.hashed: amcheck"
    )
    repository.run("test", "--upgrade-from", "1").expect(1, "read")
    cure = """do $$ begin if to_regclass('wallet') is not null then
        update own set c = (c::int * 100)::cents; update wallet set c = (c::int * 100)::cents;
        reindex index tree; reindex index hashed; end if; end $$"""
    repository.write({"probe--1--2.sql": cure}).run(*check).expect(0, "same  1 -> 2", never=["skip"])


@pytest.mark.parametrize("config", ["", "settings.shared_preload_libraries = 'probe'"])
def test_a_symbol_of_the_old_sql_must_stay(project, config):
    def function(name):
        return f"create function {name}() returns int language c as '$libdir/probe';"

    # With a preloaded library the script calls its function, and so needs the old library; else none builds.
    old = library(older="PG_RETURN_INT32(1)" if config else "no C")
    repository = released(
        project, "v1", scripts("1", v1=function("older") + "select older();" * bool(config)) | old
    )
    new = scripts("2", v2=function("newer"), v1_2="drop function older;" + function("newer"))
    repository.write(new | library(newer="PG_RETURN_INT32(1)") | {"pgrig.toml": config, "seed.sql": ""})
    repository.run("check-upgrade").expect(1, "function public.older(): symbol", never=["skip"])
    if not config:
        intended = '[[upgrade.intended]]\nobject = "function *"\nattribute = "symbol"\nreason = "gone"'
        repository.write({"pgrig.toml": intended}).run("check-upgrade", "--seed", "seed.sql").expect(
            0, "symbol (gone)", "skip  data written by the library of 1 (tag v1 does not build"
        )
