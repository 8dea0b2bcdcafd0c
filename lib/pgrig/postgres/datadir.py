"""Copying a stopped cluster's data directory.

A copy takes about as long as Python takes to import the rest of pgrig. So a run begins by copying what the
same task copied last time in this folder, and uses that copy if it then asks for the same cache entry.
"""

import atexit
import os
import subprocess
import threading
from contextlib import suppress
from pathlib import Path

from pgrig import cache, process
from pgrig.errors import PgrigError
from pgrig.scratch import Scratch, give_to_server, server_account

_KEPT_GUESSES = 500


def _begin_copy(source: Path, target: Path) -> "subprocess.Popen[bytes]":
    target.mkdir(mode=0o700)
    give_to_server(target)
    command = ["cp", "-RP", f"{source}/.", str(target)]
    return process.spawn(command, cwd="/", stderr=subprocess.PIPE, **server_account())


def _finish_copy(copying: "subprocess.Popen[bytes]") -> None:
    _, errors = copying.communicate()
    process.release(copying)
    if copying.returncode:
        raise PgrigError(f"could not copy a data directory: {errors.decode(errors='replace')[:500]}")


class _Guess:
    def __init__(self, task: str) -> None:
        self._name = cache.key(os.getcwd(), task)
        self._source: Path | None = None
        self._noted = False
        self._lock = threading.Lock()
        if (folder := cache.find("guesses", self._name)) and (folder / "source").exists():
            source = (folder / "source").readlink()
            if cache.find(source.parent.parent, source.parent.name):
                self._scratch = Scratch()
                self._copying = _begin_copy(source, self._scratch.path / "data")
                self._source = source
                atexit.register(self._discard)

    def claim(self, source: Path, target: Path) -> bool:
        with self._lock:
            if source == self._source and target.parent.stat().st_dev == self._scratch.path.stat().st_dev:
                self._source, self._noted = None, True
                _finish_copy(self._copying)
                (self._scratch.path / "data").rename(target)
                return True
            if not self._noted and cache.holds(source):
                self._noted = True
                link = cache.entry("guesses", self._name, lambda folder: None, _KEPT_GUESSES) / "source"
                with suppress(OSError):  # another run is noting its own
                    link.unlink(missing_ok=True)
                    link.symlink_to(source)
        return False

    def _discard(self) -> None:
        if self._copying.returncode is None:
            process.stop(self._copying)
        self._scratch.remove()


_guess: _Guess | None = None


def head_start(task: str) -> None:
    global _guess
    with suppress(OSError, PgrigError):  # the task itself reports what is wrong with the cache
        _guess = _guess or _Guess(task)


def copy_data(source: Path, target: Path) -> None:
    if not (_guess and _guess.claim(source, target)):
        _finish_copy(_begin_copy(source, target))
