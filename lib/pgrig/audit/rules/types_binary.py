"""What a type sends in binary form is received as the same stored value."""

from collections.abc import Iterator
from functools import partial

from pgrig.audit.auditor import Auditor
from pgrig.audit.defects import Defect, Outcome, Trial, Untested, each_of
from pgrig.audit.readback import NO_VALUES, all_values, difference
from pgrig.calls.caller import CANCELLED, Caller
from pgrig.calls.members import DataType

_CURE = "make the receive function read just what the send function writes, and send all that the type stores"
_TABLE = "create temp table t (v {})"


def trials(auditor: Auditor) -> list[Trial]:
    members = auditor.members
    kinds = [
        it for it in members.base_types if it.send and it.receive and members.may_call(it.send, it.receive)
    ]
    return each_of(kinds, "no type of its own has a binary form", partial(_check, auditor))


def _check(auditor: Auditor, kind: DataType, caller: Caller) -> Iterator[Outcome]:
    if not (values := all_values(auditor, caller, kind)):
        yield Untested(kind.label, NO_VALUES)
        return
    was_tested = False
    for value in (it.sql() for it in values):
        printed = caller.ask(f"select format('%s', {value})").value
        sent = caller.ask(f"select encode(record_send(row({value})), 'hex')").value
        if printed is None or sent is None:
            continue
        data = bytes.fromhex(sent)[12:]  # after the row's width, and its field's type and length
        with caller.transaction():
            caller.do(_TABLE.format(kind.sql))
            if caller.ask(f"insert into t values ({value})").error:  # it is too long for a row
                continue
            answer = caller.receive(kind.oid, data, "insert into t values ($1)")
            query = None if answer.error else difference(auditor, caller, kind, value, "(table t)", printed)
        was_tested |= answer.sqlstate != CANCELLED
        if not (query or (answer.error and answer.sqlstate != CANCELLED)):
            continue
        script = [
            _TABLE.format(kind.sql),
            f"copy (select {value}) to program 'cat > value.bin' binary",
            "copy t from 'value.bin' binary",
        ]
        if query:
            shown = auditor.show([*script, "select v from t", query], lambda it: it.values[1:] == ["f"], None)
        else:
            shown = auditor.show(script, lambda it: it.last.error and not it.answers[-2].error, None)
        if shown:
            problem = "is received as another value" if query else "cannot be received"
            yield Defect.of(kind, f"sends a binary form that {problem}", shown.lines(), _CURE)
            return
    if not was_tested:
        yield Untested(kind.label, "none of the values could be sent")
