"""Whether two SQL expressions mean the same: Postgres folds their constants, and the parse trees decide."""

import json
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import cache
from typing import Any

from pglast import parser
from psycopg.pq.abc import PGresult
from psycopg.sql import Identifier, quote

Tree = Any  # libpg_query's JSON
RunEach = Callable[[list[str]], list[PGresult | None]]

_PLAIN_SELECT = {"whereClause", "limitOption", "op"}
_POSITIONS = ("location", "list_start", "list_end", "stmt_len")
_BIGINT = [{"String": {"sval": "pg_catalog"}}, {"String": {"sval": "int8"}}]


class Expressions:
    """Compares expressions with Postgres's help.

    `run_each` gives the result of each statement, or None where Postgres refuses it.
    """

    def __init__(self, run_each: RunEach) -> None:
        self._run_each = run_each
        self._plans: dict[str, list[bytes]] = {}

    def same(self, left: str, right: str) -> bool:
        """Whether two statements that Postgres printed are the same.

        Only constants may differ, if they fold to one value. A function call is never folded away, since a
        later version may change what the function returns.
        """
        try:
            pairs = list(_differing_constants(tree(left), tree(right)))
        except ValueError:
            return False
        self._explain(query for pair in pairs for query in pair)
        return all(self._plans[one] and self._plans[one] == self._plans[other] for one, other in pairs)

    def same_on(self, table: tuple[str, str], printed: str, written: str) -> bool:
        """Whether an expression that Postgres printed equals a user's, which lacks the implicit casts."""
        ours, theirs = expression_tree(printed), expression_tree(written)
        if ours == theirs:
            return True
        self.prepare([(table, printed), (table, written)])
        one, other = (self._plans[_query_on(table, text)] for text in (printed, written))
        return bool(one) and one == other and _collations(ours) == _collations(theirs)

    def prepare(self, expressions: Iterable[tuple[tuple[str, str], str]]) -> None:
        """Ask Postgres in one exchange about all that `same_on` will be given."""
        self._explain(_query_on(table, text) for table, text in expressions)

    def _explain(self, queries: Iterable[str]) -> None:
        if new := sorted(set(queries) - self._plans.keys()):
            plans = self._run_each([f"explain (verbose, costs off) {query}" for query in new])
            for query, plan in zip(new, plans, strict=True):
                lines = [plan.get_value(row, 0) or b"" for row in range(plan.ntuples)] if plan else []
                self._plans[query] = [line for line in lines if not line.startswith(b"Query Identifier")]


def tree(sql: str) -> Tree:
    """The parse tree, without layout, letter case and needless brackets.

    Raises ValueError for invalid SQL.
    """
    try:
        return json.loads(parser.parse_sql_json(sql), object_hook=_normal)["stmts"]
    except parser.ParseError as error:
        raise ValueError(error.args[0]) from None


@cache
def expression_tree(text: str) -> Tree:
    """Raises ValueError unless the text is exactly one expression."""
    try:
        statements = tree(f"select where (\n{text}\n)")
        tree(f"select where {text}\n or true")  # `a) or (b` parses only inside brackets
    except ValueError as error:
        raise ValueError(f"'{text}' is not a SQL expression: {error}") from None
    select = statements[0]["stmt"]["SelectStmt"]
    if len(statements) > 1 or select.keys() - _PLAIN_SELECT:
        raise ValueError(f"'{text}' is more than one SQL expression")
    return select["whereClause"]


def find_all(node: Tree, key: str) -> Iterator[Tree]:
    """Every node of a kind, or every field of a name, at any depth."""
    if isinstance(node, dict):
        if key in node:
            yield node[key]
        node = list(node.values())
    if isinstance(node, list):
        for child in node:
            yield from find_all(child, key)


