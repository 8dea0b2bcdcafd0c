"""Building with the project's own Makefile."""

import os
import secrets
import shutil
import string
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest

from pgrig import cache
from pgrig.errors import PgrigError
from pgrig.extension.find import find_extension
from pgrig.postgres.installation import locate_postgres

PGXS = "PG_CONFIG ?= pg_config\nPGXS := $(shell $(PG_CONFIG) --pgxs)\ninclude $(PGXS)\n"
HEAD = "EXTENSION = probe\nDATA = probe--1.sql\n"
CONTROL = {"probe.control": "default_version = '1'\n"}
SCRIPT = "share/extension/probe--1.sql"
DOUBLES = "select tap.plan(1); select tap.is(double_it(2), 4); select * from tap.finish();\n"
C_FILES = {
    "Makefile": HEAD + "MODULE_big = probe\nOBJS = src/probe.o src/factor.o\n" + PGXS,
    "probe.control": "default_version = '1'\nmodule_pathname = '$libdir/probe'\n",
    "probe--1.sql": "create function double_it(int) returns int language c as 'MODULE_PATHNAME';\n",
    "src/probe.h": "extern int factor(void);\n#define EXTRA 0\n",
    "src/factor.c": '#include "probe.h"\nint factor(void) { return 2; }\n',
    "src/probe.c": '#include "postgres.h"\n#include "fmgr.h"\n#include "probe.h"\nPG_MODULE_MAGIC;\n'
    "PG_FUNCTION_INFO_V1(double_it);\n"
    "Datum double_it(PG_FUNCTION_ARGS) { PG_RETURN_INT32(PG_GETARG_INT32(0) * factor() + EXTRA); }\n",
    "spec/a.sql": DOUBLES,
}


def built(repo, folder="."):
    return find_extension(repo.root / folder, locate_postgres())


def script(repo):
    return built(repo).files[SCRIPT].read_text()


def test_c_edits_reach_the_server_and_recompile_only_what_they_must(project):
    # A file's #warning is kept with its object, and so tells which record a compile wrote.
    rules = "CC = cc\nsrc/%.o: src/%.c\n"
    rules += "\t$(CC) $(CFLAGS) $(CPPFLAGS) -I$(CURDIR) -fPIC -c -o $@ $<\n"
    mark = "".join(secrets.choice(string.ascii_lowercase) for _ in range(10))
    files = {
        name: f'#warning "{name}{mark}"\n{text}' for name, text in C_FILES.items() if name.endswith(".c")
    }
    repo = project(C_FILES | files | {"Makefile": C_FILES["Makefile"] + rules}, folder="my (é) project")

    def records():
        found = set()
        for path in cache.root().glob("objects/*/records/*"):
            with suppress(OSError):  # another test's
                record = path.read_bytes()
                found |= {(it, record) for it in files if f"{it}{mark}".encode() in record}
        return found

    def compiled(status, *says):
        before = records()
        repo.run("test").expect(status, *says)
        return sorted(name for name, _ in records() - before)

    assert compiled(0) == ["src/factor.c", "src/probe.c"]
    assert compiled(0) == []
    repo.write({"src/factor.c": files["src/factor.c"].replace("2", "3")})
    assert compiled(1, "have: 6") == ["src/factor.c"]
    repo.write({"src/probe.h": C_FILES["src/probe.h"].replace("0", "1")})
    assert compiled(1, "have: 7") == ["src/factor.c", "src/probe.c"]
    repo.write({"src/factor.c": "not C\n", "Makefile": C_FILES["Makefile"]})
    repo.run("test").expect(2, "src/factor.c:1")
    assert not list(repo.root.rglob("*.o"))


@pytest.mark.skipif(not shutil.which("cc"), reason="there is no C compiler")
def test_an_unchanged_tree_gives_the_same_library_even_to_runs_at_the_same_time(project):
    repo = project(C_FILES)
    with ThreadPoolExecutor() as pool:
        libraries = {it.files["lib/probe.so"] for it in pool.map(built, [repo] * 3)}
    (library,) = libraries
    content = library.read_bytes()
    library.write_bytes(b"damaged")
    cache.let_go()  # as the end of a run does
    assert built(repo).files["lib/probe.so"].read_bytes() == content


