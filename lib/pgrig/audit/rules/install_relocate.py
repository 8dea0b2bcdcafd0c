"""An extension that says `relocatable` moves to another schema, and works there."""

from collections.abc import Iterator
from functools import partial

from pgrig.audit.auditor import Auditor
from pgrig.audit.defects import Defect, DoesNotApply, Outcome, Trial
from pgrig.audit.elsewhere import ODD_SCHEMA, broken_by
from pgrig.audit.places import control_line, says
from pgrig.calls.caller import Caller

_CURE = "set relocatable = false in the control file, or keep every object in one schema and never name it"
_MARK = "@extschema@"
_MARK_CURE = f"Postgres replaces {_MARK} only with relocatable = false; set that in the control file"


def trials(auditor: Auditor) -> list[Trial]:
    if not says(auditor.extension, "relocatable"):
        raise DoesNotApply("the control file does not say `relocatable`")
    return [Trial(auditor.extension.name, partial(_check, auditor))]


def _check(auditor: Auditor, _: Caller) -> Iterator[Outcome]:
    extension, members = auditor.extension, auditor.members
    for survey in (it for it in auditor.surveys if _MARK in it.callee.body + (it.callee.search_path or "")):
        for call in [it.call for it in survey.answered if it.answer.sqlstate.startswith(("42", "3F"))][:1]:
            if shown := auditor.show(call.script(), lambda it: it.last.error, survey.role):
                yield Defect.of(survey.callee, f"fails on its {_MARK}", shown.lines(), _MARK_CURE, _MARK)
    move = [f"create schema {ODD_SCHEMA}", f"alter extension {members.extension} set schema {ODD_SCHEMA}"]
    setup = [*auditor.creation(), *move]
    if (shown := auditor.replay(setup, build=auditor.empty)).has_failed:
        problem = "says `relocatable`, but does not move"
        yield Defect(extension.name, problem, shown.lines(), _CURE, control_line(extension, "relocatable"))
        return
    for survey, shown in broken_by(
        auditor, setup, [f"set search_path = {ODD_SCHEMA}, {members.search_path}"]
    ):
        yield Defect.of(
            survey.callee, "fails once the extension has moved", shown.lines(), _CURE, shown.last.error
        )
