"""The check that upgrade scripts carry the install script's marked sections, as a counted case."""

import time
from collections.abc import Iterator

from pgrig.cases.base import Case, Context
from pgrig.errors import SourceError, locate
from pgrig.extension.model import Extension
from pgrig.extension.sync import marked_scripts, plan_sync
from pgrig.results import Check, Result, Status

NAME = "sync-upgrade"


class SyncCase(Case):
    def __init__(self, extension: Extension) -> None:
        super().__init__({NAME: None})
        self._extension = extension

    def run(self, context: Context) -> Iterator[Result]:
        started = time.monotonic()
        result = Result(NAME, Status.PASS, rerun="pgrig sync-upgrade --check")
        try:
            copies = plan_sync(self._extension, remarks=False).copies
        except SourceError as error:
            result.fail(str(error))
            copies = []
        for copy in copies:
            result.assertions += len(copy.sections)
            if copy.stale:
                result.status = Status.FAIL
                problem = f"out of step: section {', '.join(copy.stale)}; run `pgrig sync-upgrade`"
                line = min(copy.stale.values())
                result.checks.append(Check(problem, Status.FAIL, locate(copy.path), line, copy.diff()[2:60]))
        result.seconds = time.monotonic() - started
        yield result


def sync_cases(extension: Extension) -> list[Case]:
    return [SyncCase(extension)] if not extension.is_module and marked_scripts(extension) else []
