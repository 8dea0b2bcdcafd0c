"""What a type prints reads back as the same stored value."""

from collections.abc import Callable, Iterator
from functools import partial

from pgrig.audit.auditor import Auditor
from pgrig.audit.defects import Defect, Outcome, Trial, Untested, each_of
from pgrig.audit.readback import NO_VALUES, all_values, difference, read_in
from pgrig.audit.replaying import Replayed
from pgrig.calls.caller import CANCELLED, Caller
from pgrig.calls.members import DataType
from pgrig.calls.values import quoted

_CURE = "print all that the type stores, in a form that its input function reads; pg_dump relies on that"
_LONGEST_SHOWN = 200
_NOT_UTF8, _BAD_CHARACTER = "\N{REPLACEMENT CHARACTER}", "22021"


def trials(auditor: Auditor) -> list[Trial]:
    return each_of(auditor.members.base_types, "no base type of its own", partial(_check, auditor))


def _check(auditor: Auditor, kind: DataType, caller: Caller) -> Iterator[Outcome]:
    if not (values := all_values(auditor, caller, kind)):
        yield Untested(kind.label, NO_VALUES)
    found: set[str] = set()
    is_wrong: Callable[[Replayed], object]
    for value in (it.sql() for it in values):
        if (text := caller.ask(f"select format('%s', {value})").value) is None:
            continue
        again = f"{quoted(text)}::{kind.sql}"
        if len(text) > _LONGEST_SHOWN:
            again = read_in(auditor, kind, f"format('%s', {value})") or again
        answer = caller.ask(f"select {again} is null")
        if _NOT_UTF8 in text:
            script = [f"select convert_to(format('%s', {value}), 'UTF8')"]
            problem, is_wrong = (
                "prints bytes that are no valid text",
                lambda it: it.last.sqlstate == _BAD_CHARACTER,
            )
        elif answer.error and answer.sqlstate != CANCELLED:
            script = [f"select {value}", f"select {again}"]
            problem, is_wrong = "prints a value that it cannot read", _only_reading_fails
        elif query := difference(auditor, caller, kind, value, again, text):
            script = [f"select {value}", query]
            problem, is_wrong = "prints a value that reads back as another", lambda it: it.values[1:] == ["f"]
        else:
            continue
        if problem not in found and (shown := auditor.show(script, is_wrong)):
            found.add(problem)
            yield Defect.of(kind, problem, shown.lines(), _CURE)


def _only_reading_fails(replayed: Replayed) -> bool:
    return bool(replayed.last.error and not replayed.selected[0].error)
