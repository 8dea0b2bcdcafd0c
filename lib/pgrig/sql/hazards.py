"""What to point out when sections are copied: a statement that was harmless at install may not be later."""

from bisect import bisect_right
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import suppress
from itertools import pairwise
from typing import Any, NamedTuple

from pgrig.errors import SourceError, locate
from pgrig.sql.parsing import Script, Statement, Token, normal_form, string_value
from pgrig.sql.sections import Section

_Node = dict[str, Any]
_ROUTINES = {"OBJECT_FUNCTION", "OBJECT_PROCEDURE", "OBJECT_ROUTINE", "OBJECT_AGGREGATE"}
# The field of each kind of CREATE that holds the new object's name.
_NAME_FIELDS = (
    *("funcname", "defnames", "idxname", "trigname", "policy_name", "rulename"),
    *("opclassname", "opfamilyname"),
    *("typeName", "domainname", "typevar", "view", "sequence", "into", "base", "relation", "schemaname"),
    *("servername", "fdwname", "amname", "plname", "conversion_name", "pubname"),
)
_WRITES = {
    "insert": "INSERT may repeat, or collide with, rows that are already there",
    "update": "UPDATE will also change rows that users have written",
    "merge": "MERGE will also change rows that users have written",
    "delete": "DELETE will also remove rows that users have written",
    "truncate": "TRUNCATE will remove rows that users have written",
}
_DANGER_WORDS = (*_WRITES, "setval", "restart", "drop")
_ANNOTATIONS = ("grant", "revoke", "comment")
_BLOCK_OPENERS = ("begin", "then", "else", "loop")


class _Object(NamedTuple):
    name: str
    is_routine: bool = False
    arguments: tuple[str, ...] | None = None


def hazards(install: Script, sections: Collection[Section], upgrade: Script) -> list[str]:
    """Located remarks on the copied statements, and on what they leave behind in the install script."""
    edges = sorted(edge for section in sections for edge in (section.start, section.end))

    def is_copied(offset: int) -> bool:
        return bisect_right(edges, offset) % 2 == 1

    remarks = [
        (statement.line, f"on a live database, {danger}")
        for statement in install.statements_with(_DANGER_WORDS, is_copied)
        for danger in dict.fromkeys(_dangers(statement.tokens))
    ]
    for statement, name in _left_behind(install, is_copied, upgrade):
        verb = statement.tokens[0].text.upper()
        cure = f"so {upgrade.path.name} lacks it; move it into the section"
        remarks.append((statement.line, f"this {verb} on {name} is outside the markers, {cure}"))
    return [f"{locate(install.path, line)}: {remark}" for line, remark in sorted(remarks)]


def _left_behind(
    install: Script, is_copied: Callable[[int], bool], upgrade: Script
) -> Iterator[tuple[Statement, str]]:
    outside = []
    candidates = install.statements_with(_ANNOTATIONS, lambda at: not is_copied(at))
    for statement in filter(_is_annotation, candidates):
        with suppress(SourceError):
            outside.append((statement, install.parse(statement)[1]))
    if not outside:
        return
    names = {name for _, node in outside for subject in _subjects(node) for name in _names(subject)}
    names |= {"create" for _, node in outside if node.get("targtype") == "ACL_TARGET_ALL_IN_SCHEMA"}
    created: dict[str, list[_Object]] = {}
    for statement in install.statements_with(names, is_copied):
        if statement.tokens[0].name == "CREATE" and (made := _created(*install.parse(statement))):
            created.setdefault(made.name, []).append(made)
    found = [(statement, name) for statement, node in outside if (name := _copied_subject(node, created))]
    if found:
        present = filter(_is_annotation, upgrade.statements_with(names, lambda _: True))
        repeated = {normal_form(it.text) for it in present}
        yield from (it for it in found if normal_form(it[0].text) not in repeated)


