"""Decoding any TOML file into a struct, with mistakes located."""

import re
import shlex
import sys
import tomllib
from pathlib import Path
from typing import Annotated, TypeVar

import msgspec

from pgrig.errors import SourceError
from pgrig.files import read_text

Settings = dict[str, str | int | float | bool]
Command = str | list[str]
T = TypeVar("T")

# msgspec speaks of Python's types and of patterns; a configuration's author should not have to.
_TYPES = {
    "str": "text",
    "int": "a whole number",
    "float": "a number",
    "bool": "true or false",
    "array": "a list",
    "object": "a table",
}
_MEANINGS: dict[str, str] = {}


def shaped(pattern: str, meaning: str) -> msgspec.Meta:
    """A constraint that text must match a pattern. An error shows the `meaning` instead of the pattern."""
    _MEANINGS[f"`str` matching regex {pattern!r}"] = meaning
    return msgspec.Meta(pattern=pattern)


Text = Annotated[str, shaped(r"\A\s*[^\s\x00][^\x00]*\Z", "text that is not blank and has no NUL")]


class Table(msgspec.Struct, forbid_unknown_fields=True, rename="kebab"):
    """The base of every configuration table. Its keys are spelled with dashes."""


def matches(pattern: str, text: str) -> bool:
    """Whether a text matches a configured name, in which `*` stands for any text."""
    return bool(re.fullmatch(".*".join(map(re.escape, pattern.split("*"))), text, re.DOTALL))


def load_toml(path: Path, shape: type[T]) -> T:
    text = read_text(path)
    return convert(path, text, parse_toml(path, text), shape)


def parse_toml(path: Path, text: str) -> dict[str, object]:
    try:
        return tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        if not (found := re.fullmatch(r"(.*) \(at line (\d+), column (\d+)\)", str(error), re.DOTALL)):
            raise SourceError(path, None, f"invalid TOML: {error}") from error
        line, column = int(found[2]), int(found[3])
        met = text.split("\n")[line - 1][column - 1 : column]  # it may be one that an editor does not show
        place = f"{met!r} in column {column}" if met else "the end of the line"
        raise SourceError(path, line, f"invalid TOML: {found[1]}, at {place}") from error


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
    elif problem.startswith(("Expected", "Object missing")):
        problem = _in_plain_words(problem)
    position = -1
    for name in keys:  # each key follows the table that holds it
        pattern = re.compile(rf"""^[^#\n]*?(?<![\w-])({re.escape(name)})["']?\s*[=.:\]]""", re.MULTILINE)
        if found := pattern.search(text, text.rfind("\n", 0, max(position, 0)) + 1):
            position = found.start(1)
    line = text.count("\n", 0, position) + 1 if position >= 0 else None
    where = place.strip(".`").replace("[...]", "")
    return SourceError(path, line, f"{where}: {problem}" if where and not unknown else problem)


def _in_plain_words(problem: str) -> str:
    if missing := re.fullmatch(r"Object missing required field `(.*)`", problem):
        return f"the key '{missing[1]}' is missing"
    for jargon, meaning in _MEANINGS.items():
        problem = problem.replace(jargon, meaning)

    def named(types: re.Match[str]) -> str:
        names = types[1].split(" | ")
        return " or ".join(_TYPES.get(it, it) for it in names if it != "null" or len(names) == 1)

    return re.sub(r"`([a-z |]+)`", named, problem).replace("Expected", "expected", 1)


def argv_of(command: Command) -> list[str]:
    """A string is a shell command, a list an argument vector. A leading `python` is pgrig's own."""
    if isinstance(command, str):
        return ["/bin/sh", "-c", re.sub(r"^python(?=\s)", lambda _: shlex.quote(sys.executable), command)]
    return [sys.executable, *command[1:]] if command[:1] == ["python"] else command
