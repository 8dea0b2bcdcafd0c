"""A database's owner can install the extension, if the control file says that no superuser is needed."""

from collections.abc import Iterator
from functools import partial

from pgrig.audit.auditor import Auditor
from pgrig.audit.defects import Defect, DoesNotApply, Outcome, Trial
from pgrig.audit.places import control_line, says
from pgrig.calls.caller import Caller
from pgrig.postgres.cluster import DATABASE

_OWNER = "database_owner"
_CURES = {
    "superuser": "remove superuser = false, or say trusted = true if the script is safe to run for anyone",
    "trusted": "remove trusted = true, or what in the script needs its caller to be a superuser",
}


def trials(auditor: Auditor) -> list[Trial]:
    extension = auditor.extension
    if says(extension, "superuser", default=True) and not says(extension, "trusted"):
        raise DoesNotApply("the control file asks for a superuser")
    return [Trial(extension.name, partial(_check, auditor))]


def _check(auditor: Auditor, _: Caller) -> Iterator[Outcome]:
    extension = auditor.extension
    *schema, create = auditor.creation()
    script = [
        *(str(auditor.builder.require_step(name).source) for name in extension.requires()),
        f"create role {_OWNER}",
        f"alter database {DATABASE} owner to {_OWNER}",
        *(
            f"grant all on schema {it.removeprefix('create schema if not exists ')} to {_OWNER}"
            for it in schema
        ),
        f"set session authorization {_OWNER}",
        create,
    ]
    if (shown := auditor.replay([*schema, *script], build=auditor.empty)).has_failed:
        key = "trusted" if says(extension, "superuser", default=True) else "superuser"
        problem = "promises an install without a superuser, but a database's owner cannot install it"
        yield Defect(extension.name, problem, shown.lines(), _CURES[key], control_line(extension, key))