@pytest.mark.skipif(not shutil.which("c++"), reason="there is no C++ compiler")
def test_cplusplus_builds_for_a_pinned_postgres(project):
    files = {name: text for name, text in C_FILES.items() if name != "src/factor.c"}
    files["src/factor.cpp"] = 'extern "C" int factor(void) { return 2; }\n'
    project(files).run("test", "--pg", "18", env={"PGRIG_PINNED": "1"}).expect(0)


def test_files_that_name_their_install_folder_find_their_data(project):
    rules = "PG_CPPFLAGS = -DDATA='\"$(datadir)/extension/factor.data\"'\n" + PGXS
    rules += "probe--1.sql: probe.sql\n\tsed 's,@DIR@,$(datadir)/extension,' $< >$@\n"
    files = C_FILES | {
        "Makefile": "EXTENSION = probe\nDATA = factor.data\nDATA_built = probe--1.sql\n"
        "MODULE_big = probe\nOBJS = src/probe.o src/factor.o\n" + rules,
        "src/factor.c": '#include <stdio.h>\n#include "probe.h"\n'
        'int factor(void) { FILE *f = fopen(DATA, "r"); return f ? fgetc(f) - 48 : 0; }\n',
        "factor.data": "2\n",
        "spec/a.sql": "select tap.plan(2); select tap.is(double_it(2), 4); select tap.is(n, 2) from factor;",
    }
    files["probe.sql"] = files.pop("probe--1.sql")
    files["probe.sql"] += "create table factor(n int); copy factor from '@DIR@/factor.data';\n"
    repo = project(files)
    repo.run("test").expect(0)
    repo.run("roundtrip").expect(0)
    repo.write({"factor.data": "3\n"}).run("test").expect(1, "have: 6", "have: 3")


def test_a_module_needs_no_control_file(project):
    script = "load 'probe';\nselect from pg_create_logical_replication_slot('s', 'pgoutput');\n"
    repo = project(C_FILES).write({"sql/b.sql": script, "expected/b.out": script + "--\n(1 row)\n\n"})
    for name in ("probe.control", "probe--1.sql"):
        (repo.root / name).unlink()
    repo.write({"Makefile": "MODULE_big = probe\nOBJS = src/probe.o src/factor.o\nREGRESS = b\n" + PGXS})
    repo.write({"spec/a.sql": "create function double_it(int) returns int language c as 'probe';" + DOUBLES})
    repo.run("test").expect(1, "ok    a", "FAIL  regress/b", 'wal_level = "logical"')
    repo.write({"pgrig.toml": "settings.wal_level = 'logical'"}).run("test").expect(0, "2 passed")
    for task in (["doctor"], ["coverage"], ["test", "--changed"], ["init"]):
        repo.run(*task).expect(0)
    repo.run("test").expect(0, "3 passed")
    for task in ("check-upgrade", "roundtrip"):
        repo.run(task).expect(2, "probe is a module with no control file")


def test_a_rule_may_install_into_a_folder_that_it_does_not_make(project):
    rule = "install: headers\nheaders:\n\t$(INSTALL_DATA) Makefile '$(DESTDIR)$(includedir_server)/'\n"
    assert "double_it" in script(project({"Makefile": HEAD + PGXS + rule}))


def test_a_git_hook_keeps_its_index(project):
    repo = project({"Makefile": HEAD + "V := $(shell git describe --always)\n" + PGXS, "spec/a.sql": DOUBLES})
    repo.git("init"), repo.git("add", "Makefile"), repo.git("commit", "-m", "first"), repo.git("add", ".")
    staged = repo.git("diff", "--cached")
    repo.run("test", env={"GIT_INDEX_FILE": str(repo.root / ".git/index")}).expect(0)
    assert repo.git("diff", "--cached") == staged


def test_make_runs_every_time_since_it_may_read_anything(project, tmp_path):
    rule = f"all: probe--1.sql\nprobe--1.sql:\n\tcat {tmp_path}/elsewhere >$@\n"
    repo = project(CONTROL | {"Makefile": HEAD + PGXS + rule})
    for text in ("one", "two"):
        (tmp_path / "elsewhere").write_text(text)
        assert script(repo) == text


def test_make_reads_the_installation_but_writes_to_a_copy(project):
    real = locate_postgres().sharedir / "errcodes.txt"
    before = real.read_text()
    rule = "all: probe--1.sql\nprobe--1.sql: $(wildcard $(datadir)/errcodes.txt $(datadir)/stray/*)\n"
    rule += "\tcat $^ >$@ && test -s $(pkglibdir)/plpgsql$(DLSUFFIX) && $(bindir)/psql --version\n"
    rule += "install: late\nlate: $(includedir_server)/postgres.h\n"
    rule += "\techo spoilt >>$(datadir)/errcodes.txt; mkdir $(datadir)/stray; echo x >$(datadir)/stray/x\n"
    repo = project(CONTROL | {"Makefile": HEAD + PGXS + rule})
    assert script(repo) == script(repo) == before == real.read_text()
    assert "share/extension/plpgsql.control" not in built(repo).files


