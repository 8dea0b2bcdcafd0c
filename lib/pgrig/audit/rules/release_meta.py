"""PGXN's META.json agrees with the control file."""

import json
import re
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

from pgrig.audit.auditor import Auditor
from pgrig.audit.defects import Defect, DoesNotApply, Outcome, Trial
from pgrig.audit.places import first_line
from pgrig.calls.caller import Caller
from pgrig.extension.model import Extension
from pgrig.files import read_text

_NAME = "META.json"
_CURE = "correct it; `pgrig bump VERSION` changes both files together"


def trials(auditor: Auditor) -> list[Trial]:
    extension, root = auditor.extension, auditor.builder.project.root
    if not (paths := [it / _NAME for it in (extension.folder, root) if (it / _NAME).is_file()]):
        raise DoesNotApply(f"no {_NAME}")
    return [Trial(_NAME, partial(_check, extension, paths[0]))]


def _check(extension: Extension, path: Path, _: Caller) -> Iterator[Outcome]:
    try:
        meta = json.loads(read_text(path))
    except json.JSONDecodeError as error:
        yield Defect(
            _NAME, "is not JSON", [error.msg], "correct it, or PGXN refuses it", (path, error.lineno)
        )
        return
    for problem, have, want in _disagreements(extension, path.parent, meta if isinstance(meta, dict) else {}):
        origin = first_line([path], re.escape(json.dumps(have)))
        yield Defect(_NAME, problem, [f"have: {have}", f"want: {want}"], _CURE, origin)


def _disagreements(
    extension: Extension, folder: Path, meta: dict[str, Any]
) -> Iterator[tuple[str, object, str]]:
    name, version = extension.name, extension.version
    as_control = f"{version}, as in the control file"
    # A distribution may be released more often than its extension changes, but never less.
    is_older = _numbers(meta.get("version"), 3) < _numbers(version, 3)
    if is_older and str(meta.get("name")).lower() == name.lower():
        yield "has an older version than the extension", meta.get("version"), as_control
    if not isinstance(provides := meta.get("provides"), dict):
        return
    entry = next((it for key, it in provides.items() if key.lower() == name.lower()), None)
    if not isinstance(entry, dict):
        yield "does not provide the extension", ", ".join(provides), name
        return
    # PGXN wants three numbers, so 1.2 may stand as 1.2.0, or as 1.2.7 for a release with the same SQL.
    wanted = _numbers(version)
    if wanted and _numbers(entry.get("version"), 3)[: len(wanted)] != wanted:
        yield "provides another version than the control file's", entry.get("version"), as_control
    if isinstance(file := entry.get("file"), str):
        scripts = [it.name for it in extension.install_path()]
        is_built = any(Path(it).name == Path(file).name for it in (*extension.files, *extension.sources))
        is_old = Path(file).name.startswith(f"{name}--") and Path(file).name not in scripts
        if not (is_built or (folder / file).is_file()):
            yield "names a file that does not exist", file, scripts[0]
        elif is_old and Path(file).name.count("--") == 1:
            yield "names the script of another version", file, scripts[0]


def _numbers(version: object, least: int = 0) -> list[int]:
    found = re.match(r"v?(\d+(\.\d+)*)", str(version))
    numbers = list(map(int, found[1].split("."))) if found else []
    return numbers + [0] * (least - len(numbers))
