"""What pgrig tells of C code: stacks, warnings, memory faults and coverage."""

import os
import shutil

import pytest

from pgrig import scratch
from pgrig.errors import PgrigError
from pgrig.postgres import source
from pgrig.postgres.installation import locate_postgres

pytestmark = pytest.mark.skipif(not shutil.which("cc"), reason="there is no C compiler")
CALL = "select boom(10);\n"


def module(body):
    """`body` is on line 5 of src/probe.c."""
    return {
        "Makefile": "EXTENSION = probe\nDATA = probe--1.sql\nMODULE_big = probe\nOBJS = src/probe.o\n"
        "PGXS := $(shell pg_config --pgxs)\ninclude $(PGXS)\n",
        "probe.control": "default_version = '1'\nmodule_pathname = '$libdir/probe'\n",
        "probe--1.sql": "create function boom(int) returns int language c as 'MODULE_PATHNAME';\n",
        "src/probe.c": '#include "postgres.h"\n#include "access/table.h"\n#include "fmgr.h"\n'
        f"static int inner(int n) {{\n{body}\nreturn 7;\n}}\nPG_MODULE_MAGIC;\nPG_FUNCTION_INFO_V1(boom);\n"
        "Datum boom(PG_FUNCTION_ARGS) { PG_RETURN_INT32(inner(PG_GETARG_INT32(0)) + 1); }\n",
        "spec/a.sql": "select tap.plan(1); select tap.is(boom(10), 8);\n",
    }


@pytest.mark.parametrize("major", ["13", "18"])
def test_a_crash_names_its_line_in_a_spec_and_a_golden_file(project, major):
    golden = {"sql/b.sql": f"select boom(10), '{'x' * 900}';\n", "expected/b.out": ""}
    repository = project(module("volatile int *volatile p = NULL; if (*p) return n;") | golden, "a folder")
    run = repository.run("test", "--pg", major).expect(
        1, "0 passed, 2 failed", never=["pgrig:frame", "x" * 400]
    )
    assert (
        run.output.count("in inner at src/probe.c:5\n    in boom at src/probe.c:10\n    also on the stack")
        == 2
    )


def test_warnings_are_counted_and_outlive_the_build(project):
    repository = project(module("int never_used;"))
    repository.run("test").expect(0, "1 compiler warning; -v shows them", never=["never_used"])
    repository.run("test", "-v").expect(0, "src/probe.c:5:5: warning: unused variable")


def test_c_lines_are_covered_with_sql(project):
    repository = project(module('if (n > 100)\nelog(ERROR, "too large");'))
    arguments = ("coverage", "--fail-under", "100", "--lcov", "out.info", "--html", "out")
    repository.run(*arguments).expect(1, "src/probe.c:4  inner(): missed 6", "4 of 5", never=["not measured"])
    assert {"SF:src/probe.c", "DA:5,1", "DA:6,0"} <= set((repository.root / "out.info").read_text().split())
    repository.write({"spec/b.sql": "select tap.plan(1); select tap.throws_ok('select boom(101)');"})
    repository.run(*arguments).expect(0, "5 of 5")
    assert not list(repository.root.rglob("*.gc*"))


def test_mutate_says_what_it_left_alone(project):
    files = module("")
    files["probe--1.sql"] += "create function big(n int) returns bool language sql as 'select n > 1';"
    run = project(files).run("mutate", "--fail-under", "0")
    run.expect(0, "not mutated: 1 function in language c")


@pytest.mark.skipif(not os.environ.get(source.VARIABLE), reason=f"{source.VARIABLE} names no source to build")
@pytest.mark.parametrize(
    ("body", "says"),
    [
        ("pfree(palloc(n));", None),
        ("volatile char *p = palloc(n); p[n] = 1; pfree((void *) p);", "write past chunk end"),
        ("volatile char *p = malloc(n); p[n] = 1; free((void *) p);", "heap-buffer-overflow"),
        ("Assert(n == 0);", "n == 0"),
        ("volatile int wide = 1 << (n * 4); (void) wide;", "runtime error"),
        ("table_open(1259, AccessShareLock);", "PANIC"),
    ],
)
def test_checked_finds_what_passes_elsewhere(project, body, says):
    run = project(module(body)).run("test", "--checked")
    place = ["src/probe.c:5"] if says and says != "PANIC" else []
    run.expect(int(bool(says)), says or "1 passed", *place)


def test_a_tarball_must_be_the_release_that_it_is_named_after(tmp_path, monkeypatch):
    monkeypatch.setenv(source.VARIABLE, str(tmp_path))
    with pytest.raises(PgrigError, match="has no tarball"):
        source.source_of(15)
    for version in ("15.9", "15.18"):
        (tmp_path / f"postgresql-{version}.tar.bz2").write_text("something else")
    with pytest.raises(PgrigError, match="no source of Postgres 16, only of 15"):
        source.source_of(16)
    with pytest.raises(PgrigError, match=r"15\.18\.tar\.bz2 is not that release"):
        source.extract(source.source_of(15), tmp_path)


def test_a_wrapper_around_the_server_is_not_ignored(project):
    real = locate_postgres().bindir
    wrappers = project({"bin/postgres": f'#!/bin/sh\nexec {real}/postgres "$@"\n'}).root / "bin"
    for name in ("initdb", "psql", "pg_config"):
        (wrappers / name).symlink_to(real / name)
    env = {"PGBIN": str(wrappers), "PGRIG_PINNED": ""}
    with (
        pytest.MonkeyPatch.context() as patch,
        pytest.raises(PgrigError, match="through a wrapper"),
    ):
        patch.setattr(scratch, "server_can_reach", lambda folder: True)  # pytest's folders are private
        for name, value in env.items():
            patch.setenv(name, value)
        locate_postgres()
