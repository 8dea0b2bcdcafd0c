"""The cache: folders named by a hash of all that went into them, complete or absent, and bounded."""

import fcntl
import hashlib
import json
import os
import tempfile
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from pgrig import scratch
from pgrig.errors import PgrigError

MAX_ENTRIES = 24  # of each kind
MAX_BYTES = 2 * 2**30  # of each kind
_COMPLETE = ".complete"
_CONTENTS = ".contents"
_REVISION = ".revision"
_NEVER_READ = {"terminfo", "man"}  # half of the files of a fetched Postgres
_held: dict[Path, int] = {}
# Threads that stat thousands of files side by side spend most of that time handing over Python's lock.
scanning = threading.Lock()


def root() -> Path:
    if chosen := os.environ.get("PGRIG_CACHE"):
        folder = Path(chosen).resolve()
    else:
        folder = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "pgrig")
        if os.geteuid() == 0 and not (
            os.environ.get("XDG_CACHE_HOME") and scratch.server_can_reach(folder.parent)
        ):
            folder = Path("/var/cache/pgrig")  # the server's account cannot enter root's home
    if not folder.exists():
        try:
            _create(folder)
        except OSError as error:
            raise PgrigError(
                f"cannot create the cache {folder}: {error.strerror}; set PGRIG_CACHE"
            ) from error
    if not scratch.server_can_reach(folder):
        raise PgrigError(
            f"as root, pgrig runs Postgres as 'nobody', who cannot enter {folder}; "
            "set PGRIG_CACHE to a folder that is not under a private one"
        )
    return folder


def _create(folder: Path) -> None:
    """Create the cache under another name first, lest a run find it before the server may enter it."""
    folder.parent.mkdir(parents=True, exist_ok=True)
    draft = Path(tempfile.mkdtemp(prefix=".pgrig-", dir=folder.parent))
    scratch.share_with_server(draft)
    (draft / "README").write_text("pgrig's cache\n")  # a rename replaces only an empty folder
    try:
        draft.rename(folder)
    except OSError:
        scratch.remove_tree(draft)
        if not folder.is_dir():
            raise


def key(*parts: object) -> str:
    state = hashlib.sha256()
    for part in parts:
        data = part if isinstance(part, bytes) else repr(part).encode(errors="backslashreplace")
        state.update(b"%d:" % len(data))
        state.update(data)
    return state.hexdigest()[:24]


@contextmanager
def locked(path: Path) -> Iterator[None]:
    """Exclude other threads and runs that lock the same file."""
    with path.open("a") as handle:
        fcntl.flock(handle, fcntl.LOCK_EX)
        yield


def digest(path: Path) -> str:
    with path.open("rb") as content:
        return hashlib.file_digest(content, "sha256").hexdigest()


def folder_of(kind: str | Path) -> Path:
    """A kind of entry is a name within the cache, or a folder elsewhere."""
    folder = kind if isinstance(kind, Path) else root() / kind
    if not folder.exists():
        folder.mkdir(exist_ok=True)
        folder.chmod(0o755)
    return folder


def find(kind: str | Path, name: str) -> Path | None:
    """A complete and undamaged entry, which no run evicts while this one lives."""
    folder = folder_of(kind) / name
    try:
        descriptor = os.open(folder / _COMPLETE, os.O_RDONLY)
    except FileNotFoundError:
        return None
    fcntl.flock(descriptor, fcntl.LOCK_SH)
    was_evicted = not os.fstat(descriptor).st_nlink
    if was_evicted or (folder not in _held and not _is_intact(folder)):
        os.close(descriptor)
        return None
    os.utime(descriptor)
    if _held.setdefault(folder, descriptor) != descriptor:
        os.close(descriptor)
    return folder


def let_go() -> None:
    """Allow the entries that this run has found to be evicted."""
    while _held:
        os.close(_held.popitem()[1])


def holds(folder: Path) -> list[int]:
    """Descriptors that protect the entry at or above `folder`, for a child that may outlive us."""
    return [descriptor for held, descriptor in list(_held.items()) if folder.is_relative_to(held)]


def entry(kind: str | Path, name: str, fill: Callable[[Path], object], keep: int = MAX_ENTRIES) -> Path:
    """The entry's folder. If it is absent, `fill` makes its content in place, in one run at a time."""
    if found := find(kind, name):
        return found
    folder = folder_of(kind) / name
    with locked(folder.parent / f".{name}.lock"):
        if not find(kind, name):
            scratch.remove_tree(folder)
            folder.mkdir()
            folder.chmod(0o755)
            try:
                fill(folder)
            except BaseException:
                scratch.remove_tree(folder)
                raise
            _mark_complete(folder)
        found = find(kind, name)
    _evict(folder.parent, keep)
    return found or entry(kind, name, fill, keep)


