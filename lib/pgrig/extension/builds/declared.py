"""The tests that CMake or Meson declares, as pgrig's suites."""

import os
import shlex
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from pgrig.extension.builds.place import BuildPlace
from pgrig.extension.builds.products import installed_extension
from pgrig.extension.model import Extension, Golden
from pgrig.files import walk

_DRIVERS = ("pg_regress", "pg_isolation_regress")
_SHELL_OPERATORS = ("&&", "||", ";", "|", ">", ">>", "2>&1")
_OWN_FOLDERS = {"CMakeFiles", "_deps", "meson-info", "meson-logs", "meson-private"}
_TEST_INPUTS = (".sql", ".out", ".spec", ".conf", ".csv", ".data", ".sh", "schedule")
_NO_DRIVER = "it is no pg_regress suite; to run it against a server, list it under [commands] in pgrig.toml"


class DeclaredTest(NamedTuple):
    name: str
    command: list[str]
    cwd: str
    variables: Mapping[str, str] = {}

    def calls(self) -> list[list[str]]:
        """Each test driver that it runs, with its arguments, also behind a wrapper or through a shell."""
        words = []
        for word in self.command:
            with suppress(ValueError):
                is_script = word != self.command[0] and any(f"{it} " in word for it in _DRIVERS)
                words += shlex.split(word) if is_script else [word]
        calls: list[list[str]] = []
        is_open = False
        for word in words:
            if os.path.basename(word) in _DRIVERS:
                calls.append([os.path.basename(word)])
                is_open = True
            elif is_open := is_open and word not in _SHELL_OPERATORS:
                calls[-1].append(word)
        return calls


def with_suites(place: BuildPlace, tests: Iterable[DeclaredTest], warnings: list[str]) -> Extension:
    goldens, not_run = [], {}
    for test in tests:
        if not (calls := test.calls()):
            not_run[f"{place.request.file.system.module}/{test.name}"] = _NO_DRIVER
        for program, *arguments in calls:
            exported = [f"{name}={value}" for name, value in {**test.variables, "PWD": test.cwd}.items()]
            goldens.append(Golden(program, [place.portable_word(it) for it in exported + arguments]))
    endings = (".gcno", *(_TEST_INPUTS if goldens else ()))
    outputs = [it for it in walk(place.output) if it.name.endswith(endings) and _is_wanted(it, place)]
    extension = installed_extension(place, outputs=outputs)
    return replace(extension, goldens=goldens, not_run=not_run, warnings=warnings)


def _is_wanted(path: Path, place: BuildPlace) -> bool:
    is_the_tools = not _OWN_FOLDERS.isdisjoint(path.relative_to(place.output).parts)
    return path.is_file() and (path.suffix == ".gcno" or not is_the_tools)