def test_the_preprocessor_of_a_pinned_postgres(project):
    rule = "all: probe--1.sql\nprobe--1.sql: probe.in\n\t$(CPP) $(CPPFLAGS) -P -DTWO=2 - <$< >$@\n"
    source = "create function double_it(int) returns int return $1 * TWO;\n"
    repo = project(CONTROL | {"Makefile": HEAD + PGXS + rule, "probe.in": source, "spec/a.sql": DOUBLES})
    for major in ("15", "18"):
        repo.run("test", "--pg", major, env={"PGRIG_PINNED": "1"}).expect(0)


def test_git_answers_a_script_in_a_subfolder_of_a_linked_working_tree(project, tmp_path):
    rule = "all: probe--1.sql\nprobe--1.sql:\n\tsh version.sh >$@\n"
    files = CONTROL | {"Makefile": HEAD + PGXS + rule, "version.sh": "git describe --tags; git tag stray\n"}
    repo = project({f"ext/{name}": text for name, text in files.items()})
    for command in ("init", "add -A", "commit -m one", "tag v1", "worktree add ../linked"):
        repo.git(*command.split())
    assert built(repo, tmp_path / "linked/ext").files[SCRIPT].read_text() == "v1\n"
    assert repo.git("tag") == "v1"


def test_a_generated_script_follows_its_parts(project):
    makefile = "EXTENSION = probe\nDATA_built = probe--1.sql\n" + PGXS
    makefile += "probe--1.sql: $(sort $(wildcard parts/*))\n\tcat $^ >$@\n"
    repo = project(CONTROL | {"Makefile": makefile, "parts/a": "a"})
    assert script(repo) == "a"
    assert script(repo.write({"parts/a": "A"})) == "A"
    assert script(repo.write({"parts/b": "b"})) == "Ab"
    assert not (repo.root / "probe--1.sql").exists()


def test_a_saved_product_is_remade_once_its_source_is_newer(project):
    repo = project({"Makefile": HEAD + "probe--1.sql: source\n\tcp $< $@\n" + PGXS, "source": "old"})
    os.utime(repo.root / "source", (1000, 1000))
    assert "double_it" in script(repo)
    os.utime(repo.root / "probe--1.sql", (2000, 2000))
    assert script(repo.write({"source": "new"})) == "new"


def test_a_product_that_git_ignores_is_never_trusted(project):
    makefile = HEAD + "-include local.mk\n" + PGXS + "all: probe--1.sql\nprobe--1.sql:\n\techo $(WORD) >$@\n"
    repo = project({"Makefile": makefile, ".gitignore": "*--1.sql\nlocal.mk\n", "local.mk": "WORD = fresh\n"})
    repo.git("init")
    assert script(repo) == "fresh\n"


def test_a_needed_file_that_git_ignores_is_named(project):
    repo = project({"Makefile": HEAD + PGXS, ".gitignore": "*.sql\n"})
    repo.git("init")
    with pytest.raises(PgrigError, match=r"probe--1\.sql was left out"):
        built(repo)


def test_a_makefile_may_ask_git(project):
    repo = project(
        CONTROL | {"Makefile": HEAD + PGXS + "all: probe--1.sql\nprobe--1.sql:\n\tgit describe --tags >$@\n"}
    )
    for command in ("init", "add -A", "commit -m one", "tag v1"):
        repo.git(*command.split())
    assert script(repo) == "v1\n"
    for command in ("commit --allow-empty -m two", "tag v2"):
        repo.git(*command.split())
    assert script(repo) == "v2\n"


def test_a_makefile_may_reach_up_into_its_repository(project):
    files = {
        "common.mk": PGXS,
        "ext/Makefile": HEAD + "include ../common.mk\nall: probe--1.sql\nprobe--1.sql:\n\techo made >$@\n",
    }
    repo = project(files | {"ext/probe.control": CONTROL["probe.control"]})
    repo.git("init")
    assert built(repo, "ext").files[SCRIPT].read_text() == "made\n"


