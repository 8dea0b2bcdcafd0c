"""A copy of an installation's folders, for a build to read from and install into.

Links would not do, since a rule that writes to a link writes to the installation. Copying takes longer than
most builds, so the copy is kept in the cache, and each build first puts right what differs.
"""

import fcntl
import os
import shlex
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path

import msgspec

from pgrig import cache
from pgrig.extension.builds.stamps import Stamp, stamp, stamps
from pgrig.extension.builds.toolchain import write_program
from pgrig.postgres.installation import Installation
from pgrig.scratch import remove_tree

MAX_COPIES = 8
# A rule may count on these without making them, since every installation has them.
_FOLDERS = (
    *("share", "share/extension", "share/contrib", "share/tsearch_data", "lib", "bin"),
    *("doc", "doc/extension", "man", "includedir", "pkgincludedir", "localedir", "sysconfdir"),
)
# Thousands of files that are of no use to a build.
_LEFT_OUT = {
    *("lib/bitcode", "lib/terminfo"),
    *(f"share/{name}" for name in ("doc", "gtk-doc", "locale", "man", "terminfo", "zoneinfo")),
}


def server_headers(installation: Installation) -> str:
    """The folder of the server's headers, relative to the copy."""
    within = os.path.relpath(installation.includedir_server, installation.pkgincludedir)
    return os.path.normpath(f"pkgincludedir/{within}")


class Prefix:
    def __init__(self, entry: Path, installation: Installation) -> None:
        self.path, self._notes, self._installation = entry / "files", entry / "stamps.json", installation
        self._fresh = self._restore()

    def installed(self) -> list[str]:
        """The files that have been written since it was lent."""
        return sorted(name for name, it in stamps(self.path).items() if it and it != self._fresh.get(name))

    def _restore(self) -> dict[str, Stamp]:
        it, headers = self._installation, server_headers(self._installation)
        homes = {"share": it.sharedir, "lib": it.pkglibdir, "bin": it.bindir, headers: it.includedir_server}
        folders = (*_FOLDERS, os.path.dirname(headers), headers, f"{headers}/extension")
        wanted: dict[str, Stamp] = dict.fromkeys(folders, ())
        for name, home in homes.items():
            wanted |= stamps(home, f"{name}/", follow_links=True, without=_LEFT_OUT)
        noted: dict[str, tuple[Stamp, Stamp]] = {}  # of each original, and of its copy
        with suppress(OSError, msgspec.DecodeError):
            noted = msgspec.json.decode(self._notes.read_bytes(), type=dict[str, tuple[Stamp, Stamp]])
        present = {}
        for name, found in stamps(self.path).items():
            if noted.get(name) == (wanted.get(name), found):
                present[name] = found
            elif found:
                (self.path / name).unlink(missing_ok=True)
            else:
                remove_tree(self.path / name)
        missing = [name for name in wanted if name not in present]
        for name in missing:
            if wanted[name]:
                home_name = next(start for start in homes if name.startswith(f"{start}/"))
                _copy(homes[home_name] / name.removeprefix(f"{home_name}/"), self.path, name)
            else:
                (self.path / name).mkdir(parents=True, exist_ok=True)
            present[name] = stamp(os.lstat(self.path / name))
        if missing:
            self._notes.write_bytes(msgspec.json.encode({it: (wanted[it], present[it]) for it in wanted}))
        return present


def _copy(original: Path, folder: Path, name: str) -> None:
    copy = folder / name
    if name == "bin/pg_config":
        write_program(copy, '#!/bin/sh\nexec "$PGRIG_PG_CONFIG" "$@"\n')
    elif name.startswith("bin/"):  # a program finds its other files from where it lies
        write_program(copy, f'#!/bin/sh\nexec {shlex.quote(str(original))} "$@"\n')
    elif original.is_symlink() and "/" not in os.readlink(original):
        copy.symlink_to(os.readlink(original))
        return
    elif original.is_file() and os.access(original, os.R_OK):
        shutil.copyfile(original, copy)
        copy.chmod(0o755 if os.access(original, os.X_OK) else 0o644)
    else:
        copy.touch()
    os.utime(copy, (1, 1))  # so that a rule never takes an installed file for up to date


@contextmanager
def lend_prefix(installation: Installation) -> Iterator[Prefix]:
    """Lend a copy of the installation. Builds that run at the same time get one each."""
    for number in count():
        entry = cache.entry("prefixes", cache.key(installation.bindir, number), lambda _: None, MAX_COPIES)
        with (entry / "lock").open("a") as lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                continue
            yield Prefix(entry, installation)
            return
