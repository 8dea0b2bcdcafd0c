"""From what a test driver left to Results: differences, acceptance, and who caused a crash."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from pgrig.cases.base import Context
from pgrig.cases.golden.driver import Diff, DriverOutput, Ended
from pgrig.cases.golden.workspace import Workspace
from pgrig.errors import InstallError, PgrigError, locate
from pgrig.extension.builds.make import has_windows_lines
from pgrig.extension.find import missing_extension
from pgrig.extension.install import setting_hints
from pgrig.files import write_atomically
from pgrig.postgres.cluster import Crash
from pgrig.postgres.database import Database
from pgrig.results import Cause, Check, Result, Status

_UNAVAILABLE = re.compile(r'\+.*ERROR:  (?:required )?extension "(.+)" is not available')
_NEVER_CONNECTED = rb"\A.*connection to server .* failed"
_LOST_SERVER = re.compile(rb"server closed the connection|connection to server|terminating connection")
_NEVER_ACCEPTED = re.compile(rb"server closed the connection|" + _NEVER_CONNECTED)
_BYSTANDER = re.compile(rb"because of crash of another server process|" + _NEVER_CONNECTED)


@dataclass(frozen=True)
class GoldenFile:
    name: str  # in the report
    stem: str  # to the driver
    script: Path

    def result(self, verdict: Ended | None) -> Result:
        """A pass, until something fails it."""
        seconds = verdict.seconds if verdict else 0
        return Result(self.name, Status.PASS, seconds, locate(self.script), assertions=1)


Schedule = list[list[GoldenFile]]  # the files of a group run at the same time


@dataclass(frozen=True)
class OutputReader:
    workspace: Workspace
    database: Database
    context: Context
    # Where an expected file is in the working tree, or would be; None if make generates it.
    home_of: Callable[[str], Path | None]

    def results(self, schedule: Schedule, outcome: DriverOutput) -> tuple[list[Result], Schedule]:
        """The results up to the first crash or timeout, and what is left to run after it."""
        files = [file for group in schedule for file in group]
        if not (outcome.verdicts or outcome.overrun or self.workspace.actual(files[0].stem).exists()):
            program = self.workspace.invocation.program
            raise InstallError("\n  ".join([f"{program} could not start:", *outcome.trouble]))
        verdicts = dict(zip(files, outcome.verdicts, strict=False))
        failed = [file for file, verdict in verdicts.items() if not verdict.passed]
        lost = {file for file in failed if _LOST_SERVER.search(self._end_of(file))}
        crash = self._crash(expected=bool(lost))
        results: list[Result] = []
        for number, group in enumerate(schedule):
            hit = [file for file in group if crash and file in lost]
            culprits = [file for file in hit if not _BYSTANDER.search(self._end_of(file))]
            if (
                crash and hit and not culprits
            ):  # something that an earlier file left running brought the server down
                if results:
                    _blame(results[-1], crash)
                else:
                    culprits = hit[:1]
            for file in (file for file in group if file in culprits or file not in hit):
                results.append(result := file.result(verdict := verdicts.get(file)))
                if crash and file in culprits:
                    _blame(result, crash)
                elif not verdict:
                    self._unfinished(result, file, group, outcome)
                elif not verdict.passed:
                    self._differs(result, file, outcome.diffs.get(file.stem))
            if hit or any(file not in verdicts for file in group):
                return results, [[file] for file in hit if file not in culprits] + schedule[number + 1 :]
        if crash:
            _blame(results[-1], crash)
        return results, []

    def _unfinished(
        self, result: Result, file: GoldenFile, group: list[GoldenFile], outcome: DriverOutput
    ) -> None:
        """A timeout leaves a whole group with no verdict. One of its files, at least, is at fault."""
        if not outcome.overrun:
            result.fail("the test driver gave no verdict", outcome.trouble)
        elif not self.workspace.matches(file.stem) or all(self.workspace.matches(it.stem) for it in group):
            result.fail(outcome.trouble[0], self._last_lines(file), cause=Cause.STOPPED)

    def _differs(self, result: Result, file: GoldenFile, diff: Diff | None) -> None:
        if not diff:
            result.fail("it failed, but left no diff")
            return
        if unavailable := next(filter(None, map(_UNAVAILABLE.match, diff.lines)), None):
            raise PgrigError(
                f"{result.path}: {missing_extension(unavailable[1], self.database.installation)}"
            )
        expected = self.home_of(origin := self.workspace.origin(diff.expected))
        if file.stem in self.workspace.invocation.ignored:
            result.status, result.reason = Status.XFAIL, "the schedule ignores it"
        elif not expected:
            result.fail(
                f"the output differs from {origin}, which make generates; edit its source", diff.lines
            )
        elif not self.context.accept:
            result.status = Status.FAIL
            result.checks.append(_difference(expected, diff.lines))
            result.notices += setting_hints([line for line in diff.lines if line.startswith("+")])
        elif _NEVER_ACCEPTED.search(self._end_of(file)):
            result.fail("it lost its server", self._last_lines(file))
        else:
            actual = self.workspace.actual(file.stem).read_bytes()
            if expected.exists() and has_windows_lines(expected.read_bytes()) and b"\r" not in actual:
                actual = actual.replace(b"\n", b"\r\n")
            write_atomically(expected, actual)
            result.label, result.reason = "ACCEPT", f"rewrote {locate(expected)}"

    def _end_of(self, file: GoldenFile) -> bytes:
        if not (actual := self.workspace.actual(file.stem)).exists():
            return b""
        with actual.open("rb") as output:
            output.seek(max(0, actual.stat().st_size - 4096))
            return output.read()

    def _last_lines(self, file: GoldenFile) -> list[str]:
        lines = self._end_of(file).decode(errors="replace").splitlines()[-5:]
        return ["its output ends:", *lines] if lines else []

    def _crash(self, *, expected: bool) -> Crash | None:
        cluster = self.database.cluster
        return cluster.crash(lost=expected) if cluster else None


def _blame(result: Result, crash: Crash) -> None:
    result.label, result.reason, result.log = None, None, crash.log
    result.fail(f"the server crashed: {crash.cause}", cause=Cause.CRASH)


def _difference(expected: Path, lines: list[str]) -> Check:
    if not expected.exists():
        output = [line[1:] for line in lines if line.startswith("+")]
        return Check(
            "missing; --accept writes this to it",
            Status.FAIL,
            locate(expected),
            None,
            output,
            cause=Cause.DIFFERENCE,
        )
    hunk = re.match(r"@@ -(\d+)", lines[0]) if lines else None
    unchanged = next((number for number, line in enumerate(lines[1:]) if not line.startswith(" ")), 0)
    line = int(hunk[1]) + unchanged if hunk else None
    old, new = (re.sub(r"\s", "", "".join(it[1:] for it in lines if it[:1] == sign)) for sign in "-+")
    how = " only in white space" if old == new and lines[-1:] != ["..."] else ""
    return Check(
        f"the output differs{how} (- expected, + actual)",
        Status.FAIL,
        locate(expected),
        line,
        lines,
        cause=Cause.DIFFERENCE,
    )
