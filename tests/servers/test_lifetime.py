"""Caches never go stale, and nothing outlives its run."""

import os
import re
import shlex
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from pgrig import cache
from pgrig.postgres.installation import locate_postgres
from tests.conftest import eventually

PASSES = "select tap.plan(1); select tap.pass();"
SHOWS = "select tap.plan(1); select tap.fail((select min(word) from words));"


def alive(pid):
    state = subprocess.run(["ps", "-o", "stat=", "-p", str(pid)], capture_output=True, text=True).stdout
    return bool(state) and not state.startswith("Z")


@pytest.fixture
def tmpdir_for_runs():
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:
        os.chmod(folder, 0o755)
        yield Path(folder)


@pytest.mark.parametrize(
    ("sent", "status"), [(signal.SIGINT, 130), (signal.SIGTERM, 143), (signal.SIGKILL, -9)]
)
def test_a_signal_leaves_nothing(project, tmpdir_for_runs, sent, status):
    repository = project({"spec/a.sql": "\\! echo $PGHOST > new; mv new started\nselect pg_sleep(100);"})
    run = repository.start("test", env={"TMPDIR": str(tmpdir_for_runs)})
    eventually((repository.root / "started").exists)
    socket = Path((repository.root / "started").read_text().strip())
    server = int((socket.parent / "data/postmaster.pid").read_text().split()[0])
    assert socket.parent.stat().st_mode & 0o007 == 0
    run.send_signal(sent)
    assert "Traceback" not in run.communicate()[0]
    assert run.returncode == status
    eventually(lambda: not alive(server) and not any(tmpdir_for_runs.iterdir()))


def test_the_next_run_removes_what_a_dead_one_left(project, tmpdir_for_runs):
    (tmpdir_for_runs / "pgrig-run-dead/data").mkdir(parents=True)
    project({"spec/a.sql": PASSES}).run("test", env={"TMPDIR": str(tmpdir_for_runs)}).expect(0)
    assert not any(tmpdir_for_runs.iterdir())


def test_a_deep_private_tmpdir_does_no_harm(project, tmp_path):
    (deep := tmp_path / ("deep " * 30)).mkdir()
    project({"spec/a.sql": PASSES}).run("test", env={"TMPDIR": str(deep)}).expect(0)


def test_a_template_follows_every_input(project):
    files = {
        "pgrig.toml": 'setup = ["setup.sql"]',
        "setup.sql": "create table words(word text);\n\\ir more.sql\n",
        "more.sql": "insert into words values ('first');",
        "spec/a.sql": SHOWS,
    }
    repository = project(files)
    repository.run("test").expect(1, "first")
    repository.write({"more.sql": "insert into words values ('other');"}).run("test").expect(1, "other")
    repository.write({"more.sql": "\\copy words from words.txt", "words.txt": "third"}).run("test").expect(
        1, "third"
    )
    repository.write({"words.txt": "fourth"}).run("test").expect(1, "fourth")
    repository.write({"more.sql": "insert into words values (now());"})
    assert len({re.search(r"a.sql:1  (.*)", repository.run("test").output)[1] for _ in range(2)}) == 2


def test_a_set_up_that_changes_folder_is_never_stale(project):
    files = {
        "pgrig.toml": 'setup = ["a/load.sql"]',
        "a/load.sql": "\\cd a\n\\i words.sql\n",
        "spec/a.sql": SHOWS,
    }
    for word in ("first", "other"):
        files["a/words.sql"] = f"create table words as select '{word}' as word;"
        project(files).run("test").expect(1, word)


def test_an_install_runs_once_in_each_run(project):
    files = {f"spec/{name}.sql": "create role clerk;" + PASSES for name in "abc"}
    repository = project(files | {"pgrig.toml": 'setup = ["count.sql"]', "count.sql": "\\! echo >>runs"})
    for runs in ("\n", "\n\n"):
        repository.run("test").expect(0)
        assert (repository.root / "runs").read_text() == runs


