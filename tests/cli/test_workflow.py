"""The workflow that `init` writes, and the action that it uses."""

import json
import os
import subprocess
import sys
from importlib import metadata
from pathlib import Path

import pytest
import yaml

from pgrig import cache
from pgrig.cli.scaffold import scaffold
from pgrig.project import Project

ROOT = Path(__file__).parents[2]
WORKFLOW = ".github/workflows/pgrig.yml"
COPY = ".github/actions/pgrig/action.yml"
ACTION = yaml.safe_load((ROOT / "action.yml").read_text())


@pytest.fixture(scope="module")
def actionlint():
    """From conda-forge, fetched once as Postgres is."""

    def fill(prefix):
        fetch = [sys.executable, "-m", "pgrig.postgres.fetch"]
        subprocess.run([*fetch, "actionlint", prefix, cache.folder_of("packages")], check=True)

    program = cache.entry("tools", "actionlint", fill) / "bin/actionlint"

    def lint(folder):
        done = subprocess.run([program], cwd=folder, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr

    return lint


def run_step(name, folder, **env):
    """A `run` step of the action, as the runner starts it."""
    (step,) = (it for it in ACTION["runs"]["steps"] if it.get("name") == name)
    env = os.environ | {"PATH": f"{folder}:{Path(sys.executable).parent}:{os.environ['PATH']}"} | env
    command = ["bash", "-eo", "pipefail", "-c", step["run"]]
    return subprocess.run(command, cwd=folder, env=env, capture_output=True, text=True)


@pytest.mark.parametrize(
    ("url", "action", "source"),
    [
        ("https://me:secret@github.com/some/rig.git", "some/rig@abc", None),
        (
            "https://me:secret@example.org/x.git",
            "./.github/actions/pgrig",
            "git+https://example.org/x.git@abc",
        ),
        ("file:///x", "./.github/actions/pgrig", ""),
    ],
)
def test_ci_installs_pgrig_by_address_and_runs_in_the_project(
    project, monkeypatch, actionlint, url, action, source
):
    origin = json.dumps({"url": url, "vcs_info": {"commit_id": "abc"}})
    monkeypatch.setattr(metadata.PathDistribution, "read_text", lambda self, name: origin)
    repo = project({"my: ext/probe.control": "", "my: ext/probe--1--2.sql": ""})
    repo.git("init")
    scaffold(Project.at(repo.root / "my: ext"), len)
    job = yaml.safe_load((repo.root / WORKFLOW).read_text())["jobs"]["test"]
    assert job["defaults"]["run"]["working-directory"] == "my: ext"
    assert (job["steps"][1]["uses"], job["steps"][1]["with"].get("source")) == (action, source)
    assert [it["run"].split()[1] for it in job["steps"][2:]] == ["test", "audit", "check-upgrade"]
    copies = [it.read_text() for it in repo.root.glob(COPY)]
    assert copies == ([] if source is None else [(ROOT / "action.yml").read_text()])
    actionlint(repo.root)


def test_actionlint_accepts_the_actions_own_steps(project, actionlint):
    """It looks inside the steps of a workflow only, so they are put in one."""
    inputs = {name: {"type": "string"} for name in ACTION["inputs"]}
    job = {"runs-on": "ubuntu-latest", "steps": ACTION["runs"]["steps"]}
    repo = project(
        {
            WORKFLOW: yaml.safe_dump({"on": {"workflow_call": {"inputs": inputs}}, "jobs": {"steps": job}}),
            ".github/workflows/ci.yml": (ROOT / ".github/workflows/ci.yml").read_text(),
            "action.yml": (ROOT / "action.yml").read_text(),
        }
    )
    repo.git("init")
    actionlint(repo.root)


def test_the_action_never_installs_pgrig_by_its_bare_name(tmp_path):
    (python := tmp_path / "python").write_text('#!/bin/sh\necho "$5"\n')
    python.chmod(0o755)

    def installed(source, place):
        done = run_step("Install pgrig", tmp_path, SOURCE=source, GITHUB_ACTION_PATH=str(place))
        return done.returncode, done.stdout.strip()

    assert installed("", ROOT) == (0, str(ROOT))
    assert installed("git+https://x.invalid/$(id)", tmp_path) == (0, "pgrig @ git+https://x.invalid/$(id)")
    status, said = installed("", tmp_path)
    assert status == 2 and "Give the pgrig action a source" in said


def test_the_action_gives_each_major_a_cache_of_its_own(tmp_path):
    runner = dict.fromkeys(["RUNNER_OS", "RUNNER_ARCH", "GITHUB_WORKFLOW", "GITHUB_JOB"], "x")
    runner |= {"RUNNER_TEMP": "/a b", "GITHUB_ENV": "env", "GITHUB_OUTPUT": "output"}
    for pg in ("17", "17", "14,18"):
        assert run_step("Choose the cache", tmp_path, PG=pg, **runner).returncode == 0
    keys = [it for it in (tmp_path / "output").read_text().splitlines() if it.startswith("key=")]
    assert keys[0] == keys[1] != keys[2] and "," not in keys[2]  # GitHub refuses a comma
    assert "PGRIG_CACHE=/a b/pgrig\n" in (tmp_path / "env").read_text()


@pytest.mark.parametrize(
    ("files", "wanted"),
    [
        ({"t/a.sql": "select plan(1);"}, True),
        ({"t/a.sql": "select plan(1);", "pgrig.toml": "requires.pgtap.path = 'x'"}, False),
        ({"spec/a.sql": "select tap.plan(1);"}, False),
    ],
)
def test_ci_gets_pgtap_only_if_the_suite_needs_it(project, files, wanted):
    repo = project(files)
    scaffold(Project.at(repo.root), len)
    steps = yaml.safe_load((repo.root / WORKFLOW).read_text())["jobs"]["test"]["steps"]
    assert steps[1]["with"]["pgtap"] is wanted
