"""`init` and `doctor`."""

import json
from importlib import metadata

import pytest
import yaml

from pgrig.cli.scaffold import scaffold
from pgrig.project import Project

WORKFLOW = ".github/workflows/pgrig.yml"


def test_after_init_all_three_commands_pass(project):
    repo = project()
    repo.run("init").expect(0, "wrote tasks.py", "PGRIG_SOURCE")
    repo.run("test").expect(0, "1 passed")
    repo.run("test", program="invoke").expect(0, "1 passed")
    repo.run("-s", "test(18)", program="nox").expect(0, "1 passed")


def test_init_overwrites_nothing(project):
    mine = {"tasks/__init__.py": "", "noxfile.py": "import nox\n", "PGRIG.toml": "majors = [17]\n"}
    repo = project(mine)
    repo.run("init").expect(0, "kept  noxfile.py", "import register", "kept  tasks/__init__.py")
    assert {name: (repo.root / name).read_text() for name in mine} == mine
    assert not (repo.root / "tasks.py").exists()
    assert "pg: [17]" in (repo.root / WORKFLOW).read_text()
    repo.run("init").expect(0, never=["wrote"])


def test_init_writes_nothing_where_there_is_no_extension(project):
    repo = project({"notes.control.txt": ""})
    repo.run("init").expect(2, "found no NAME.control")
    assert len(list(repo.root.iterdir())) == 1


@pytest.mark.parametrize(
    ("url", "default"),
    [("https://me:secret@example.org/x.git", "git+https://example.org/x.git@abc"), ("file:///x", "")],
)
def test_ci_installs_pgrig_by_address_and_runs_in_the_project(project, monkeypatch, url, default):
    origin = json.dumps({"url": url, "vcs_info": {"commit_id": "abc"}})
    monkeypatch.setattr(metadata.PathDistribution, "read_text", lambda self, name: origin)
    repo = project({"my: ext/probe.control": "", "my: ext/probe--1--2.sql": ""})
    repo.git("init")
    scaffold(Project.at(repo.root / "my: ext"), len)
    job = yaml.safe_load((repo.root / WORKFLOW).read_text())["jobs"]["test"]
    assert job["defaults"]["run"]["working-directory"] == "my: ext"
    assert job["steps"][2]["env"] == {"PGRIG_SOURCE": default}
    assert "check-upgrade" in job["steps"][-1]["run"]


def test_doctor_shows_what_it_found(project):
    project().run("doctor").expect(0, "probe 1", "pgrig init", "installs in it", never=["missing"])


def test_doctor_reports_every_fault_at_once(project):
    run = project({"pgrig.toml": "colour = 1"}).run("doctor", env={"PGBIN": "/nowhere"})
    run.expect(2, "missing postgres", "PGBIN", "missing project", "pgrig.toml:1")


def test_doctor_tries_the_install(project):
    project({"probe--1.sql": "\nselect 1/0;"}).run("doctor").expect(2, "missing install", "probe--1.sql:2")


def test_init_writes_no_spec_that_would_lack_the_makefiles_settings(project):
    repo = project({"Makefile": "REGRESS_OPTS = --temp-config=my.conf\ninclude $(PGXS)\n"})
    repo.run("init").expect(0, "no first spec", "wrote tasks.py")
    assert not (repo.root / "spec").exists()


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
    assert any("pgtap" in step.get("run", "") for step in steps) == wanted


def test_nox_checks_the_upgrade_from_a_version_that_only_a_tag_has(project):
    repo = project({"noxfile.py": "from pgrig.cli.sessions import register\nregister()"})
    for command in (["init"], ["add", "."], ["commit", "-m", "one"], ["tag", "v1"], ["rm", "probe--1.sql"]):
        repo.git(*command)
    repo.write({"probe.control": "default_version = '2'", "probe--2.sql": ""})
    repo.run("-s", "upgrade(18-from-1)", program="nox").expect(1, "NO PATH")
    repo.write({"probe.control": "default_version = '@VERSION@'"})
    repo.run("-l", program="nox").expect(0, "upgrade(18-from-any)")
