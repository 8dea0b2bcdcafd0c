"""What every kind of case produces and every report renders."""

from collections.abc import Iterable
from enum import StrEnum
from typing import Self

from msgspec import Struct


class Status(StrEnum):
    PASS = "pass"
    FAIL = "fail"
    SKIP = "skip"
    XFAIL = "xfail"  # failed as it was known to
    NOT_RUN = "not-run"


class Cause(StrEnum):
    """Why a check failed."""

    ASSERTION = "assertion"
    ERROR = "error"  # raised by Postgres, psql or another program
    STOPPED = "stopped"  # it ran too long, or printed too much
    CRASH = "crash"
    DIFFERENCE = "difference"  # between two databases, or from an expected file
    STALE = "stale"  # a file of the project's no longer says what is so
    THRESHOLD = "threshold"  # a figure is beyond its limit


class Check(Struct, omit_defaults=True):
    """One assertion or finding. `details` are the lines shown under it, such as have and want."""

    description: str
    status: Status
    path: str | None = None
    line: int | None = None
    details: list[str] = []
    reason: str | None = None
    cause: Cause = Cause.ASSERTION

    @property
    def place(self) -> str:
        return f"{self.path}:{self.line}" if self.path and self.line else self.path or ""


class Result(Struct, omit_defaults=True):
    """The outcome of one file, upgrade path or other unit of work."""

    name: str
    status: Status
    seconds: float = 0.0
    path: str | None = None
    label: str | None = None  # shown in place of the status, such as DRIFT
    reason: str | None = None
    assertions: int = 0
    checks: list[Check] = []  # passing ones may be left out
    notices: list[str] = []
    log: list[str] = []
    rerun: str | None = None
    connect: str | None = None  # how to reach its database, if that was kept
    pg: int | None = None  # the major version of the Postgres that it ran on
    rewrites: list[str] = []  # the tables that an upgrade path rewrote
    access_exclusive_locks: list[str] = []  # the relations on which it held one

    @property
    def failed(self) -> bool:
        return self.status is Status.FAIL

    @property
    def failures(self) -> list[Check]:
        return [check for check in self.checks if check.status is Status.FAIL]

    @property
    def was_stopped(self) -> bool:
        return any(check.cause is Cause.STOPPED for check in self.failures)

    def add(self, check: Check) -> None:
        self.checks.append(check)
        if check.status is Status.FAIL:
            self.status = Status.FAIL

    def fail(
        self,
        description: str,
        details: Iterable[str] = (),
        line: int | None = None,
        cause: Cause = Cause.ASSERTION,
    ) -> Self:
        self.add(Check(description, Status.FAIL, self.path, line, list(details), cause=cause))
        return self


class Unchanged(Result):
    """A test that --changed need not run."""


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