@pytest.mark.parametrize("damage", [Path.unlink, lambda it: it.write_bytes(bytes(it.stat().st_size))])
def test_a_damaged_cache_entry_is_made_again(project, tmpdir_for_runs, damage):
    repository = project({"spec/a.sql": PASSES})
    env = {"PGRIG_CACHE": str(tmpdir_for_runs / "cache"), "PGBIN": str(locate_postgres().bindir)}
    repository.run("test", env=env).expect(0)
    for pattern in ("*/*/data.tar", "stages/**/probe--1.sql", "*/*/.contents"):
        damaged = list((tmpdir_for_runs / "cache").glob(pattern))
        assert damaged
        for path in damaged:
            damage(path)
        repository.run("test", env=env).expect(0)


def test_a_cached_program_that_cannot_be_run_is_made_again(project, tmpdir_for_runs):
    repository = project({"spec/a.sql": PASSES})
    env = {"PGRIG_CACHE": str(tmpdir_for_runs / "cache"), "PGBIN": str(locate_postgres().bindir)}
    repository.run("test", env=env).expect(0)
    next(tmpdir_for_runs.glob("cache/stages/**/bin/postgres")).chmod(0o644)
    repository.run("test", env=env).expect(0)


def test_the_cache_keeps_only_the_newest(tmp_path):
    script = "import sys, pathlib; from pgrig import cache\n"
    script += "cache.entry(pathlib.Path(sys.argv[1]), sys.argv[2], id, 2)"
    cache.entry(tmp_path, "in-use", id)
    for name in "abc":
        subprocess.run([sys.executable, "-c", script, tmp_path, name], check=True)
    assert sorted(path.name for path in tmp_path.iterdir() if path.is_dir()) == ["b", "c", "in-use"]


def test_a_new_entry_counts_toward_the_limit_and_a_failed_one_evicts_nothing(tmp_path):
    script = "import sys, pathlib; from pgrig import cache; cache.MAX_BYTES = 15\n"
    script += "fill = lambda folder: (folder / 'data').write_bytes(bytes(int(sys.argv[3])))\n"
    script += "cache.entry(pathlib.Path(sys.argv[1]), sys.argv[2], fill, int(sys.argv[4]))"

    def after(name, size, keep):
        subprocess.run([sys.executable, "-c", script, tmp_path, name, size, keep], capture_output=True)
        return [path.name for path in tmp_path.iterdir() if path.is_dir()]

    assert after("a", "10", "5") == after("broken", "no size", "1") == ["a"]
    assert after("b", "10", "5") == ["b"]


@pytest.mark.parametrize(
    "include", ["\\set name x.sql\n\\i 'my dir/':name", "\\set impl_path 'my dir/x.sql'\n\\i :impl_path"]
)
def test_a_set_up_that_includes_through_a_variable_is_never_stale(project, include):
    files = {"pgrig.toml": "setup = ['set.sql']", "set.sql": include + "\n"}
    repository = project(files | {"spec/a.sql": "select tap.plan(1); select tap.is(answer(), 1);"})
    for answer in (1, 2):
        repository.write({"my dir/x.sql": f"create function answer() returns int return {answer};"})
        repository.run("test").expect(answer - 1)


def connect(output, statement):
    command = shlex.split(re.search("connect: (.*)", output)[1])
    return subprocess.run([*command, "-XAtc", statement], capture_output=True, text=True).stdout.strip()


def test_keep_leaves_the_database_as_the_file_did(project):
    repository = project({"spec/a.sql": "create table t as select 7;" + SHOWS, "spec/b.sql": PASSES})
    try:
        output = repository.run("test", "--keep", "-j1").expect(1).output
        repository.run("test", "b").expect(0)
        assert connect(output, "table t") == "7"
    finally:
        repository.run("cluster.clean").expect(0)
    assert connect(output, "table t") == ""


def test_the_lasting_cluster_keeps_its_data_until_cleaned(project):
    repository = project()
    try:
        repository.run("cluster.status").expect(1, "there is none")
        assert connect(repository.run("cluster.start").expect(0).output, "select double_it(4)") == "8"
        repository.run("cluster.psql", "-c", "create table t as select 42 as n").expect(0)
        repository.run("cluster.stop").expect(0)
        repository.run("cluster.psql").expect(2, "not running")
        repository.run("cluster.start", "--report", "out").expect(0)
        assert "connect: " in (repository.root / "out/output.log").read_text()
        assert connect(repository.run("cluster.status").expect(0).output, "table t") == "42"
    finally:
        repository.run("cluster.clean").expect(0)
    repository.run("cluster.status").expect(1, "there is none")
