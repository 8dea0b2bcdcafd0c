"""The reports of `check-upgrade` and `sync-upgrade`."""

from msgspec.structs import replace

from pgrig.report.general import Report
from pgrig.results import Cause, Check, Result, Status, count
from pgrig.upgrade.options import CheckUpgradeOptions, SyncOptions
from pgrig.upgrade.routes import LeftOut


class UpgradeReport(Report[CheckUpgradeOptions]):
    noun = "path"

    def show(self, result: Result) -> None:
        if self.verbose:
            super().show(result)
        elif not isinstance(result, LeftOut):
            super().show(self._without_repeats(result))

    def conclude(self) -> None:
        by_reason: dict[str | None, list[str]] = {}
        for result in self.results:
            if isinstance(result, LeftOut) and not self.verbose:
                by_reason.setdefault(result.reason, []).append(result.version)
        for reason, versions in by_reason.items():
            name = (
                ", ".join(versions) if len(versions) < 4 else f"{len(versions)} versions, up to {versions[0]}"
            )
            super().show(Result(name, Status.SKIP, reason=reason))
        super().conclude()

    def _without_repeats(self, result: Result) -> Result:
        """A fault in one script shows on every path through it, and once is enough."""
        shown = {
            repr(it) for earlier in self.results[:-1] for it in earlier.checks if it.cause is Cause.DIFFERENCE
        }
        checks = [check for check in result.checks if repr(check) not in shown]
        if repeats := sum(repr(check) in shown for check in result.failures):
            checks.append(Check(f"{count(repeats, 'difference')} already shown above", Status.FAIL))
        return replace(result, checks=checks)


class SyncReport(Report[SyncOptions]):
    def show(self, result: Result) -> None:
        self.terminal.result(result, verbose=True)
