"""No function, operator, aggregate, cast or input function crashes the server."""

from collections.abc import Iterator
from functools import partial

from pgrig.audit import deaths
from pgrig.audit.auditor import Auditor
from pgrig.audit.defects import DoesNotApply, Outcome, Trial, Untested
from pgrig.calls.caller import Caller
from pgrig.calls.survey import CallLog
from pgrig.config.auditing import names


def trials(auditor: Auditor) -> Iterator[Trial]:
    if not auditor.members.callees:
        raise DoesNotApply("no functions")
    surveys = {it.callee: it for it in auditor.surveys}
    skipped = auditor.builder.project.config.audit.skip
    for callee in auditor.members.callees:
        if survey := surveys.get(callee):
            yield Trial(callee, partial(_judge, auditor, survey))
        else:
            reasons = (reason for pattern, reason in skipped.items() if names(pattern, callee.label))
            yield Trial.untested(callee, f"pgrig.toml: {next(reasons, 'it uses a skipped function')}")


def _judge(auditor: Auditor, survey: CallLog, caller: Caller) -> Iterator[Outcome]:
    yield from deaths.crashes(auditor, caller, survey)
    if survey.why_not:
        yield Untested(survey.callee.label, survey.why_not)
    elif any(it.died.ignored_cancel for it in survey.deaths):
        yield Untested(survey.callee.label, "some calls were killed, since a cancel did not end them")
