"""What a command has to tell besides its Results. This Recorder ignores it all; reports are the others."""

from collections.abc import Iterable, Mapping
from pathlib import Path


class Recorder:
    def begin(self, subject: str, postgres: str, remark: str = "", *, external: bool = False) -> None:
        """The Results that follow are about this subject, on this version of Postgres."""

    def say(self, *lines: str) -> None:
        """A remark that belongs to no Result."""

    def progress(self, done: int, total: int, doing: str, failed: int = 0) -> None:
        """How far the work is. It may come from any thread."""

    def add_names(self, names: list[str]) -> None:
        """Note the names of the tests that were found."""

    def add_inputs(self, files: Iterable[Path], staged: Mapping[str, bytes] | None = None) -> None:
        """Note the files that the verdicts rest on."""

    def add_versions(self, versions: Mapping[str, str]) -> None:
        """Note the versions of other programs that take part."""

    def add_warnings(self, warnings: list[str]) -> None:
        """Note the compiler's warnings."""

    def add_log(self, name: str, source: Path) -> None:
        """A log that is about to be removed. It may come from any thread."""

    def finish(self) -> None:
        """No more Results come before the next `begin`. A command calls this only if its work goes on."""
