"""Backends and workers that end badly after their test has had its last answer."""

import time

import pytest

from pgrig.postgres.database import Database

SOURCE = """
#include "postgres.h"
#include "fmgr.h"
#include "postmaster/bgworker.h"
#include "storage/ipc.h"
PG_MODULE_MAGIC;
PGDLLEXPORT void fall(Datum ms);
void fall(Datum ms) { pg_usleep(DatumGetInt32(ms) * 1000L); abort(); }
static void hook(int code, Datum ms) { fall(ms); }
PG_FUNCTION_INFO_V1(at_exit);
Datum at_exit(PG_FUNCTION_ARGS) { on_proc_exit(hook, PG_GETARG_DATUM(0)); PG_RETURN_BOOL(true); }
PG_FUNCTION_INFO_V1(leave);
Datum leave(PG_FUNCTION_ARGS) { exit(PG_GETARG_INT32(0)); }
PG_FUNCTION_INFO_V1(in_worker);
Datum in_worker(PG_FUNCTION_ARGS) {
    BackgroundWorker it = {
        .bgw_name = "falls", .bgw_library_name = "probe", .bgw_function_name = "fall",
        .bgw_flags = BGWORKER_SHMEM_ACCESS, .bgw_start_time = BgWorkerStart_RecoveryFinished,
        .bgw_restart_time = BGW_NEVER_RESTART, .bgw_main_arg = PG_GETARG_DATUM(0)};
    PG_RETURN_BOOL(RegisterDynamicBackgroundWorker(&it, NULL));
}
"""


def extension(**scripts):
    """With a golden file for each script, which expects only its echo."""
    makefile = f"EXTENSION = probe\nDATA = probe--1.sql\nMODULES = probe\nREGRESS = {' '.join(scripts)}\n"
    makefile += "REGRESS_OPTS = --load-extension=probe\nPGXS := $(shell pg_config --pgxs)\ninclude $(PGXS)\n"
    declare = "create function {}(int) returns bool language c as '$libdir/probe';"
    script = "".join(map(declare.format, ("at_exit", "leave", "in_worker")))
    files = {"Makefile": makefile, "probe.c": SOURCE, "probe--1.sql": script}
    for name, sql in scripts.items():
        files[f"sql/{name}.sql"] = files[f"expected/{name}.out"] = f"select {sql} as it \\gset\n"
    return files


@pytest.mark.parametrize("pg", ["15", "18"])
def test_a_late_crash_fails_the_spec_that_caused_it(project, pg):
    calls = {"a": "at_exit(0)", "b": "at_exit(500)", "c": "in_worker(20)", "d": "true"}
    specs = {f"spec/{name}.sql": f"select tap.plan(1); select tap.ok({it});" for name, it in calls.items()}
    project(extension() | specs).run("test", "-j1", "--pg", pg).expect(1, "ok    d", "1 passed, 3 failed")


@pytest.mark.parametrize("pg", ["15", "18"])
def test_a_late_crash_is_laid_to_its_golden_file(project, pg):
    files = extension(a="at_exit(400)", b="1", c="1", d="1", e="pg_sleep(0.8)", f="1")
    project(files).run("test", "--pg", pg).expect(1, "FAIL  regress/a", "signal 6", "5 passed, 1 failed")


def test_a_backend_may_leave_only_with_a_fatal(project):
    repository = project(extension(a="leave(1)", b="pg_terminate_backend(pg_backend_pid())"))
    lost = (
        "server closed the connection unexpectedly\n\tThis probably means the server terminated abnormally\n"
        "\tbefore or while processing the request.\nconnection to server was lost\n"
    )
    for name, last_words in (
        ("a", ""),
        ("b", "FATAL:  terminating connection due to administrator command\n"),
    ):
        with (repository.root / f"expected/{name}.out").open("a") as expected:
            expected.write(last_words + lost)
    repository.run("test", "--pg", "15").expect(1, "FAIL  regress/a", "no FATAL", "ok    regress/b")


@pytest.mark.parametrize("pg", ["15", "18"])
def test_accepting_goes_by_how_psql_ended_and_not_by_what_it_printed(project, pg):
    files = extension(a="1", b="leave(0)") | {"sql/a.sql": "\\echo server closed the connection\n"}
    run = project(files).run("test", "--accept", "--pg", pg)
    run.expect(1, "rewrote expected/a.out", "lost its server", never=["rewrote expected/b"])


def test_a_session_that_stays_is_waited_for_briefly_and_once(cluster):
    with Database.of(cluster).connect():
        started = time.monotonic()
        assert not any(cluster.crash() for _ in range(20))
        assert time.monotonic() - started < 2
