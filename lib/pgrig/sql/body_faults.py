"""Small faults in a routine's body."""

from collections.abc import Iterator

from pgrig.sql.edits import replacement
from pgrig.sql.faults import Fault, condition_faults, expression_faults, result_faults, selected
from pgrig.sql.plpgsql import Node
from pgrig.sql.routines import Body, Routine

_QUERIES = ("select", "with", "values", "insert", "update", "delete", "merge", "call", "return", "(")
_WITH_EXPRESSIONS = (*_QUERIES, "perform", "execute", "open", "assign")
_CHATTER = ("debug", "log", "info", "notice")


def body_faults(routine: Routine, body: Body) -> Iterator[tuple[int | None, Fault]]:
    """Each fault, with the offset of the PL/pgSQL statement that must run for it to have an effect."""
    if not routine.block:
        yield from ((None, fault) for fault in _sql_faults(routine, body))
        return
    last = routine.block.arms[0].nodes[-1:]
    for node in routine.block.walk():
        faults = [fault for tokens in node.conditions if tokens for fault in condition_faults(tokens)]
        if node.arms or node.kind in _WITH_EXPRESSIONS:
            faults += [fault for tokens in node.sql for fault in expression_faults(tokens)]
        if node.kind == "return" and routine.returns_boolean:
            faults += result_faults(node.sql[0])
        # Without its last RETURN a function only raises an error, which any test would catch.
        if not node.arms and _has_effect(node) and not (node.kind == "return" and _ends(node, last)):
            name = "RAISE" if node.kind == "raise" else "statement"
            faults.append(Fault(f"dropped {name}", replacement(node.tokens, "null;")))
        yield from ((node.tokens[0].start, fault) for fault in faults)


def _has_effect(node: Node) -> bool:
    return node.kind not in ("null", "assert") and not (
        node.kind == "raise" and node.tokens[1].word in _CHATTER
    )


def _ends(node: Node, last: list[Node]) -> bool:
    return any(node is it for it in last) and node.tokens[1].word not in ("next", "query")


def _sql_faults(routine: Routine, body: Body) -> Iterator[Fault]:
    statements = body.script.statements
    for statement in statements:
        if statement.tokens[0].word in _QUERIES:
            yield from expression_faults(statement.tokens)
        if statement is not statements[-1]:
            yield Fault("dropped statement", replacement(statement.tokens, ""))
        elif routine.returns_boolean:
            yield from result_faults(selected(statement.tokens))
        elif routine.returns_nothing and statement.tokens[0].word != "return":
            yield Fault("dropped statement", replacement(statement.tokens, ""))
