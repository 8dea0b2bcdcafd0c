"""Telling which files under a folder were written."""

import os
from collections.abc import Container
from contextlib import suppress
from pathlib import Path
from stat import S_ISDIR

from pgrig.cache import scanning

Stamp = tuple[int, ...]  # changes whenever a file does; empty for a folder


def stamp(stat: os.stat_result) -> Stamp:
    return () if S_ISDIR(stat.st_mode) else (stat.st_ino, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns)


def stamps(
    folder: str | Path, prefix: str = "", *, follow_links: bool = False, without: Container[str] = ()
) -> dict[str, Stamp]:
    """The Stamp of everything under a folder, by its relative name. A folder comes before its content."""
    found = {}

    def scan(folder: str | Path, prefix: str) -> None:
        with suppress(OSError), os.scandir(folder) as entries:
            for entry in entries:
                if (name := prefix + entry.name) in without:
                    continue
                try:
                    found[name] = stamp(entry.stat(follow_symlinks=follow_links))
                except OSError:  # a link to nothing
                    continue
                if not found[name] and not (entry.is_symlink() and _leads_upward(entry.path)):
                    scan(entry.path, f"{name}/")

    with scanning:
        scan(folder, prefix)
    return found


def _leads_upward(link: str) -> bool:
    return Path(link).parent.resolve().is_relative_to(Path(link).resolve())
