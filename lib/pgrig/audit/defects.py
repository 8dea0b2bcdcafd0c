"""What a rule is made of, and what it gives."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import NamedTuple, TypeVar

from pgrig.calls.caller import Caller
from pgrig.calls.members import Callee, DataType, Member, Operator
from pgrig.calls.survey import CallLog
from pgrig.results import Cause
from pgrig.snapshot.catalog import ObjectAddress

M = TypeVar("M", bound=Member | CallLog)


@dataclass
class Defect:
    """A finding that a replay has shown. Its headline is `object` and then `problem`."""

    object: str
    problem: str
    shown: list[str]  # the SQL that reproduces it, with what Postgres answered
    cure: str
    origin: ObjectAddress | Operator | tuple[Path, int | None] | None = None
    family: str | None = None  # those of one rule that have the same are shown as one
    cause: Cause = Cause.ASSERTION

    @classmethod
    def of(
        cls, member: Member | str, problem: str, shown: list[str], cure: str, family: str | None = None
    ) -> "Defect":
        if isinstance(member, str):
            return cls(member, problem, shown, cure, None, family)
        return cls(member.label, problem, shown, cure, _address(member), family)


class Untested(NamedTuple):
    """What a rule could not put to the test."""

    object: str
    reason: str


Outcome = Defect | Untested


class Trial(NamedTuple):
    """A rule's work on one object. Trials run side by side, and may let Died through."""

    subject: Member | str
    run: Callable[[Caller], Iterable[Outcome]]

    @classmethod
    def untested(cls, member: Member, reason: str) -> "Trial":
        return cls(member, lambda _: [Untested(member.label, reason)])

    @property
    def label(self) -> str:
        return self.subject if isinstance(self.subject, str) else self.subject.label


class DoesNotApply(Exception):
    """The project has nothing that the rule is about. The message says what that is."""


def each_of(
    members: Sequence[M], lacking: str, check: Callable[[M, Caller], Iterable[Outcome]]
) -> list[Trial]:
    if not members:
        raise DoesNotApply(lacking)
    return [Trial(it.callee if isinstance(it, CallLog) else it, partial(check, it)) for it in members]


def _address(member: Member) -> ObjectAddress | Operator:
    if isinstance(member, Operator):
        return member
    if isinstance(member, DataType):
        return ObjectAddress(member.label, "pg_type", "type", member.identity)
    if isinstance(member, Callee):
        catalog, kind = ("pg_class", "table") if member.kind == "r" else ("pg_proc", "function")
    else:
        catalog, kind = "pg_opclass", "operator class"
    return ObjectAddress(member.label, catalog, kind, member.identity)
