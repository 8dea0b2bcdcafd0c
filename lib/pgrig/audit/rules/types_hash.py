"""Equal values hash alike."""

from collections.abc import Iterator
from functools import partial

from pgrig.audit.auditor import Auditor
from pgrig.audit.defects import Defect, Outcome, Trial, Untested, each_of
from pgrig.audit.grids import RAISED, applied, grid, has_answers, operands, simplest
from pgrig.calls.caller import Caller
from pgrig.calls.members import Operator, OperatorClass

_CURE = "hash just what the operator compares, or hash joins, GROUP BY and hash indexes lose rows"
_CALLS = {1: "{}({})", 2: "{}({}, 7)"}  # by support number: the standard hash, and the seeded one


def trials(auditor: Auditor) -> list[Trial]:
    members = auditor.members
    classes = {
        members.operators[strategy.operator]: it
        for it in members.classes
        if it.method == "hash" and members.may_call(*(support.function for support in it.supports))
        for strategy in it.strategies
    }
    operators = [
        it for it, owner in classes.items() if (it.is_own or owner.is_own) and members.may_call(it.function)
    ]
    return each_of(operators, "no hash operator class", partial(_check, auditor, classes))


def _check(
    auditor: Auditor, classes: dict[Operator, OperatorClass], operator: Operator, caller: Caller
) -> Iterator[Outcome]:
    functions = auditor.members.functions
    supports = {(it.number, it.left): functions[it.function].sql for it in classes[operator].supports}
    was_tested = False
    for lefts, rights in operands(auditor, caller, operator.left, operator.right):
        equal = grid(caller, f"a {operator.sql} b", lefts, rights)
        for number, call in _CALLS.items():
            left, right = (supports.get((number, it)) for it in (operator.left, operator.right))
            if not (left and right):
                continue
            ours = grid(caller, call.format(left, "a"), lefts, lefts[:1])
            theirs = grid(caller, call.format(right, "a"), rights, rights[:1])
            was_tested |= all(map(has_answers, (equal, ours, theirs)))
            pair = simplest(
                (a, b)
                for a, row, [one] in zip(lefts, equal, ours, strict=True)
                for b, cell, [other] in zip(rights, row, theirs, strict=True)
                if cell == "true" and one != other and RAISED not in (one, other)
            )
            if not pair:
                continue
            hashes = (call.format(name, it.sql()) for name, it in zip((left, right), pair, strict=True))
            script = [f"select {it}" for it in (applied(operator, *pair), *hashes)]
            if shown := auditor.show(
                script, lambda it: it.values[:1] == ["t"] and len(set(it.values[1:])) == 2
            ):
                problem = f"gives two hashes for values that {operator.label} finds equal"
                yield Defect.of(classes[operator], problem, shown.lines(), _CURE, left)
                return
    if not was_tested:
        yield Untested(operator.label, "it compared none of the values")
