"""The extension works in an oddly named schema, and off the search path."""

from collections.abc import Iterator
from functools import partial

from pgrig.audit.auditor import Auditor
from pgrig.audit.defects import Defect, Outcome, Trial
from pgrig.audit.elsewhere import ODD_SCHEMA, broken_by
from pgrig.audit.places import says
from pgrig.calls.caller import Caller

_INSTALL_CURE = "write @extschema@ for the schema, outside quotes; or name a `schema` in the control file"
_QUALIFY = "write @extschema@.NAME, or give the function SET search_path = @extschema@, pg_temp"
_RELOCATABLE = "bind the name with a RETURN or BEGIN ATOMIC body, or drop `relocatable` and use @extschema@"
_QUOTES = "'@extschema@' has the name with its quotes; compare with '@extschema@'::regnamespace"


def trials(auditor: Auditor) -> list[Trial]:
    return [Trial(auditor.extension.name, partial(_check, auditor))]


def _check(auditor: Auditor, _: Caller) -> Iterator[Outcome]:
    extension = auditor.extension
    is_fixed = "schema" in extension.control_of(extension.version)
    setup = auditor.creation(None if is_fixed else ODD_SCHEMA)
    if not is_fixed and (shown := auditor.replay(setup, build=auditor.empty)).has_failed:
        origin = extension.control_path, None
        yield Defect(
            extension.name, "does not install in another schema", shown.lines(), _INSTALL_CURE, origin
        )
        return
    cure = _RELOCATABLE if says(extension, "relocatable") else _QUALIFY
    path = ["set search_path = pg_catalog"] if is_fixed else []
    for survey, shown in broken_by(auditor, setup, path):
        if error := shown.last.error:
            yield Defect.of(
                survey.callee, "fails when its schema is off the search path", shown.lines(), cure, error
            )
        else:
            yield Defect.of(survey.callee, "finds nothing in an oddly named schema", shown.lines(), _QUOTES)
