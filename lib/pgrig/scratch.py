"""Private temporary folders, and the account that runs servers in them."""

import fcntl
import os
import pwd
import re
import shutil
import signal
import subprocess
import tempfile
import threading
import time
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, Self

from pgrig import process

KEPT_MARKER = "kept"
_PREFIX = "pgrig-run-"
_ROOMY = 4 * 2**30
_SHARED_MEMORY = Path("/dev/shm")
_sweeping = threading.Lock()


@cache
def server_account() -> dict[str, Any]:
    """Popen options for a child that must not be root. Postgres refuses to be."""
    if os.geteuid() != 0:
        return {}
    nobody = pwd.getpwnam("nobody")
    return {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}


def give_to_server(path: Path) -> None:
    if account := server_account():
        os.chown(path, account["user"], account["group"], follow_symlinks=False)


def share_with_server(folder: Path) -> None:
    """Let the server's account, and no other, into a folder that stays ours."""
    if account := server_account():
        os.chown(folder, -1, account["group"])
        folder.chmod(0o750)


def server_can_reach(folder: Path) -> bool:
    if not (account := server_account()):
        return True
    stats = [step.stat() for step in (folder, *folder.parents) if step.exists()]
    return all(s.st_mode & (0o010 if s.st_gid == account["group"] else 0o001) for s in stats)


def remove_tree(folder: Path) -> None:
    """Remove a folder with `rm`, which unlike rmtree does not hold up the other threads."""
    if folder.exists():
        subprocess.run(["rm", "-rf", "--", folder], stderr=subprocess.DEVNULL, check=False)


def _fits(base: Path) -> bool:
    # A socket's whole path is limited to 103 bytes, and Postgres's programs pass it through shells.
    plain = re.fullmatch(r"[\w/.+-]{1,60}", str(base), re.ASCII)
    return bool(plain) and os.access(base, os.W_OK) and server_can_reach(base)


def _base(on_disk: bool) -> Path:
    if (chosen := os.environ.get("TMPDIR")) and _fits(Path(chosen).resolve()):
        return Path(chosen).resolve()
    if not on_disk and _fits(_SHARED_MEMORY) and shutil.disk_usage(_SHARED_MEMORY).free > _ROOMY:
        return _SHARED_MEMORY
    return Path("/tmp")


class Scratch:
    """A short, private folder that is removed on exit, or else by the next run."""

    def __init__(self, *, on_disk: bool = False) -> None:
        with _sweeping:
            _sweep_once()
        self.path = Path(tempfile.mkdtemp(prefix=_PREFIX, dir=_base(on_disk)))
        process.remove_at_exit(self.path)
        self._lock: int | None = os.open(self.path, os.O_RDONLY)
        fcntl.flock(self._lock, fcntl.LOCK_EX)
        share_with_server(self.path)

    @classmethod
    def for_programs(cls) -> Self:
        """A folder that programs can run from. Shared memory is quicker, but may be mounted noexec."""
        return cls(on_disk=bool(os.statvfs(_base(False)).f_flag & getattr(os, "ST_NOEXEC", 0)))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.remove()

    def server_folder(self, name: str) -> Path:
        """A new subfolder that the server's account owns."""
        folder = self.path / name
        folder.mkdir(mode=0o700)
        give_to_server(folder)
        return folder

    def keep(self, owner: str) -> None:
        """Let the folder outlive this run. `kept(owner)` finds it again."""
        (self.path / KEPT_MARKER).write_bytes(os.fsencode(owner))
        self._let_go()

    def remove(self) -> None:
        if self._lock is not None:
            remove_tree(self.path)
            self._let_go()

    def _let_go(self) -> None:
        if self._lock is not None:
            process.release(self.path)
            os.close(self._lock)
            self._lock = None


def _ours() -> list[Path]:
    found = []
    for base in {_base(True), _SHARED_MEMORY, Path("/tmp")}:
        for folder in base.glob(f"{_PREFIX}*"):
            with suppress(OSError):
                if not folder.is_symlink() and folder.stat().st_uid == os.geteuid():
                    found.append(folder)
    return found


def kept(owner: str) -> list[Path]:
    found = []
    for folder in _ours():
        with suppress(OSError):
            if (folder / KEPT_MARKER).read_bytes() == os.fsencode(owner):
                found.append(folder)
    return found


@cache
def _sweep_once() -> None:
    """Remove the folders of runs that died together with their reaper."""
    for folder in _ours():
        with suppress(OSError):
            newborn = not any(folder.iterdir()) and time.time() - folder.stat().st_mtime < 60
            descriptor = os.open(folder, os.O_RDONLY)
            try:
                if not newborn:
                    fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    if not (folder / KEPT_MARKER).exists():
                        discard(folder)
            finally:
                os.close(descriptor)


def server_pid(folder: Path) -> int | None:
    """The server that listens in a folder. Only an answer on its socket proves the recorded id current."""
    import socket

    for lock in folder.glob("socket/.s.PGSQL.*.lock"):
        with suppress(OSError, ValueError, IndexError), socket.socket(socket.AF_UNIX) as probe:
            probe.connect(str(lock.with_suffix("")))
            return int(lock.read_text(errors="replace").split()[0])
    return None


def discard(folder: Path, *, cleanly: bool = False) -> None:
    """Remove another run's folder, after stopping its server."""
    if pid := server_pid(folder):
        with suppress(ProcessLookupError):
            os.kill(pid, signal.SIGINT if cleanly else signal.SIGQUIT)
        deadline = time.monotonic() + 120
        while any(folder.glob("socket/.s.PGSQL.*.lock")) and time.monotonic() < deadline:
            time.sleep(0.005)
    process.stop_servers(folder)  # those of a Perl test
    remove_tree(folder)
