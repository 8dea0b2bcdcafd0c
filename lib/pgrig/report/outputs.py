"""The check that each of a task's outputs has a place of its own, made before the task touches anything."""

import os
from collections.abc import Mapping
from itertools import permutations
from pathlib import Path

from pgrig.errors import PgrigError
from pgrig.files import is_stream
from pgrig.report.inventory import is_reserved

# An option may name the file of its own format in the report folder, which then serves both.
_IN_FOLDER = {"json": "results.json", "junit": "junit.xml", "output": "evidence.json"}


def check_outputs(paths: Mapping[str, Path], report: Path | None) -> None:
    files = {name: Path(os.path.realpath(path)) for name, path in paths.items() if not is_stream(path)}
    for one, other in permutations(files, 2):
        if files[one].is_relative_to(files[other]):
            raise _clash(one, other, paths[other])
    if report:
        folder = Path(os.path.realpath(report))
        for name, file in files.items():
            is_taken = file.parent == folder and is_reserved(file.name) and file.name != _IN_FOLDER.get(name)
            if is_taken or folder.is_relative_to(file):
                raise _clash(name, "report", paths[name])


def _clash(one: str, other: str, path: Path) -> PgrigError:
    return PgrigError(f"--{one} and --{other} would both write {path}; give each a place of its own")
