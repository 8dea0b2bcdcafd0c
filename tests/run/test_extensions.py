"""A repository with several extensions."""

import pytest

from pgrig.postgres.database import Database

PGXS = "PG_CONFIG ?= pg_config\nPGXS := $(shell $(PG_CONFIG) --pgxs)\ninclude $(PGXS)\n"


def extension(folder, name, answer, control="", function="answer"):
    return {
        f"{folder}{name}.control": f"default_version = '1'\n{control}",
        f"{folder}{name}--1.sql": f"create function {function}() returns int return {answer};",
    }


def asks(have, want):
    return f"select tap.plan(1); select tap.is({have}, {want});"


@pytest.mark.parametrize(("first", "second"), [("alpha/", "beta/"), ("", "contrib/a/b/c/beta/")])
def test_each_ones_tests_run_against_it(project, first, second):
    files = extension(first, "alpha", 1) | extension(second, "beta", 2)
    repository = project(files | {f"{it}spec/a.sql": asks("answer()", 1) for it in (first, second)})
    for task in (["test"], ["test", "--changed"], ["coverage"]):
        repository.run(*task).expect(1, f"FAIL  {second}a", "have: 2", "1 passed, 1 failed")
    repository.run("test", f"{second}a").expect(1, "0 passed, 1 failed")
    repository.write({"pgrig.toml": 'extension = "alpha"'}).run("test").expect(0, "1 passed, 0 failed")


@pytest.mark.parametrize("folders", [("alpha/", "beta/"), ("", "")])
def test_tests_at_the_root_get_all_that_are_equally_near(project, folders):
    files = extension(folders[0], "alpha", 1, function="one") | extension(
        folders[1], "beta", 2, function="two"
    )
    project(files | {"spec/a.sql": asks("one() + two()", 3)}).run("test").expect(0, "1 passed")


def test_one_may_require_another_and_have_settings_of_its_own(project):
    files = extension("alpha/", "alpha", 1, function="one") | extension(
        "beta/", "beta", "one()", "requires = alpha"
    )
    files |= {"beta/spec/a.sql": asks("answer() || current_setting('work_mem')", "'17MB'")}
    project(files | {"beta/pgrig.toml": "settings.work_mem = '7MB'"}).run("test").expect(0, "ok    beta/a")


def test_golden_suites_run_once_each_under_a_makefile_that_runs_them_all(project):
    files = {"Makefile": "all install installcheck:\n\tfor d in a b; do $(MAKE) -C $$d $@ || exit; done\n"}
    files["common.mk"] = PGXS
    for name in "ab":
        files |= extension(f"{name}/", name, 1)
        files[f"{name}/Makefile"] = (
            f"EXTENSION = {name}\nDATA = {name}--1.sql\nREGRESS = use\ninclude ../common.mk\n"
        )
        files[f"{name}/sql/use.sql"] = files[f"{name}/expected/use.out"] = f"create extension {name};\n"
    repository = project(files)
    repository.run("test").expect(0, "2 passed")
    repository.write({"b/expected/use.out": "wrong\n"}).run("test").expect(
        1, "FAIL  b/regress/use", "1 passed"
    )


def test_fixtures_and_required_extensions_are_not_tested(project):
    files = extension("", "main", 1) | {"spec/a.sql": asks("answer()", 1)}
    for folder in ("test/fixtures/x/", "deps/x/"):
        files |= extension(folder, "x", 1) | {f"{folder}spec/a.txt": ""}
    files |= {"deps/x/spec/b.sql": asks(1, 2), "pgrig.toml": "requires.x.path = 'deps/x'"}
    project(files).run("test").expect(0, "1 passed, 0 failed")


def golden(folder, settings, sql="\\echo 1\n", output="wrong\n"):
    makefile = f"REGRESS = use\n{settings}\n{PGXS}"
    return {f"{folder}Makefile": makefile, f"{folder}sql/use.sql": sql, f"{folder}expected/use.out": output}


def test_no_folder_with_tests_is_passed_over(project):
    files = extension("alpha/src/", "alpha", 1) | extension("group/beta/src/", "beta", 2)
    files |= {f"{it}/spec/a.sql": asks("answer()", 0) for it in ("alpha", "group", "group/beta")}
    files |= golden("made/", "EXTENSION = made") | golden("module/", "MODULES = m") | golden("bare/", "")
    files["made/Makefile"] += "made.control:\n\ttouch $@ made--1.sql\n"
    files["made/Makefile"] = "DATA = made--1.sql\n" + files["made/Makefile"]
    files |= {"made/made--1.sql": "", "module/m.c": "int m;\n"}
    failed = ("alpha/a", "group/a", "group/beta/a", "made/regress/use", "module/regress/use")
    project(files).run("test").expect(1, *(f"FAIL  {it} " for it in failed), "SKIP  bare/", "5 failed")


def test_two_makefiles_may_run_one_suite(project):
    sql = "do $$begin assert answer() = 1; end$$;\n"
    files = {"common/sql/use.sql": sql, "common/expected/use.out": sql}
    for name, answer in (("a", 1), ("b", 2)):
        files |= extension(f"{name}/", name, answer)
        files[f"{name}/Makefile"] = (
            f"EXTENSION = {name}\nDATA = {name}--1.sql\nREGRESS = use\n"
            f"REGRESS_OPTS = --inputdir=../common --load-extension={name}\n{PGXS}"
        )
    project(files).run("test").expect(1, "FAIL  b/regress/use", "1 passed, 1 failed")


def test_a_suite_that_another_makefile_runs_is_run_once(project):
    top = f"EXTENSION = probe\nDATA = probe--1.sql\n{PGXS}installcheck:\n\tcd more && $(MAKE) $@\n"
    project({"Makefile": top} | golden("more/", "")).run("test").expect(1, "1 failed", never=["SKIP"])


def test_init_serves_several(project):
    repository = project(extension("a/", "a", 1, function="one") | extension("b/", "b", 2))
    repository.run("init").expect(0)
    repository.run("test").expect(0, "1 passed")


def test_each_is_loaded_on_an_external_server_and_its_granted_roles_go(project, cluster):
    files = {}
    for name in "ab":
        files |= extension(f"{name}/", name, 1) | {f"{name}/spec/t.sql": asks("answer()", 1)}
        files[f"{name}/{name}--1.sql"] += f"create role {name}; grant connect on database postgres to {name};"
    database = Database.of(cluster)
    project(files).run("test", "--external", env=dict(database.variables)).expect(0, "2 passed")
    assert not database.query("select rolname from pg_roles where oid > 16383")
