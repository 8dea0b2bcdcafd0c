"""An operator or function over every pair of two lists of values, in one query."""

from collections.abc import Iterable, Iterator, Sequence
from math import isqrt

from pgrig.audit.auditor import Auditor
from pgrig.calls.caller import Caller
from pgrig.calls.members import Operator
from pgrig.calls.values import Value

RAISED = "!"
_ALL_PAIRS, _FEWEST_VALUES, _MOST_VALUES = 600_000, 40, 150
Grid = list[list[str]]  # each cell is a value as text, "null" or RAISED
Pair = tuple[Value, Value]


def grid(caller: Caller, expression: str, lefts: Sequence[Value], rights: Sequence[Value]) -> Grid:
    """Evaluate an expression of `a` and `b`, which gives a boolean or a number, for each pair of values."""
    cell = f"coalesce(({expression})::text, 'null')"
    sides = f"{_listed(lefts)} l(i, a), {_listed(rights)} r(j, b)"
    answer = caller.ask(f"select string_agg({cell}, ' ' order by i, j) from {sides}")
    if answer.error:
        guarded = (
            f"create function pg_temp.cell(a {lefts[0].type.sql}, b {rights[0].type.sql}) returns text"
            f" language plpgsql as $cell$begin return {cell};"
            f" exception when others then return '{RAISED}'; end$cell$"
        )
        answer = caller.ask(
            f"{guarded}; select string_agg(pg_temp.cell(a, b), ' ' order by i, j) from {sides}"
        )
    cells = answer.value.split() if answer.value else [RAISED] * (len(lefts) * len(rights))
    return [cells[start : start + len(rights)] for start in range(0, len(cells), len(rights))]


def has_answers(cells: Grid) -> bool:
    return any(cell != RAISED for row in cells for cell in row)


def operands(
    auditor: Auditor, caller: Caller, left: int, right: int
) -> Iterator[tuple[list[Value], list[Value]]]:
    """Values of two types; more than once if those are polymorphic."""
    operators = sum(it.is_own for it in auditor.members.operators.values()) or 1
    most = min(max(isqrt(_ALL_PAIRS // operators), _FEWEST_VALUES), _MOST_VALUES)
    for kinds in auditor.samples.pools.resolved([left, right]):
        lefts, rights = (auditor.values(caller, it, most) for it in kinds)
        if lefts and rights:
            yield lefts, rights


def simplest(pairs: Iterable[Pair]) -> Pair | None:
    return min(pairs, key=lambda it: len(it[0].sql()) + len(it[1].sql()), default=None)


def applied(operator: Operator, left: Value, right: Value) -> str:
    sides = (f"({it})" if (it := value.sql()).startswith("-") else it for value in (left, right))
    return f" {operator.sql} ".join(sides)


def _listed(values: Sequence[Value]) -> str:
    return f"(values {', '.join(f'({place}, {it.sql()})' for place, it in enumerate(values))})"