def _normal(node: dict[str, Tree]) -> Tree:
    """One form for what Postgres prints in several ways. The node's children already have that form."""
    match node:
        case {"BoolExpr": {"boolop": "AND_EXPR" | "OR_EXPR" as operator, "args": [*operands]} as fields}:
            fields["args"] = []
            for operand in operands:
                inner = operand.get("BoolExpr", {})
                fields["args"] += inner["args"] if inner.get("boolop") == operator else [operand]
        case {"TypeCast": {"arg": {"TypeCast": inner}, "typeName": name}} if inner["typeName"] == name:
            return {"TypeCast": inner}
        case {"TypeCast": {"arg": {"A_ArrayExpr": {"elements": items}}, "typeName": name}}:
            # Postgres parses a cast of ARRAY[...] as a cast of each element.
            if "arrayBounds" in name and (not items or any(map(_is_scalar, items))):
                del name["arrayBounds"]
                casts = [_normal({"TypeCast": {"arg": item, "typeName": name}}) for item in items]
                return {"A_ArrayExpr": {"elements": casts}}
        case {"kind": "AEXPR_OP_ANY" | "AEXPR_OP_ALL", "name": [_], "rexpr": {"A_ArrayExpr": array}}:
            # The built-in comparisons give one answer for an integer and for the same bigint.
            array["elements"] = [_without_bigint_cast(item) for item in array.get("elements", [])]
        case {"name": label, "val": {"TypeCast": {"arg": {"A_Const": _}, "typeName": name}}}:
            if name["names"][-1]["String"]["sval"] == label:  # the name that the column has without AS
                del node["name"]
        case {"IndexStmt": fields} | {"Constraint": fields}:
            fields.pop("options", None)  # an index's options are compared by themselves
        case {"CreateTrigStmt": {"columns": items}} | {"DefineStmt": {"definition": items}}:
            items.sort(key=repr)
        case {"listdatums": items}:
            items.sort(key=repr)
    return {key: value for key, value in node.items() if not key.endswith(_POSITIONS)}


def _is_scalar(node: Tree) -> bool:
    """Whether it shows that it is no array. A column may be one, and its elements would then be cast."""
    return "A_Const" in node or "arrayBounds" not in node.get("TypeCast", {}).get("typeName", ["arrayBounds"])


def _without_bigint_cast(node: Tree) -> Tree:
    match node:
        case {"TypeCast": {"arg": {"A_Const": {"ival": _}} as number, "typeName": {"names": names}}}:
            return number if names == _BIGINT else node
    return node


def _differing_constants(left: Tree, right: Tree) -> Iterator[tuple[str, str]]:
    """A query for each side of each constant that differs.

    Raises ValueError if the trees differ in anything else.
    """
    if left == right:
        return
    with suppress(ValueError):
        yield f"select {_constant(left)}", f"select {_constant(right)}"
        return
    if isinstance(left, dict) and isinstance(right, dict) and left.keys() == right.keys():
        left, right = list(left.values()), [right[key] for key in left]
    if not (isinstance(left, list) and isinstance(right, list)):
        raise ValueError("the trees differ")
    for one, other in zip(left, right, strict=True):
        yield from _differing_constants(one, other)


def _constant(node: Tree) -> str:
    """SQL for a tree of literals, casts, arrays and built-in operators. Raises ValueError for any other."""
    match node:
        case {"A_Const": {"isnull": True}}:
            return "null"
        case {"A_Const": {"sval": value}}:
            return quote(value.get("sval", ""))
        case {"A_Const": {"ival": value} | {"fval": value}}:
            return f"({value.get('ival') or value.get('fval', 0)})"
        case {"A_ArrayExpr": array}:
            return f"array[{', '.join(map(_constant, array.get('elements', [])))}]"
        case {"A_Expr": {"kind": "AEXPR_OP", "name": [operator], "lexpr": left, "rexpr": right}}:
            return f"({_constant(left)} {operator['String']['sval']} {_constant(right)})"
        case {"TypeCast": {"arg": value, "typeName": name}}:
            type_sql = Identifier(*find_all(name["names"], "sval")).as_string()
            if "typmods" in name:
                type_sql += f"({', '.join(map(_constant, name['typmods']))})"
            return f"cast({_constant(value)} as {type_sql}{'[]' if 'arrayBounds' in name else ''})"
    raise ValueError("not a constant")


def _collations(node: Tree) -> list[Tree]:
    """Each COLLATE with the columns and literals under it. A plan does not show collations."""
    return [
        (it["collname"][-1], [name[-1] for name in find_all(it, "fields")], list(find_all(it, "A_Const")))
        for it in find_all(node, "CollateClause")
    ]


def _query_on(table: tuple[str, str], expression: str) -> str:
    """A query of the expression over rows of the table's type, which needs no privilege on the table."""
    rows, alias = Identifier(*table).as_string(), Identifier(table[1]).as_string()
    return f"select (\n{expression}\n) from unnest(null::{rows}[]) {alias}"
