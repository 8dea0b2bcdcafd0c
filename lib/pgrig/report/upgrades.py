"""The reports of `check-upgrade`, `roundtrip` and `sync-upgrade`."""

from msgspec.structs import replace

from pgrig.report.general import Report
from pgrig.results import Cause, Check, Result, Status, count
from pgrig.upgrade.options import CheckUpgradeOptions, RoundtripOptions, SyncOptions
from pgrig.upgrade.routes import LeftOut, PathResult

_SMALLEST_GROUP = 3
_NAMED_IN_A_GROUP = 8


class UpgradeReport(Report[CheckUpgradeOptions]):
    noun = "path"

    def show(self, result: Result) -> None:
        if self.verbose:
            super().show(_with_locks(result))
        elif first := self._first_alike(result):
            reason = f"like {first.name}; -v shows it"
            super().show(
                Result(result.name, result.status, result.seconds, label=result.label, reason=reason)
            )
        elif not isinstance(result, LeftOut):
            super().show(_grouped(self._without_repeats(result)))
        self.advise(result)

    def advise(self, result: Result) -> None:
        if isinstance(result, PathResult) and result.mend:
            self.say(f"  mend: {result.mend}")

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

    def _first_alike(self, result: Result) -> Result | None:
        """An earlier path with the same obstacle.

        A broken or missing script stops every older version alike.
        """
        if not result.failed or result.label not in ("UPGRADE FAILED", "NO PATH"):
            return None
        return next((it for it in self.results[:-1] if _obstacle(it) == _obstacle(result)), None)

    def _without_repeats(self, result: Result) -> Result:
        """A fault in one script shows on every path through it, and once is enough."""
        shown = {
            repr(it) for earlier in self.results[:-1] for it in earlier.checks if it.cause is Cause.DIFFERENCE
        }
        checks = [check for check in result.checks if repr(check) not in shown]
        if repeats := sum(repr(check) in shown for check in result.failures):
            checks.append(Check(f"{count(repeats, 'difference')} already shown above", Status.FAIL))
        return replace(result, checks=checks)


class RoundtripReport(Report[RoundtripOptions]):
    def show(self, result: Result) -> None:
        super().show(_with_locks(result) if self.verbose else _grouped(result))


def _obstacle(result: Result) -> object:
    """What stops a path. The headline of a NO PATH names the path, and its details the missing script."""
    return result.label, [(result.label == "NO PATH" or it.description, it.details) for it in result.failures]


def _with_locks(result: Result) -> Result:
    listed = {
        "the update rewrites": result.rewrites,
        "the update takes ACCESS EXCLUSIVE locks on": result.access_exclusive_locks,
    }
    lines = [f"{title}: {', '.join(names)}" for title, names in listed.items() if names]
    return replace(result, notices=result.notices + lines)


def _grouped(result: Result) -> Result:
    """Objects of one kind that differ in the same way are one finding."""
    if len(result.checks) < _SMALLEST_GROUP:
        return result
    from pgrig.upgrade.intended import DifferenceCheck

    groups: dict[object, list[DifferenceCheck]] = {}
    checks = []
    for check in result.checks:
        if isinstance(check, DifferenceCheck) and check.cause is Cause.DIFFERENCE:
            key = (check.kind, check.attribute, check.status, check.reason, *check.details)
            groups.setdefault(key, []).append(check)
        else:
            checks.append(check)
    merged: list[Check] = []
    for group in groups.values():
        first = group[0]
        if len(group) < _SMALLEST_GROUP:
            merged += group
            continue
        names = ["  ".join(filter(None, [it.place, it.object])) for it in group[:_NAMED_IN_A_GROUP]]
        if rest := len(group) - len(names):
            names.append(f"... and {rest:,} more; -v shows them")
        description = f"{len(group):,} {_plural(first.kind or 'object')}: {first.attribute}"
        merged.append(
            replace(first, description=description, path=None, line=None, details=first.details + names)
        )
    return replace(result, checks=merged + checks)


class SyncReport(Report[SyncOptions]):
    def show(self, result: Result) -> None:
        self.terminal.result(result, verbose=True)


def _plural(kind: str) -> str:
    if kind.endswith("y"):
        return f"{kind[:-1]}ies"
    return f"{kind}es" if kind.endswith(("s", "x")) else f"{kind}s"
