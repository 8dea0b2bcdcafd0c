"""What to point out when sections are copied: a statement that was harmless at install may not be later."""

from collections.abc import Collection, Iterator
from typing import Any, NamedTuple

from pgrig.errors import SourceError, locate
from pgrig.sql.script import Script, Statement, normal_form
from pgrig.sql.sections import Section, copied_statements

_Node = dict[str, Any]
_ROUTINES = {"OBJECT_FUNCTION", "OBJECT_PROCEDURE", "OBJECT_ROUTINE", "OBJECT_AGGREGATE"}
# The field of each kind of CREATE that holds the new object's name.
_NAME_FIELDS = (
    *(
        "funcname",
        "defnames",
        "idxname",
        "trigname",
        "policy_name",
        "rulename",
        "opclassname",
        "opfamilyname",
    ),
    *("typeName", "domainname", "typevar", "view", "sequence", "into", "base", "relation", "schemaname"),
    *("servername", "fdwname", "amname", "plname", "conversion_name", "pubname"),
)
_WRITES = {
    "UpdateStmt": "UPDATE will also change rows that users have written",
    "DeleteStmt": "DELETE will also remove rows that users have written",
    "TruncateStmt": "TRUNCATE will remove rows that users have written",
}


class _Object(NamedTuple):
    name: str
    is_routine: bool = False
    arguments: tuple[str, ...] | None = None


def hazards(install: Script, sections: Collection[Section], upgrade: Script) -> list[str]:
    """Located remarks on the copied statements, and on what they leave behind in the install script."""
    remarks = []
    copied = copied_statements(install, sections)
    for statement in copied:
        is_harmless = statement.tokens[0].name == "CREATE" or _is_annotation(statement)
        if not is_harmless and (danger := _danger(statement, *install.parse(statement))):
            remarks.append((statement.line, f"on a live database, {danger}"))
    inside = {statement.start for statement in copied}
    outside = [it for it in install.statements if _is_annotation(it) and it.start not in inside]
    created: dict[str, list[_Object]] = {}
    for statement in copied if outside else ():
        if statement.tokens[0].name == "CREATE" and (made := _created(*install.parse(statement))):
            created.setdefault(made.name, []).append(made)
    repeated = {normal_form(it.text) for it in upgrade.statements if _is_annotation(it)} if outside else set()
    for statement in outside:
        if normal_form(statement.text) in repeated:
            continue
        try:
            name = _copied_subject(install.parse(statement)[1], created)
        except SourceError:
            continue
        if name:
            verb = statement.tokens[0].text.upper()
            cure = f"so {upgrade.path.name} lacks it; move it into the section"
            remarks.append((statement.line, f"this {verb} on {name} is outside the markers, {cure}"))
    return [f"{locate(install.path, line)}: {remark}" for line, remark in sorted(remarks)]


def _danger(statement: Statement, kind: str, node: _Node) -> str | None:
    words = {token.word for token in statement.tokens}
    if kind == "SelectStmt" and "setval" in words:
        return "setval may move a sequence back over values that are in use"
    if kind in ("AlterSeqStmt", "AlterTableStmt") and "restart" in words:
        return "RESTART may move a sequence back over values that are in use"
    if kind == "InsertStmt":
        return "INSERT may repeat, or collide with, rows that are already there"
    commands = [node, *(command.get("AlterTableCmd", {}) for command in node.get("cmds", []))]
    if "drop" in words and any(command.get("behavior") == "DROP_CASCADE" for command in commands):
        return "DROP ... CASCADE will also drop users' objects that depend on it"
    if kind == "DropStmt" and node["removeType"] == "OBJECT_TABLE":
        return "DROP TABLE will remove rows that users have written"
    return _WRITES.get(kind)


def _is_annotation(statement: Statement) -> bool:
    return statement.tokens[0].name in ("GRANT", "REVOKE", "COMMENT")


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
    for subject in node.get("objects") or ([node["object"]] if "object" in node else []):
        names = list(_names(subject))
        if kind in ("OBJECT_COLUMN", "OBJECT_TABCONSTRAINT"):
            names.pop()
        routine = subject.get("ObjectWithArgs", {})
        arguments = tuple(_type_name(a.get("TypeName", {})) for a in routine.get("objargs", []))
        for made in created.get(names[-1], []) if names else []:
            same_overload = made.arguments in (None, arguments) or routine.get("args_unspecified")
            if made.is_routine == (kind in _ROUTINES) and same_overload:
                return made.name
    return None


def _type_name(node: _Node) -> str:
    return "".join(list(_names(node))[-1:]) + "[]" * ("arrayBounds" in node)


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
