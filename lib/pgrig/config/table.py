"""Decoding any TOML file into a struct, with mistakes located."""

import re
import shlex
import sys
import tomllib
from pathlib import Path
from typing import TypeVar

import msgspec

from pgrig.errors import SourceError
from pgrig.files import read_text

Settings = dict[str, str | int | float | bool]
Command = str | list[str]
T = TypeVar("T")


class Table(msgspec.Struct, forbid_unknown_fields=True, rename="kebab"):
    """The base of every configuration table. Its keys are spelled with dashes."""


def load_toml(path: Path, shape: type[T]) -> T:
    text = read_text(path)
    return convert(path, text, parse_toml(path, text), shape)


def parse_toml(path: Path, text: str) -> dict[str, object]:
    try:
        return tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        line = re.search(r"at line (\d+)", str(error))
        raise SourceError(path, int(line[1]) if line else None, f"invalid TOML: {error}") from error


def convert(path: Path, text: str, data: object, shape: type[T]) -> T:
    """`data` was parsed from `text`, which is TOML or JSON."""
    try:
        return msgspec.convert(data, shape)
    except msgspec.ValidationError as error:
        raise _explained(path, text, str(error)) from error


def _explained(path: Path, text: str, message: str) -> SourceError:
    problem, _, place = message.partition(" - at `$")
    keys = re.findall(r"\.([\w-]+)", place)
    if unknown := re.search(r"unknown field `(.*)`", problem):
        keys.append(unknown[1])
        problem = f"unknown key '{unknown[1]}'; check its spelling and the table that it stands in"
    position = -1
    for name in keys:  # each key follows the table that holds it
        pattern = re.compile(rf"""^[^#\n]*?(?<![\w-])({re.escape(name)})["']?\s*[=.:\]]""", re.MULTILINE)
        if found := pattern.search(text, text.rfind("\n", 0, max(position, 0)) + 1):
            position = found.start(1)
    line = text.count("\n", 0, position) + 1 if position >= 0 else None
    where = place.strip(".`").replace("[...]", "")
    return SourceError(path, line, f"{where}: {problem}" if where and not unknown else problem)


def argv_of(command: Command) -> list[str]:
    """A string is a shell command, a list an argument vector. A leading `python` is pgrig's own."""
    if isinstance(command, str):
        return ["/bin/sh", "-c", re.sub(r"^python(?=\s)", lambda _: shlex.quote(sys.executable), command)]
    return [sys.executable, *command[1:]] if command[:1] == ["python"] else command
