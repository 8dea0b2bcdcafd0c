"""A btree family's comparison is an order, and its operators agree with it."""

import operator as compare
from collections.abc import Callable, Iterator
from functools import partial

from pgrig.audit.auditor import Auditor
from pgrig.audit.defects import Defect, Outcome, Trial, Untested, each_of
from pgrig.audit.grids import RAISED, applied, grid, has_answers, operands, simplest
from pgrig.calls.caller import Caller
from pgrig.calls.members import OperatorClass
from pgrig.calls.values import Value

_MEANINGS: dict[int, Callable[[int, int], bool]] = dict(
    enumerate((compare.lt, compare.le, compare.eq, compare.ge, compare.gt), 1)
)
_AGREE = "derive each operator from the comparison function, or an index changes a query's answer"
_ORDER = "make the comparison a total order: mind overflow, NaN, and values of different lengths"

# For each pair of values: the comparison's sign, and the query that gives it.
Signs = dict[Value, dict[Value, tuple[int, str]]]


def trials(auditor: Auditor) -> list[Trial]:
    members = auditor.members
    classes = sorted(members.classes, key=lambda it: (it.is_own, -it.oid))
    families = {it.family: it for it in classes if it.method == "btree"}
    usable = [it for it in families.values() if members.may_call(*(s.function for s in it.supports))]
    return each_of(sorted(usable, key=lambda it: it.oid), "no btree operator class", partial(_check, auditor))


def _check(auditor: Auditor, family: OperatorClass, caller: Caller) -> Iterator[Outcome]:
    members = auditor.members
    signs: Signs = {}
    for support in (it for it in family.supports if it.number == 1):
        name = members.functions[support.function].sql
        for lefts, rights in operands(auditor, caller, support.left, support.right):
            for a, row in zip(lefts, grid(caller, f"{name}(a, b)", lefts, rights), strict=True):
                known = (
                    (b, int(it)) for b, it in zip(rights, row, strict=True) if it not in (RAISED, "null")
                )
                signs.setdefault(a, {}).update((b, (_sign(it), name)) for b, it in known)
            for strategy in family.strategies:
                operator, means = members.operators[strategy.operator], _MEANINGS[strategy.number]
                if (operator.left, operator.right) != support[2:] or not members.may_call(operator.function):
                    continue
                cells = grid(caller, f"a {operator.sql} b", lefts, rights)
                if not has_answers(cells):
                    yield Untested(operator.label, "it compared none of the values")
                pair = simplest(
                    (a, b)
                    for a, row in zip(lefts, cells, strict=True)
                    for known in [signs[a]]
                    for b, cell in zip(rights, row, strict=True)
                    if cell != RAISED and b in known and cell != str(means(known[b][0], 0)).lower()
                )
                if pair:
                    script = [_query(signs, *pair), f"select {applied(operator, *pair)}"]
                    if shown := auditor.show(script, lambda it: _disagree(it.values, means)):  # noqa: B023
                        problem = f"disagrees with the order of {family.label}"
                        yield Defect.of(operator, problem, shown.lines(), _AGREE, name)
    if not any(signs.values()):
        yield Untested(family.label, "it compared none of the values")
    elif cycle := _cycle(signs):
        script = [_query(signs, a, b) for a, b in zip(cycle, [*cycle[1:], cycle[0]], strict=True)]
        if shown := auditor.show(script, lambda it: _is_cycle(it.values)):
            yield Defect.of(family, "has a comparison that is no order", shown.lines(), _ORDER)


def _cycle(signs: Signs) -> list[Value] | None:
    """One, two or three values whose comparisons, each with the next, cannot all be true."""
    values = sorted(signs, key=lambda it: len(it.sql()))
    places = {it: place for place, it in enumerate(values)}
    rows = [{places[b]: sign for b, (sign, _) in signs[a].items() if b in places} for a in values]
    for a, row in enumerate(rows):
        for b, sign in row.items():
            if rows[b].get(a, -sign) != -sign:
                return [values[a]] if a == b else [values[a], values[b]]
    at_least = [sum(1 << b for b, sign in row.items() if sign <= 0) for row in rows]
    below = [
        sum(1 << b for b, sign in row.items() if sign > 0 and a in rows[b]) for a, row in enumerate(rows)
    ]
    for a, row in enumerate(rows):
        for b in (b for b, sign in row.items() if sign <= 0):
            if both := at_least[b] & below[a]:
                return [values[a], values[b], values[(both & -both).bit_length() - 1]]
    return None


def _is_cycle(answers: list[str | None]) -> bool:
    return {_sign(int(it or 0)) for it in answers} - {0} in ({1}, {-1})


def _disagree(answers: list[str | None], means: Callable[[int, int], bool]) -> bool:
    return bool(answers) and answers[1] != ("t" if means(int(answers[0] or 0), 0) else "f")


def _query(signs: Signs, a: Value, b: Value) -> str:
    return f"select {signs[a][b][1]}({a.sql()}, {b.sql()})"


def _sign(number: int) -> int:
    return (number > 0) - (number < 0)
