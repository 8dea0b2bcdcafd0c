"""The line of an install script that makes an object. It is a hint for the reader, and decides nothing."""

import re
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import takewhile
from pathlib import Path
from typing import Any, NamedTuple

from pgrig.errors import locate
from pgrig.postgres import script
from pgrig.results import Check
from pgrig.snapshot.catalog import ObjectAddress

_ANY_SCHEMA = "pgrig_extschema"
# pg_identify_object's types whose last word is not the one before the name in CREATE.
_KEYWORDS = {
    "type": ("type", "domain"),
    "composite type": ("type",),
    "statistics object": ("statistics",),
    "role": ("role", "user", "group"),
    "function": ("function", "procedure", "aggregate"),
}


class _Words(NamedTuple):
    """A statement's tokens, with names unquoted or in lower case, and the line of each."""

    sql: str
    words: list[str]
    lines: list[int]


def add_origin(check: Check, address: ObjectAddress, scripts: Sequence[Path], root: Path) -> None:
    """Give a check the place where its object is made.

    The last script that makes it counts. One that make generated, or a tag's, goes by its name alone.
    """
    for path in reversed(scripts):
        if line := _line(_statements(script.read(path)), address):
            check.path, check.line = locate(path) if path.is_relative_to(root) else path.name, line
            return


@lru_cache(maxsize=16)
def _statements(text: str) -> list[_Words]:
    text = re.sub(r"@extschema(:[^@\s]+)?@", _ANY_SCHEMA, text)
    return [_words(it.text, it.line) for it in script.split(text, Path())]


def _words(sql: str, line: int = 1) -> _Words:
    found = _Words(sql, [], [])
    for kind, token in script.tokens(sql):
        if kind not in ("blank", "comment"):
            is_quoted = token.startswith('"')
            found.words.append(token[1:-1] if is_quoted else token.lower())
            found.lines.append(line)
        line += token.count("\n")
    return found


def _line(statements: list[_Words], address: ObjectAddress) -> int | None:
    name = _own_name(address)
    mentions = [it for it in statements if name in it.words]
    if made := list(_creations(mentions, address, name)):
        return made[-1].lines[0]
    if not address.parent:
        return None
    # A column or a constraint stands in its table's statement, or in a later ALTER.
    parent = _own_name(address.parent)
    for _, words, lines in mentions:
        start = words.index(parent) + 1 if parent in words[:9] else len(words)
        if words[0] in ("create", "alter") and name in words[start:]:
            return lines[words.index(name, start)]
    return _line(statements, address.parent)


def _creations(statements: list[_Words], address: ObjectAddress, name: str) -> Iterator[_Words]:
    keywords, named = _KEYWORDS.get(address.type) or address.type.split()[-1:], _words(address.identity).words
    for statement in statements:
        words = statement.words
        start = next((place for place, word in enumerate(words[:6]) if word in keywords), None)
        if words[0] != "create" or start is None:
            continue
        rest = words[start + 1 :]
        rest = rest[3:] if rest[:3] == ["if", "not", "exists"] else rest
        schema, rest = (rest[0], rest[2:]) if rest[1:2] == ["."] else (_ANY_SCHEMA, rest)
        if rest[:1] != [name] or schema not in (_ANY_SCHEMA, *named):
            continue
        if "on" in named and named[-1] not in rest:  # another table's trigger or policy
            continue
        if "using" in named and named[-1] not in rest:  # another method's operator class
            continue
        if address.catalog != "pg_proc" or _has_arguments(statement.sql, address.identity):
            yield statement


def _own_name(address: ObjectAddress) -> str:
    """`f` of `public.f(integer)`, and `p` of `p on public.t`."""
    own = list(takewhile(lambda word: word not in ("(", "on", "using"), _words(address.identity).words))
    return own[-1] if own else ""


def _has_arguments(creation: str, identity: str) -> bool:
    from pgrig.sql.expression import find_all, tree  # slow to import, and only overloads need a parser

    try:
        parameters = list(find_all(tree(creation), "FunctionParameter"))
        (routine,) = find_all(tree(f"drop routine {identity}"), "ObjectWithArgs")
    except ValueError:  # a BEGIN ATOMIC body was cut at its first semicolon
        return True
    inputs = (it["argType"] for it in parameters if it["mode"] not in ("FUNC_PARAM_OUT", "FUNC_PARAM_TABLE"))
    return list(map(_type, inputs)) == [_type(it["TypeName"]) for it in routine.get("objargs", [])]


def _type(name: dict[str, Any]) -> tuple[str, bool]:
    return name["names"][-1]["String"]["sval"], "arrayBounds" in name
