"""`a OP b` is the opposite of `a NEGATOR b`."""

from functools import partial

from pgrig.audit.auditor import Auditor
from pgrig.audit.defects import Trial, each_of
from pgrig.audit.partners import check_partner, with_partner

_CURE = "mend the function or drop the NEGATOR clause; the planner turns NOT (a OP b) into the negator"


def trials(auditor: Auditor) -> list[Trial]:
    check = partial(check_partner, auditor, "negator", _CURE)
    return each_of(with_partner(auditor.members, "negator"), "no boolean operator has one", check)
