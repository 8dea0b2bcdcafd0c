"""Which files each case depends on. A file that no case names is taken to matter to all of them."""

import os
import re
import secrets
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

from pgrig import cache
from pgrig.cases.base import Case, Subject
from pgrig.cases.discover import discover
from pgrig.errors import PgrigError
from pgrig.extension.builder import tap_step
from pgrig.files import walk
from pgrig.postgres import script

MAX_HASHED_BYTES = 2**23  # a larger file is known by its size and times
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


def _files_of(path: Path, cwd: Path) -> dict[Path, bool]:
    """A script and the files that it reads, each with whether it may read yet others."""
    texts = script.sources(path, cwd)
    copied = [it for text in texts.values() for it in script.copied_files(text, cwd)]
    return dict.fromkeys(copied, False) | {it: _reads_more(text) for it, text in texts.items()}


def _reads_more(text: str) -> bool:
    """Including the subject's own script does not count: the Build's key covers it."""
    return script.reads_more(text if "\\set impl_path" in text else _INCLUDES_SUBJECT.sub("", text))


# For generated specs, which are large and never change under one name.
_cached_files_of = lru_cache(maxsize=2**12)(_files_of)


class Inputs:
    """Makes a key of what each case reads.

    `scripts` are left out where they can be, since the caller knows what a case reaches.
    """

    def __init__(self, subject: Subject, tree: dict[Path, str], scripts: Iterable[Path]) -> None:
        self._root = subject.project.root
        named = set(scripts)
        for case in discover(subject, is_extension=bool(subject.build.subject)):
            named.update(self._files(case))
        for generator in subject.project.config.generators.values():
            with suppress(PgrigError):  # it may not be fetched, if its generator is not to run
                named.update(subject.project.matching(generator.inputs))
        setup: dict[Path, bool] = {}
        for step in subject.build.steps:
            if isinstance(step.source, Path):
                setup |= _files_of(step.source, self._root)
        self._setup_reads_more = any(setup.values())
        setup.pop(subject.impl_path, None)
        ours = [
            digest(Path(tap_step(subject.build.installation).source)),
            subject.build.installation.identity,
        ]
        unnamed = {path: it for path, it in tree.items() if path not in named}
        self._shared = cache.key(ours, sorted(unnamed.items()), [(it, digest(it)) for it in setup])
        self._this_run = secrets.token_hex()

    def key(self, case: Case) -> str:
        """A hash of all that a prepared case may read. If that is unknown, the key differs in each run."""
        files = self._files(case)
        may_read_more = any(files.values()) or (files and self._setup_reads_more)
        if may_read_more or not (reads := case.reads(self._root)).is_complete:
            return self._this_run
        digests = sorted((path, digest(path)) for path in files)
        return cache.key(list(case.members), digests, reads.given, self._shared)

    def _files(self, case: Case) -> dict[Path, bool]:
        reads = case.reads(self._root)
        files = dict.fromkeys(reads.others, False)
        for path in reads.scripts:
            files_of = _cached_files_of if path.is_relative_to(cache.root()) else _files_of
            files |= files_of(path, reads.cwd)
        return files