def test_rules_that_ignore_destdir_write_nothing_into_the_installation(project):
    flags = ("bindir", "sharedir", "libdir", "pkglibdir", "includedir-server")
    rules = "".join(f"\ttouch $(shell pg_config --{flag})/pgrig-stray\n" for flag in flags)
    extension = built(project({"Makefile": HEAD + PGXS + "install: stray\nstray:\n" + rules}))
    assert {"share/pgrig-stray", "lib/pgrig-stray"} <= extension.files.keys()
    assert not list(locate_postgres().bindir.parent.rglob("pgrig-stray"))


def test_a_makefile_saved_on_windows(project):
    text = "\ufeff" + (HEAD + "REGRESS = a\n" + PGXS).replace("\n", "\r\n")
    assert built(project({"Makefile": text})).goldens[0].arguments[-1] == "a"


def test_several_extensions_are_all_installed_and_the_first_is_the_subject(project):
    makefile = "NAMES = zebra probe\nEXTENSION = $(NAMES)\nDATA = $(wildcard *--*.sql)\n" + PGXS
    files = {
        f"{name}{end}": CONTROL["probe.control"]
        for name in ("zebra", "probe")
        for end in (".control", "--1.sql")
    }
    extension = built(project(files | {"Makefile": makefile}))
    assert extension.name == "zebra"
    assert SCRIPT in extension.files


def test_a_control_file_that_make_writes(project):
    rule = "all: probe.control\nprobe.control: x.control.txt\n\tcp $< $@\n"
    files = {"Makefile": HEAD + PGXS + rule, "x.control.txt": "default_version = '1'\n", "probe--1.sql": ""}
    assert built(project(files)).version == "1"


def test_a_makefile_without_pgxs_is_not_run(project):
    assert SCRIPT in built(project({"Makefile": "# no --pgxs here\nall:\n\tfalse\n"})).files


def test_a_script_that_the_makefile_forgets_is_not_installed(project):
    project({"Makefile": "EXTENSION = probe\n" + PGXS, "spec/a.sql": DOUBLES}).run("test").expect(
        2, "probe--1.sql"
    )


def test_c_code_that_nothing_builds_is_refused(project):
    repo = project(C_FILES)
    (repo.root / "Makefile").unlink()
    repo.run("test").expect(2, "no build installs it")


def test_required_extensions_come_from_a_folder_or_a_commit(project):
    files = {"helper.control": "default_version = '1'\n", "helper--1.sql": "create table helped();"}
    helper = project(files, folder="helper")
    repo = project({"spec/a.sql": "table helped;" + DOUBLES})
    repo.write({"probe.control": "default_version = '1'\nrequires = helper\n"})
    repo.run("test").expect(2, "[requires.helper]")
    repo.write({"pgrig.toml": 'requires.helper.path = "../helper"'}).run("test").expect(0)
    for command in ("init", "add -A", "commit -m one"):
        helper.git(*command.split())
    pinned = f'requires.helper = {{ git = "{helper.root}", commit = "{helper.git("rev-parse", "HEAD")}" }}'
    repo.write({"pgrig.toml": pinned}).run("test").expect(0)
    shutil.rmtree(helper.root)
    repo.run("test").expect(0)


def test_the_copy_has_the_name_of_the_projects_folder(project):
    makefile = "EXTENSION = $(notdir $(CURDIR))\nDATA = $(EXTENSION)--1.sql\n" + PGXS
    assert "double_it" in script(project({"Makefile": makefile}, folder="probe"))


def test_a_committed_object_is_an_input_unless_it_has_a_source(project):
    rule = "all: probe--1.sql\nprobe--1.sql:\n\tls *.o >$@\n"
    repo = project(CONTROL | {"Makefile": HEAD + PGXS + rule, "given.o": "", "stale.o": "", "stale.c": ""})
    repo.git("init")
    repo.git("add", ".")
    assert script(repo.write({"stray.o": ""})) == "given.o\n"


@pytest.mark.parametrize("pg", ["15", "18"])
def test_an_installed_library_never_stands_in_for_the_projects(project, pg):
    sql = "create function soundex(text) returns text language c as '$libdir/fuzzystrmatch';"
    files = {"fuzzystrmatch.control": "default_version = '1'", "fuzzystrmatch--1.sql": sql}
    repo = project(files | {"spec/a.sql": "select tap.plan(1); select tap.pass();"})
    repo.run("test", "--pg", pg).expect(2, "could not access file")
