"""The Report: it shows each Result of a command as it comes, and writes the files that the options name."""

import re
import time
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Generic, Self, TypeVar

from pgrig.errors import ending
from pgrig.files import blank_reports
from pgrig.options import CommandOptions, names_several
from pgrig.recorder import Recorder
from pgrig.redact import in_github_actions
from pgrig.report.terminal import Terminal
from pgrig.results import Cause, Result, Status, Unchanged, count
from pgrig.testing.options import TestOptions

if TYPE_CHECKING:
    from pgrig.report.directory import ReportFolder

T = TypeVar("T", bound=CommandOptions)
_SUMMARY = {Status.SKIP: "skipped", Status.XFAIL: "failed as expected", Status.NOT_RUN: "not run"}


class Report(Recorder, Generic[T]):
    """Shows a command's Results and writes its files.

    A subclass overrides `show`, `conclude` and `outputs`.
    """

    noun: str | None = None  # what the summary counts, if there is one

    def __init__(self, task: str, options: T, terminal: Terminal) -> None:
        self.task, self.options, self.terminal = task, options, terminal
        self.verbose: bool = getattr(options, "verbose", False)
        self.results: list[Result] = []
        self.subject, self.postgres = "pgrig", ""
        self.servers: list[str] = []  # the version of each Postgres, if there are several
        self.warnings: set[str] = set()
        self.started = time.monotonic()
        self._first_failures: dict[tuple[str, str], Result] = {}
        self.folder: ReportFolder | None = None
        self._is_finished = False
        if self.outputs() or options.report:
            from pgrig.report.outputs import check_outputs

            self.check_outputs()
            check_outputs(self.outputs(), options.report)
        if options.report:
            from pgrig.report import directory

            self.folder = directory.ReportFolder(options.report, task)
            terminal.copy = self.folder.add_output
        self.withdraw()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        self.terminal.progress("")
        try:
            if error:
                self.abort(error)
            else:
                self.finish()
        except BaseException as late:
            error = late
            raise
        finally:
            status, message = ending(error) if error else (int(any(it.failed for it in self.results)), None)
            if self.folder:
                self.folder.close(self.results, status, message)
            if in_github_actions() and not self.terminal.quiet and not getattr(self.options, "list_", False):
                self._publish(status, message)

    def _publish(self, status: int, error: str | None) -> None:
        from pgrig.report.github import publish

        title = f"pgrig {self.task}"
        if self.servers:
            title += f": {self.subject} on Postgres {', '.join(self.servers)}"
        ended = {0: "Passed", 1: "Failed", 2: "Could not run"}.get(status, "Interrupted")
        results = list(self.results)
        if error:
            results.insert(0, Result(f"pgrig {self.task}", Status.FAIL).fail(error, cause=Cause.ERROR))
        publish(title, f"{ended}: {_tally(self.results)}" if self.results else ended, results, self.warnings)

    def outputs(self) -> dict[str, Path]:
        """The file that each option names."""
        return {name: path for name in ("json", "junit") if (path := getattr(self.options, name, None))}

    def check_outputs(self) -> None:
        from pgrig.files import require_replaceable

        for path in self.outputs().values():
            require_replaceable(path)

    def withdraw(self) -> None:
        """Empty earlier reports, so that a run which ends early leaves no verdict to be taken for its own."""
        blank_reports(*self.outputs().values())

    def add(self, result: Result) -> None:
        if self.postgres:
            result.pg = _major(self.postgres)
        self.results.append(result)
        self.show(self._unless_repeated(result))

    def _unless_repeated(self, result: Result) -> Result:
        """A failure that an earlier major had too is shown in one line."""
        if not (result.failed and names_several(getattr(self.options, "pg", None))):
            return result
        first = self._first_failures.setdefault(
            (result.name.partition("/")[2], repr(result.failures)), result
        )
        if first is result or self.verbose:
            return result
        return Result(
            result.name,
            result.status,
            result.seconds,
            label=result.label,
            reason=f"as on Postgres {first.pg}",
        )

    def show(self, result: Result) -> None:
        self.terminal.result(result, verbose=self.verbose)

    def conclude(self) -> None:
        """Summarise and write the report files, after the last Result."""
        if self.noun and self.results:
            self.summarise(self.results, self.noun)
        if path := self.outputs().get("junit"):
            from pgrig.report.junit import write_junit

            write_junit(path, self.results, self.subject)
        if path := self.outputs().get("json"):
            from pgrig.report.json import write_json

            write_json(path, self.results, ", ".join(self.servers) or self.postgres, **self.json_extras())

    def json_extras(self) -> dict[str, object]:
        """What a command's JSON report has besides its Results."""
        return {}

    def abort(self, error: BaseException) -> None:
        """Called in the place of `conclude`, if the command could not do its job."""

    def summarise(self, results: list[Result], noun: str) -> None:
        sizes = count(len(results), noun)
        if assertions := sum(result.assertions for result in results):
            sizes += f", {count(assertions, 'assertion')}"
        self.say("")
        if len(self.servers) > 1:
            self.say(*_by_major(self.servers, results), "")
        if self.warnings:
            self.say(
                count(len(self.warnings), "compiler warning") + ("" if self.verbose else "; -v shows them")
            )
        if len(results) > 10 and (failed := [result.name for result in results if result.failed]):
            self.say(f"failed: {', '.join(failed[:20])}{', ...' if failed[20:] else ''}")
        self.say(f"{sizes} in {time.monotonic() - self.started:.2f}s", _tally(results))

    def begin(self, subject: str, postgres: str, remark: str = "", *, external: bool = False) -> None:
        if self._is_finished:  # another round of --watch
            self.results, self.started, self._is_finished = [], time.monotonic(), False
            self.servers, self.warnings = [], set()
            self.withdraw()
        self.subject, self.postgres = subject, postgres
        if postgres not in self.servers:
            self.servers.append(postgres)
        self.add_versions({"postgres": ", ".join(self.servers), "build": subject})
        self.heading(f"{subject} on {'an external ' if external else ''}Postgres {postgres}", remark)

    def heading(self, *parts: str) -> None:
        self.say(", ".join(filter(None, parts)))

    def finish(self) -> None:
        if not self._is_finished:
            self._is_finished = True
            self.terminal.progress("")
            self.conclude()

    def say(self, *lines: str) -> None:
        self.terminal.say(*lines)

    def progress(self, done: int, total: int, doing: str, failed: int = 0) -> None:
        failures = f", {failed} failed" if failed else ""
        self.terminal.progress(f"[{done}/{total}{failures}] {doing}" if done < total else "")

    def add_names(self, names: list[str]) -> None:
        if self.folder:
            self.folder.add_names(names)

    def add_inputs(self, files: Iterable[Path], staged: Mapping[str, bytes] | None = None) -> None:
        if self.folder:
            self.folder.add_inputs(files, staged or {})

    def add_versions(self, versions: Mapping[str, str]) -> None:
        if self.folder:
            self.folder.versions |= versions

    def add_warnings(self, warnings: list[str]) -> None:
        if self.verbose:
            self.say(*(it for it in warnings if it not in self.warnings))
        self.warnings.update(warnings)

    def add_log(self, name: str, source: Path) -> None:
        if self.folder:
            self.folder.add_log(name, source)


