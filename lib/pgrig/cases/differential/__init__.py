"""Differential cases: seeded random writes, with invariants compared after every statement."""

import os
import re
import secrets
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from pgrig.cases import outcome as evidence
from pgrig.cases.base import Case, Context
from pgrig.cases.differential.declaration import line_of, load
from pgrig.cases.differential.generate import generate
from pgrig.cases.differential.replay import LOST, STOPPED, Failure, Replay, replay, script
from pgrig.cases.differential.shrink import shrink
from pgrig.cases.differential.steps import BROKEN, Action, Call, Compare, Write
from pgrig.errors import PgrigError, locate
from pgrig.results import Cause, Result, Status

SEED_VARIABLE = "PGRIG_SEED"
MAX_SHRINK_SECONDS = 60
_LAST_REPLAY_SHARE = 0.1  # of the timeout, which shrinking leaves unspent


class Differential(Case):
    def __init__(self, name: str, path: Path) -> None:
        super().__init__({name: path})
        self.path = path

    def prepare(self) -> None:
        """A mistake in the declaration or the seed is reported before anything runs."""
        _seed(load(self.path).seed)

    def run(self, context: Context) -> Iterator[Result]:
        yield _SeededRun(self.name, self.path, context).result()


class _OutOfTime(Exception):
    pass


class _SeededRun:
    def __init__(self, name: str, path: Path, context: Context) -> None:
        self.path, self.context, self.declaration = path, context, load(path)
        self.seed = _seed(self.declaration.seed)
        self.outcome = Result(name, Status.PASS, path=locate(path), reason=f"seed {self.seed}")

    def result(self) -> Result:
        context, result = self.context, self.outcome
        steps = generate(self.declaration, self.seed)
        with context.lend(context.subject.build) as database:
            started = time.monotonic()
            trace = replay(steps, self.declaration, database, context, context.timeout)
            result.assertions, result.seconds = trace.comparisons, time.monotonic() - started
            if not trace.fault or trace.fault.sqlstate == STOPPED or not _writes(trace):
                self._judge(trace)
                return evidence.conclude(result, database, context)

        end = started + context.timeout
        spare = context.timeout * _LAST_REPLAY_SHARE
        shrunk, is_minimal = self._shrunk(trace, min(end - spare, time.monotonic() + MAX_SHRINK_SECONDS))
        # Once more, which proves the script and gives --keep and the log a database in the failing state.
        with context.lend(context.subject.build) as database:
            again = replay(
                shrunk.steps, self.declaration, database, context, max(end - time.monotonic(), 0.001)
            )
            remarks = [] if is_minimal else ["time ran out, so a shorter script may do"]
            if not again.fault or not (again.fault.is_like(trace.fault) or again.fault.sqlstate == STOPPED):
                remarks.append(
                    "it did not fail so on a replay: the fault depends on more than these statements"
                )
            self._judge(shrunk, f"{_writes(trace)} shrunk to {_writes(shrunk)}", *remarks)
            result.seconds = time.monotonic() - started
            evidence.conclude(result, database, context)
        if trace.fault.sqlstate == BROKEN:
            result.log = []  # it only repeats the comparison
        return result

    def _shrunk(self, trace: Replay, deadline: float) -> tuple[Replay, bool]:
        """The simplest trace found by the deadline, and whether the search came to its end."""

        def attempt(steps: list[Action]) -> Replay:
            with self.context.lend(self.context.subject.build) as database:
                left = deadline - time.monotonic()
                tried = replay(steps, self.declaration, database, self.context, left) if left > 0 else None
            if tried is None or time.monotonic() > deadline:
                raise _OutOfTime
            return tried

        with suppress(_OutOfTime):
            for simpler in shrink(trace, attempt):
                trace = simpler
            return trace, True
        return trace, False

    def _judge(self, trace: Replay, shrinking: str = "", *remarks: str) -> None:
        if not (fault := trace.fault):
            self._require_effects(trace)
            return
        headline, details = self._explained(fault)
        if _writes(trace):
            count = f"; writes: {shrinking}" if shrinking else ""
            details += [f"{SEED_VARIABLE}={self.seed} repeats this run{count}", *remarks]
            details += ["-- to reproduce, with psql in a new database:", *script(trace, self.declaration)]
        elif fault.step:
            headline += " (before any write)"
        cause = Cause.STOPPED if fault.sqlstate == STOPPED else Cause.DIFFERENCE
        self.outcome.fail(headline, details, line_of(self.path, fault.source), cause)

    def _explained(self, fault: Failure) -> tuple[str, list[str]]:
        message = fault.message
        if fault.sqlstate == BROKEN:
            rows = [
                line.removeprefix("DETAIL:  ") for line in message.details if not line.startswith("CONTEXT:")
            ]
            return f"invariant broken: {fault.source}", rows
        details = [*message.details, *([f"SQLSTATE: {message.sqlstate}"] if message.sqlstate else [])]
        if fault.sqlstate == STOPPED:
            return message.text, details
        if fault.step is None:
            return f"the setup failed: {message.text}", details
        if isinstance(fault.step, Compare):
            return f"the invariant '{fault.source}' cannot run: {message.text}", details
        if message.sqlstate and fault.sqlstate != LOST:
            details.append(
                f'if this is the right answer to such a write, add "{fault.sqlstate}" to `refusals`'
            )
        return f"a write failed: {message.text}", details

    def _require_effects(self, trace: Replay) -> None:
        """Invariants that held over writes that did nothing prove nothing."""
        declared = {table.name: "no write changed a row of" for table in self.declaration.tables}
        declared |= dict.fromkeys(self.declaration.calls, "this call never succeeded:")
        for source, complaint in declared.items():
            if source not in trace.effective:
                refusal = trace.refusals.get(source)
                why = f"last refusal: {refusal.text}" if refusal else "check its values, or raise `writes`"
                self.outcome.fail(f"{complaint} {source}", [why], line_of(self.path, source))


def _writes(trace: Replay) -> int:
    return sum(isinstance(step, Write | Call) for step in trace.steps)


def _seed(declared: int) -> int:
    chosen = os.environ.get(SEED_VARIABLE, "").strip().lower()
    if chosen == "random":
        return secrets.randbelow(10**9)
    if chosen and not re.fullmatch(r"[0-9]{1,20}", chosen):
        raise PgrigError(f"{SEED_VARIABLE} takes a whole number or 'random', not '{chosen}'")
    return int(chosen) if chosen else declared
