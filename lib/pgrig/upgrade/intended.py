"""Differences as checks, and those that pgrig.toml says are intended."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from pgrig.config.upgrade import Intended
from pgrig.project import CONFIG_NAME
from pgrig.results import Cause, Check, Result, Status
from pgrig.snapshot.difference import Difference


class DifferenceCheck(Check, kw_only=True):
    """`object` and `attribute` are what [[upgrade.intended]] matches."""

    object: str
    attribute: str
    kind: str  # of object, such as function


@dataclass
class IntendedDifferences:
    """Remembers which intended differences were met, and from which version, so as to know the stale ones."""

    intended: list[Intended]
    sides: tuple[str, str]
    _met: set[tuple[int, str]] = field(default_factory=set)

    def check(self, difference: Difference, version: str = "", advice: Iterable[str] = ()) -> Check:
        check = DifferenceCheck(
            f"{difference.object}: {difference.attribute}",
            Status.FAIL,
            details=[*difference.lines(*self.sides), *advice],
            cause=Cause.DIFFERENCE,
            object=difference.object,
            attribute=difference.attribute,
            kind=difference.address.type,
        )
        return self._judged(check, version)

    def error(self, object: str, message: str, version: str) -> Check:
        """The Check for a script or program that raised. An entry excuses it by the attribute `error`."""
        headline, *details = (line.strip() for line in message.splitlines())
        check = DifferenceCheck(
            headline,
            Status.FAIL,
            details=details,
            cause=Cause.ERROR,
            object=object,
            attribute="error",
            kind="",
        )
        return self._judged(check, version)

    def _judged(self, check: DifferenceCheck, version: str) -> Check:
        for number, entry in enumerate(self.intended):
            if version in (entry.versions or [version]) and entry.covers(check.object, check.attribute):
                self._met.add((number, version))
                check.status, check.reason = Status.XFAIL, entry.reason
        return check

    def stale(self, compared: set[str], left_open: set[str]) -> Iterator[Result]:
        """No entry is judged by the versions `left_open`, which this run did not compare."""
        result = Result("intended differences", Status.PASS, path=CONFIG_NAME, label="STALE")
        for number, entry in enumerate(self.intended):
            unmet = [v for v in entry.versions if (number, v) not in self._met and v not in left_open]
            unused = not (entry.versions or left_open or any((number, v) in self._met for v in compared))
            if unmet or unused:
                where = f" from {', '.join(unmet)}" if unmet else ""
                result.fail(
                    f"{entry.object}: {entry.attribute} does not differ{where}; remove the entry",
                    cause=Cause.STALE,
                )
        if result.failed:
            yield result
