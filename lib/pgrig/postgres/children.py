"""Waiting for a postmaster to reap its children, as only then is a crash known. Only Linux lists them."""

import os
import time
from pathlib import Path

_GRACE = 0.2  # seconds for a process that may mean to stay, such as a background worker
_PATIENCE = 3  # for one that is known to be ending


class Children:
    """The child processes of a postmaster.

    Those that it has when it becomes ready are its own, and are never waited for.
    """

    def __init__(self, postmaster: int, socket: Path) -> None:
        self._pid, self._socket = postmaster, os.fsencode(socket)
        deadline = time.monotonic() + _GRACE
        while _is_busy(postmaster) and time.monotonic() < deadline:  # Postgres 18 is still starting them
            time.sleep(0.0002)
        self._staying = self._all()

    def await_ends(self) -> None:
        """Return once the new ones are reaped. Any that outlasts the wait is not waited for again."""
        started, limit = time.monotonic(), _GRACE
        # Twice, since the postmaster may start a worker just after it has reaped the backend that asked.
        while not (self._is_quiet() and self._is_quiet()):
            if time.monotonic() - started > limit:
                if limit == _PATIENCE or not self._some_are_ending():
                    self._staying = self._all()
                    return
                limit = _PATIENCE
            time.sleep(0.0002)

    def _all(self) -> set[int]:
        return set(map(int, _read(f"{self._pid}/task/{self._pid}/children").split()))

    def _is_quiet(self) -> bool:
        """Whether no new child is left, and the postmaster sleeps again.

        It has then logged what became of each.
        """
        return self._all() <= self._staying and not _is_busy(self._pid)

    def _some_are_ending(self) -> bool:
        sockets = [it.split() for it in _read("net/unix").splitlines() if it.endswith(self._socket)]
        # A connected socket has a third reference for as long as its client is there.
        is_abandoned = any(int(it[1], 16) < 3 and it[5] == b"03" for it in sockets)
        return is_abandoned or _is_busy(self._pid) or b"Z" in map(_state, self._all())


def _is_busy(pid: int) -> bool:
    return _state(pid) in (b"R", b"D")


def _state(pid: int) -> bytes:
    return _read(f"{pid}/stat").rpartition(b") ")[2][:1]


def _read(name: str) -> bytes:
    try:
        with open(f"/proc/{name}", "rb", buffering=0) as file:
            return file.read()
    except OSError:
        return b""
