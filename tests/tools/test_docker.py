"""The container matrix, on a real engine."""

import os
import shutil
from pathlib import Path

import pytest

from tests.engine import docker, require_engine

ROOT = Path(__file__).parents[2]
FILES = {
    "tasks.py": "import invoke, pgrig.cli.tasks, tools.docker.tasks\n"
    "pgrig.cli.tasks.add_tasks(ns := invoke.Collection(), tools.docker.tasks.docker)",
    "pgrig.toml": 'designs.a.impl = "a.sql"',
    "a.sql": "create function double_it(int) returns int return 0;",
    "spec/x.sql": "select tap.plan(1); select tap.is(double_it(2), 4);",
}


@pytest.fixture
def invoke(project):
    repo = project(FILES, "my project")
    for name in ("docker", "lib"):
        shutil.copytree(ROOT / name, repo.root / name)
    for name in (".dockerignore", "pyproject.toml"):
        shutil.copy(ROOT / name, repo.root)
    return lambda *words: repo.run(*words, program="invoke", env={"PYTHONPATH": str(ROOT)})


def test_every_cell_runs_and_the_worst_status_wins(invoke):
    require_engine()
    if not (major := os.environ.get("DOCKER_BASE_MAJOR")):
        pytest.skip("it builds an image; set DOCKER_BASE_MAJOR to what docker/base.sh prints")
    base = f"--base-image=pgrig-base:{major}"
    run = invoke("docker.test", "--pg", major, base, "--designs", "a,ext", "--cpus", "1")
    run.expect(1, "--cpus=1", "-j 1", f"Postgres {major}, a: FAILED", f"Postgres {major}, ext: passed")
    try:
        invoke("docker.test", "--pg", "99", base).expect(2, "PGBIN holds", "COULD NOT RUN")
    finally:
        docker("rmi", "--no-prune", "pgrig:99")


def test_an_image_that_does_not_build_is_never_a_pass(invoke):
    require_engine()
    run = invoke("docker.test", "--pg", "17", "--base-image", "no such image")
    run.expect(2, "Postgres 17, ext: COULD NOT RUN", never=["docker run"])


def test_the_base_image_and_options_reach_each_major(invoke):
    run = invoke("docker.bench", "--dry-run", "--base-image", "tle:{major}", "--args=--scale 'very large'")
    run.expect(0, *(f"IMAGE=tle:{it}" for it in (16, 17, 18)), "bench --pg 16 --scale 'very large'")


def test_mistakes_stop_it_before_anything_is_built(invoke):
    invoke("docker.test", "--designs", "z").expect(2, "no design 'z'", never=["docker build"])
    invoke("docker.test", "--base-image", "one").expect(2, "{major}", never=["docker build"])
