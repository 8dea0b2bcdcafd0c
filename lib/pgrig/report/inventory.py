"""Which files in a report folder are pgrig's. A log can hold any text, so the marker lists their digests."""

import hashlib
import re
from pathlib import Path
from urllib.parse import quote, unquote

from pgrig.errors import SourceError
from pgrig.files import write_atomically
from pgrig.formats import is_report
from pgrig.project import Project

MARKER = ".pgrig-report"
_HEADING = "pgrig replaces its own files here on each run.\n"
_OPEN = "open"  # in the place of the digest of a log that is still being written
_DOCUMENTS = ("run.json", "results.json", "junit.xml")
_LOGS = ("tests.txt", "output.log", "server.log")


def is_reserved(name: str) -> bool:
    """Whether some run may write a file of this name."""
    return name in (MARKER, "evidence.json", *_DOCUMENTS, *_LOGS) or _is_service_log(name)


def digest(content: bytes) -> str:
    return f"sha256:{hashlib.sha256(content).hexdigest()}"


class Inventory:
    def __init__(self, folder: Path, task: str) -> None:
        """Removes what an earlier run wrote. If another file is in the way, it raises and removes nothing."""
        self._folder = folder
        self._logs: dict[str, str] = {}
        for path in self._earlier_files(task):
            path.unlink()
        self._save()

    def log(self, name: str) -> Path:
        """Where to write a log of this run."""
        path = self._folder / name
        if name not in self._logs:
            path.touch(exist_ok=False)
            self._logs[name] = _OPEN
            self._save()
        return path

    def close(self) -> None:
        paths = [self._folder / name for name in self._logs]
        self._logs = {path.name: digest(path.read_bytes()) for path in paths if path.is_file()}
        self._save()

    def _save(self) -> None:
        lines = "".join(f"{state} {quote(name)}\n" for name, state in self._logs.items())
        write_atomically(self._folder / MARKER, f"{_HEADING}Logs:\n{lines}".encode())

    def _earlier_files(self, task: str) -> list[Path]:
        folder, marker = self._folder, self._folder / MARKER
        if not folder.exists() or (folder.is_dir() and not any(folder.iterdir())):
            return []
        listing = marker.read_text(errors="replace") if _is_plain_file(marker) else ""
        if not listing.startswith(_HEADING):
            raise SourceError(folder, None, "pgrig did not make this; give --report a new folder")
        present = [path for path in folder.iterdir() if path != marker and is_reserved(path.name)]
        written = list(_LOGS)
        if any(_is_service_log(path.name) for path in present):
            written += [f"service-{name}.log" for name in Project.find().config.services]
        logs = {unquote(name): state for state, name in re.findall(r"(?m)^(\S+) (\S+)$", listing)}
        if listing == _HEADING:  # the first release listed no logs
            logs = dict.fromkeys(written, _OPEN)
        written += [*_DOCUMENTS, *(["evidence.json"] if task == "verify" else [])]
        ours = [path for path in present if _is_ours(path, logs.get(path.name))]
        for path in present:
            if path not in ours and path.name in written:
                raise SourceError(
                    path, None, "pgrig did not write this; move it, or give --report a new folder"
                )
        return ours


def _is_ours(path: Path, listed: str | None) -> bool:
    if not _is_plain_file(path):
        return False
    content = path.read_bytes()
    return not content or listed in (_OPEN, digest(content)) or is_report(content)


def _is_plain_file(path: Path) -> bool:
    return path.is_file() and not path.is_symlink()


def _is_service_log(name: str) -> bool:
    return name.startswith("service-") and name.endswith(".log")
