"""What every kind of case produces and every report renders."""

from collections.abc import Iterable
from enum import StrEnum

from msgspec import Struct


class Status(StrEnum):
    PASS = "pass"
    FAIL = "fail"
    SKIP = "skip"
    XFAIL = "xfail"  # failed as it was known to
    NOT_RUN = "not-run"


class Cause(StrEnum):
    """Why a check failed, where that is not simply a false assertion."""

    ERROR = "error"  # raised by Postgres or psql
    STOPPED = "stopped"  # it ran too long, or printed too much
    CRASH = "crash"


class Check(Struct, omit_defaults=True):
    """One assertion or finding. `details` are the lines shown under it, such as have and want."""

    description: str
    status: Status
    path: str | None = None
    line: int | None = None
    details: list[str] = []
    reason: str | None = None
    cause: Cause | None = None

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

    @property
    def failed(self) -> bool:
        return self.status is Status.FAIL

    @property
    def failures(self) -> list[Check]:
        return [check for check in self.checks if check.status is Status.FAIL]

    @property
    def was_stopped(self) -> bool:
        return any(check.cause is Cause.STOPPED for check in self.failures)

    def fail(
        self,
        description: str,
        details: Iterable[str] = (),
        line: int | None = None,
        cause: Cause | None = None,
    ) -> None:
        self.status = Status.FAIL
        self.checks.append(Check(description, Status.FAIL, self.path, line, list(details), cause=cause))


def exit_status(results: Iterable[Result]) -> int:
    return int(any(result.failed for result in results))
