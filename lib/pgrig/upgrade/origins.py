"""The line of an install script that makes an object. It is a hint for the reader, and decides nothing."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import lru_cache
from itertools import takewhile
from pathlib import Path
from typing import Any

from pgrig.errors import SourceError, locate
from pgrig.results import Check
from pgrig.snapshot.catalog import ObjectAddress
from pgrig.sql.expression import find_all, tree
from pgrig.sql.parsing import Script, Statement, Token

# pg_identify_object's types whose last word is not the one before the name in CREATE.
_KEYWORDS = {
    "type": ("type", "domain"),
    "composite type": ("type",),
    "statistics object": ("statistics",),
    "role": ("role", "user", "group"),
    "function": ("function", "procedure", "aggregate"),
}


def add_origin(check: Check, address: ObjectAddress, scripts: Sequence[Path], root: Path) -> None:
    """The last script that makes it counts. One that make generated, or a tag's, goes by its name alone."""
    for path in reversed(scripts):
        with suppress(SourceError, ValueError):
            if line := _line(_parsed(path.read_bytes()), address):
                check.path, check.line = locate(path) if path.is_relative_to(root) else path.name, line
                return


@lru_cache(maxsize=16)
def _parsed(content: bytes) -> Script:
    return Script(content.decode(errors="surrogateescape"))


@lru_cache(maxsize=4096)  # many paths have the same finding
def _line(script: Script, address: ObjectAddress) -> int | None:
    name = _own_name(address)
    if made := list(_creations(script, address, name)):
        return made[-1].line
    if not address.parent:
        return None
    # A column or a constraint stands in its table's statement, or in a later ALTER.
    parent = _own_name(address.parent)
    for statement in script.statements_with([name], lambda _: True):
        words = [_name(token) for token in statement.tokens]
        if (
            words[0] in ("create", "alter")
            and parent in words[:9]
            and name in words[words.index(parent) + 1 :]
        ):
            return script.line_at(statement.tokens[words.index(name, words.index(parent) + 1)].start)
    return _line(script, address.parent)


def _creations(script: Script, address: ObjectAddress, name: str) -> Iterator[Statement]:
    keywords = _KEYWORDS.get(address.type) or address.type.split()[-1:]
    for statement in script.statements_with([name], lambda _: True):
        words = [_name(token) for token in statement.tokens]
        start = next((place for place, word in enumerate(words[:6]) if word in keywords), None)
        if words[0] != "create" or start is None:
            continue
        rest = words[start + 1 :]
        rest = rest[3:] if rest[:3] == ["if", "not", "exists"] else rest
        schema, rest = (rest[0], rest[2:]) if rest[1:2] == ["."] else (None, rest)
        named = [_name(token) for token in Script(address.identity).tokens]
        if rest[:1] != [name] or (schema and schema not in named and "extschema" not in schema):
            continue
        if " on " in address.identity and named[-1] not in rest:  # another table's trigger or policy
            continue
        kind, fields = script.parse(statement) if address.catalog == "pg_proc" else ("", {})
        if not kind or _parameter_types(fields) == _argument_types(address.identity):
            yield statement


def _own_name(address: ObjectAddress) -> str:
    """`f` of `public.f(integer)`, and `p` of `p on public.t`."""
    tokens = Script(address.identity).tokens
    own = list(takewhile(lambda token: token.word not in ("(", "on", "using"), tokens))
    return _name(own[-1]) if own else ""


def _name(token: Token) -> str:
    return token.text[1:-1].replace('""', '"') if token.text.startswith('"') else token.word


def _parameter_types(function: dict[str, Any]) -> list[tuple[str, bool]]:
    parameters = find_all(function, "FunctionParameter")
    return [
        _type(it["argType"]) for it in parameters if it["mode"] not in ("FUNC_PARAM_OUT", "FUNC_PARAM_TABLE")
    ]


def _argument_types(identity: str) -> list[tuple[str, bool]]:
    (routine,) = tree(f"drop routine {identity}")[0]["stmt"]["DropStmt"]["objects"]
    return [_type(it["TypeName"]) for it in routine["ObjectWithArgs"].get("objargs", [])]


def _type(name: dict[str, Any]) -> tuple[str, bool]:
    return name["names"][-1]["String"]["sval"], "arrayBounds" in name
