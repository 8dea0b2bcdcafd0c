"""A command in any language, run with a lent database in its environment."""

import time
from collections import deque
from collections.abc import Iterator

from pgrig import process
from pgrig.cases import outcome as evidence
from pgrig.cases.base import Case, Context
from pgrig.config.decoding import Command, argv_of
from pgrig.errors import PgrigError
from pgrig.results import Cause, Result, Status

SKIP_STATUS = 77  # as in Automake and Meson
_SHOWN_LINES = 40


class CommandCase(Case):
    def __init__(self, name: str, command: Command) -> None:
        super().__init__({name: None})
        self.command = command

    def run(self, context: Context) -> Iterator[Result]:
        result = Result(self.name, Status.PASS, assertions=1)
        tail: deque[str] = deque(maxlen=_SHOWN_LINES)
        with context.lend(context.subject.build) as database:
            env = database.for_tests.env | {"DATABASE_URL": database.for_tests.url, **context.env}
            started = time.monotonic()
            try:
                status = process.stream(
                    argv_of(self.command),
                    tail.append,
                    cwd=context.project.root,
                    env=env,
                    timeout=context.timeout,
                )
                if status == SKIP_STATUS:
                    result.status, result.reason = Status.SKIP, tail[-1] if tail else "no reason given"
                elif status:
                    result.fail(process.ending(status), tail)
            except PgrigError as error:
                result.fail(
                    str(error),
                    tail,
                    cause=Cause.STOPPED if isinstance(error, process.Overrun) else Cause.ERROR,
                )
            result.seconds = time.monotonic() - started
            yield evidence.conclude(result, database, context)
