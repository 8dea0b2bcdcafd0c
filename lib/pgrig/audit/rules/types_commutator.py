"""`a OP b` is the same as `b COMMUTATOR a`."""

from functools import partial

from pgrig.audit.auditor import Auditor
from pgrig.audit.defects import Trial, each_of
from pgrig.audit.partners import check_partner, with_partner

_CURE = "mend the function or drop the COMMUTATOR clause; the planner swaps the operands where it likes"


def trials(auditor: Auditor) -> list[Trial]:
    check = partial(check_partner, auditor, "commutator", _CURE)
    return each_of(with_partner(auditor.members, "commutator"), "no boolean operator has one", check)
