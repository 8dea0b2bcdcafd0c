"""The matrix, with a `docker` that runs the container's entry point here instead."""

import os
import sys
from pathlib import Path

import pytest

from pgrig.postgres.installation import locate_postgres

ROOT = Path(__file__).parents[2]
DOCKER = f"""#!/bin/sh
case $4 in
  build) [ "$PGRIG_BASE_IMAGE" != broken ];;
  run) shift 6; exec '{ROOT}/docker/entrypoint.sh' "$@";;
esac
"""
FILES = {
    "tasks.py": "import invoke, tools.docker.tasks\nns = invoke.Collection(tools.docker.tasks.docker)",
    "pgrig.toml": 'designs.a.impl = "a.sql"',
    "a.sql": "create function double_it(int) returns int return 0;",
    "spec/x.sql": "select tap.plan(1); select tap.is(double_it(2), 4);",
    "bin/docker": DOCKER,
}


@pytest.fixture
def invoke(project):
    repo = project(FILES)
    (repo.root / "bin/docker").chmod(0o755)
    folders = (repo.root / "bin", Path(sys.executable).parent, locate_postgres().bindir, os.environ["PATH"])
    env = {"PATH": os.pathsep.join(map(str, folders)), "PYTHONPATH": str(ROOT)}
    return lambda *words: repo.run(*words, program="invoke", env=env)


def test_every_cell_runs_and_the_worst_status_wins(invoke):
    major = locate_postgres().major
    run = invoke("docker.test", "--pg", str(major), "--designs", "a,ext", "--cpus", "3")
    run.expect(1, "PGRIG_CPUS=3", "-j 3", f"Postgres {major}, a: FAILED", f"Postgres {major}, ext: passed")


def test_a_broken_image_or_a_wrong_major_is_never_a_pass(invoke):
    invoke("docker.test", "--pg", "17", "--base-image", "broken").expect(
        2, "COULD NOT RUN", never=["run --rm"]
    )
    invoke("docker.test", "--pg", str(locate_postgres().major + 1)).expect(2, "PGBIN holds", "COULD NOT RUN")


def test_the_base_image_and_options_reach_each_major(invoke):
    run = invoke("docker.bench", "--dry-run", "--base-image", "tle:{major}", "--args=--scale 'very large'")
    run.expect(0, *(f"IMAGE=tle:{it}" for it in (16, 17, 18)), "bench --pg 16 --scale 'very large'")


def test_mistakes_stop_it_before_anything_is_built(invoke):
    invoke("docker.test", "--designs", "z").expect(2, "no design 'z'", never=["compose"])
    invoke("docker.test", "--base-image", "one").expect(2, "{major}", never=["compose"])
