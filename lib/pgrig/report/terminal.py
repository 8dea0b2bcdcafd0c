"""Results on the terminal: one line for a pass, and all there is to know for a failure."""

import os
import re
import sys
import threading
from collections.abc import Callable, Iterable, Iterator

from pgrig import process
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
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


class Terminal:
    """Prints a report. `copy` is given all that is printed, or would be if it were not `quiet`."""

    def __init__(self, *, quiet: bool = False) -> None:
        self.copy: Callable[[str], object] = process.ignore
        self.quiet = quiet
        self._live = not quiet and sys.stdout.isatty() and os.environ.get("TERM") != "dumb"
        self._coloured = self._live and not os.environ.get("NO_COLOR")
        self._lock = threading.RLock()
        self._status = ""

    def say(self, *lines: str) -> None:
        self._write("".join(printable(line) + "\n" for line in lines))

    def progress(self, text: str) -> None:
        """A line that stays under the output until it is replaced. Only a terminal shows it."""
        if self._live:
            with self._lock:
                self._status = printable(text)[: (os.get_terminal_size().columns or 80) - 1]
                self._write("")

    def result(self, result: Result, *, verbose: bool = False) -> None:
        label = f"{label_of(result):<5}"
        words = [result.name, f"{result.seconds:.2f}s" if result.seconds else "", result.reason or ""]
        lines = [f" {'  '.join(filter(None, words))}", *_body(result, verbose)]
        text = "".join(printable(line) + "\n" for line in lines)
        painted = f"\x1b[{_COLOURS[result.status]}m{label}\x1b[0m" if self._coloured else label
        self._write(label + text, painted + text)

    def _write(self, text: str, painted: str = "") -> None:
        with self._lock:
            if text:
                self.copy(text)
            if not self.quiet:
                sys.stdout.write(f"\r\x1b[K{painted or text}{self._status}" if self._live else text)
                sys.stdout.flush()


def label_of(result: Result) -> str:
    return result.label or _LABELS[result.status]


def _body(result: Result, verbose: bool) -> Iterator[str]:
    if verbose:
        shown = result.checks
    elif result.status in (Status.XFAIL, Status.SKIP):
        shown = []
    else:
        shown = result.failures + [it for it in result.checks if it.status not in (Status.PASS, Status.FAIL)]
    limit = len(shown) if verbose else MAX_SHOWN_CHECKS
    for check in shown[:limit]:
        yield from _check_lines(check, verbose)
    if shown[limit:]:
        yield f"  ... and {len(shown) - limit:,} more; -v shows them"
    yield from _section("notices", result.notices)
    yield from _section("server log", result.log)
    if result.rerun and result.failed:
        yield f"  rerun: {result.rerun}"
    if result.connect:
        yield f"  connect: {result.connect}"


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


def printable(line: str) -> str:
    """The line with nothing that could move the cursor or repaint the screen."""
    return _CONTROL.sub(lambda found: f"\\x{ord(found[0]):02x}", line)
