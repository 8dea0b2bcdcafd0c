"""Turning what psql and the server said into parts of a Result."""

import os
import re
from pathlib import Path

from pgrig.cases.base import Context
from pgrig.cases.spec.tap import TapReader
from pgrig.errors import locate
from pgrig.postgres import script
from pgrig.postgres.database import Database
from pgrig.postgres.psql import Outcome
from pgrig.results import Cause, Check, Result, Status

MAX_LOG_LINES = 40
_CONNECTION_LOST = 2  # psql's exit status
_HINTED_FAILURES = 5
_SQLSTATE = "SQLSTATE: "
_UNREADABLE = re.compile(r"error: (.+): No such file or directory")


def add_outcome(result: Result, outcome: Outcome, cwd: Path, *, errors_count: bool = True) -> None:
    """Fail the result for each SQL error, and for any end of psql that was not clean."""
    errors = outcome.messages.errors if errors_count or outcome.status else []
    for error in errors:
        path = locate((cwd / error.path).resolve()) if error.path else result.path
        state = [_SQLSTATE + error.sqlstate] if error.sqlstate else []
        details = [*error.details, *state]
        result.checks.append(Check(error.text, Status.FAIL, path, error.line, details, cause=Cause.ERROR))
        result.status = Status.FAIL
    if outcome.overrun:
        result.fail(outcome.overrun, cause=Cause.STOPPED)
    elif outcome.status and not errors:
        result.fail(f"psql ended with status {outcome.status}")
    for notice in outcome.messages.notices:
        place = f"{locate((cwd / notice.path).resolve(), notice.line)}  " if notice.path else ""
        result.notices += [place + notice.text[:1000], *notice.details]


def add_unprinted(result: Result, outcome: Outcome, reader: TapReader, cwd: Path) -> None:
    """Fail for assertions that failed out of sight: under PERFORM, \\gset or \\o."""
    messages = outcome.messages
    if outcome.status != 0 or not messages.announced:
        return
    printed = "\n".join(point.text for point in reader.points)
    unseen = [it for it in messages.announced if it.text.strip() not in printed]
    if messages.announcements > reader.printed_failures:
        unseen = unseen or messages.announced[-1:]
    elif result.failed:  # they may be among those that the reader did not keep
        return
    for it in unseen:
        path = locate((cwd / it.path).resolve()) if it.path else result.path
        result.checks.append(Check(f"failed, and was never printed: {it.text}", Status.FAIL, path, it.line))
        result.status = Status.FAIL


def add_hints(
    result: Result, database: Database, context: Context, path: Path, cwd: Path, *, gets_setup: bool
) -> None:
    """Name the setting that cures a failed script, under the first failure that it would cure."""
    from pgrig.extension.hints import Circumstances, setting_hints

    ran = list(script.sources(path, cwd))
    where = Circumstances(context.subject.build, database, ran, "setup" if gets_setup else "before-install")
    for check in result.failures[:_HINTED_FAILURES]:
        lines = [check.description, *check.details]
        state = next((it.removeprefix(_SQLSTATE) for it in lines if it.startswith(_SQLSTATE)), None)
        hints = where.hints(lines, state)
        if check.cause is Cause.ERROR:
            hints += setting_hints(lines) + _include_hints(check, cwd)
        if hints:
            check.details += hints
            return


def _include_hints(check: Check, cwd: Path) -> list[str]:
    found = _UNREADABLE.fullmatch(check.description)
    if not (found and check.path and os.path.isfile(Path(check.path).parent / found[1])):
        return []
    return [f"\\i starts from {cwd}; for the file beside this script, write \\ir {found[1]}"]


def conclude(result: Result, database: Database, context: Context, *, lost: bool = False) -> Result:
    """Add what the server logged since the last result. `lost` says that a connection broke."""
    if cluster := database.cluster:
        crash = cluster.crash(lost=lost)
        log = cluster.take_log()
        if crash:
            result.fail(f"the server crashed: {crash.cause}", crash.stack, cause=Cause.CRASH)
            result.log = crash.log
        elif result.failed:
            result.log = [line[:1000] for line in log[-MAX_LOG_LINES:]]
    if not result.failed and not context.verbose:
        result.notices = []
    context.inspect(result, database)
    return result


def lost_connection(outcome: Outcome) -> bool:
    return outcome.status == _CONNECTION_LOST
