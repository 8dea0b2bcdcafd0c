"""Mutants for the terminal."""

from collections import Counter
from collections.abc import Iterator
from textwrap import dedent

from pgrig.analysis.coverage.measure import Share
from pgrig.analysis.mutation.mutants import Mutant
from pgrig.analysis.mutation.trial import Fate, Verdict
from pgrig.report.terminal import count

_SHOWN_LINES = 8
_SHOWN_TESTS = 4


def heading(mutant: Mutant) -> str:
    return f"{mutant.place}  {mutant.kind}  {mutant.id}"


def described(verdict: Verdict) -> Iterator[str]:
    yield f"{verdict.fate.upper()}  {heading(verdict.mutant)}"
    old, new = verdict.mutant.diff
    lines = dedent("\n".join([*old, *new])).split("\n")
    for sign, side in (("-", lines[: len(old)]), ("+", lines[len(old) :])):
        yield from (f"  {sign} {line}" for line in side[:_SHOWN_LINES])
        yield from [f"  {sign} ..."] * (len(side) > _SHOWN_LINES)
    if verdict.fate is Fate.UNREACHED:
        yield "  no test runs this"
    elif verdict.tests:
        more = f" and {len(verdict.tests) - _SHOWN_TESTS} more" if verdict.tests[_SHOWN_TESTS:] else ""
        verb = "it passes" if verdict.fate is Fate.SURVIVED else "by"
        yield f"  {verb} {', '.join(verdict.tests[:_SHOWN_TESTS])}{more}"


def score(verdicts: list[Verdict]) -> Share:
    """A mutant that does not install says nothing about the tests, and counts neither way."""
    return Share.of(
        it.fate in (Fate.CAUGHT, Fate.TIMED_OUT) for it in verdicts if it.fate is not Fate.INVALID
    )


def summary(verdicts: list[Verdict], excused: int, seconds: float) -> Iterator[str]:
    tally = Counter(verdict.fate for verdict in verdicts)
    resumed = sum(verdict.resumed for verdict in verdicts)
    parts = {
        "by a timeout": tally[Fate.TIMED_OUT],
        "survived": tally[Fate.SURVIVED],
        "unreached": tally[Fate.UNREACHED],
        "did not install": tally[Fate.INVALID],
        "excused": excused,
    }
    earlier = f", {resumed:,} of them judged by an earlier run" if resumed else ""
    yield ""
    yield f"{count(len(verdicts) + excused, 'mutant')} in {seconds:.2f}s{earlier}"
    yield ", ".join([f"caught {score(verdicts)}", *(f"{n:,} {word}" for word, n in parts.items() if n)])
