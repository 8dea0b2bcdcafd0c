"""Really running statements, as a role, in a transaction that is always rolled back."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache

from pgrig.errors import PgrigError, SourceError
from pgrig.postgres.database import identifier
from pgrig.postgres.session import Refused, Session
from pgrig.sql.parsing import Script

DENIED = "42501"
_ENDS_TRANSACTION = {"begin", "start", "commit", "end", "rollback", "abort", "savepoint", "release"}
_UNDEFINED = ("42P01", "42883", "42703", "42704")
_BOOLEAN = 16  # its type id


class Unprepared(PgrigError):
    """What comes before the statement under test failed, so nothing is known about that."""


@dataclass(frozen=True)
class Attempt:
    error: Refused | None = None
    rows: int = 0  # returned or changed
    said_no: bool = False  # its answer was one boolean, and that was not true


@cache
def statements(sql: str) -> list[str]:
    """Raises ValueError unless the text is SQL that cannot escape the rollback."""
    try:
        (script := Script(sql)).validate()
    except SourceError as error:
        raise ValueError(f"invalid SQL: {str(error).partition(': ')[2]}") from None
    for statement in script.statements:
        words = [token.word for token in statement.tokens[:2]]
        if words[0] in _ENDS_TRANSACTION or words == ["prepare", "transaction"]:
            raise ValueError(f"a probe is always rolled back, so it cannot run {words[0].upper()}")
    if not script.statements:
        raise ValueError("a probe needs a SQL statement")
    return [statement.text for statement in script.statements]


def attempt(session: Session, sql: str, role: str | None, setups: Iterable[str | None]) -> Attempt:
    """What came of the last statement of `sql`."""
    *before, last = statements(sql)
    # After SET ROLE alone, a superuser's session could still become anyone.
    identity = "session authorization" if session.is_superuser else "role"
    become = [f"set local {identity} {identifier(role)}", "set local row_security = on"] if role else []
    prepare = [text for setup in setups if setup for text in statements(setup)]
    try:
        with session.rolled_back(*prepare, *become, *before, "savepoint probe", writing=True):
            try:
                return _run(session, last)
            except Refused as refusal:
                if refusal.sqlstate == DENIED and refusal.in_parser:
                    session.rows(f"rollback to probe; reset {identity}")
                    return Attempt(_undefined(session, last) or refusal)
                return Attempt(refusal)
    except Refused as error:
        _require_membership(session, role, become)
        raise Unprepared(f"a statement before the probe's last failed: {error}") from None


def _require_membership(session: Session, role: str | None, become: list[str]) -> None:
    try:
        with session.rolled_back(*become):
            pass
    except Refused as error:
        cure = "; connect as a member of that role" if error.sqlstate == DENIED else ""
        raise PgrigError(f"cannot probe as {role}: {error}{cure}") from None


def _run(session: Session, text: str) -> Attempt:
    with session.answering():
        cursor = session.connection.execute(f"{text}\n;set constraints all immediate")  # as a commit would
    result = cursor.pgresult
    assert result
    is_answer = result.nfields == 1 and result.ftype(0) == _BOOLEAN and result.ntuples <= 1
    said_no = is_answer and (not result.ntuples or result.get_value(0, 0) != b"t")
    return Attempt(rows=max(cursor.rowcount, 0), said_no=said_no)


def _undefined(session: Session, text: str) -> Refused | None:
    """The error for a name that does not exist. A role with no USAGE on its schema is only told "denied"."""
    try:
        _run(session, f"explain {text}")
    except Refused as error:
        return error if error.sqlstate in _UNDEFINED else None
    return None
