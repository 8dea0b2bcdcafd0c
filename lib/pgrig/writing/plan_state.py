"""One round's plan while it is being made."""

from dataclasses import dataclass, field
from functools import cached_property

from pgrig.snapshot.difference import Difference
from pgrig.writing.change import Change, Decision, Finding, ScriptPart
from pgrig.writing.guards import under_search_path, unless_present
from pgrig.writing.provenance import Origin
from pgrig.writing.sides import Side, Wanted


def finding(difference: Difference) -> Finding:
    return difference.object, difference.attribute


@dataclass
class RoundPlan:
    wanted: Wanted
    present: Side
    differences: list[Difference]
    allow_loss: bool
    guarded: bool  # the script also serves users who do not have these differences
    refused: set[Finding]  # those for which the first way did not work
    old_scripts: list[str]  # all that the updated database has run
    tried: set[str]  # statements that an earlier round wrote, or had refused, to no avail
    changes: list[Change] = field(default_factory=list)
    decisions: list[Decision] = field(default_factory=list)
    reasons: dict[Finding, str] = field(default_factory=dict)  # to give if such a difference stays
    to_create: dict[str, Finding] = field(default_factory=dict)
    gone: set[str] = field(default_factory=set)  # what this round drops, with its parts
    undecided: set[str] = field(default_factory=set)  # objects to leave alone until the author has chosen
    copied: set[Origin] = field(default_factory=set)

    def differences_of(self, name: str) -> list[Difference]:
        return self._by_object.get(name, [])

    @cached_property
    def _by_object(self) -> dict[str, list[Difference]]:
        found: dict[str, list[Difference]] = {}
        for difference in self.differences:
            found.setdefault(difference.object, []).append(difference)
        return found

    @property
    def if_exists(self) -> str:
        return "IF EXISTS " if self.guarded else ""

    @property
    def if_not_exists(self) -> str:
        return "IF NOT EXISTS " if self.guarded else ""

    def write(
        self,
        sql: str,
        cause: Finding,
        phase: ScriptPart = ScriptPart.DEFINE,
        *,
        warning: str = "",
        place: tuple[float, ...] | None = None,
        has_alternative: bool = False,
    ) -> None:
        """SQL that is made from what the server printed. Drops stay in the order in which they come."""
        if place is None:
            place = (
                () if phase in (ScriptPart.CLEAR, ScriptPart.REMOVE) else (self.wanted.position(cause[0]), 2)
            )
        sql = self.wanted.placeholders.restore(sql if sql.endswith(";") else f"{sql};")
        self.changes.append(Change(sql, cause, (phase, *place), warning and f"-- {warning}", has_alternative))

    def copy(
        self,
        origin: Origin,
        cause: Finding,
        text: str | None = None,
        *,
        phase: ScriptPart = ScriptPart.DEFINE,
        warning: str = "",
        has_alternative: bool = False,
    ) -> None:
        """The author's own statement, once."""
        if origin in self.copied:
            return
        self.copied.add(origin)
        restore = self.wanted.placeholders.restore
        sql = restore(text or origin.text) if origin.is_dynamic else text or origin.text
        sql = self.adding(sql)
        if origin.search_path is not None:
            sql = under_search_path(restore(origin.search_path), sql)
        comment = "\n".join(filter(None, [origin.comment, warning and f"-- {warning}"]))
        order = phase, origin.number, 0
        self.changes.append(
            Change(sql, cause, order, comment, has_alternative, guess=phase > ScriptPart.REMOVE)
        )

    def adding(self, sql: str) -> str:
        return unless_present(sql if sql.endswith(";") else f"{sql};") if self.guarded else sql

    def leave(self, cause: Finding, problem: str, *choices: str) -> None:
        restored = tuple(map(self.wanted.placeholders.restore, choices))
        self.decisions.append(Decision(cause, problem, restored))

    def may_lose(self, cause: Finding, problem: str, *choices: str) -> bool:
        """Whether the author has accepted the loss. If not, they get the choices."""
        if not self.allow_loss:
            self.leave(cause, problem, *choices, "or accept the loss: pgrig write-upgrade --allow-loss")
        return self.allow_loss
