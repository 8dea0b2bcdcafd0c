"""The check that upgrade scripts carry the install script's marked sections, as a counted case."""

import time
from collections.abc import Iterator
from pathlib import Path

from pgrig.cases.base import Case, Context, Reads
from pgrig.errors import SourceError
from pgrig.extension.model import Extension
from pgrig.extension.sync import marked_scripts, plan_sync
from pgrig.results import Result, Status

NAME = "sync-upgrade"
_SHOWN_LINES = 60


class SyncCase(Case):
    def __init__(self, extension: Extension) -> None:
        super().__init__({NAME: None})
        self._extension = extension

    def reads(self, root: Path) -> Reads:
        return Reads([], root)

    def rerun(self, name: str, flags: list[str]) -> str:
        return "pgrig sync-upgrade --check"

    def run(self, context: Context) -> Iterator[Result]:
        started = time.monotonic()
        result = Result(NAME, Status.PASS)
        try:
            copies = plan_sync(self._extension, remarks=False).copies
        except SourceError as error:
            result.fail(str(error))
            copies = []
        for copy in copies:
            result.assertions += len(copy.sections)
            if copy.stale:
                result.add(check := copy.check())
                del check.details[_SHOWN_LINES:]
        result.seconds = time.monotonic() - started
        yield result


def sync_cases(extension: Extension) -> list[Case]:
    return [SyncCase(extension)] if not extension.is_module and marked_scripts(extension) else []
