"""Projects whose newest version has no install script."""

import pytest

FUNCTION = "create function f(int) returns int language sql {} as 'select 1';\n"
LAST = "probe--2--3.sql"


@pytest.fixture
def chained(project):
    """Version 2 made the function strict by editing the script of version 1."""
    repository = project({"probe.control": "default_version = '1'", "probe--1.sql": FUNCTION.format("")})
    repository.git("init")
    second = {"probe--1.sql": FUNCTION.format("strict"), "probe--1--2.sql": "select 1 -- no semicolon"}
    for version, files in enumerate([{}, second | {"probe.control": "default_version = '2'"}], 1):
        repository.write(files)
        for step in (["add", "-A"], ["commit", "-m", "release"], ["tag", f"v{version}"]):
            repository.git(*step)
    return repository.write({"probe.control": "default_version = '3'", LAST: "create table t ();\n"})


def test_the_advice_of_check_upgrade_mends_an_old_release(chained):
    chained.run("check-upgrade").expect(1, "DRIFT 1 -> 3", "mend: pgrig write-upgrade")
    chained.run("write-upgrade").expect(0, "added 1 statement", "same  1 -> 3")


@pytest.mark.parametrize(
    ("files", "status", "says"),
    [
        ({"probe--1--2.sql": "create table late ();"}, 2, "new installs run probe--2--3.sql too"),
        ({"probe--3.sql": "create table u ();", ".gitignore": "probe--3.sql"}, 2, "not installed"),
        ({LAST: "\nselect nothing;"}, 2, f"{LAST}:2"),
    ],
)
def test_nothing_is_written_that_new_installs_could_not_run(chained, files, status, says):
    before = (chained.write(files).root / LAST).read_text()
    chained.run("write-upgrade").expect(status, says)
    assert (chained.root / LAST).read_text() == before
