"""Edits to the files that list an extension's version and scripts. Each changes only its values."""

import json
import re
from collections.abc import Iterator
from fnmatch import fnmatchcase
from itertools import pairwise
from pathlib import Path

from pgrig.errors import SourceError

_ASSIGNMENT = re.compile(r"^[ \t]*(\w+)[ \t]*[:+?]?=(?:.*\\\r?\n)*.*", re.MULTILINE)
# A glob of scripts, a rule that makes an upgrade script, or another makefile than Postgres's.
_OTHER_SOURCE = re.compile(r"\*\S*\.sql|--\*|--\S*--|^-?include (?!.*(?:PGXS|pgxs|top_\w+dir))", re.MULTILINE)
_JSON_TOKEN = re.compile(r'"(?:[^"\\]|\\.)*"|[{}\[\]:]')


def read_exactly(path: Path) -> str:
    return path.read_bytes().decode(errors="surrogateescape")


def as_bytes(text: str) -> bytes:
    return text.encode(errors="surrogateescape")


def with_version(text: str, name: str, old: str, new: str) -> str:
    """A control file or Makefile in which a matching name gets the new version where it had the old one."""
    start = rf"(?m)^(\ufeff?[ \t]*(?:{name})[ \t]*[:?]?=?[ \t]*'?)"
    return re.sub(rf"{start}{re.escape(old)}(?=['\s#]|$)", lambda it: it[1] + new, text)


def with_data(makefile: str, folder: Path, scripts: list[Path]) -> str:
    """Adds each script to the Makefile's DATA, unless that covers it or is computed."""
    for script in scripts:
        name, prefix = script.relative_to(folder).as_posix(), script.name.partition("--")[0]
        words = [
            (found.start() + word.start(), found.start() + word.end(), word[0])
            for found in _data_lists(makefile)
            for word in re.finditer(r"[^\s=\\]+", found[0].partition("#")[0])
            if "--" in word[0] or ".sql" in word[0]
        ]
        spelled = [(start, end, re.sub(r"\$[({]EXTENSION[)}]", prefix, word)) for start, end, word in words]
        if any(fnmatchcase(it, word.rstrip(")")) for _, _, word in spelled for it in (name, script.name)):
            continue
        if script.name.count("--") == 1 and any("$" in it and it.count("--") == 1 for _, _, it in spelled):
            continue  # the list names the install script through a variable
        if literal := [it for it in spelled if f"{prefix}--" in it[2] and not set(it[2]) & set("$*()")]:
            start, end, sibling = literal[-1]
            name = name if "/" in sibling else script.name  # make may add the folder
            gap = re.search(r"[ \t]*\\\r?\n[ \t]*$", makefile[:start])
            makefile = f"{makefile[:end]}{gap[0] if gap else ' '}{name}{makefile[end:]}"
        elif script.name.count("--") == 2 and (end_of_settings := _place_for_data(makefile)):
            newline = "\r\n" if "\r\n" in makefile else "\n"
            makefile = f"{makefile[:end_of_settings]}DATA += {name}{newline}{makefile[end_of_settings:]}"
    return makefile


def _place_for_data(makefile: str) -> int | None:
    """Where to add DATA for a project's first upgrade script.

    None if make may find that script by itself, and would list it twice.
    """
    is_computed = any(re.search(r"\$[({]\w+[\s:]", it[0]) for it in _data_lists(makefile))
    if is_computed or _OTHER_SOURCE.search(makefile):
        return None
    ends = [it.end() + 1 for it in _ASSIGNMENT.finditer(makefile) if it[1] in ("EXTENSION", "DATA")]
    return max(ends, default=None)


def _data_lists(makefile: str) -> list[re.Match[str]]:
    """The assignments to DATA, and to the variables that those use."""
    assignments = list(_ASSIGNMENT.finditer(makefile))
    used = re.findall(r"\$[({](\w+)[)}]", "".join(it[0] for it in assignments if it[1] == "DATA"))
    return [it for it in assignments if it[1] in ("DATA", *used)]


def with_meta_version(path: Path, text: str, name: str, old: str, new: str, is_copied: bool) -> str:
    """PGXN's META.json. It wants three numbers, so `1.1` becomes `1.1.0` where `1.0` was `1.0.0`."""
    try:
        json.loads(text.removeprefix("\ufeff"))
    except json.JSONDecodeError as error:
        raise SourceError(path, error.lineno, f"this is not JSON: {error.msg}") from error
    for keys, found in reversed(list(_strings(text))):
        value = changed = json.loads(found[0])
        if keys in (["version"], ["provides", name, "version"]):
            is_padded = value.count(".") >= 2 and re.fullmatch(r"\d+(\.\d+)?", new)
            changed = new + ".0" * (2 - new.count(".")) if is_padded else new
        elif keys == ["provides", name, "file"] and (is_copied or not (path.parent / value).exists()):
            changed = value.replace(f"{name}--{old}.sql", f"{name}--{new}.sql")
        if changed != value:
            text = text[: found.start()] + json.dumps(changed, ensure_ascii=False) + text[found.end() :]
    return text


def _strings(text: str) -> Iterator[tuple[list[str], re.Match[str]]]:
    """Each string value of valid JSON, with the keys that lead to it."""
    tokens = list(_JSON_TOKEN.finditer(text))
    keys: list[str] = []
    for token, following in pairwise(tokens):
        if token[0] in "{[":
            keys.append("")
        elif token[0] in "}]":
            keys.pop()
        elif following[0] == ":":
            keys[-1] = json.loads(token[0])
        elif token[0] != ":":
            yield [*keys], token
