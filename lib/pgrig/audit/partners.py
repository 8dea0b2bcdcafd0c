"""Whether an operator's commutator or negator is what the planner takes it for."""

from collections.abc import Iterator

from pgrig.audit.auditor import Auditor
from pgrig.audit.defects import Defect, Outcome, Untested
from pgrig.audit.grids import RAISED, applied, grid, has_answers, operands, simplest
from pgrig.calls.caller import Caller
from pgrig.calls.members import Members, Operator

_OPPOSITES = {"true": "false", "false": "true", "t": "f", "f": "t"}


def with_partner(members: Members, clause: str) -> list[Operator]:
    """The boolean operators that have that clause. Of two that name each other, only the first."""
    found = []
    for it in members.operators.values():
        partner = members.operators.get(getattr(it, clause))
        if not (partner and it.is_own and it.is_boolean and it.function):
            continue
        is_second = partner.is_own and partner.function and getattr(partner, clause) == it.oid > partner.oid
        if members.may_call(it.function, partner.function) and not (is_second or it.is_volatile):
            found.append(it)
    return found


def check_partner(
    auditor: Auditor, clause: str, cure: str, operator: Operator, caller: Caller
) -> Iterator[Outcome]:
    partner, swaps = auditor.members.operators[getattr(operator, clause)], clause == "commutator"

    def wanted(answer: str | None) -> str | None:
        return answer if swaps else _OPPOSITES.get(answer or "", answer)

    was_tested = False
    for lefts, rights in operands(auditor, caller, operator.left, operator.right):
        ours = grid(caller, f"a {operator.sql} b", lefts, rights)
        theirs = grid(caller, f"b {partner.sql} a" if swaps else f"a {partner.sql} b", lefts, rights)
        was_tested |= has_answers(ours) and (has_answers(theirs) or not partner.function)
        pair = simplest(
            (a, b)
            for a, *rows in zip(lefts, ours, theirs, strict=True)
            for b, one, other in zip(rights, *rows, strict=True)
            if one != RAISED and (not partner.function or other not in (RAISED, wanted(one)))
        )
        if not pair:
            continue
        for_partner = pair[::-1] if swaps else pair
        script = [f"select {applied(operator, *pair)}", f"select {applied(partner, *for_partner)}"]
        if partner.function:
            shown = auditor.show(script, lambda it: it.values and it.values[1] != wanted(it.values[0]))
            problem = f"has {partner.symbol} as its {clause}, which it is not"
        else:
            shown = auditor.show(script, lambda it: it.last.error)
            problem = f"has {partner.symbol} as its {clause}, which was never created"
        if shown:
            yield Defect.of(operator, problem, shown.lines(), cure)
            return
    if not was_tested:
        yield Untested(operator.label, "it compared none of the values")
