"""Reading TAP a line at a time, in bounded memory."""

import re
from dataclasses import dataclass, field

from pgrig.results import Check, Status

MAX_KEPT_FAILURES = 1000
MAX_DETAIL_LINES = 60
MAX_DEPTH = 64
END_OF_BLOCK = "#tap:block"
COLUMN_MARK = "\x1f"  # starts a line that is a later column of the row above

_POINT = re.compile(r"(not )?ok\b\s*(?:(\d{1,18})(?:\s+|$))?(?:-(?:\s+|$))?(.*)", re.DOTALL)
_PLAN = re.compile(r"1\.\.(\d{1,18})\s*(?:#\s*(?:skip\S*\s*)?(.*))?", re.IGNORECASE)
# Only the first unescaped # can start a directive.
_DIRECTIVE = re.compile(r"((?:[^\\#]|\\.)*)(?<!\S)#\s*(skip\S*|todo\b)\s*(.*)", re.IGNORECASE | re.DOTALL)
_ESCAPE = re.compile(r"\\([\\#])")
_BURIED_FAILURE = re.compile(r"""(?:^[\s"({|]+|\|\s*|>)not ok(?:\s(\d)?|$)""")
_SUBTEST = re.compile(r"#\s*Subtest:?\s*(.*)")


@dataclass
class Point:
    """A kept check, with what it takes to find the statement that printed it."""

    check: Check
    text: str


@dataclass
class _Level:
    """The file itself, or one subtest."""

    name: str = ""
    planned: int | None = None
    count: int = 0
    plan_closes: bool = False  # the plan came after some points, so none may follow
    open_ended: bool = False  # between tap.no_plan() and tap.finish()
    failures: list[Check] = field(default_factory=list)


