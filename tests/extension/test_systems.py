"""CMake, Meson and a build command: each must serve every task as PGXS does."""

import os
import shutil

import pytest

from pgrig.extension.builds.systems import CMAKE, MESON, BuildFile
from pgrig.writing.build_files import script_edits, version_edits

C = """#include "postgres.h"
#include "fmgr.h"
PG_MODULE_MAGIC;
PG_FUNCTION_INFO_V1(answer);
Datum answer(PG_FUNCTION_ARGS)
{
    PG_RETURN_INT32(%s);
}
"""
SCRIPT = "create function answer() returns int language c as 'MODULE_PATHNAME';\n"
COMMON = {
    "probe.c": C % 42,
    "probe.control.in": "default_version = '@VERSION@'\nmodule_pathname = '$libdir/probe'\n",
    "sql/probe--1.0.sql": SCRIPT,
    "checks/sql/first.sql": "select answer();\n",
    "checks/expected/first.out": "select answer();\n answer \n--------\n     42\n(1 row)\n\n",
}
CMAKE_LISTS = """cmake_minimum_required(VERSION 3.20)
project(probe VERSION 1.0 LANGUAGES C)
find_program(PG_CONFIG pg_config REQUIRED)
find_program(PG_REGRESS pg_regress REQUIRED)
foreach(name includedir-server pkglibdir sharedir)
  execute_process(COMMAND ${PG_CONFIG} --${name} OUTPUT_VARIABLE ${name} OUTPUT_STRIP_TRAILING_WHITESPACE)
endforeach()
add_library(probe MODULE probe.c)
set_target_properties(probe PROPERTIES PREFIX "")
target_include_directories(probe PRIVATE ${includedir-server})
target_compile_definitions(probe PRIVATE GIVEN=${given})
set(VERSION ${PROJECT_VERSION})
configure_file(probe.control.in probe.control)
install(TARGETS probe DESTINATION ${pkglibdir})
install(FILES ${CMAKE_BINARY_DIR}/probe.control
              sql/probe--1.0.sql
        DESTINATION ${sharedir}/extension)
enable_testing()
add_test(NAME golden COMMAND ${PG_REGRESS} --temp-instance=${CMAKE_BINARY_DIR}/tmp --load-extension=probe
         --inputdir=${CMAKE_SOURCE_DIR}/checks --outputdir=${CMAKE_BINARY_DIR} first)
add_test(NAME lint COMMAND true)
"""
MESON_BUILD = """project('probe', 'c', version: '1.0')
pg = {}
foreach name : ['includedir-server', 'pkglibdir', 'sharedir']
  pg += {name: run_command('pg_config', '--' + name, check: true).stdout().strip()}
endforeach
shared_module('probe', 'probe.c', name_prefix: '', install: true, install_dir: pg['pkglibdir'],
  c_args: ['-I' + pg['includedir-server'], '-DGIVEN=' + get_option('given')])
configure_file(input: 'probe.control.in', output: 'probe.control',
  configuration: {'VERSION': meson.project_version()}, install_dir: pg['sharedir'] / 'extension')
install_data('sql/probe--1.0.sql', install_dir: pg['sharedir'] / 'extension')
test('golden', find_program('pg_regress'),
  args: ['--load-extension=probe', '--inputdir', meson.current_source_dir() / 'checks', 'first'])
test('lint', find_program('true'))
"""
BUILD_SH = """set -e
share=$DESTDIR$($PG_CONFIG --sharedir)/extension lib=$DESTDIR$($PG_CONFIG --pkglibdir)
mkdir -p "$share" "$lib"
$CC -fPIC -c -I"$($PG_CONFIG --includedir-server)" probe.c
$CC -shared -o "$lib/probe.so" probe.o
sed "s/@VERSION@/$(cat VERSION.txt)/" probe.control.in >"$share/probe.control"
cp sql/* "$share"
"""
SYSTEMS = {
    "cmake": {"CMakeLists.txt": CMAKE_LISTS},
    "meson": {"meson.build": MESON_BUILD, "meson_options.txt": "option('given', type: 'string')\n"},
    "sh": {
        "build.sh": BUILD_SH,
        "VERSION.txt": "1.0",
        "pgrig.toml": 'build = "sh build.sh"\n',
        "spec/first.sql": "select tap.plan(1);\nselect tap.is(answer(), 42, 'the answer');\n",
    },
}


@pytest.fixture
def built_by(project):
    def make(system):
        if not shutil.which(system):
            pytest.skip(f"{system} is not installed")
        common = {name: it for name, it in COMMON.items() if system != "sh" or "checks/" not in name}
        return project(common | SYSTEMS[system], folder="a project")

    return make


def listing(repository):
    return {it for it in repository.root.rglob("*") if ".pgrig" not in it.parts}


@pytest.mark.parametrize("system", SYSTEMS)
def test_an_edit_is_built_whatever_its_time(built_by, system):
    repository = built_by(system)
    before = listing(repository)
    repository.run("test").expect(0, "first", *([f"{system}/lint", "[commands]"] if system != "sh" else []))
    assert listing(repository) == before
    times = (source := repository.root / "probe.c").stat()
    repository.write({"probe.c": C % 41})
    os.utime(source, ns=(times.st_atime_ns, times.st_mtime_ns))
    repository.run("test").expect(1, "41")
    repository.write({"probe.c": C % "*(volatile int *) 0"})
    repository.run("test").expect(1, "answer", "probe.c:7")
    repository.write({"probe.c": C % "nonsense"})
    repository.run("test").expect(2, "probe.c:7:", "nonsense", never=["PASS"])


