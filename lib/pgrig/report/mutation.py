"""The report of `mutate`."""

import time
from collections.abc import Iterator
from textwrap import dedent

from pgrig.mutation.command import Score
from pgrig.mutation.options import MutateOptions
from pgrig.mutation.trials import MutantResult, Verdict
from pgrig.report.general import Report
from pgrig.results import Result, count

_SHOWN_LINES = 8
_SHOWN_TESTS = 4
_COUNTED = {
    Verdict.TIMED_OUT: "by a timeout",
    Verdict.SURVIVED: "survived",
    Verdict.UNREACHED: "unreached",
    Verdict.INVALID: "did not install",
    Verdict.NO_EFFECT: "had no effect",
}


class MutationReport(Report[MutateOptions]):
    def show(self, result: Result) -> None:
        if isinstance(result, Score):
            self.say("", *self._score(result))
        elif not isinstance(result, MutantResult):
            super().show(result)
        elif result.verdict is Verdict.UNTRIED:
            self.say(_heading(result))
        elif self.verbose or result.verdict in (Verdict.SURVIVED, Verdict.UNREACHED):
            self.say("", *_described(result))

    def conclude(self) -> None:
        if self.options.named:
            self.summarise(self.results, "mutant")

    def _score(self, score: Score) -> Iterator[str]:
        earlier = f", {score.resumed:,} of them judged by an earlier run" if score.resumed else ""
        total = count(score.tally.total() + score.excused, "mutant")
        yield f"{total} in {time.monotonic() - self.started:.2f}s{earlier}"
        parts = {word: score.tally[verdict] for verdict, word in _COUNTED.items()} | {
            "excused": score.excused
        }
        yield ", ".join([f"caught {score.caught}", *(f"{n:,} {word}" for word, n in parts.items() if n)])
        yield from score.notices
        yield from (f"FAIL  {check.description}" for check in score.failures)


def _heading(result: MutantResult) -> str:
    return f"{result.mutant.place}  {result.mutant.kind}  {result.mutant.id}"


def _described(result: MutantResult) -> Iterator[str]:
    yield f"{result.label}  {_heading(result)}"
    old, new = result.mutant.diff
    lines = dedent("\n".join([*old, *new])).split("\n")
    for sign, side in (("-", lines[: len(old)]), ("+", lines[len(old) :])):
        yield from (f"  {sign} {line}" for line in side[:_SHOWN_LINES])
        if len(side) > _SHOWN_LINES:
            yield f"  {sign} ..."
    if result.verdict is Verdict.UNREACHED:
        yield "  no test runs this"
    elif tests := result.tests:
        more = f" and {len(tests) - _SHOWN_TESTS} more" if tests[_SHOWN_TESTS:] else ""
        verb = "it passes" if result.verdict is Verdict.SURVIVED else "by"
        yield f"  {verb} {', '.join(tests[:_SHOWN_TESTS])}{more}"
