"""What each mutant did to each case, kept so that a later run goes on from there."""

import threading
from contextlib import suppress
from pathlib import Path

import msgspec

from pgrig import cache

MAX_ENTRIES = 200_000


class Entry(msgspec.Struct, array_like=True):
    key: str  # of the mutant, the scripts, and all that the case reads
    failed: str | None  # the name of the test that did
    timed_out: bool = False


class Journal:
    """The verdicts so far, on disk. Lines are only appended, so an interrupted run loses one at most."""

    def __init__(self, root: Path, *, resume: bool) -> None:
        self._path = cache.entry("mutants", cache.key(str(root)), lambda folder: None) / "v1.jsonl"
        self._lock = threading.Lock()
        self._closed = False
        self._entries: dict[str, Entry] = {}
        lines = self._path.read_bytes().splitlines()[-MAX_ENTRIES:] if self._path.exists() else []
        if resume:
            for line in lines:
                with suppress(msgspec.DecodeError):
                    entry = msgspec.json.decode(line, type=Entry)
                    self._entries[entry.key] = entry
        if len(lines) == MAX_ENTRIES:
            self._path.write_bytes(b"\n".join(lines[MAX_ENTRIES // 2 :]))

    def get(self, key: str) -> Entry | None:
        return self._entries.get(key)

    def add(self, entry: Entry) -> None:
        with self._lock, self._path.open("ab") as stream:
            if not self._closed:
                stream.write(b"\n" + msgspec.json.encode(entry))

    def close(self) -> None:
        """Record nothing more: a test that fails after this does so because the run is ending."""
        with self._lock:
            self._closed = True
