"""Each operator class is complete and well formed, by its own access method's account."""

from collections.abc import Iterator
from functools import partial

from pgrig.audit.auditor import Auditor
from pgrig.audit.defects import Defect, Outcome, Trial, Untested, each_of
from pgrig.calls.caller import Caller
from pgrig.calls.members import OperatorClass
from pgrig.calls.values import quoted

_CURE = "add or correct what the messages name, in CREATE OPERATOR CLASS or with ALTER OPERATOR FAMILY"


def trials(auditor: Auditor) -> list[Trial]:
    return each_of(auditor.members.classes, "no operator class", partial(_check, auditor))


def _check(auditor: Auditor, opclass: OperatorClass, caller: Caller) -> Iterator[Outcome]:
    answer = caller.ask(f"select amvalidate({opclass.oid})")
    if answer.error:
        yield Untested(opclass.label, answer.error)
    elif answer.value == "f":
        query = (
            "select amvalidate(oid) from pg_opclass"
            f" where (pg_identify_object(tableoid, oid, 0)).identity = {quoted(opclass.identity)}"
        )
        if shown := auditor.show([query], lambda it: it.values == ["f"]):
            yield Defect.of(
                opclass,
                "is refused by amvalidate",
                shown.lines(),
                _CURE,
                answer.notices[0] if answer.notices else None,
            )