def revised_entry(
    kind: str | Path, family: str, name: str, fill: Callable[[Path], object], change: Callable[[Path], object]
) -> Path:
    """Like `entry`, but it takes over an idle entry of the same `family` if there is one.

    `change` then brings that up to date, which is quicker than `fill`.
    """

    def fill_and_name(folder: Path) -> None:
        fill(folder)
        (folder / _REVISION).write_text(name)

    with locked(folder_of(kind) / ".revising"):
        for folder in folder_of(kind).glob(f"{family}-*"):
            with suppress(OSError):
                if (folder / _REVISION).read_text() == name and find(kind, folder.name):
                    return folder
        if not (idle := _take_idle(kind, family)):
            return entry(kind, f"{family}-{os.urandom(4).hex()}", fill_and_name)
        revise(idle, name, change)
        return idle


def reserve(kind: str | Path, family: str) -> Path | None:
    """An entry of the family that no other run uses or can find, until this one has revised it."""
    with locked(folder_of(kind) / ".revising"):
        return _take_idle(kind, family)


def revise(folder: Path, name: str, change: Callable[[Path], object]) -> None:
    """Change an entry that was reserved, and give it a new name.

    If this is cut short, the entry counts as damaged.
    """
    (folder / _CONTENTS).unlink()
    change(folder)
    _mark_complete(folder)
    (folder / _REVISION).write_text(name)


def _take_idle(kind: str | Path, family: str) -> Path | None:
    for folder in sorted(folder_of(kind).glob(f"{family}-*")):
        with suppress(OSError):
            with (folder / _COMPLETE).open() as using:
                fcntl.flock(using, fcntl.LOCK_EX | fcntl.LOCK_NB)
            if find(kind, folder.name):
                (folder / _REVISION).write_text("")
                return folder
    return None


def _mark_complete(folder: Path) -> None:
    contents = {name: it for name, it in _contents(folder).items() if name not in (_COMPLETE, _REVISION)}
    (folder / _CONTENTS).write_text(json.dumps(contents))
    (folder / _COMPLETE).write_text(str(sum(size for size, *_ in contents.values())))


def _contents(folder: Path) -> dict[str, tuple[int, int, int]]:
    """The size, time and owner's permissions of each file."""
    contents = {}
    for parent, folders, names in os.walk(folder):
        folders[:] = set(folders) - _NEVER_READ
        links = [name for name in folders if os.path.islink(f"{parent}/{name}")]
        for path in (f"{parent}/{name}" for name in (*names, *links)):
            stat = os.lstat(path)
            contents[path.removeprefix(f"{folder}/")] = stat.st_size, stat.st_mtime_ns, stat.st_mode & 0o700
    return contents


def _is_intact(folder: Path) -> bool:
    """Whether the files that filled it are as they were. Restoring a saved cache may round their times."""
    try:
        with scanning:
            for name, (size, time, *mode) in json.loads((folder / _CONTENTS).read_bytes()).items():
                stat = os.lstat(f"{folder}/{name}")
                if stat.st_size != size or stat.st_mtime_ns not in (time, time - time % 10**9):
                    return False
                if mode and mode[0] & ~stat.st_mode:
                    return False
    except (OSError, ValueError, TypeError, AttributeError):
        return False
    return True


def _evict(kind: Path, keep: int) -> None:
    """Remove the least recently used entries beyond the limits, and what interrupted runs left."""
    entries = []
    for lock in kind.glob(".*.lock"):
        folder = kind / lock.stem[1:]
        try:
            entries.append(
                ((folder / _COMPLETE).stat().st_mtime, int((folder / _COMPLETE).read_text()), lock)
            )
        except (OSError, ValueError):
            entries.append((0, MAX_BYTES + 1, lock))
    total = 0
    for rank, (_, size, lock) in enumerate(sorted(entries, reverse=True)):
        total += size
        if rank >= keep or total > MAX_BYTES:
            with suppress(OSError):
                _remove_unused(kind / lock.stem[1:], lock)


def _remove_unused(folder: Path, lock: Path) -> None:
    with lock.open() as filling:
        fcntl.flock(filling, fcntl.LOCK_EX | fcntl.LOCK_NB)
        with suppress(FileNotFoundError), (folder / _COMPLETE).open() as using:
            fcntl.flock(using, fcntl.LOCK_EX | fcntl.LOCK_NB)
            (folder / _COMPLETE).unlink()
        scratch.remove_tree(folder)
        lock.unlink()
