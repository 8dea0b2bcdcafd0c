import json
from pathlib import Path

import pytest

from pgrig.extension.model import Extension
from pgrig.extension.order import in_order
from tests.upgrade.projects import GRANT, LEDGER, MAKEFILE, released, scripts, versions


def verdicts(repository, status, *arguments):
    repository.run("check-upgrade", "--json", "out.json", *arguments).expect(status)
    results = json.loads((repository.root / "out.json").read_text())["results"]
    return {it["name"]: it["label"] for it in results}


def test_every_script_runs(project):
    whole = LEDGER + GRANT
    files = scripts("4", v1=LEDGER, v2=whole, v3=whole, v4=whole, v1_2="", v2_3="", v3_4="", v1_4=GRANT)
    repository = project(files | scripts("4", v1_3="select broken();", v4_1="", v4_3=""))
    assert verdicts(repository, 1) == {
        **dict.fromkeys(["3 -> 4", "2 -> 4", "1 -> 4", "4 -> 3"], "same"),
        "1 -> 4 release by release": "DRIFT",
        "1 -> 4 through 3": "UPGRADE FAILED",
        "4 -> 1": "DRIFT",
    }
    assert verdicts(repository, 1, "--to", "2") == {"1 -> 2": "DRIFT"}
    assert verdicts(repository, 0, "--from", "3") == {"3 -> 4": "same", "4 -> 3": "same"}
    repository.run("check-upgrade", "--from", "4", "--to", "1").expect(1, "check-upgrade --from 4 --to 1")
    repository.run("check-upgrade", "--to", "9").expect(2, "'9' is not a version")


def test_a_script_on_the_way_to_the_old_version_fails_the_run(project):
    files = scripts("3", v1=LEDGER, v1_2="select broken();", v2_3="", v3=LEDGER)
    project(files).run("check-upgrade", "--from", "2").expect(
        1, "UPGRADE FAILED", "probe--1--2.sql:1", never=["LINE 1: --"]
    )


def test_only_the_very_same_scripts_leave_nothing_to_compare(project):
    files = scripts("3", v1=LEDGER, v2=LEDGER + GRANT, v1_2=GRANT, v2_3="")
    assert verdicts(project(files), 0) == {"2 -> 3": "NOTHING TO COMPARE", "1 -> 3": "same"}


@pytest.mark.parametrize(
    ("ordered", "current", "steps", "before"),
    [
        ("1.9 1.10 2", "1.10", "", {}),
        ("1.0 1.0p1", "1.0p1", "", {}),
        ("1.0 1.0p1 1.1", "1.1", "1.0--1.0p1", {}),
        ("1.0 dev", "dev", "", {}),
        ("1.0 dev", "1.0", "1.0--dev", {}),
        ("z a", "a", "z--a", {}),
        ("1 2", "2", "2--1", {}),
        ("2024 1.0", "1.0", "", {"1.0": {"2024"}}),
        ("9 3", "3", "9--3 3--9", {"3": {"9"}}),
    ],
)
def test_tags_and_scripts_order_versions(tmp_path, ordered, current, steps, before):
    (control := tmp_path / "probe.control").write_text(f"default_version = '{current}'")
    files = {f"share/extension/probe--{step}.sql": Path(step) for step in steps.split()}
    extension = Extension("probe", tmp_path, files | {"share/extension/probe.control": control})
    assert in_order(ordered.split(), extension, before) == ordered.split()


def test_a_tag_in_the_history_is_older_whatever_its_name(project):
    repository = released(project, "v2024", scripts("2024", v2024=LEDGER)).write(scripts("1", v1=LEDGER))
    repository.run("check-upgrade").expect(1, "NO PATH 2024 -> 1", "add probe--2024--1.sql")


def test_a_script_that_make_does_not_install_is_named(project):
    files = versions(LEDGER, LEDGER) | {"Makefile": MAKEFILE.format("DATA = probe--2.sql")}
    project(files).run("check-upgrade").expect(1, "NO PATH", "probe--1--2.sql is not in the Makefile's DATA")
