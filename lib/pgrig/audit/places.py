"""What a control file says, and the lines to point a reader at. No verdict rests on a line."""

import re
from collections.abc import Sequence
from pathlib import Path

from pgrig.extension.control import parse_assignments
from pgrig.extension.model import Extension
from pgrig.postgres import script

Place = tuple[Path, int | None]


def says(extension: Extension, key: str, *, default: bool = False) -> bool:
    """A boolean of the control file, in any of Postgres's spellings."""
    value = extension.control_of(extension.version).get(key, "").lower()
    return value.startswith(("t", "y", "on", "1")) if value else default


def control_line(extension: Extension, key: str) -> Place:
    path = extension.control_path
    return path, next(
        (line for line, name, _ in parse_assignments(path.read_bytes(), path) if name == key), None
    )


def first_line(scripts: Sequence[Path], pattern: str) -> Place:
    """The first line of code that matches, or else the first script."""
    for path in scripts:
        text = script.LINE_COMMENT.sub("", script.read(path))
        if found := re.search(pattern, text, re.IGNORECASE):
            return path, text.count("\n", 0, found.start()) + 1
    return scripts[0], None


def line_of_operator(scripts: Sequence[Path], symbol: str, function: str) -> Place:
    name = re.escape(function.rpartition(".")[2].strip('"'))
    return first_line(scripts, rf"create\s+operator\s+(\S+\.)?{re.escape(symbol)}\s*\([^;]*\b{name}\b")


def line_of_error(extension: Extension, error: str | None) -> Place:
    """Where the install script first has the name that an error quotes."""
    name = re.search(r'"(.+?)"', error or "")
    return first_line(extension.install_path(), rf"\b{re.escape(name[1])}\b" if name else r"(?!)")
