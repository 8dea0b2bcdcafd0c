"""The outcome of one assertion."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from pgrig.results import Check, Result, Status


class Missing(Exception):
    """An assertion names something that is not there, which fails it whatever it says."""


class Finding(NamedTuple):
    kind: str
    target: str
    problems: list[str]  # none if it holds

    @classmethod
    def of(cls, kind: str, target: str, problems: Iterable[str]) -> "Finding":
        try:
            return cls(kind, target, list(problems))
        except Missing as missing:
            return cls(kind, target, [str(missing)])


def compare(what: str, have: object, want: object) -> Iterator[str]:
    """The lines that show a difference. There are none if `want` is None, which means not asserted."""
    if want is not None and have != want:
        for side, value in (("have", have), ("want", want)):
            yield f"{side}: {what} {str(value).lower() if isinstance(value, bool) else value}"


def add_findings(result: Result, findings: list[Finding], *, keep_passes: bool) -> None:
    result.assertions += len(findings)
    for kind, target, problems in findings:
        if problems:
            result.fail(f"{kind} {target}", problems)
        elif keep_passes:
            result.checks.append(Check(f"{kind} {target}", Status.PASS, result.path))
