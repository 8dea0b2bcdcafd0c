"""Which files are the extension's, and how its control files are read."""

import pytest

from pgrig.errors import PgrigError
from pgrig.extension.find import find_extension
from pgrig.extension.releases import Releases
from pgrig.postgres.installation import locate_postgres
from pgrig.project import Project

CONTROL = {"probe.control": "default_version = '1'\n"}
SCRIPT = "share/extension/probe--1.sql"
PGXS = "PG_CONFIG ?= pg_config\nPGXS := $(shell $(PG_CONFIG) --pgxs)\ninclude $(PGXS)\n"
TWINS = CONTROL | {".gitignore": "dist/\n", "sql/probe--1.sql": "new", "dist/probe--1.sql": "old"}


def found(repo):
    return find_extension(repo.root, locate_postgres())


def passes(condition):
    return {"spec/a.sql": f"select tap.plan(1); select tap.ok({condition});"}


def test_what_git_ignores_is_no_candidate_even_if_git_cannot_read_the_repository(project):
    repo = project(TWINS | {"dist/probe.control": "default_version = '0'\n"})
    repo.git("init")
    assert found(repo).files[SCRIPT].read_text() == "new"
    repo.write({".git/index": "damaged"})
    assert found(repo).files[SCRIPT].read_text() == "new"


def test_a_nested_repository_has_its_own_ignores(project):
    repo = project({f"inner/{name}": text for name, text in TWINS.items()})
    for command in ("init", "init inner", "-C inner add -A", "-C inner commit -m one", "add inner"):
        repo.git(*command.split())
    assert found(repo).files[SCRIPT].read_text() == "new"


def test_a_project_inside_an_ignored_folder(project):
    project({".gitignore": "scratch/\n"}).git("init")
    assert SCRIPT in found(project(folder="project/scratch/mine")).files


@pytest.mark.parametrize("name", ["probe--1.sql", "probe.control"])
def test_two_candidates_are_both_named(project, name):
    repo = project().write({f"dist/{name}": ""})
    with pytest.raises(PgrigError, match=f"both \\S*{name} and \\S*dist/{name}"):
        found(repo)
    repo.write({"Makefile": "EXTENSION = probe\nDATA = probe--1.sql\n" + PGXS})
    assert found(repo).files[f"share/extension/{name}"] == repo.root / name


def test_files_under_test_folders_are_no_candidates(project):
    repo = project().write({"spec/probe--limits.sql": "", "t/probe--1.sql": "", "test/a/probe.control": ""})
    assert found(repo).versions == ["1"]


@pytest.mark.parametrize("makefile", [False, True])
def test_includes_secondary_files_and_directory(project, makefile):
    files = {
        "probe.control": "default_version = '0'\nINCLUDE 'a.conf'\ninclude_if_exists 'absent.conf'\n"
        "include_dir = 'probe.d'\ndirectory = 'probe'\n",
        "a.conf": "default_version = '1'\n",
        "probe.d/1.conf": "default_version = '2'\n",
        "probe.d/2.conf": "default_version = '\\063'\n",
        "probe.d/3.txt": "default_version = '4'\n",
        "probe--3.control": "requires = 'HSTORE , \"ltree\"'\nencoding = LATIN1\n",
        "probe--3.sql": "create table t as select 'é' as e, ''::hstore as h, ''::ltree as l;".encode(
            "latin-1"
        ),
    }
    if makefile:
        files["Makefile"] = "EXTENSION = probe\nMODULEDIR = probe\nDATA = $(wildcard probe--*)\n" + PGXS
        files["Makefile"] += "install: more\nmore:\n\tcp -r a.conf probe.d $(DESTDIR)$(datadir)/extension\n"
    repo = project(files | passes("(select e = 'é' from t)"))
    repo.run("test").expect(0, "probe 3 ")
    extension = found(repo)
    assert extension.requires() == ["hstore", "ltree"]
    assert "'é'" in extension.script_text(extension.main_file)


def test_an_include_that_is_missing_or_endless_is_named(project):
    repo = project().write({"probe.control": "\ninclude 'a.conf'\n"})
    repo.run("test").expect(2, "probe.control:2", "a.conf")
    repo.write({"a.conf": "include 'a.conf'\n"}).run("test").expect(2, "a.conf:1", "nested")


def test_scripts_outside_the_share_folder_are_refused(project):
    files = {"Makefile": "EXTENSION = probe\nDATA = probe--1.sql\n" + PGXS} | passes("true")
    repo = project(files).write({"probe.control": "default_version = '1'\ndirectory = '/opt/probe'\n"})
    repo.run("test").expect(2, "outside the share folder")


def test_with_no_default_version_the_newest_is_tested(project):
    files = {"probe.control": "", "probe--9.sql": "", "probe--9--10.sql": "create table t();"}
    project(files | passes("to_regclass('t') is not null")).run("test").expect(0, "probe 10 ")


@pytest.mark.parametrize(
    "control", ["include 'version.conf'\n", "", "default_version = 0\ndefault_version = 1"]
)
def test_a_tag_is_read_in_the_same_way(project, control):
    files = {"probe.control": control, "version.conf": "default_version = '1'\n", "probe--1.sql": "select;"}
    repo = project(files | {"t/probe--1.sql": ""})
    for command in ("init", "add -A", "commit -m one", "tag first"):
        repo.git(*command.split())
    (repo.root / "probe--1.sql").rename(repo.root / "probe--2.sql")
    repo.write({"probe.control": "include 'version.conf'\n", "version.conf": "default_version = '2'\n"})
    assert list(Releases(Project.at(repo.root), "probe").tags) == ["1"]
    repo.write({"probe--1--2.sql": ""}).run("check-upgrade").expect(0, "1 -> 2")
