"""From what a test driver left to Results: differences, acceptance, and who caused a crash."""

import os
import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from pgrig.cases.base import Context
from pgrig.cases.golden.driver import Diff, DriverOutput, Ended
from pgrig.cases.golden.workspace import Workspace
from pgrig.errors import InstallError, PgrigError, locate
from pgrig.extension.builds.tree import has_windows_lines
from pgrig.extension.find import missing_extension
from pgrig.files import write_atomically
from pgrig.postgres import script
from pgrig.postgres.cluster import Crash, Sessions
from pgrig.postgres.database import Database
from pgrig.results import Cause, Check, Result, Status

_UNAVAILABLE = re.compile(r'\+.*ERROR:  (?:required )?extension "(.+)" is not available')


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
    # Where an expected file is in the working tree, or would be; None if the build generates it.
    home_of: Callable[[str], Path | None]
    sessions: Sessions | None

    def backends(self, file: GoldenFile) -> set[int]:
        """The backends that served a file.

        The drivers name each session after its test: pg_regress/NAME, or isolation/NAME.
        """
        if not self.sessions:
            return set()
        self.sessions.update()
        return {pid for pid, it in self.sessions.applications.items() if it.partition("/")[2] == file.stem}

    def is_clear(self, file: GoldenFile) -> bool:
        """Whether its backends are gone, and the log tells of no crash of theirs."""
        if any(os.path.exists(f"/proc/{pid}") for pid in self.backends(file)):
            return False
        return not (self.sessions and self.backends(file) & self.sessions.crashed)

    def results(
        self, schedule: Schedule, outcome: DriverOutput, reported: int
    ) -> tuple[list[Result], Schedule]:
        """The results up to the first crash or timeout, less those `reported`, and what is left to run."""
        files = [file for group in schedule for file in group]
        if not (outcome.verdicts or outcome.overrun or self.workspace.actual(files[0].stem).exists()):
            program = self.workspace.invocation.program
            raise InstallError("\n  ".join([f"{program} could not start:", *outcome.trouble]))
        verdicts = dict(zip(files, outcome.verdicts, strict=False))
        lost = {file for file, verdict in verdicts.items() if verdict.cut_off}
        cluster = self.database.cluster
        crash = cluster.crash(lost=bool(lost)) if cluster else None
        owners = [file for file in files[reported:] if crash and crash.pid in self.backends(file)][:1]
        results: dict[GoldenFile, Result] = {}
        rest: Schedule = []
        for number, group in enumerate(schedule):
            has_happened = crash and all(file in results or file in group for file in owners)
            hit = [file for file in group if has_happened and file in lost]
            owners = owners or hit  # a worker's crash is laid to every file that was running
            bystanders = [file for file in hit if file not in owners]
            for file in (file for file in group if file not in bystanders):
                results[file] = result = file.result(verdict := verdicts.get(file))
                if not verdict:
                    self._unfinished(result, file, group, outcome)
                elif file not in owners:
                    self._judge(result, file, verdict, outcome)
            if hit or any(file not in verdicts for file in group):
                rest = [[file] for file in bystanders] + schedule[number + 1 :]
                break
        if crash:
            for file in [it for it in owners if it in results] or list(results)[-1:]:
                _blame(results[file], crash)
        return list(results.values())[reported:], rest

    def _judge(self, result: Result, file: GoldenFile, verdict: Ended, outcome: DriverOutput) -> None:
        if not verdict.passed:
            self._differs(result, file, outcome.diffs.get(file.stem), cut_off=verdict.cut_off)
        elif verdict.cut_off and self.sessions and not self.backends(file) & self.sessions.dismissed:
            # Postgres 15's driver passes this, and the postmaster takes exit(0) and exit(1) for no crash.
            result.fail("it lost its server, which logged no FATAL", self._last_lines(file))

    def _unfinished(
        self, result: Result, file: GoldenFile, group: list[GoldenFile], outcome: DriverOutput
    ) -> None:
        """A timeout leaves a whole group with no verdict. One of its files, at least, is at fault."""
        if not outcome.overrun:
            result.fail("the test driver gave no verdict", outcome.trouble)
        elif not self.workspace.matches(file.stem) or all(self.workspace.matches(it.stem) for it in group):
            result.fail(outcome.trouble[0], self._last_lines(file), cause=Cause.STOPPED)

    def _differs(self, result: Result, file: GoldenFile, diff: Diff | None, *, cut_off: bool) -> None:
        if not diff:
            result.fail("its client ended with an error", self._last_lines(file))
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
                f"the output differs from {origin}, which the build generates; edit its source", diff.lines
            )
        elif not self.context.accept:
            result.status = Status.FAIL
            result.checks.append(_difference(expected, diff.lines))
            result.notices += self._hints(file, diff)
        elif cut_off:
            result.fail("it lost its server, or its client gave up", self._last_lines(file))
        else:
            actual = self.workspace.actual(file.stem).read_bytes()
            if expected.exists() and has_windows_lines(expected.read_bytes()) and b"\r" not in actual:
                actual = actual.replace(b"\n", b"\r\n")
            write_atomically(expected, actual)
            result.label, result.reason = "ACCEPT", f"rewrote {locate(expected)}"

    def _hints(self, file: GoldenFile, diff: Diff) -> list[str]:
        from pgrig.extension.hints import Circumstances, setting_hints

        new = [line for line in diff.lines if line.startswith("+")]
        ran = list(script.sources(file.script, self.context.project.root))
        is_prepared = self.workspace.invocation.use_existing
        where = Circumstances(
            self.context.subject.build, ran=ran, key="before-install" if is_prepared else None
        )
        return where.hints(new) + setting_hints(new)

    def _end_of(self, file: GoldenFile) -> bytes:
        if not (actual := self.workspace.actual(file.stem)).exists():
            return b""
        with actual.open("rb") as output:
            output.seek(max(0, actual.stat().st_size - 4096))
            return output.read()

    def _last_lines(self, file: GoldenFile) -> list[str]:
        lines = self._end_of(file).decode(errors="replace").splitlines()[-5:]
        return ["its output ends:", *lines] if lines else []


def _blame(result: Result, crash: Crash) -> None:
    result.label, result.reason, result.log = None, None, crash.log
    result.fail(f"the server crashed: {crash.cause}", crash.stack, cause=Cause.CRASH)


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