@pytest.mark.parametrize("system", ["cmake", "meson"])
def test_arguments_reach_the_build_and_go_with_their_setting(built_by, system):
    repository = built_by(system).write(
        {"probe.c": C % "GIVEN + 0", "pgrig.toml": f'{system} = ["-Dgiven=42"]'}
    )
    repository.run("test").expect(0)
    repository.write({"pgrig.toml": ""}).run("test").expect(1, "first")


@pytest.mark.parametrize("system", SYSTEMS)
def test_coverage_has_the_c_lines(built_by, system):
    if not shutil.which("gcov"):
        pytest.skip("gcov is not installed")
    repository = built_by(system).write({"probe.c": C % 42 + "int unused(void) { return 1; }\n"})
    repository.run("coverage", "--lcov", "out.info").expect(0, "probe.c")
    assert {"DA:7,1", "DA:9,0"} <= set((repository.root / "out.info").read_text().split())


@pytest.mark.parametrize("system", ["cmake", "meson"])
def test_a_release_from_bump_to_its_proof(built_by, system):
    repository = built_by(system)
    for command in (["init"], ["add", "."], ["commit", "-m", "one"], ["tag", "v1.0"]):
        repository.git(*command)
    repository.run("bump", "1.1").expect(0, never=["Have the build"])
    (repository.root / "sql/probe--1.0.sql").write_text("")  # only the tag knows it now
    repository.write({"sql/probe--1.1.sql": SCRIPT + "create table added (id int);\n"})
    repository.run("check-upgrade").expect(1, "DRIFT", "added")
    repository.write({"sql/probe--1.0.sql": SCRIPT})
    repository.run("write-upgrade").expect(0, "same  1.0 -> 1.1")
    assert "added" in (repository.root / "sql/probe--1.0--1.1.sql").read_text()


def test_a_script_that_the_build_leaves_out_is_named(built_by):
    files = {"sql/probe--0.9.sql": "", "sql/probe--0.9--1.0.sql": SCRIPT}
    lists = CMAKE_LISTS.replace("sql/probe--1.0.sql", "sql/probe--1.0.sql sql/probe--0.9.sql")
    repository = built_by("cmake").write(files | {"CMakeLists.txt": lists})
    repository.run("check-upgrade").expect(1, "sql/probe--0.9--1.0.sql is not installed by CMake")


def test_a_suite_that_the_build_does_not_declare_is_a_visible_skip(built_by):
    repository = built_by("cmake").write({"more/sql/a.sql": "select 1;", "more/expected/a.out": ""})
    repository.run("test").expect(0, "SKIP  more/sql/", "CMake declares no test", never=["SKIP  checks"])


def test_a_script_that_the_suite_cannot_load_is_named(built_by):
    repository = built_by("cmake").write({"sql/probe--1.0.sql": "\ufeff" + SCRIPT})
    repository.run("test").expect(2, "--load-extension: sql/probe--1.0.sql", "byte order mark")


def test_the_users_own_build_folder_is_no_source(built_by):
    stale = {"build/CMakeCache.txt": "", "build/probe.control": "default_version = '0'\n"}
    repository = built_by("cmake").write(stale)
    repository.run("doctor").expect(0, "probe 1.0, built by CMake")


def test_a_command_that_installs_nothing_is_an_error(built_by):
    repository = built_by("sh").write({"build.sh": ""})
    repository.run("test").expect(2, "the build installs no probe.control")


@pytest.mark.parametrize("command", ["test", "doctor"])
def test_a_missing_tool_is_named_with_its_cure(project, tmp_path, command):
    (tools := tmp_path / "bin").mkdir()
    for name in ("sh", "git", "cat", "rm"):
        (tools / name).symlink_to(shutil.which(name))
    run = project(COMMON | SYSTEMS["meson"]).run(command, env={"PATH": str(tools)})
    run.expect(2, "pip install meson")


@pytest.mark.parametrize(
    ("system", "before", "after"),
    [
        (CMAKE, 'set(ALL "p--1.sql" p--0--1.sql x)', 'set(ALL "p--1.sql" p--0--1.sql p--1--2.sql x)'),
        (CMAKE, 'INSTALL(FILES\r\n  "p--1.sql")', 'INSTALL(FILES\r\n  "p--1.sql"\r\n  "p--1--2.sql")'),
        (CMAKE, "configure_file(p.sql p--1.sql)\n# set(A p--1.sql)\nset(A sql/p--1.sql)", None),
        (CMAKE, "install(FILES p.sql RENAME p--1.sql DESTINATION x)\nset(ONE p--1.sql)", None),
        (CMAKE, "project(p VERSION 1)\nset(PG_VERSION 1)", "project(p VERSION 2)\nset(PG_VERSION 1)"),
        (MESON, "all = ['p--0--1.sql']", "all = ['p--0--1.sql', 'p--1--2.sql']"),
        (MESON, "configure_file(output: 'p--1.sql')\ninstall_data('p.sql', rename: ['p--1.sql'])", None),
        (
            MESON,
            "project('p', meson_version: '1', version: '1')",
            "project('p', meson_version: '1', version: '2')",
        ),
    ],
)
def test_only_lists_of_scripts_and_the_projects_version_are_edited(tmp_path, system, before, after):
    (path := tmp_path / system.names[0]).write_bytes(before.encode())
    file, text = BuildFile(system, path), before
    for _, change in (*script_edits(file, [tmp_path / "p--1--2.sql"]), *version_edits(file, "1", "2")):
        text = change(text)
    assert text == (after or before)
