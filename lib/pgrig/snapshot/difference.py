"""The ways in which one object differs between two snapshots. `left` and `right` are the two sides."""

import difflib
import re
from dataclasses import dataclass, field
from typing import Any

from pgrig.snapshot.catalog import ObjectAddress
from pgrig.snapshot.forms import FORMS
from pgrig.snapshot.grants import Privileges
from pgrig.snapshot.layout import Attribute
from pgrig.snapshot.rows import Surplus

_MOST_LINES_TO_ALIGN = 3000
_NUMBER = re.compile(r"[0-9a-f][0-9a-f.]*")
_CLOCK = re.compile(r"\d\d:\d\d:\d\d|\d{10}")


@dataclass(frozen=True)
class Difference:
    address: ObjectAddress
    attribute: str
    left: Any
    right: Any

    @property
    def object(self) -> str:
        return self.address.name

    @property
    def may_be_chance(self) -> bool:
        """Whether a clock or a random number could be the only cause. A second install can then tell."""
        return True

    @property
    def may_hold_a_time(self) -> bool:
        """A hint that a second install should wait until a clock of whole seconds has ticked."""
        return bool(_CLOCK.search(repr(self.left)))

    def __lt__(self, other: "Difference") -> bool:
        return (self.object, self.attribute) < (other.object, other.attribute)

    def lines(self, left_name: str, right_name: str) -> list[str]:
        """Both values, aligned; or a diff, where they are texts of several lines."""
        left, right = self._texts()
        ours, theirs = left.splitlines(), right.splitlines()
        longest = max(len(ours), len(theirs))
        if isinstance(self, Values) and 1 < longest <= _MOST_LINES_TO_ALIGN and ours != theirs:
            return list(difflib.unified_diff(ours, theirs, left_name, right_name, n=2, lineterm=""))
        if ours == theirs and left != right:
            ours, theirs = [repr(left)], [repr(right)]
        width = max(len(left_name), len(right_name)) + 2
        return [
            (f"{name}:" if number == 0 else "").ljust(width) + line
            for name, text in ((left_name, ours), (right_name, theirs))
            for number, line in enumerate(text or ["''"])
        ]

    def _texts(self) -> tuple[str, str]:
        return str(self.left), str(self.right)


@dataclass(frozen=True)
class Existence(Difference):
    left: bool
    right: bool
    privileges: Privileges | None = None  # of an object that is nothing else, such as default privileges

    @property
    def may_be_chance(self) -> bool:
        return False

    def _texts(self) -> tuple[str, str]:
        present = f"present: {self.privileges}" if self.privileges else "present"
        return (present, "missing") if self.left else ("absent", present)


@dataclass(frozen=True)
class Values(Difference):
    """An attribute that differs.

    Each side has a value for each catalog row: one, or several for enum labels.
    """

    left: tuple[Any, ...]
    right: tuple[Any, ...]
    definition: Attribute = field(compare=False)

    @property
    def may_be_chance(self) -> bool:
        return _NUMBER.sub("0", repr(self.left)) == _NUMBER.sub("0", repr(self.right))

    def is_only_privilege(self, privilege: str) -> bool:
        match self.left, self.right:
            case [Privileges() as ours], [Privileges() as theirs]:
                return ours.same(theirs, ignoring=privilege)
        return False

    def _texts(self) -> tuple[str, str]:
        return self._show(self.left), self._show(self.right)

    def _show(self, values: tuple[Any, ...]) -> str:
        words, show = self.definition.values, FORMS[self.definition.form_name].show
        shown = ["(none)" if value is None else words.get(value) or show(value) for value in values]
        return ("\n" if len(shown) > 12 else ", ").join(shown)


@dataclass(frozen=True)
class Multiplicity(Difference):
    """How many objects have this name, such as large objects with the same content."""

    left: int
    right: int


@dataclass(frozen=True)
class Position(Difference):
    """The next value of a sequence."""

    left: int
    right: int


@dataclass(frozen=True)
class Breakage(Difference):
    """A fault that one database shows by itself, such as a corrupt index."""

    left: str  # what was seen
    right: str  # what follows from it, or the cure

    @property
    def may_be_chance(self) -> bool:
        return False

    def lines(self, left_name: str, right_name: str) -> list[str]:
        return [*self.left.splitlines(), *self.right.splitlines()]


@dataclass(frozen=True)
class Rows(Difference):
    left: Surplus
    right: Surplus
