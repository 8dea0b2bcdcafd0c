"""Differences as checks, and those that pgrig.toml says are intended."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from pgrig.config.upgrade import Intended
from pgrig.project import CONFIG_NAME
from pgrig.results import Cause, Check, Result, Status
from pgrig.snapshot.difference import Difference


@dataclass
class IntendedDifferences:
    """Remembers which intended differences were met, and from which version, so as to know the stale ones."""

    intended: list[Intended]
    sides: tuple[str, str]
    _met: set[tuple[int, str]] = field(default_factory=set)

    def check(self, difference: Difference, version: str = "", advice: Iterable[str] = ()) -> Check:
        details = [*difference.lines(*self.sides), *advice]
        check = Check(
            f"{difference.object}: {difference.attribute}",
            Status.FAIL,
            details=details,
            cause=Cause.DIFFERENCE,
        )
        for number, entry in enumerate(self.intended):
            if version in (entry.versions or [version]) and entry.covers(
                difference.object, difference.attribute
            ):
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