class TapReader:
    def __init__(
        self,
        *,
        keep_passes: bool = False,
        expected_failures: dict[str, str] | None = None,
        as_prove: bool = False,
        examples: bool = False,
    ) -> None:
        """`as_prove` allows what pg_prove allows, short of an assertion that failed.

        With `examples` there may be any number of plans, each for the assertions that follow it.
        """
        self._as_prove, self._examples = as_prove, examples
        self.points: list[Point] = []
        self.assertions = 0
        self.skipped = 0
        self.printed_failures = 0
        self.blocks = 0  # of a page, that ran to their end
        self.skip_reason: str | None = None  # set if the whole file was skipped
        self.matched: set[str] = set()  # the expected failures that it met
        self.notes: list[str] = []  # comments that follow no failure
        self._keep_passes = keep_passes
        self._expected = expected_failures or {}
        self._levels = [_Level()]
        self._faults: list[Check] = []
        self._details: list[str] | None = None
        self._next_name = ""
        self._unkept = 0
        self._kept = 0
        self._yaml_indent: int | None = None
        self._after_point = False
        self._after_tap = False

    @property
    def has_plan(self) -> bool:
        return self._levels[0].planned is not None or self._levels[0].open_ended

    @property
    def falls_short(self) -> bool:
        """Whether its plan is left open or calls for more assertions than ran, or it printed no TAP."""
        top = self._levels[0]
        return top.open_ended or top.count < (1 if top.planned is None else top.planned)

    def feed(self, line: str) -> None:
        if line.startswith(COLUMN_MARK):
            line = line[1:]
            # Beside other data, `ok` or `1..3` is just a value.
            if not (self._after_tap or line.startswith(("ok - ", "ok # SKIP", "not ok"))):
                return
        self._after_tap = True
        line = line.rstrip()
        text = line.lstrip(" ")
        indent = len(line) - len(text)
        after_point, self._after_point = self._after_point, False
        if self._yaml_indent is not None and (indent >= self._yaml_indent or not text):
            if text == "..." and indent == self._yaml_indent:
                self._yaml_indent = None
            else:
                self._detail(line[self._yaml_indent :])
            return
        self._yaml_indent = None
        depth, misaligned = divmod(indent, 4)
        if after_point and text == "---" and misaligned == 2:
            self._yaml_indent = indent
        elif text.startswith("#"):
            self._comment(text)
        elif not misaligned and depth < MAX_DEPTH and (point := self._as_point(text)):
            self._point(line, depth, point)
        elif not misaligned and depth < MAX_DEPTH and (plan := _PLAN.fullmatch(text)):
            self._plan(depth, int(plan[1]), plan[2])
        elif text[:9].lower() == "bail out!":
            self._fault(f"bailed out: {text[9:].strip()}")
        elif (
            "not ok" in text
            and (buried := _BURIED_FAILURE.search(line))
            and (buried[1] or not self._as_prove)
        ):
            self.printed_failures += 1
            self._fault("a failing assertion in output that is not plain TAP", [line[:500]])
        else:
            self._after_tap = False

    def finish(self, *, complete: bool = True) -> list[Check]:
        """The checks to report. An incomplete run has its own cause, so its count is not held against it."""
        if complete:
            self._enter(0)
            self._close(self._levels[0])
        if self._unkept:
            self._faults.append(Check(f"and {self._unkept:,} more failed", Status.FAIL))
        return [point.check for point in self.points] + self._faults

    def _as_point(self, text: str) -> re.Match[str] | None:
        """`not ok:` is a failure, but only pg_prove takes `ok.` or `ok|7` for a pass."""
        point = _POINT.match(text)
        return point if point and (point[1] or self._as_prove or not text[2:3].strip()) else None

    def _is_counted(self, level: _Level) -> bool:
        return not self._as_prove or level is self._levels[0]

    def _fault(self, description: str, details: list[str] | None = None) -> Check:
        check = Check(description, Status.FAIL, details=details or [])
        if len(self._faults) < MAX_KEPT_FAILURES:
            self._faults.append(check)
        return check

    def _detail(self, text: str) -> None:
        if self._details is not None and len(self._details) < MAX_DETAIL_LINES:
            self._details.append(text[:2000])

    def _comment(self, text: str) -> None:
        top = self._levels[0]
        if text == "#tap:no_plan":
            self._unplanned(0).open_ended = True
        elif text == END_OF_BLOCK:
            self.blocks += 1
        elif text == "#tap:finish":
            if top.open_ended and top.count:
                top.open_ended = False
                self._plan(0, top.count, None)
        elif subtest := _SUBTEST.match(text):
            self._next_name, self._details = subtest[1], None
        elif self._details is None:
            if len(self.notes) < MAX_DETAIL_LINES:
                self.notes.append(text[:2000])
        elif not text.startswith(("# Failed test ", "# Failed (TODO) test ", "# Looks like ")):
            self._detail(text[1:].removeprefix(" "))

    def _enter(self, depth: int) -> list[Check]:
        """Move to a depth, and return the failures of the subtests that this ends."""
        ended: list[Check] = []
        while len(self._levels) > depth + 1:
            level = self._levels.pop()
            self._close(level)
            ended += level.failures
        while len(self._levels) <= depth:
            self._levels.append(_Level(self._next_name or "a subtest"))
            self._next_name = ""
        self._levels[-1].failures += ended
        return ended

    def _close(self, level: _Level) -> None:
        problem = None
        if level.open_ended:
            problem = "tap.no_plan() needs at least one assertion, then tap.finish()"
        elif level.planned is None:
            needs_one = level is self._levels[0] and not self._examples
            problem = "no plan: the output has no line such as 1..3" if needs_one else None
        elif level.planned != level.count and self._is_counted(level):
            problem = f"planned {level.planned} assertions, but {level.count} ran"
        if problem:
            level.failures.append(self._fault(f"{level.name}: {problem}" if level.name else problem))

    def _unplanned(self, depth: int) -> _Level:
        """The level that a new plan is for."""
        level = self._levels[depth]
        if level.planned is not None or level.open_ended:
            if self._examples:
                self._close(level)
                self._levels[depth] = _Level()
            else:
                self._fault("more than one plan")
        return self._levels[depth]

    def _plan(self, depth: int, planned: int, reason: str | None) -> None:
        self._enter(depth)
        level = self._unplanned(depth)
        level.planned, level.plan_closes = planned, level.count > 0
        self._details = None
        if planned == 0 and depth == 0:
            self.skip_reason = reason or "it plans no assertions"

    def _point(self, line: str, depth: int, point: re.Match[str]) -> None:
        inner = self._enter(depth) if len(self._levels) != depth + 1 else []
        level = self._levels[-1]
        level.count += 1
        self.assertions += depth == 0
        self.printed_failures += bool(point[1])
        self._after_point, self._details = True, None
        if point[2] and int(point[2]) != level.count and self._is_counted(level):
            self._fault(f"assertion {level.count} is numbered {point[2]}")
        if level.plan_closes:
            level.plan_closes = False
            self._fault("an assertion ran after the closing plan")
        description, directive, reason = point[3], None, None
        if "#" in description and (parts := _DIRECTIVE.match(description)):
            description, directive, reason = parts[1].rstrip(), parts[2][:4].lower(), parts[3]
        if not (point[1] or directive or self._keep_passes or self._expected):
            return
        description = _ESCAPE.sub(r"\1", description) or f"assertion {level.count}"
        check = Check(
            description,
            Status.FAIL if point[1] else Status.PASS,
            reason=reason and _ESCAPE.sub(r"\1", reason),
        )
        if directive == "todo":
            for excused in (check, *inner):
                excused.status = Status.XFAIL if excused.status is Status.FAIL else excused.status
        elif directive == "skip" and not point[1]:
            check.status = Status.SKIP
            self.skipped += depth == 0
        elif description in self._expected:
            self.matched.add(description)
            check.status, check.reason = (
                Status.XFAIL if point[1] else Status.FAIL,
                self._expected[description],
            )
            check.details += [] if point[1] else ["this no longer diverges; remove it from pgrig.toml"]
        self._keep(check, line, level)

    def _keep(self, check: Check, line: str, level: _Level) -> None:
        if check.status is Status.PASS:
            if self._keep_passes:
                self.points.append(Point(check, line))
        elif self._kept < MAX_KEPT_FAILURES or (
            check.status is Status.FAIL and self._kept < 2 * MAX_KEPT_FAILURES
        ):
            self._kept += 1
            self.points.append(Point(check, line))
            self._details = check.details
            level.failures += [check] if check.status is Status.FAIL else []
        elif check.status is Status.FAIL:
            self._unkept += 1
