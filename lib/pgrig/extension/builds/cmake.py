"""CMake: configure, build and install out of tree, and ask CTest for the tests."""

import json
import os
import re
import shlex
import shutil
from collections.abc import Iterator
from contextlib import suppress

from pgrig import processors
from pgrig.extension.builds.declared import DeclaredTest, with_suites
from pgrig.extension.builds.incremental import incremental
from pgrig.extension.builds.place import BuildPlace
from pgrig.extension.builds.systems import BuildFailed, BuildRequest
from pgrig.extension.model import Extension

_TEST_TARGET = re.compile(r"(?i)add_custom_target\s*\(\s*([\w-]*(?:check|regress|test)[\w-]*)")


def build(request: BuildRequest) -> Extension:
    arguments = request.recipe.cmake
    with incremental(request, arguments) as state:
        place = state.place
        if not state.only_code_changed:
            (place.output / "CMakeCache.txt").unlink(missing_ok=True)
        if shutil.which("ninja"):
            place.variables["CMAKE_GENERATOR"] = os.environ.get("CMAKE_GENERATOR") or "Ninja"
        # CMake does not note the files that a project reads or globs while it configures.
        folders = ("-S", place.cwd, "-B", place.output, "--no-warn-unused-cli")
        place.run("cmake", *folders, *_postgres(place), *arguments, installing=True)
        warnings = state.compile("cmake", "--build", place.output, "--parallel", str(processors.share()))
        place.run("cmake", "--install", place.output, installing=True)
        return with_suites(place, _tests(place) if request.suites else [], warnings)


def _postgres(place: BuildPlace) -> list[str]:
    """CMake options that lead to this Postgres, whichever way the project looks for one."""
    it = place.installation
    values = {
        "PG_CONFIG": place.tools / "pg_config",
        "CMAKE_PROGRAM_PATH": ";".join(map(str, [place.tools, *it.driver_folders])),
        "CMAKE_LIBRARY_PATH": it.libdir,
        "PostgreSQL_INCLUDE_DIR": it.includedir,
        "PostgreSQL_TYPE_INCLUDE_DIR": it.includedir_server,
    }
    return [f"-D{name}={value}" for name, value in values.items()]


def _tests(place: BuildPlace) -> list[DeclaredTest]:
    listing = place.run("ctest", "--test-dir", place.output, "--show-only=json-v1", installing=True)
    tests = []
    for test in json.loads("\n".join(listing))["tests"]:
        properties = {it["name"]: it["value"] for it in test.get("properties", [])}
        if not properties.get("DISABLED"):
            variables = dict(it.partition("=")[::2] for it in properties.get("ENVIRONMENT", []))
            cwd = properties.get("WORKING_DIRECTORY", str(place.output))
            tests.append(DeclaredTest(test["name"], test.get("command", []), cwd, variables))
    if any(it.calls() for it in tests):
        return tests
    return tests + next(filter(None, _test_targets(place)), [])


def _test_targets(place: BuildPlace) -> Iterator[list[DeclaredTest]]:
    """The drivers that a target such as `installcheck` would run, from a dry run of it."""
    texts = (it.read_text(errors="replace") for it in place.request.file.descriptions())
    names = {name for text in texts for name in _TEST_TARGET.findall(text)}
    tool, *dry_run = (
        ("ninja", "-t", "commands") if (place.output / "build.ninja").exists() else ("make", "-n")
    )
    for name in sorted(names, key=lambda it: (it != "installcheck", it)):
        with suppress(BuildFailed, ValueError):  # the target exists only on some condition
            lines = place.run(tool, "-C", place.output, *dry_run, name, installing=True)
            commands = [shlex.split(line) for line in lines if "regress" in line]
            tests = [DeclaredTest(name, it, it[1] if it[0] == "cd" else str(place.output)) for it in commands]
            yield [it for it in tests if it.calls()]
