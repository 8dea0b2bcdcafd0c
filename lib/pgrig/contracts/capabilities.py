"""What an extension enforces, shown by pairs of an input that it must refuse and one that it must accept."""

from typing import Annotated

from msgspec import Meta, Struct

from pgrig.config.decoding import Table, Text
from pgrig.contracts.assertions import Seconds, Sqlstate
from pgrig.contracts.attempt import DENIED, Attempt, Unprepared, attempt, statements
from pgrig.errors import PgrigError
from pgrig.postgres.session import Session

FORMAT_VERSION = 1
_ACCEPTED = "accepted"


class Capability(Table):
    violating: Text
    control: Text
    description: str = ""
    role: Text | None = None
    setup: Text | None = None
    sqlstate: Sqlstate | None = None  # of the only refusal that counts

    def __post_init__(self) -> None:
        for sql in filter(None, (self.violating, self.control, self.setup)):
            statements(sql)


class Capabilities(Table):
    capabilities: Annotated[dict[str, Capability], Meta(min_length=1)]
    setup: Text | None = None  # runs before each input
    timeout: Seconds = 30

    def __post_init__(self) -> None:
        if self.setup:
            statements(self.setup)


class Enforcement(Struct):
    description: str
    enforced: bool
    violating: str
    control: str


class Document(Struct):
    """The stored capabilities.

    They name no server, time or message, so they change only when a verdict does.
    """

    version: int
    capabilities: dict[str, Enforcement]


def probe(session: Session, probes: Capabilities, name: str) -> tuple[Enforcement, list[str]]:
    """A capability's verdict, and the errors that its inputs met."""
    it = probes.capabilities[name]
    try:
        bad, good = (
            attempt(session, sql, it.role, [probes.setup, it.setup]) for sql in (it.violating, it.control)
        )
    except Unprepared as error:
        raise PgrigError(f"capability {name}: {error}") from None
    if it.sqlstate:
        refused = bool(bad.error and bad.error.sqlstate == it.sqlstate)
    elif bad.error and bad.error.sqlstate.startswith(("42", "3F")) and bad.error.sqlstate != DENIED:
        raise PgrigError(
            f"capability {name}: the violating input is mistaken SQL, which proves nothing: {bad.error}; "
            "correct it, or give that `sqlstate`"
        )
    else:
        refused = _outcome(bad) != _ACCEPTED
    verdict = Enforcement(
        it.description, refused and _outcome(good) == _ACCEPTED, _outcome(bad), _outcome(good)
    )
    return verdict, [
        f"{side}: {it.error}" for side, it in (("violating", bad), ("control", good)) if it.error
    ]


def _outcome(outcome: Attempt) -> str:
    if outcome.error:
        return f"refused with SQLSTATE {outcome.error.sqlstate}"
    return "answered no" if outcome.said_no else _ACCEPTED
