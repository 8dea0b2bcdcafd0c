"""A stopped cluster's data directory as one archive: it unpacks in half the time that copying takes.

That still takes about as long as Python takes to import the rest of pgrig. So a run begins by unpacking what
the same command did last time in this folder, and uses that copy if it then asks for the same cache entry.
"""

import atexit
import os
import queue
import threading
from contextlib import suppress
from pathlib import Path

from pgrig import cache, process
from pgrig.errors import PgrigError
from pgrig.scratch import Scratch, give_to_server, server_account

ARCHIVE = "data.tar"
_BLOCKS = ("-b", "512")
_KEPT_GUESSES = 500
_MOST_COPIES = 2


def pack(data: Path, archive: Path) -> Path:
    command: process.Argv = ["tar", *_BLOCKS, "-cf", archive, "."]
    process.output(command, cwd=data, env=process.environment(), failure="could not save a data directory:")
    return archive


def _unpack(archive: Path, target: Path) -> None:
    target.mkdir(mode=0o700)
    give_to_server(target)
    options = {"cwd": target, "env": process.environment(), **server_account()}
    with archive.open("rb") as content:
        failure = "could not copy a data directory:"
        process.output(["tar", *_BLOCKS, "-xmf", "-"], stdin=content, failure=failure, **options)


class _Guess:
    """Copies made ahead, one after the other, of the entry that this command copied first last time."""

    def __init__(self, command: list[str]) -> None:
        self._name = cache.key(os.getcwd(), command)
        self._lock = threading.Lock()
        self._asked: list[Path] = []
        self._guessed: list[Path] = []
        self._unclaimed = 0
        self._ready: queue.SimpleQueue[Path | None] = queue.SimpleQueue()
        if folder := cache.find("guesses", self._name):
            links = [link.readlink() for link in folder.glob("copy*") if link.is_file()]
            self._guessed = [
                it for it in links if it == links[0] and cache.find(it.parent.parent, it.parent.name)
            ]
        if self._guessed:
            self._scratch = Scratch()
            self._unclaimed = len(self._guessed)
            self._copying = threading.Thread(target=self._copy_ahead, daemon=True)
            self._copying.start()
        atexit.register(self._finish)

    def _copy_ahead(self) -> None:
        for number, source in enumerate(self._guessed):
            try:
                _unpack(source, target := self._scratch.path / str(number))
                self._ready.put(target)
            except (OSError, PgrigError, KeyboardInterrupt):
                self._ready.put(None)

    def claim(self, source: Path, target: Path) -> bool:
        with self._lock:
            self._asked += [source] if cache.holds(source) and len(self._asked) < _MOST_COPIES else []
            if not self._unclaimed or source != self._guessed[0]:
                return False
            self._unclaimed -= 1
        with suppress(OSError):  # the target is on another file system
            if copy := self._ready.get():
                copy.rename(target)
                return True
        return False

    def _finish(self) -> None:
        if self._guessed:
            self._copying.join()
            self._scratch.remove()
        wanted = [source for source in self._asked if source == self._asked[0]]
        if wanted and wanted != self._guessed:
            with suppress(OSError, PgrigError):  # another run is noting its own
                folder = cache.entry("guesses", self._name, lambda folder: None, _KEPT_GUESSES)
                for link in folder.glob("copy*"):
                    link.unlink()
                for number, source in enumerate(wanted):
                    (folder / f"copy{number}").symlink_to(source)


_guess: _Guess | None = None


def head_start(command: list[str]) -> None:
    global _guess
    with suppress(OSError, PgrigError):  # the task itself reports what is wrong with the cache
        _guess = _guess or _Guess(command)


def unpack(archive: Path, target: Path) -> None:
    if not (_guess and _guess.claim(archive, target)):
        _unpack(archive, target)
