"""SQL expressions as parse trees, free of their spelling."""

import json
from functools import cache
from typing import Any

from pglast import parser

_PLAIN_SELECT = {"whereClause", "limitOption", "op"}


@cache
def expression_tree(text: str) -> str:
    """Equal for expressions that differ only in layout, case, quotes and brackets. Else ValueError."""
    try:
        parsed = parser.parse_sql_json(f"select where (\n{text}\n)")
        parser.parse_sql_json(f"select where {text}\n or true")  # `a) or (b` passes the first
    except parser.ParseError as error:
        raise ValueError(f"'{text}' is not a SQL expression: {error.args[0]}") from None
    statements = json.loads(parsed, object_hook=_without_places)["stmts"]
    select = statements[0]["stmt"]["SelectStmt"]
    if len(statements) > 1 or select.keys() - _PLAIN_SELECT:
        raise ValueError(f"'{text}' is more than one SQL expression")
    return json.dumps(select["whereClause"])


def collations(text: str) -> list[str]:
    """The names in its COLLATE clauses."""
    found: list[str] = []

    def note(node: dict[str, Any]) -> dict[str, Any]:
        found.extend(name["String"]["sval"] for name in node.get("collname", [])[-1:])
        return node

    if "collate" in text.lower():
        json.loads(expression_tree(text), object_hook=note)
    return found


def _without_places(node: dict[str, Any]) -> dict[str, Any]:
    return {key: it for key, it in node.items() if not key.endswith(("location", "list_start", "list_end"))}