def _tally(results: list[Result]) -> str:
    tally = Counter(result.status for result in results)
    parts = [f"{tally[Status.PASS]} passed", f"{tally[Status.FAIL]} failed"]
    return ", ".join(
        parts + [f"{tally[status]} {word}" for status, word in _SUMMARY.items() if tally[status]]
    )


def _major(version: str) -> int:
    return int(re.split(r"\D", version)[0])


def _by_major(versions: list[str], results: list[Result]) -> Iterator[str]:
    yield f"{'Postgres':<10}{'passed':>7}{'failed':>8}{'other':>7}"
    for version in versions:
        tally = Counter(it.status for it in results if it.pg == _major(version))
        passed, failed = tally[Status.PASS], tally[Status.FAIL]
        yield f"{version:<10}{passed:>7,}{failed:>8,}{tally.total() - passed - failed:>7,}"


class TestReport(Report[TestOptions]):
    noun = "file"

    def outputs(self) -> dict[str, Path]:
        return {} if self.options.list_ else super().outputs()

    def show(self, result: Result) -> None:
        if self.verbose or not isinstance(result, Unchanged):
            super().show(result)

    def conclude(self) -> None:
        super().conclude()
        if any(result.connect for result in self.results) and not self.options.external:
            self.say("Kept servers run until `pgrig cluster.clean`, or the next --keep.")


class DoctorReport(Report[CommandOptions]):
    def show(self, result: Result) -> None:
        state = {Status.PASS: "ok", Status.SKIP: "absent"}.get(result.status, "missing")
        head = f"{state:<8}{result.name:<22}"
        self.say(*(head + (result.reason or "").replace("\n", "\n" + " " * len(head))).split("\n"))
