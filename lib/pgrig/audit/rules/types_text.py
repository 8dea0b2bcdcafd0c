"""What a type prints reads back as the same stored value."""

from collections.abc import Iterator
from functools import partial

from pgrig.audit.auditor import Auditor
from pgrig.audit.defects import Defect, Outcome, Trial, Untested, each_of
from pgrig.audit.readback import NO_VALUES, all_values, difference, read_in
from pgrig.calls.caller import CANCELLED, Caller
from pgrig.calls.members import DataType
from pgrig.calls.values import quoted

_CURE = "print all that the type stores, in a form that its input function reads; pg_dump relies on that"
_LONGEST_SHOWN = 200


def trials(auditor: Auditor) -> list[Trial]:
    return each_of(auditor.members.base_types, "no base type of its own", partial(_check, auditor))


def _check(auditor: Auditor, kind: DataType, caller: Caller) -> Iterator[Outcome]:
    if not (values := all_values(auditor, caller, kind)):
        yield Untested(kind.label, NO_VALUES)
    for value in (it.sql() for it in values):
        if (text := caller.ask(f"select format('%s', {value})").value) is None:
            continue
        again = f"{quoted(text)}::{kind.sql}"
        if len(text) > _LONGEST_SHOWN:
            again = read_in(auditor, kind, f"format('%s', {value})") or again
        answer = caller.ask(f"select {again} is null")
        if answer.error and answer.sqlstate != CANCELLED:
            script = [f"select {value}", f"select {again}"]
            shown = auditor.show(script, lambda it: it.last.error and not it.selected[0].error)
            problem = "prints a value that it cannot read"
        elif query := difference(auditor, caller, kind, value, again, text):
            shown = auditor.show([f"select {value}", query], lambda it: it.values[1:] == ["f"])
            problem = "prints a value that reads back as another"
        else:
            continue
        if shown:
            yield Defect.of(kind, problem, shown.lines(), _CURE)
            return