def _dangers(tokens: Sequence[Token]) -> Iterator[str]:
    """The dangerous actions in a statement.

    They are found by words, so also inside WITH and DO. A CREATE has none, as its code does not run now.
    """
    words = [token.word for token in tokens]
    if not words or words[0] in ("create", *_ANNOTATIONS):
        return
    if words[0] == "do":
        for body in filter(None, map(string_value, tokens)):
            with suppress(SourceError):  # it is in another language
                for statement in Script(body).statements:
                    opening = (n + 1 for n, it in enumerate(statement.tokens) if it.word in _BLOCK_OPENERS)
                    cuts = pairwise((0, *opening, len(statement.tokens)))
                    yield from (it for start, end in cuts for it in _dangers(statement.tokens[start:end]))
        return
    pairs = set(pairwise(["(", *words]))
    if ("setval", "(") in pairs and words[0] not in ("alter", "drop"):
        yield "setval may move a sequence back over values that are in use"
    if words[0] == "alter" and "restart" in words:
        yield "RESTART may move a sequence back over values that are in use"
    if "drop" in words and any(b == "cascade" and a not in ("delete", "update") for a, b in pairs):
        yield "DROP ... CASCADE will also drop users' objects that depend on it"
    elif words[:2] == ["drop", "table"]:
        yield "DROP TABLE will remove rows that users have written"
    for verb, danger in _WRITES.items():
        if words[0] == verb or (words[0] == "with" and pairs & {("(", verb), (")", verb)}):
            yield danger


def _subjects(node: _Node) -> list[_Node]:
    return node.get("objects") or ([node["object"]] if "object" in node else [])


def _is_annotation(statement: Statement) -> bool:
    return statement.tokens[0].word in _ANNOTATIONS


def _created(kind: str, node: _Node) -> _Object | None:
    names = next((list(_names(node[field])) for field in _NAME_FIELDS if field in node), None)
    if not names:
        return None
    if kind != "CreateFunctionStmt":
        return _Object(names[-1], node.get("kind") in _ROUTINES)
    parameters = (parameter["FunctionParameter"] for parameter in node.get("parameters", []))
    inputs = (p["argType"] for p in parameters if p["mode"] not in ("FUNC_PARAM_OUT", "FUNC_PARAM_TABLE"))
    return _Object(names[-1], True, tuple(map(_type_name, inputs)))


def _copied_subject(node: _Node, created: dict[str, list[_Object]]) -> str | None:
    """The name of a copied object that a GRANT, REVOKE or COMMENT applies to."""
    kind = node.get("objtype")
    if node.get("targtype") == "ACL_TARGET_ALL_IN_SCHEMA":
        copied = (made for same_name in created.values() for made in same_name)
        return next((made.name for made in copied if made.is_routine == (kind in _ROUTINES)), None)
    for subject in _subjects(node):
        names = list(_names(subject))
        if kind in ("OBJECT_COLUMN", "OBJECT_TABCONSTRAINT"):
            names.pop()
        if not names:
            continue
        routine = subject.get("ObjectWithArgs", {})
        arguments = tuple(_type_name(a.get("TypeName", {})) for a in routine.get("objargs", []))
        for made in created.get(names[-1], []):
            same_overload = made.arguments in (None, arguments) or routine.get("args_unspecified")
            if made.is_routine == (kind in _ROUTINES) and same_overload:
                return made.name
    return None


def _type_name(node: _Node) -> str:
    name = "".join(list(_names(node))[-1:])
    return f"{name}[]" if "arrayBounds" in node else name


def _names(node: Any) -> Iterator[str]:
    """The parts of a name, in whichever node the parser has wrapped it."""
    if isinstance(node, str):
        yield node
    elif isinstance(node, list):
        for item in node:
            yield from _names(item)
    else:
        wrappers = ("String", "List", "TypeName", "RangeVar", "ObjectWithArgs", "rel", "relation")
        for field in (*wrappers, "items", "names", "objname", "relname", "sval"):
            if field in node:
                yield from _names(node[field])
                return
