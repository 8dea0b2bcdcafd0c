"""Making a Build's files visible to a server without writing into its installation.

Postgres finds its share and library folders relative to its own binary. So a stage is a copy of that binary
in a tree of the same shape, where links to the installation's files stand beside the Build's.
"""

import os
import re
import sys
from collections.abc import Mapping
from functools import partial
from mmap import ACCESS_COPY, mmap
from pathlib import Path

from pgrig import cache, process
from pgrig.extension.build import Build
from pgrig.postgres import stack
from pgrig.postgres.installation import Installation
from pgrig.scratch import Scratch

_PADDING = 64
_ZEROS = re.compile(rb"\0*")


def stage(build: Build) -> Path:
    """The bin folder of a server that sees the Build's files."""
    installation = build.installation
    if not build.files:
        return installation.bindir
    ways = partial(_fill, build=build), partial(_revise, build=build)
    return bindir_in(cache.revised_entry("stages", family_of(build), build.files_key, *ways), installation)


def family_of(build: Build) -> str:
    """Stages of one family differ only in what the Build's files hold."""
    names = list(build.staged), build.staged_extensions, _displaced(build)
    return cache.key(build.installation.identity, *names)


def reserve(family: str) -> Path | None:
    """A stage for a server that starts before its Build is made."""
    return cache.reserve("stages", family)


def fill_reserved(tree: Path, build: Build) -> None:
    cache.revise(tree, build.files_key, partial(_revise, build=build))


def bindir_in(tree: Path, installation: Installation) -> Path:
    return _staged_path(tree, installation, installation.bindir)


class PrivateStage:
    """A stage in `scratch` whose files can be exchanged under a running server, as a package upgrade does."""

    def __init__(self, build: Build, scratch: Scratch) -> None:
        self._build, self._tree = build, scratch.path
        self._exchanged: dict[str, Path | bytes] = {}
        self.bindir = bindir_in(self._tree, build.installation)
        _fill(self._tree, build)

    def exchange(self, files: Mapping[str, Path]) -> bool:
        """Take back the last exchange, and put these in. True if that changed a library."""
        own, before = self._build.files, self._exchanged
        self._exchanged = {name: own[name] for name in before if name in own} | dict(files)
        names = {*before, *self._exchanged}
        changed = [it for it in names if before.get(it, own.get(it)) != self._exchanged.get(it)]
        for name in changed:
            (path := self._place(name)).unlink(missing_ok=True)  # it may be a link into the installation
            if (source := self._exchanged.get(name)) is not None:
                path.write_bytes(source if isinstance(source, bytes) else source.read_bytes())
                path.chmod(0o755)
        return any(name.startswith("lib/") for name in changed)

    def _place(self, name: str) -> Path:
        """Where a file goes. Its folders are made the stage's own, lest a write pass through a link."""
        home, *folders, file = name.split("/")
        installation = self._build.installation
        real = installation.sharedir if home == "share" else installation.pkglibdir
        folder = self._tree
        for part in (*_staged_path(Path(), installation, real).parts, *folders):
            if (folder := folder / part).is_symlink():
                linked = folder.resolve()
                folder.unlink()
                folder.mkdir()
                for entry in os.listdir(linked):
                    (folder / entry).symlink_to(linked / entry)
            folder.mkdir(exist_ok=True)
            folder.chmod(0o755)
        return folder / file


def _displaced(build: Build) -> tuple[str, ...]:
    """The libraries of installed copies of the Build's extensions, which must not stand in for its own."""
    names = [name + end for name in build.staged_extensions for end in (".so", ".dylib")]
    return tuple(name for name in sorted(names) if (build.installation.pkglibdir / name).exists())


def _staged_path(tree: Path, it: Installation, real: Path) -> Path:
    return tree / real.relative_to(os.path.commonpath([it.bindir, it.sharedir, it.pkglibdir, it.libdir]))


def _installed(build: Build) -> dict[Path, bytes]:
    """The Build's files, by where an install would put them."""
    homes = {"share": build.installation.sharedir, "lib": build.installation.pkglibdir}
    return {homes[name.partition("/")[0]] / name.partition("/")[2]: it for name, it in build.staged.items()}


def _revise(tree: Path, build: Build) -> None:
    """Update a stage that has files of the same names as the Build's."""
    for real, data in _installed(build).items():
        if (path := _staged_path(tree, build.installation, real)).read_bytes() != data:
            path.unlink()
            path.write_bytes(data)
            path.chmod(0o755)


def _fill(tree: Path, build: Build) -> None:
    """Make an empty folder a stage."""
    installation = build.installation
    homes = (installation.sharedir, installation.pkglibdir)
    own: dict[Path, bytes | mmap] = dict(_installed(build))
    with (installation.bindir / "postgres").open("rb") as file:
        server = mmap(file.fileno(), 0, access=ACCESS_COPY)  # reading it takes as long as all the rest
    if installation.is_from_conda:
        for real in homes:
            _repoint(server, real, _staged_path(tree, installation, real))
    own[installation.bindir / "postgres"] = server
    pg_ctl = installation.bindir / "pg_ctl"
    if build.has_library and not installation.is_sanitized and (handler := stack.handler()):
        own[installation.bindir / stack.HANDLER] = handler
    own[pg_ctl] = pg_ctl.read_bytes()  # a copy, since it starts the server that lies beside it

    for real, data in own.items():
        _make_folder(tree, (path := _staged_path(tree, installation, real)).parent)
        path.write_bytes(data)
        path.chmod(0o755)
    # An installed copy of a staged extension must not lend it scripts that the working tree lacks.
    hidden = tuple(f"{name}--" for name in build.staged_extensions)
    if libraries := _displaced(build):
        hidden += libraries
        _make_folder(tree, _staged_path(tree, installation, installation.pkglibdir))
    for real in (installation.bindir, *homes, installation.libdir):
        _link_the_rest(tree, real, _staged_path(tree, installation, real), hidden)
    if installation.is_from_conda and sys.platform == "darwin":
        binary = _staged_path(tree, installation, installation.bindir / "postgres")
        process.output(["codesign", "--force", "--sign", "-", binary])


def _repoint(binary: mmap, real: Path, staged: Path) -> None:
    """conda-forge's binaries look only where they were installed, but leave room to write another path.

    In any other binary, zeros after a path are no such room: AddressSanitizer puts them there as a guard.
    """
    old, new = os.fsencode(real) + b"\0" * _PADDING, os.fsencode(staged)
    start = binary.find(old, 0)
    while start >= 0:
        padded = _ZEROS.match(binary, start + len(old))
        assert padded
        if len(new) < (room := padded.end() - start):
            binary[start : padded.end()] = new.ljust(room, b"\0")
        start = binary.find(old, padded.end())


def _make_folder(tree: Path, folder: Path) -> None:
    if not folder.exists():
        _make_folder(tree, folder.parent)
        folder.mkdir()
        folder.chmod(0o755)


def _link_the_rest(tree: Path, real: Path, staged: Path, hidden: tuple[str, ...]) -> None:
    if staged.is_symlink() or not real.is_dir() or not staged.resolve().is_relative_to(tree):
        return
    if not staged.exists():
        _make_folder(tree, staged.parent)
        staged.symlink_to(real)
        return
    present = set(os.listdir(staged))
    for name in os.listdir(real):
        if name in present:
            _link_the_rest(tree, real / name, staged / name, hidden)
        elif not name.startswith(hidden):
            os.symlink(f"{real}/{name}", f"{staged}/{name}")
