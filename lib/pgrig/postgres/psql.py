"""Running psql scripts, and reading what psql says about them."""

import os
import re
from collections import deque
from collections.abc import Mapping
from contextlib import nullcontext
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pgrig import process
from pgrig.postgres.database import Database, NotAsNew, Precheck

MAX_MEMORY = 2 * 2**30  # psql holds a whole result before it prints any of it
MAX_MESSAGES = 50
MAX_MESSAGE_LINES = 40
_MESSAGE = re.compile(r"(?P<psql>psql:(?:(?P<path>.+?):(?P<line>\d+):)? )?(?P<text>.*)")
_SEVERITY = re.compile(r"([^\s:]+):  (00000: )?")
_CHECKED = "pgrig:checked"
_ANNOUNCEMENT = "INFO: tap:failed "
_HARMLESS = re.compile(r"(NOTICE|WARNING|INFO|LOG|DEBUG|STATEMENT|warning|hint|detail): ")
_SQLSTATE = re.compile(r"(?<=^[A-Z]{5}:  )([0-9A-Z]{5}): |(?<=^[A-Z]{6}:  )([0-9A-Z]{5}): ")
_VERBOSE_ONLY = ("LOCATION:  ", "SCHEMA NAME:  ", "TABLE NAME:  ", "COLUMN NAME:  ", "CONSTRAINT NAME:  ")
_SEVERITIES = ("DEBUG", "LOG", "INFO", "NOTICE", "WARNING", "ERROR", "FATAL", "PANIC")


@dataclass
class Message:
    text: str
    path: str | None = None
    line: int | None = None
    sqlstate: str | None = None
    details: list[str] = field(default_factory=list)


class Messages:
    """A sink for psql's standard error: its first errors and its last notices."""

    def __init__(self, *, from_files: bool = False) -> None:
        # psql gives a file's errors their place, so a bare one is only a line of some notice or program.
        self._from_files = from_files
        self.announced: list[Message] = []  # the first failures that the `tap` functions reported
        self.announcements = 0
        self.errors: list[Message] = []
        self.notices: deque[Message] = deque(maxlen=MAX_MESSAGES)
        self._last: Message | None = None

    def feed(self, line: str) -> None:
        found, text = _start_of_message(line)
        if found and (found["psql"] or not self._from_files):
            state = _SQLSTATE.search(text)
            self._last = Message(
                re.sub(r"^([A-Z]+:)  (?:[0-9A-Z]{5}: )?", r"\1 ", text),
                found["path"],
                int(found["line"]) if found["line"] else None,
                state[1] or state[2] if state else None,
            )
            if self._last.text.startswith(_ANNOUNCEMENT):
                self._last.text = self._last.text.removeprefix(_ANNOUNCEMENT)
                self.announcements += 1
                if len(self.announced) < MAX_MESSAGES:
                    self.announced.append(self._last)
            elif _HARMLESS.match(text):
                self.notices.append(self._last)
            elif len(self.errors) < MAX_MESSAGES:
                self.errors.append(self._last)
        elif self._last is None:
            self.notices.append(Message(line))
        elif len(self._last.details) < MAX_MESSAGE_LINES and not line.startswith(_VERBOSE_ONLY):
            self._last.details.append(line[:1000])


def _start_of_message(line: str) -> tuple[re.Match[str] | None, str]:
    """The match if the line starts a message, and its text."""
    found = _MESSAGE.match(line)
    assert found
    starts = found["psql"] or found["text"].startswith(("ERROR:  ", "FATAL:  ", "NOTICE:  "))
    return found if starts else None, found["text"]


def _in_english(line: str, severities: Mapping[str, str]) -> str:
    """The line with its severity in English. An unknown severity stays, and so counts as an error."""
    text = _start_of_message(line)[1]
    severity = _SEVERITY.match(text)
    if not severity or severity[1] in _SEVERITIES:
        return line
    unknown = "INFO" if severity[2] else severity[1]  # no error has SQLSTATE 00000
    return line.removesuffix(text) + severities.get(severity[1], unknown) + text.removeprefix(severity[1])


def as_raised(line: str) -> str:
    """A line of standard error, without the place and the verbose fields that psql adds."""
    found, text = _start_of_message(line)
    if found:
        return re.sub(r"^([A-Z]+:  )[0-9A-Z]{5}: ", r"\1", text)
    return "" if line.startswith(_VERBOSE_ONLY) else line


@dataclass
class Outcome:
    status: int | None  # None if it was stopped
    messages: Messages
    overrun: str | None = None

    @property
    def clean(self) -> bool:
        return self.status == 0 and not self.messages.errors

    @property
    def error(self) -> Message:
        """Why it is not clean."""
        return next(iter(self.messages.errors), Message(self.overrun or "psql failed"))


def run(
    database: Database,
    *arguments: str | Path,
    stdout: process.LineSink = process.ignore,
    stderr: process.LineSink = process.ignore,
    cwd: Path | None = None,
    timeout: float | None = None,
    env: dict[str, str] | None = None,
) -> Outcome:
    """Run psql with `-f` or `-c` arguments. The sinks see each line as it comes."""
    messages = Messages(from_files="-f" in arguments and "-c" not in arguments)

    def both(line: str) -> None:
        messages.feed(line := _in_english(line, database.severities))
        stderr(line)

    environment = database.env | env if env else database.env
    log = database.cluster.log_path if database.cluster else None
    options: dict[str, Any] = {
        "cwd": cwd,
        "timeout": timeout,
        "env": environment,
        "log": log,
        "memory": None if database.installation.is_sanitized else MAX_MEMORY,
    }
    with _Gate(database.prechecks.pop(), stdout) if database.prechecks else nullcontext() as gate:
        if gate:
            arguments, stdout, options["stdin"] = (*gate.arguments, *arguments), gate.feed, gate.stdin
        try:
            status = process.stream(
                database.psql_argv("-v", "VERBOSITY=verbose", *arguments), stdout, both, **options
            )
        except process.Overrun as overrun:
            return Outcome(None, messages, str(overrun))
    return Outcome(status, messages)


class _Gate:
    """Has psql run a Precheck and then read its standard input, which is closed only if the check holds."""

    def __init__(self, check: Precheck, onward: process.LineSink) -> None:
        self._check, self._onward = check, onward
        self._answers: list[str] = []
        self.stdin, writing = os.pipe()
        self._input = os.fdopen(writing, "wb", buffering=0)
        neutral = "set local search_path = pg_catalog; set local client_min_messages = error;"
        # Each -c is one transaction, and one round trip.
        self.arguments = [*(word for it in check.transactions for word in ("-c", neutral + it)), "-f", "-"]
        self._input.write(f"\\unset ERROR \\unset SQLSTATE \\unset ROW_COUNT \\echo {_CHECKED}\n".encode())

    def __enter__(self) -> "_Gate":
        return self

    def __exit__(self, kind: object, *_: object) -> None:
        os.close(self.stdin)
        if not self._input.closed:
            self._input.close()
            if not kind:  # psql ended before it had answered
                self._check.accepts([])
                raise NotAsNew

    def feed(self, line: str) -> None:
        if self._input.closed:
            self._onward(line)
        elif line != _CHECKED:
            self._answers.append(line)
        elif self._check.accepts(self._answers):
            self._input.close()
        else:
            raise NotAsNew
