"""Reading, listing and replacing the user's files."""

import os
import stat
import sys
import tempfile
from collections.abc import Callable, Iterator
from functools import cache
from pathlib import Path

from pgrig.errors import SourceError

_MAX_LINKS = 40  # as in Linux
_FOREIGN_MARKS = {"pyvenv.cfg", "CACHEDIR.TAG", "CMakeCache.txt", "build.ninja"}
_FOREIGN_FOLDERS = {"node_modules", "__pycache__", "tmp_check", "tmp_check_iso", "output_iso"}


def read_text(path: Path) -> str:
    """A UTF-8 file, without its byte order mark and with plain newlines."""
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise SourceError(path, line, "this is not UTF-8 text; save the file as UTF-8") from error
    except OSError as error:
        raise SourceError(path, None, error.strerror or "cannot be read") from error


@cache
def packaged(module: str, name: str) -> str:
    """One of pgrig's own files, beside the module whose `__file__` is given."""
    return (Path(module).parent / name).read_text(encoding="utf-8")


def write_atomically(path: Path, content: bytes) -> None:
    """Replace a file in one step, so that no reader and no crash sees half of it."""
    try:
        if is_stream(path):
            _write_to_stream(path, content)
            return
        path = Path(os.path.realpath(path))
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=path.parent, prefix=".pgrig-") as folder:
            draft = Path(folder, path.name)
            draft.write_bytes(content)
            if path.exists():
                draft.chmod(path.stat().st_mode)
            draft.replace(path)
    except OSError as error:
        raise SourceError(path, None, f"cannot be written: {error.strerror}") from error


def write_report(path: Path, content: bytes) -> None:
    """Write a report, after checking again that it replaces no file of the user's."""
    require_replaceable(path)
    write_atomically(path, content)


def blank_reports(*paths: Path | None) -> None:
    """Empty earlier reports, so that a run which ends early leaves no verdict to be taken for its own."""
    for path in filter(None, paths):
        if path.is_file() and not is_stream(path):
            write_report(path, b"")


def require_replaceable(path: Path, is_ours: Callable[[bytes], bool] | None = None) -> None:
    """Raises unless the path is new, empty, a stream, or one of pgrig's reports."""
    from pgrig.formats import is_report

    try:
        if (number := _descriptor(path)) is not None:
            # One that is not inherited is pgrig's own, and one that is read-only refuses even this write.
            if os.get_inheritable(number) and os.write(number, b"") == 0:
                return
        elif is_stream(path):
            return
        # Resolved first, because in `new/../file` the missing folder hides a file that a write would reach.
        elif stat.S_ISREG(os.stat(real := os.path.realpath(path)).st_mode):
            content = Path(real).read_bytes()
            if not content or is_report(content) or (is_ours and is_ours(content)):
                return
    except FileNotFoundError:
        return
    except OSError as error:
        raise SourceError(path, None, f"cannot be written: {error.strerror}") from error
    raise SourceError(
        path, None, "pgrig would replace this, but it is no report of pgrig's; move it away first"
    )


def is_stream(path: Path) -> bool:
    """Whether writing to it replaces nothing: a pipe, a terminal, or a name such as /dev/stdout."""
    return _descriptor(path) is not None or path.is_fifo() or path.is_char_device()


def _descriptor(path: Path) -> int | None:
    """The open file that a name such as /dev/stdout or /dev/fd/3 stands for."""
    for _ in range(_MAX_LINKS):
        if path.name.isdecimal() and os.path.realpath(path.parent) == os.path.realpath("/dev/fd"):
            return int(path.name)
        if not path.is_symlink():
            break
        path = path.parent / path.readlink()
    return None


def _write_to_stream(path: Path, content: bytes) -> None:
    # Opening /dev/stdout again would empty a file that the shell redirected it to.
    number = _descriptor(path)
    sys.stdout.flush()
    with open(path if number is None else os.dup(number), "wb") as stream:
        stream.write(content)


def walk(
    folder: Path, depth: int = 64, *, follow_links: bool = False, strict: bool = False
) -> Iterator[Path]:
    """The files under a folder, leaving out hidden ones, virtual environments and build folders.

    With `strict`, a folder that may not be read is an error, and so is a broken link.
    """
    seen = set()
    for parent, folders, names in os.walk(
        folder, onerror=_refuse if strict else None, followlinks=follow_links
    ):
        here = Path(parent)
        real = os.path.realpath(parent) if follow_links else parent
        # A build in its source folder leaves its marks beside CMakeLists.txt.
        is_foreign = not _FOREIGN_MARKS.isdisjoint(names) and "CMakeLists.txt" not in names
        if real in seen or (here != folder and is_foreign):
            folders.clear()
            continue
        seen.add(real)
        deeper = len(here.parts) - len(folder.parts) < depth
        folders[:] = sorted(f for f in folders if deeper and f[0] != "." and f not in _FOREIGN_FOLDERS)
        for path in (here / name for name in sorted(names) if name[0] != "."):
            if strict:
                try:
                    path.stat()
                except OSError as error:
                    _refuse(error)
            yield path


def _refuse(error: OSError) -> None:
    is_broken_link = os.path.islink(error.filename) and not os.path.exists(error.filename)
    if isinstance(error, PermissionError) or is_broken_link:
        raise SourceError(Path(error.filename), None, error.strerror or "cannot be read") from error
