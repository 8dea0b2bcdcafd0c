"""Which files each case depends on. A file that no case names is taken to matter to all of them."""

import os
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

from pgrig import cache
from pgrig.cases.base import Case, Subject
from pgrig.cases.discover import discover
from pgrig.cases.generated import Generated
from pgrig.cases.golden import GoldenSuite
from pgrig.cases.sync import SyncCase
from pgrig.errors import PgrigError
from pgrig.extension.build import tap_step
from pgrig.files import walk
from pgrig.postgres import script

MAX_HASHED_BYTES = 2**23  # a larger file is known by its size and times
_SCRIPTS = (".sql", ".pg", ".md", ".spec")
_INCLUDES_SUBJECT = re.compile(r"\\(i|ir|include\w*)\s+:impl_path\b")


def tree_digests(root: Path, reports: Sequence[Path] = ()) -> dict[Path, str]:
    """The project's files, but for editors' drafts, our reports and any that our own output goes to."""
    ours = {_identity(1), _identity(2), *map(_identity, reports)}
    folders = [path.resolve() for path in reports]
    hidden = [path for path in root.glob(".*") if path.is_file() and not path.suffix.startswith(".sw")]
    return {
        path: digest(path)
        for path in (*walk(root, follow_links=True), *hidden)
        if not (path.name.endswith("~") or _identity(path) in ours or any(map(path.is_relative_to, folders)))
    }


def _identity(file: int | Path) -> tuple[int, int] | None:
    with suppress(OSError):
        return (stat := os.stat(file)).st_dev, stat.st_ino
    return None


def digest(path: Path) -> str:
    try:
        stat = path.stat()
        return _digest(path, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns)
    except OSError:
        return ""


@lru_cache(maxsize=2**17)
def _digest(path: Path, size: int, *times: int) -> str:
    return cache.digest(path) if size <= MAX_HASHED_BYTES and path.is_file() else cache.key(size, times)


@lru_cache(maxsize=2**12)
def _reads_more(text: str) -> bool:
    """The subject's own script does not count: the Build's key covers it."""
    return script.reads_more(_INCLUDES_SUBJECT.sub("", text))


@lru_cache(maxsize=2**12)
def _generated_files(path: Path, root: Path) -> list[Path]:
    """Such a file is large, and never changes under one name."""
    return list(script.sources(path, root))


class Inputs:
    """`scripts` are left out of every key that can do without them: the caller knows what a case reaches."""

    def __init__(self, subject: Subject, tree: dict[Path, str], scripts: Iterable[Path]) -> None:
        self._root = subject.project.root
        named = set(scripts)
        is_extension = any(step.extension for step in subject.build.steps)
        for case in discover(subject, is_extension=is_extension):
            named.update(self._files(case))
        for generator in subject.project.config.generators.values():
            with suppress(PgrigError):  # it may not be fetched, if its generator is not to run
                named.update(subject.project.matching(generator.inputs))
        # The scripts that set up the database may be included by a test too.
        for step in subject.build.steps:
            if isinstance(step.source, Path) and step.source != subject.impl_path:
                named -= script.sources(step.source, self._root).keys()
        ours = [digest(Path(tap_step().source)), subject.build.installation.identity]
        self._all = cache.key(ours, sorted(tree.items()))
        self._unnamed = cache.key(ours, sorted(item for item in tree.items() if item[0] not in named))

    def key(self, case: Case) -> str:
        """It changes when anything that the prepared case may read does."""
        files = self._files(case)
        known = all(path and path.suffix.lower() in _SCRIPTS for path in case.members.values())
        closed = isinstance(case, SyncCase) or (known and not any(map(_reads_more, files.values())))
        own = sorted((path, digest(path)) for path in files)
        return cache.key(list(case.members), own, self._unnamed if closed else self._all)

    def text(self, case: Case) -> str:
        return "\n".join(self._files(case).values())

    def _files(self, case: Case) -> dict[Path, str]:
        files: dict[Path, str] = {}
        homes = {self._root, *(spec.cwd for spec in getattr(case, "specs", ()))}
        if isinstance(case, GoldenSuite):
            homes = {case.home}
            expected = (path for name, path in case.sources.items() if "expected" in Path(name).parts)
            files = dict.fromkeys(expected, "")
        for path in filter(None, case.members.values()):
            if isinstance(case, Generated):
                files |= dict.fromkeys(_generated_files(path, self._root), "")
            else:
                for home in homes:
                    files |= script.sources(path, home)
        return files
