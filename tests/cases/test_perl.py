"""Perl TAP tests."""

import signal
import subprocess
import time
from pathlib import Path

import pytest

from pgrig.postgres.installation import locate_postgres

pytestmark = pytest.mark.skipif(
    subprocess.run(["perl", "-MIPC::Run", "-e1"], check=False, capture_output=True).returncode
    or not (locate_postgres().pgxs.parents[1] / "test/perl").is_dir(),
    reason="there is no IPC::Run, or no local Postgres with its Perl modules",
)
MAKEFILE = """EXTENSION = probe
DATA = probe--1.sql
TAP_TESTS = 1
PGXS := $(shell pg_config --pgxs)
include $(PGXS)
PROVE_FLAGS += -I helpers
"""
START = """use PostgreSQL::Test::Cluster;
use Test::More;
use Answer;
my $node = PostgreSQL::Test::Cluster->new('main');
$node->init;
$node->start;
$node->safe_psql('postgres', 'create extension probe');
"""
FILES = {"Makefile": MAKEFILE, "helpers/Answer.pm": "our $answer = 42; 1;"}


def test_each_file_has_its_verdict(project):
    asks = (
        "is($node->safe_psql('postgres', 'select double_it({})'), $main::answer, 'doubles');\ndone_testing();"
    )
    tests = {
        "t/good.pl": START + asks.format(21),
        "t/bad.pl": START + asks.format(22),
        "t/dies.pl": "use Test::More tests => 1; pass(); die 'gave up';",
        "t/skips.pl": "use Test::More skip_all => 'no standby here';",
    }
    said = ("ok    t/good", "t/bad.pl:8  doubles", "got: '44'", "select double_it(22)", "gave up")
    project(FILES | tests).run("test").expect(1, *said, "no standby here", "1 passed, 2 failed, 1 skipped")


def test_a_makefile_with_no_test_file_says_so(project):
    project(FILES).run("test").expect(0, "SKIP  TAP_TESTS  no file matches t/*.pl")


@pytest.mark.parametrize("ending", ["kill", "timeout"])
def test_its_servers_do_not_outlive_pgrig(project, ending):
    repository = project(FILES | {"t/a.pl": START + "sleep 100;"})
    marker = f"pgrig-{ending}-{time.time_ns()}"
    child = repository.start("test", "--timeout", "100" if ending == "kill" else "6", env={"MARKER": marker})

    def servers():
        found = subprocess.run(
            ["pgrep", "-f", "postgres -D .*t_a_main"], check=False, capture_output=True, text=True
        )
        folders = [Path(f"/proc/{pid}") for pid in found.stdout.split()]
        return [it for it in folders if _holds(it / "environ", marker)]

    deadline = time.monotonic() + 60
    while not servers():
        assert child.poll() is None and time.monotonic() < deadline
        time.sleep(0.1)
    if ending == "kill":
        child.send_signal(signal.SIGKILL)
    child.communicate()
    deadline = time.monotonic() + 15
    while servers():
        assert time.monotonic() < deadline
        time.sleep(0.1)


def _holds(path, text):
    try:
        return text.encode() in path.read_bytes()
    except OSError:
        return False
