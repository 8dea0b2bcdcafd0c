"""Noticing a file that was added to a running cluster's data directory, changed or removed."""

import os
import re
from pathlib import Path

# The folders in which Postgres itself writes files as it works, and their names there.
_TABLES = re.compile(r"/(base/\w+|global)")
_LOGS = re.compile(r"/pg_(wal|xact|subtrans|serial|commit_ts|logical|multixact/\w+)")
_OWN = re.compile(
    r"[0-9A-F]+(_fsm|_vm|_init)?(\.\d+)?|pg_internal\.init|pg_control|pg_filenode\.map|PG_VERSION|replorigin_checkpoint"
)
_FIRST_USER_FILE = 16384


class DataFiles:
    """Watches a data directory.

    Its files and folders are dated to 1970, so that any write shows, however coarse the clock is.
    """

    def __init__(self, data: Path, database_oid: int) -> None:
        self._listings: dict[str, tuple[set[str], str]] = {}  # each folder's names, and its relative path
        self._dated: list[str] = []
        self._sizes: dict[str, int] = {}
        self._watch(str(data), "", f"/base/{database_oid}")

    def _watch(self, data: str, relative: str, lent: str) -> None:
        folder, is_storage = data + relative, _TABLES.fullmatch(relative) or _LOGS.fullmatch(relative)
        os.utime(folder, (0, 0))
        entries = list(os.scandir(folder))
        self._listings[folder] = {entry.name for entry in entries}, relative
        for entry in entries:
            if entry.is_dir(follow_symlinks=False):
                self._watch(data, f"{relative}/{entry.name}", lent)
            elif relative == lent and entry.name.isdigit() and int(entry.name) >= _FIRST_USER_FILE:
                self._sizes[entry.path] = entry.stat().st_size
            elif relative != "/pg_dynshmem" and not (is_storage and _OWN.fullmatch(entry.name)):
                os.utime(entry.path, (0, 0), follow_symlinks=False)
                self._dated.append(entry.path)

    def are_untouched(self) -> bool:
        """Whether all is as it was, apart from the files that hold Postgres's tables and logs."""
        return not any(os.lstat(path).st_mtime for path in self._dated) and all(
            self._has_the_same_names(folder) for folder in self._listings if os.stat(folder).st_mtime
        )

    def _has_the_same_names(self, folder: str) -> bool:
        before, relative = self._listings[folder]
        now = set(os.listdir(folder))
        if relative == "/base" and "pgsql_tmp" in now - before:
            os.rmdir(f"{folder}/pgsql_tmp")  # it raises unless that is empty; Postgres makes it again
            now.remove("pgsql_tmp")
        for name in before ^ now:
            if not (_OWN.fullmatch(name) and (_LOGS.fullmatch(relative) or _TABLES.fullmatch(relative))):
                return False
            is_new_table = name in now and _TABLES.fullmatch(relative) and name.isalnum()
            # One whose creation was rolled back stays, empty, until the next checkpoint.
            if is_new_table and (relative == "/global" or os.stat(f"{folder}/{name}").st_size):
                return False
        os.utime(folder, (0, 0))
        return True

    def tables_have_grown(self) -> bool:
        """Whether a table's file has another size. Rows that were rolled back still take room."""
        return any(os.stat(path).st_size != size for path, size in self._sizes.items())
