"""Running steps through psql, so that the script that a failure prints is the one that failed."""

from contextlib import suppress
from dataclasses import dataclass, field

from pgrig.cases import outcome as evidence
from pgrig.cases.base import Context
from pgrig.cases.differential.declaration import Declaration
from pgrig.cases.differential.steps import Action, Call, Compare, Write, terminated
from pgrig.postgres import psql
from pgrig.postgres.database import Database
from pgrig.scratch import Scratch

STOPPED = "stopped"  # in place of a SQLSTATE: psql ran out of time
LOST = "lost"  # psql ended before the statement did
MAX_SHOWN_COMPARISONS = 3

_MARK = "pgrig:step"
_STOP, _GO_ON = r"\set ON_ERROR_STOP on", r"\set ON_ERROR_STOP off"
# After a refusal, a transaction ignores statements, and so lacks the savepoints that they would have made.
_ABORTED_STATES = ("25P02", "3B001")
_CONSTRAINT_STATES = ("23", "21000")


@dataclass(frozen=True)
class Failure:
    step: Action | None  # None for the set-up
    sqlstate: str
    message: psql.Message

    def is_like(self, other: "Failure") -> bool:
        return self.sqlstate == other.sqlstate and self.source == other.source

    @property
    def source(self) -> str:
        return self.step.source if self.step else "setup"


@dataclass
class Replay:
    """What came of some steps, up to and including the first fault."""

    steps: list[Action] = field(default_factory=list)
    fault: Failure | None = None
    refused: set[int] = field(default_factory=set)  # positions in `steps`
    refusals: dict[str, psql.Message] = field(default_factory=dict)  # the last of each table and call
    effective: set[str] = field(default_factory=set)  # the tables that changed, and calls that succeeded
    comparisons: int = 0


class _Failed(Exception):
    """Raised to end psql at a fault, since it has been given the steps that follow."""


def replay(
    steps: list[Action], declaration: Declaration, database: Database, context: Context, timeout: float
) -> Replay:
    progress = _Progress(steps, declaration)
    with Scratch() as scratch, suppress(_Failed):
        with (path := scratch.path / "differential.sql").open("w", encoding="utf-8") as file:
            print(*_opening(declaration), _GO_ON, f"\\warn {_MARK} 00000 0", sep="\n", file=file)
            file.writelines(f"{step.sql}\n\\warn {_MARK} :SQLSTATE :ROW_COUNT\n" for step in steps)
        outcome = psql.run(
            database,
            *("-f", path),
            stderr=progress.feed,
            cwd=context.project.root,
            timeout=timeout,
            env=dict(context.env),
        )
        progress.finish(outcome)
        if database.cluster and evidence.lost_connection(outcome):
            database.cluster.await_crash()
    return progress.trace


def script(trace: Replay, declaration: Declaration) -> list[str]:
    """The lines of a psql script that ends in the trace's fault, with a status that says so."""
    *steps, last = trace.steps
    before = [step.sql for step in steps if not isinstance(step, Compare)]
    if len(steps) - len(before) > MAX_SHOWN_COMPARISONS:
        before.insert(0, "-- The comparisons between these statements are left out.")
    else:
        before = [step.sql for step in steps]
    lines = [*_opening(declaration), *([_GO_ON, *before, _STOP] if trace.refused else before), last.sql]
    return "\n".join(lines).split("\n")


def _opening(declaration: Declaration) -> list[str]:
    setup = declaration.setup.strip()
    ends_in_command = setup.rpartition("\n")[2].lstrip().startswith("\\")
    return [_STOP, *([setup if ends_in_command else terminated(setup)] if setup else [])]


class _Progress:
    """A sink for psql's standard error, on which a mark follows the set-up and each step."""

    def __init__(self, steps: list[Action], declaration: Declaration) -> None:
        self.trace = Replay()
        self._pending: list[Action | None] = [*reversed(steps), None]
        self._refusals = tuple(state.upper() for state in declaration.refusals)
        self._messages = psql.Messages()

    def feed(self, line: str) -> None:
        match line.split(" "):
            case [mark, sqlstate, rows] if mark == _MARK and self._pending:
                self._end_step(sqlstate, changed=rows != "0")
                if self.trace.fault and self._pending:
                    raise _Failed
            case _:
                self._messages.feed(line)

    def finish(self, outcome: psql.Outcome) -> None:
        if outcome.overrun and not self.trace.fault:
            step = self._take() if self._pending else None
            self.trace.fault = Failure(step, STOPPED, psql.Message(outcome.overrun))
        elif self._pending:
            message = self._error() or psql.Message("psql never came to its end; is a quote left open?")
            self.trace.fault = Failure(self._take(), LOST, message)

    def _take(self) -> Action | None:
        if step := self._pending.pop():
            self.trace.steps.append(step)
        return step

    def _error(self) -> psql.Message | None:
        return next(iter(self._messages.errors), None)

    def _end_step(self, sqlstate: str, *, changed: bool) -> None:
        trace, step, error = self.trace, self._take(), self._error()
        self._messages = psql.Messages()
        if error is None and sqlstate == "00000":
            trace.comparisons += isinstance(step, Compare)
            if isinstance(step, Call) or (isinstance(step, Write) and changed):
                trace.effective.add(step.source)
            return
        error = error or psql.Message("ERROR")
        sqlstate = error.sqlstate or sqlstate  # psql 15 does not set its variable when COPY fails
        if sqlstate in _ABORTED_STATES and len(trace.steps) - 2 in trace.refused:
            trace.refused.add(len(trace.steps) - 1)
        elif step and not isinstance(step, Compare) and self._is_refusal(sqlstate, error):
            trace.refused.add(len(trace.steps) - 1)
            trace.refusals[step.source] = error
        else:
            trace.fault = Failure(step, sqlstate, error)

    def _is_refusal(self, sqlstate: str, error: psql.Message) -> bool:
        """A random row may break a constraint. A function or trigger that breaks one has a bug."""
        context = next((line for line in error.details if line.startswith("CONTEXT:")), None)
        is_own = context is None or context.startswith("CONTEXT:  COPY ")
        return sqlstate.startswith(self._refusals) or (is_own and sqlstate.startswith(_CONSTRAINT_STATES))
