"""From what a rule's trials gave to its Result, with what `[audit]` in pgrig.toml has to say."""

from collections.abc import Iterator, Sequence

from pgrig.audit.auditor import Auditor
from pgrig.audit.defects import Defect, Outcome, Trial, Untested
from pgrig.audit.places import line_of_operator
from pgrig.audit.rules import RULES
from pgrig.calls.members import Operator
from pgrig.config.auditing import Accepted, names
from pgrig.config.decoding import matches
from pgrig.errors import locate
from pgrig.postgres import script
from pgrig.project import CONFIG_NAME
from pgrig.results import Cause, Check, Result, Status
from pgrig.upgrade.origins import add_origin

_NAMED = 3


class Inapplicable(Result):
    """A rule about something that the project does not have."""


class RuleResult(Result):
    families: list[list[tuple[str, Check]]] = []  # the failures that have one cause, each with its object


class Judge:
    def __init__(self, auditor: Auditor) -> None:
        self._auditor, self._project = auditor, auditor.builder.project
        major = auditor.builder.installation.major
        self._accepted = [it for it in self._project.config.audit.accept if major in (it.majors or [major])]
        self._used: list[Accepted] = []
        self._first_rules: dict[tuple[str, str, str], str] = {}
        for it in self._project.config.audit.accept:
            if not any(matches(it.rule, rule.id) for rule in RULES):
                known = ", ".join(rule.id for rule in RULES)
                raise self._project.error(f"audit.accept: there is no rule '{it.rule}'; there are: {known}")

    def result(self, rule: str, outcomes: list[Outcome], trials: Sequence[Trial]) -> Result:
        result = RuleResult(rule, Status.PASS)
        outcomes = [self._unless_repeated(rule, it) for it in outcomes]
        defects = {(it.object, it.problem): it for it in outcomes if isinstance(it, Defect)}
        families: dict[object, list[tuple[str, Check]]] = {}
        for key, defect in defects.items():
            result.add(check := self._check(rule, defect))
            if check.status is Status.FAIL:
                families.setdefault(defect.family or key, []).append((defect.object, check))
        result.families = list(families.values())
        reasons: dict[str, list[str]] = {}
        for it in dict.fromkeys(it for it in outcomes if isinstance(it, Untested)):
            reasons.setdefault(it.reason, []).append(it.object)
        for reason, objects in reasons.items():
            details = objects if len(objects) > 1 else []
            result.add(Check(listed(objects), Status.SKIP, details=details, reason=reason))
        untested = {it for objects in reasons.values() for it in objects}
        if not defects and untested >= {it.label for it in trials}:
            result.status, result.reason = (
                Status.SKIP,
                f"{result.checks[0].description}: {result.checks[0].reason}",
            )
        return result

    def _unless_repeated(self, rule: str, outcome: Outcome) -> Outcome:
        """A function that dies under one rule dies in the same place under the next."""
        if isinstance(outcome, Defect) and outcome.family:
            first = self._first_rules.setdefault((outcome.object, outcome.problem, outcome.family), rule)
            if first != rule:
                return Untested(outcome.object, f"it {outcome.problem}, as {first} shows")
        return outcome

    def stale(self, rules: list[str]) -> Iterator[Result]:
        """The entries that stand for nothing. Only those of these rules' findings are known."""
        path = self._project.root / CONFIG_NAME
        result = Result("[audit]", Status.PASS, path=locate(path), label="STALE")
        lines = script.read(path).splitlines()

        def fail(name: str, description: str) -> None:
            line = next((n for n, text in enumerate(lines, 1) if name in text), None)
            result.fail(description, ["cure: remove the entry"], line, Cause.STALE)

        for pattern in self._project.config.audit.skip:
            if not any(names(pattern, it.label) for it in self._auditor.members.callees):
                fail(pattern, f"'{pattern}' is skipped, but there is no such function")
        for it in self._accepted:
            if it not in self._used and all(rule.id in rules for rule in RULES if matches(it.rule, rule.id)):
                fail(it.object, f"'{it.object}' is accepted, but {it.rule} finds nothing in it")
        if result.failed:
            yield result

    def _check(self, rule: str, defect: Defect) -> Check:
        details = [*defect.shown, f"cure: {defect.cure}"]
        check = Check(f"{defect.object} {defect.problem}", Status.FAIL, details=details, cause=defect.cause)
        build, origin = self._auditor.callers.build, defect.origin
        scripts = [it for step in build.steps for it in step.scripts]
        if isinstance(origin, Operator):
            function = self._auditor.members.functions.get(origin.function)
            origin = line_of_operator(scripts, origin.symbol, function.sql if function else "")
        if isinstance(origin, tuple):
            check.path = locate(origin[0]) if origin[0].is_relative_to(self._project.root) else origin[0].name
            check.line = origin[1]
        elif origin:
            add_origin(check, origin, scripts, self._project.root)
        entries = [it for it in self._accepted if matches(it.rule, rule) and names(it.object, defect.object)]
        if entries:
            self._used += entries
            check.status, check.reason = Status.XFAIL, entries[0].reason
        return check


def listed(objects: list[str], most: int = _NAMED) -> str:
    rest = f" and {len(objects) - most:,} more" if len(objects) > most else ""
    return ", ".join(objects[:most]) + rest
