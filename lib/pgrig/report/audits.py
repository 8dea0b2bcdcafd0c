"""The report of `audit`."""

import time

from msgspec.structs import replace

from pgrig.audit.options import AuditOptions
from pgrig.audit.verdicts import Inapplicable, RuleResult, listed
from pgrig.options import names_several
from pgrig.report.general import Report
from pgrig.results import Check, Result, Status, count

_MOST_FAMILIES = 10
_MOST_SKIPS = 5


class AuditReport(Report[AuditOptions]):
    noun = "rule"

    def show(self, result: Result) -> None:
        if self.verbose:
            super().show(result)
        elif not isinstance(result, Inapplicable):
            super().show(_shortened(result) if isinstance(result, RuleResult) else result)

    def summarise(self, results: list[Result], noun: str) -> None:
        applied = [it for it in results if not isinstance(it, Inapplicable)]
        if names_several(self.options.pg):
            super().summarise(applied, noun)
            return
        checks = [check for result in applied for check in result.checks]
        found, accepted = (
            sum(it.status is status for it in checks) for status in (Status.FAIL, Status.XFAIL)
        )
        rules = count(sum(isinstance(it, RuleResult) for it in applied), noun)
        others = len(results) - len(applied)
        remark = f"; {others} more did not apply" if others else ""
        if others and not self.verbose:
            remark += ", and -v says why"
        verdict = count(found, "finding") if found else "no findings"
        self.say("", f"{rules} in {time.monotonic() - self.started:.2f}s{remark}")
        self.say(verdict + (f", {accepted} accepted" if accepted else ""))


def _shortened(result: RuleResult) -> Result:
    """Findings with one cause are shown once, and only the first few of the rest."""
    checks = []
    for (_, first), *others in result.families[:_MOST_FAMILIES]:
        likewise = [f"likewise: {listed([name for name, _ in others], 8)}"] if others else []
        checks.append(replace(first, details=[*first.details, *likewise]))
    if rest := [name for family in result.families[_MOST_FAMILIES:] for name, _ in family]:
        checks.append(Check(f"... and in {listed(rest)}; -v shows them", Status.FAIL))
    if len(accepted := [it for it in result.checks if it.status is Status.XFAIL]) > _MOST_SKIPS:
        accepted = [Check(f"{len(accepted):,} findings", Status.XFAIL, reason="accepted in pgrig.toml")]
    skips = [it for it in result.checks if it.status is Status.SKIP]
    if rest_skips := sum(len(it.details) or 1 for it in skips[_MOST_SKIPS:]):
        skips[_MOST_SKIPS:] = [Check(f"{rest_skips:,} more", Status.SKIP, reason="-v shows them")]
    return replace(result, checks=checks + accepted + skips)
