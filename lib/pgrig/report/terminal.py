"""Results on the terminal: one line for a pass, and all there is to know for a failure."""

import os
import re
import sys
import threading
import time
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from pgrig import report
from pgrig.results import Check, Result, Status

MAX_SHOWN_CHECKS = 20
_LABELS = {
    Status.PASS: "ok",
    Status.FAIL: "FAIL",
    Status.SKIP: "SKIP",
    Status.XFAIL: "XFAIL",
    Status.NOT_RUN: "-",
}
_COLOURS = {
    Status.PASS: "32",
    Status.FAIL: "1;31",
    Status.SKIP: "33",
    Status.XFAIL: "33",
    Status.NOT_RUN: "2",
}
_SUMMARY = {Status.SKIP: "skipped", Status.XFAIL: "failed as expected", Status.NOT_RUN: "not run"}
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


class Terminal:
    def __init__(self, *, verbose: bool = False) -> None:
        self.verbose = verbose
        self._live = sys.stdout.isatty() and os.environ.get("TERM") != "dumb"
        self._coloured = self._live and not os.environ.get("NO_COLOR")
        self._lock = threading.RLock()
        self._status = ""
        self._started = time.monotonic()

    def say(self, *lines: str) -> None:
        self._write("".join(_printable(line) + "\n" for line in lines))

    def progress(self, text: str) -> None:
        """A line that stays under the output until it is replaced. Only a terminal shows it."""
        if self._live:
            with self._lock:
                self._status = _printable(text)[: (os.get_terminal_size().columns or 80) - 1]
                self._write("")

    @contextmanager
    def tracking(self, total: int) -> Iterator["Progress"]:
        try:
            yield Progress(self, total)
        finally:
            self.progress("")

    def result(self, result: Result) -> None:
        report.record(result)
        self.show(result)

    def show(self, result: Result) -> None:
        """Print a result without keeping it in the report folder."""
        label = f"{result.label or _LABELS[result.status]:<5}"
        if self._coloured:
            label = f"\x1b[{_COLOURS[result.status]}m{label}\x1b[0m"
        words = [result.name, f"{result.seconds:.2f}s" if result.seconds else "", result.reason or ""]
        lines = [f" {'  '.join(filter(None, words))}", *self._body(result)]
        self._write(label + "".join(_printable(line) + "\n" for line in lines))

    def summary(self, results: list[Result], noun: str = "file") -> None:
        tally = Counter(result.status for result in results)
        parts = [f"{tally[Status.PASS]} passed", f"{tally[Status.FAIL]} failed"]
        parts += [f"{tally[status]} {word}" for status, word in _SUMMARY.items() if tally[status]]
        assertions = sum(result.assertions for result in results)
        sizes = [count(len(results), noun), *([count(assertions, "assertion")] if assertions else [])]
        failed = [result.name for result in results if result.failed]
        recap = (
            [f"failed: {', '.join(failed[:20])}{', ...' if failed[20:] else ''}"]
            if failed and len(results) > 10
            else []
        )
        self.say(
            "", *recap, f"{', '.join(sizes)} in {time.monotonic() - self._started:.2f}s", ", ".join(parts)
        )

    def _body(self, result: Result) -> Iterator[str]:
        shown = result.checks
        if not self.verbose:
            quiet = result.status in (Status.XFAIL, Status.SKIP)
            shown = (
                []
                if quiet
                else sorted(
                    (check for check in shown if check.status is not Status.PASS),
                    key=lambda check: check.status is not Status.FAIL,
                )
            )
        limit = len(shown) if self.verbose else MAX_SHOWN_CHECKS
        for check in shown[:limit]:
            yield from _check_lines(check, self.verbose)
        if shown[limit:]:
            yield f"  ... and {len(shown) - limit:,} more; -v shows them"
        yield from _section("notices", result.notices)
        yield from _section("server log", result.log)
        if result.rerun and result.failed:
            yield f"  rerun: {result.rerun}"
        if result.connect:
            yield f"  connect: {result.connect}"

    def _write(self, text: str) -> None:
        with self._lock:
            sys.stdout.write(f"\r\x1b[K{text}{self._status}" if self._live else text)
            sys.stdout.flush()


class Progress:
    def __init__(self, terminal: Terminal, total: int) -> None:
        self._terminal, self._total = terminal, total
        self._running: dict[str, None] = {}
        self._done = self._failed = 0

    def started(self, name: str) -> None:
        self._running[name] = None
        self._show()

    def finished(self, result: Result) -> None:
        self._running.pop(result.name, None)
        self._done += 1
        self._failed += result.failed
        self._show()

    def _show(self) -> None:
        failed = f", {self._failed} failed" if self._failed else ""
        self._terminal.progress(f"[{self._done}/{self._total}{failed}] {', '.join(list(self._running))}")


def _check_lines(check: Check, verbose: bool) -> Iterator[str]:
    reason = f" ({check.reason})" if check.reason else ""
    if check.status is Status.FAIL:
        yield f"  {'  '.join(filter(None, [check.place, check.description]))}{reason}"
    else:
        yield f"  {_LABELS[check.status].lower()}  {check.description}{reason}"
    if check.status is Status.FAIL or verbose:
        yield from (f"    {line}" for line in check.details)


def _section(title: str, lines: Iterable[str]) -> list[str]:
    body = [f"    {line}" for line in lines]
    return [f"  {title}:", *body] if body else []


def _printable(line: str) -> str:
    """What a test printed must not move the cursor or repaint the screen."""
    return _CONTROL.sub(lambda found: f"\\x{ord(found[0]):02x}", line)
