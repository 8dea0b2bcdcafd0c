import json

from tests.upgrade.projects import LEDGER, versions


def test_a_constant_does_not_pass_for_a_random_value(project):
    table, insert = "create table config(secret text);", "insert into config values ({});"
    files = versions(table, table + insert.format("gen_random_uuid()"), insert.format("''"))
    project(files).run("check-upgrade").expect(1, "config: rows")


def test_what_a_seed_wrote_may_move_but_not_go(project):
    token, stamp = "text default md5(random()::text)", "timestamptz default now()"
    old = f"""create table lost(a {stamp}, twin {stamp}); create table moved(a {stamp}, b {token});
        create table reissued(a {token}); create table cut(a text default 'x');
        create table scaled(a int default 1);"""
    new = f"""create table lost(twin {stamp}, b {stamp}); create table moved(c {stamp}, d {token});
        create table reissued(a {token}); create table cut(); create table scaled(b int default 100);"""
    upgrade = f"""alter table lost drop a, add b {stamp}; update reissued set a = default;
        alter table cut drop a; alter table moved add c {stamp}, add d {token}; update moved set c = a, d = b;
        alter table moved drop a, drop b; alter table scaled add b int default 100, drop a;"""
    seed = "".join(
        f"insert into {it} default values;" for it in ("lost", "moved", "reissued", "cut", "scaled")
    )
    repository = project(versions(old, new, upgrade) | {"seed.sql": seed})
    repository.run("check-upgrade", "--seed", "seed.sql", "--json", "out.json").expect(1)
    (result,) = json.loads((repository.root / "out.json").read_text())["results"]
    assert [it["object"] for it in result["checks"]] == [
        f"table public.{it}" for it in ("cut", "lost", "reissued")
    ]


def test_after_scripts_must_not_raise(project):
    files = {"pgrig.toml": 'upgrade.after = ["use.sql"]', "use.sql": "\ninsert into ledger values (1);"}
    repository = project(versions(LEDGER, LEDGER) | files)
    repository.run("check-upgrade").expect(0, "same")
    repository.write({"use.sql": "\ntable gone;"}).run("check-upgrade").expect(1, "use.sql:2", '"gone"')


def test_an_error_in_before_install_blames_that_file(project):
    files = versions(LEDGER, None) | {
        "pgrig.toml": 'before-install = ["first.sql"]',
        "first.sql": "table gone;",
    }
    project(files).run("check-upgrade").expect(2, "first.sql:1", "before-install", never=["OLD VERSION"])


def test_like_findings_are_one_and_each_has_its_line(project):
    functions = "".join(f"create function f{n}() returns int {{0}} return 1;\n" for n in range(12))
    rest = """create function g(int) returns int {1} return 1;
        create function g(text) returns int return 1;
        create table t(
            a int {2});"""
    old, new = ((functions + rest).format(*it) for it in (("", "", ""), ("stable", "strict", "not null")))
    project(versions(old, new)).run("check-upgrade").expect(
        1,
        "12 functions: volatility",
        "probe--2.sql:2  function public.f1()",
        "4 more",
        "probe--2.sql:13  function public.g(integer): strict",
        "probe--2.sql:16  column a of table public.t: not null",
    )


def test_rewrites_and_locks_are_listed(project):
    old = "create table a(i int); create table b(); create table c();"
    upgrade = "alter table a alter i type bigint; alter table b add i int; create table d(); table c;"
    repository = project(versions(old, old + upgrade, upgrade))
    repository.run("check-upgrade", "-v", "--json", "out.json").expect(
        0, "rewrites: public.a\n", "ACCESS EXCLUSIVE locks on: public.a, public.b\n"
    )
    (result,) = json.loads((repository.root / "out.json").read_text())["results"]
    assert result["rewrites"] == ["public.a"]
    assert result["access_exclusive_locks"] == ["public.a", "public.b"]


def test_random_values_must_stay_with_their_rows(project):
    table = "create table k(u int, s uuid default gen_random_uuid());"
    files = versions(table, table, "update k set s = (select s from k o where o.u <> k.u);")
    repository = project(files | {"seed.sql": "insert into k values (1), (2);"})
    repository.run("check-upgrade", "--seed", "seed.sql").expect(1, "wrote in s", "other rows")


def test_one_broken_or_missing_script_is_explained_once(project):
    files = {f"probe--{it}.sql": "" for it in (0, 1, 2, 3, 4, 5, "1--2", "3--4")}
    files |= {"probe--4--5.sql": "select 1/0;", "probe.control": "default_version = '5'"}
    run = project(files).run("check-upgrade")
    run.expect(1, "like 4 -> 5", "NO PATH 1 -> 5  like 2 -> 5", "add probe--0--3.sql", "5 failed")
    assert (run.output.count("division by zero"), run.output.count("add probe--2--3.sql")) == (1, 1)


def test_a_tags_script_is_what_make_made_of_it(project):
    makefile = "EXTENSION = probe\nDATA_built = $(notdir $(wildcard in/*.sql))\nPG_CONFIG ?= pg_config\n"
    makefile += (
        "PGXS := $(shell $(PG_CONFIG) --pgxs)\ninclude $(PGXS)\n%.sql: in/%.sql\n\tsed s/KIND/int/ $< >$@\n"
    )
    table = "create table t (a KIND);"
    repository = project(
        {"Makefile": makefile, "probe.control": "default_version = '1'", "in/probe--1.sql": table}
    )
    for command in (["init"], ["add", "."], ["commit", "-m", "one"], ["tag", "v1"]):
        repository.git(*command)
    repository.write(
        {"probe.control": "default_version = '2'", "in/probe--2.sql": table, "in/probe--1--2.sql": ""}
    )
    repository.run("check-upgrade").expect(0, "same  1 -> 2")
