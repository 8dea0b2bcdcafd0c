"""The check on a task's output options, made before the task touches anything."""

import os
from collections.abc import Mapping
from itertools import permutations
from pathlib import Path
from typing import Any

from pgrig import formats
from pgrig.errors import PgrigError
from pgrig.files import is_stream, require_replaceable

# An option may name the file of its own format in the report folder, which then serves both.
_IN_FOLDER = {"json": "results.json", "junit": "junit.xml", "output": "evidence.json"}


def check_outputs(task: str, options: Mapping[str, Any]) -> None:
    """Raises unless each output has a place of its own, where it replaces nothing of the user's."""
    paths = {name: Path(options[name]) for name in (*_IN_FOLDER, "lcov") if options.get(name)}
    if options.get("html"):
        paths["html"] = Path(options["html"], "index.html")
    if task == "capabilities":
        from pgrig.cli.verifying import capabilities_paths

        paths = {}
        if not options.get("check"):
            paths["output"] = capabilities_paths(options.get("config"), options.get("output"))[1]
    for path in paths.values():
        require_replaceable(path, formats.is_capabilities if task == "capabilities" else None)
    files = {name: Path(os.path.realpath(path)) for name, path in paths.items() if not is_stream(path)}
    for one, other in permutations(files, 2):
        if files[one].is_relative_to(files[other]):
            raise _clash(one, other, paths[other])
    if options.get("report"):
        from pgrig.report.inventory import is_reserved

        folder = Path(os.path.realpath(options["report"]))
        for name, file in files.items():
            shared = file.name == _IN_FOLDER.get(name) and task != "capabilities"
            if folder.is_relative_to(file) or (
                file.parent == folder and is_reserved(file.name) and not shared
            ):
                raise _clash(name, "report", paths[name])


def _clash(one: str, other: str, path: Path) -> PgrigError:
    return PgrigError(f"--{one} and --{other} would both write {path}; give each a place of its own")
