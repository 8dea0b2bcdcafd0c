"""Reading, listing and replacing the user's files."""

import os
import tempfile
from collections.abc import Iterator
from functools import cache
from pathlib import Path

from pgrig.errors import SourceError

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
    path = path.resolve()
    try:
        if path.exists() and not path.is_file():  # a device or a pipe must not be replaced
            path.write_bytes(content)
            return
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=path.parent, prefix=".pgrig-") as folder:
            draft = Path(folder, path.name)
            draft.write_bytes(content)
            if path.exists():
                draft.chmod(path.stat().st_mode)
            draft.replace(path)
    except OSError as error:
        raise SourceError(path, None, f"cannot be written: {error.strerror}") from error


def blank_reports(*paths: Path | None) -> None:
    """A run that ends early must not leave an earlier run's verdict to be taken for its own."""
    for path in filter(None, paths):
        if path.is_file():
            path.write_bytes(b"")


def walk(
    folder: Path, depth: int = 64, *, follow_links: bool = False, strict: bool = False
) -> Iterator[Path]:
    """The files under a folder, leaving out hidden ones, virtual environments and build caches.

    With `strict`, a folder that may not be read is an error.
    """
    seen = set()
    for parent, folders, names in os.walk(
        folder, onerror=_refuse if strict else None, followlinks=follow_links
    ):
        here = Path(parent)
        real = os.path.realpath(parent) if follow_links else parent
        if real in seen or (here != folder and ("pyvenv.cfg" in names or "CACHEDIR.TAG" in names)):
            folders.clear()
            continue
        seen.add(real)
        deeper = len(here.parts) - len(folder.parts) < depth
        folders[:] = sorted(f for f in folders if deeper and f[0] != "." and f not in _FOREIGN_FOLDERS)
        yield from (here / name for name in sorted(names) if name[0] != ".")


def _refuse(error: OSError) -> None:
    if isinstance(error, PermissionError):
        raise SourceError(Path(error.filename), None, error.strerror or "cannot be read") from error
