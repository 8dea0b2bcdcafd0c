"""Every call ends soon after it is cancelled."""

from collections.abc import Iterator
from functools import partial

from pgrig.audit import deaths
from pgrig.audit.auditor import Auditor
from pgrig.audit.defects import DoesNotApply, Trial


def trials(auditor: Auditor) -> Iterator[Trial]:
    if not (called := [it for it in auditor.surveys if it.count]):
        raise DoesNotApply("no function could be called")
    for survey in called:
        yield Trial(survey.callee, partial(deaths.hangs, auditor, survey))
