"""The functions, operators and relations in the parse trees that Postgres logs and stores."""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

_TOKEN = re.compile(r"[{}()]|(?:\\.|[^\s{}()\\])+", re.DOTALL)
_LOGGED = re.compile(r"DETAIL:  +(\{QUERY\b(?:.|\n\t)*)")
_TYPE_FIELDS = (
    *("consttype", "vartype", "funcresulttype", "opresulttype", "resulttype", "paramtype", "aggtype"),
    *("wintype", "casetype", "array_typeid", "coalescetype", "minmaxtype", "row_typeid", "refrestype"),
    *("type", "typeId"),
)
_CALLS = {"funcid": "function", "aggfnoid": "function", "winfnoid": "function", "opno": "operator"}
_FORMATS = ("funcformat", "relabelformat", "coerceformat", "coercionformat")
_BY_NAME, _IMPLICIT = "0", "2"  # of CoercionForm
BOOL, TEXT = 16, 25

Fields = dict[str, Any]


class Use(NamedTuple):
    """A name that a parse tree uses.

    `types` are those of the arguments as written, before Postgres cast them.
    """

    kind: str  # function, operator, relation or type
    oid: int
    types: tuple[int, ...] = ()
    result: int = TEXT


def logged_trees(log: str) -> list[str]:
    """What debug_print_parse wrote."""
    return _LOGGED.findall(log)


def uses_in(tree: str) -> Iterator[Use]:
    for node in _nodes(tree):
        if (relation := node.get("relid", "0")) != "0":
            yield Use("relation", int(relation))
        field = next((it for it in _CALLS if it in node), None)
        if (
            not field
            or node.get("funcformat", _BY_NAME) != _BY_NAME
            or not isinstance(node.get("args"), list)
        ):
            continue
        arguments = [_as_written(it) for it in node["args"]]
        if node.get("funcvariadic") == "true" and isinstance(arguments[-1].get("elements"), list):
            arguments[-1:] = map(_as_written, arguments[-1]["elements"])
        if "useOr" in node:  # x = ANY (array), which IN becomes too
            elements = arguments[-1].get("elements")
            arguments[-1] = _as_written(elements[0]) if isinstance(elements, list) else arguments[0]
        types = tuple(map(_type, arguments))
        # A string constant has whatever type the chosen function takes, and prefers one that takes text.
        as_text = tuple(
            TEXT if "consttype" in it else kind for it, kind in zip(arguments, types, strict=True)
        )
        one_by_one = ((*types[:n], as_text[n], *types[n + 1 :]) for n in range(len(types)))
        for signature in dict.fromkeys((types, as_text, *one_by_one)):
            yield Use(_CALLS[field], int(node[field]), signature, _type(node))


def _nodes(tree: str) -> Iterator[Fields]:
    """The fields of each `{NAME :field value ...}` in a stored parse tree, inner nodes first."""
    open_ones: list[Fields | list[Any]] = [[]]
    fields = [""]  # the field that each is waiting for a value of
    for token in _TOKEN.findall(tree):
        if token in "{(":
            open_ones.append({} if token == "{" else [])
            fields.append("")
            continue
        value: Any = token
        if token in "})":
            if len(open_ones) == 1:
                return
            value, _ = open_ones.pop(), fields.pop()
            if isinstance(value, dict):
                yield value
        if isinstance(parent := open_ones[-1], list):
            parent.append(value)
        elif fields[-1]:
            parent[fields[-1]], fields[-1] = value, ""
        elif token.startswith(":"):
            fields[-1] = token[1:]


def _as_written(node: Fields) -> Fields:
    while "resno" in node or "argnumber" in node or any(node.get(it) == _IMPLICIT for it in _FORMATS):
        node = node.get("expr") or node.get("arg") or node["args"][0]
    return node


def _type(node: Fields) -> int:
    if node.get("subLinkType") == "4":  # a subquery that gives one value
        return _type(node["subselect"]["targetList"][0]["expr"])
    if "collOid" in node and "arg" in node:
        return _type(node["arg"])
    return next((int(node[it]) for it in _TYPE_FIELDS if it in node), BOOL)
