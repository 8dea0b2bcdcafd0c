"""What spares a run its start: a stage that is revised, a server that starts early, and no restart."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest

from pgrig import cache
from pgrig.extension.build import Build
from pgrig.extension.stage import stage
from pgrig.postgres.installation import locate_postgres
from pgrig.scratch import Scratch
from pgrig.servers.standby import Standby
from pgrig.servers.throwaway import Throwaway

MAKEFILE = """MODULES = probe\nEXTENSION = probe\nDATA = probe--1.sql
PG_CONFIG ?= pg_config\nPGXS := $(shell $(PG_CONFIG) --pgxs)\ninclude $(PGXS)\n"""
C = """#include "postgres.h"
#include "fmgr.h"
#include "storage/shmem.h"
PG_MODULE_MAGIC;
PG_FUNCTION_INFO_V1(answer);
Datum answer(PG_FUNCTION_ARGS) { bool found; PG_RETURN_INT32(%s); }
"""
NATIVE = {
    "Makefile": MAKEFILE,
    "probe.control": "default_version = '1'\n",
    "probe--1.sql": "create function answer() returns int language c as 'probe';\n",
}


def spec(have, want):
    return {"spec/a.sql": f"select tap.plan(1); select tap.is({have}, {want});"}


def test_an_entry_is_revised_only_while_nobody_holds_it(tmp_path):
    def entry(text):
        def write(folder):
            (folder / "file").write_text(text)

        return cache.revised_entry(tmp_path, "family", text, write, write)

    first, second = entry("a"), entry("b")
    assert (entry("a"), (first / "file").read_text()) == (first, "a") and second != first
    cache.let_go()
    third = entry("c")
    assert third in (first, second) and (third / "file").read_text() == "c"
    reserved = cache.reserve(tmp_path, "family")
    assert {third, reserved} == {first, second}
    assert {entry("a"), entry("b")}.isdisjoint([first, second])


@pytest.mark.parametrize("folder", ["lib", "share/extension"])
def test_a_standby_serves_the_new_files_of_its_own_recipe_only(tmp_path, folder):
    name = f"{folder}/{tmp_path.name}.txt"
    build = Build("probe", locate_postgres(), tmp_path, {name: b"old"})
    with Standby(tmp_path, []) as standby:
        assert not standby.take(build)
    stage(build)
    cache.let_go()
    edited = build.with_files({name: b"new"})
    with Standby(tmp_path, []) as standby, Throwaway(standby=standby) as server:
        assert not standby.take(replace(edited, settings={"work_mem": "5MB"}))
        assert not standby.take(edited.with_files({"lib/more.txt": b""}))
        with standby.take(edited) as cluster, cluster.wire() as wire:
            assert wire.value(f"select pg_read_file('../pgrig-{name}')") == "new"
        with server.lend(build) as database:
            assert database.query(f"select pg_read_file('../pgrig-{name}')") == "old"


@pytest.mark.parametrize("config", ["", "[settings]\nShared_Preload_Libraries = 'probe'"])
def test_each_run_has_the_library_of_its_own_sources(project, config):
    script = NATIVE["probe--1.sql"] + "create table installed as select answer();"
    repository = project(NATIVE | {"pgrig.toml": config, "probe--1.sql": script})
    for answer in range(3):
        files = spec("(table installed) + answer()", 2 * answer)
        repository.write({"probe.c": C % answer} | files).run("test").expect(0)


def test_each_run_has_its_own_scripts_control_file_and_settings(project):
    repository = project({})
    shown = "answer() || obj_description(oid) || current_setting('my.setting', true)"
    for number, setting in enumerate("aabb"):
        files = {
            "probe.control": f"default_version = '1'\ncomment = '{number}'\n",
            "probe--1.sql": f"create function answer() returns int language sql as 'select {number}';",
            "pgrig.toml": f"[settings]\n'my.setting' = '{setting}'",
        }
        files |= spec(
            f"(select {shown} from pg_extension where extname = 'probe')", f"'{number}{number}{setting}'"
        )
        repository.write(files).run("test").expect(0)


def test_a_lone_file_sees_no_shared_memory_that_the_install_took(project):
    files = {"probe.c": C % '(ShmemInitStruct("probe", 8, &found), found)', "setup.sql": "select answer();"}
    repository = project(NATIVE | files | spec("answer()", 0) | {"pgrig.toml": 'setup = ["setup.sql"]'})
    repository.run("test").expect(0)


def test_a_lone_file_gets_the_settings_that_the_set_up_stored(project):
    files = {"setup.sql": "alter system set max_connections = 77;", "pgrig.toml": 'setup = ["setup.sql"]'}
    project(files | spec("current_setting('max_connections')", "'77'")).run("test").expect(0)


def test_threads_may_all_be_the_first_to_use_the_cache(monkeypatch):
    with Scratch(on_disk=True) as scratch, ThreadPoolExecutor(8) as pool:
        for number in range(50):
            monkeypatch.setenv("PGRIG_CACHE", str(folder := scratch.path / str(number)))
            assert set(pool.map(lambda _: cache.root(), range(8))) == {folder}
