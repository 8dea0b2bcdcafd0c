"""A project's source files, and the copy of them that a build runs in."""

import os
import shutil
from collections.abc import Callable, Mapping
from pathlib import Path

from pgrig import git
from pgrig.extension.builds.stamps import stamps
from pgrig.files import walk

OBJECTS = (".o", ".so", ".bc", ".dylib", ".gcda", ".gcno")
# The programs that read these files refuse a byte order mark or CRLF.
_UNIX_ONLY = ("makefile", ".mk", ".sh", "meson.build", "meson.options", "meson_options.txt")


def source_files(root: Path, home: Path, more: list[Path]) -> dict[str, Path]:
    """A project's files by name, without what git ignores: that may be built for another Postgres."""
    paths = [root / name for name in git.not_ignored(root) or ()]
    if not any(path.is_relative_to(home) for path in paths):
        paths = [*walk(root, follow_links=True), *home.glob(".*")]
    named = {str(path.relative_to(root)): path for path in sorted(paths + more) if path.is_file()}
    named.pop(".git", None)  # as a file, it leads to the user's repository
    named = {name: path for name, path in named.items() if not name.startswith((".venv/", ".nox/"))}
    objects = {name for name in named if name.endswith(OBJECTS)}
    if objects:  # one that is committed with no source is an input
        stems = {Path(name).stem for name in named.keys() - objects}
        objects -= {it for it in git.ask(root, "ls-files", "-z").split("\0") if Path(it).stem not in stems}
    return {name: path for name, path in named.items() if name not in objects}


def copy_tree(sources: Mapping[str, Path], tree: Path) -> None:
    """Copy the sources with their times, so that make remakes just what it would in the working tree."""
    for folder in {os.path.dirname(name) for name in sources}:
        (tree / folder).mkdir(parents=True, exist_ok=True)
    for name, source in sources.items():
        shutil.copyfile(source, copy := f"{tree}/{name}")
        if name.lower().endswith(_UNIX_ONLY):
            save_as_on_unix(Path(copy))
        original = source.stat()
        os.chmod(copy, original.st_mode)
        os.utime(copy, ns=(original.st_atime_ns, original.st_mtime_ns))


def update_tree(sources: Mapping[str, Path], tree: Path, is_spared: Callable[[str], bool]) -> None:
    """Make a kept copy equal to the sources again, but for the names that are spared.

    Build tools go by the times of files. So a copy is written, and thereby made new, exactly when its
    content differs, whatever the time of its source.
    """
    parents = {str(parent) for name in sources for parent in Path(name).parents}
    for name, stamp in reversed(stamps(tree).items()):
        path = tree / name
        if is_spared(name):
            continue
        if stamp and (name not in sources or path.is_symlink()):
            path.unlink()
        elif not stamp and name not in parents and not any(path.iterdir()):
            path.rmdir()
    for name, source in sources.items():
        if not is_spared(name):
            content = source.read_bytes()
            write_if_different(
                tree / name, as_on_unix(content) if name.lower().endswith(_UNIX_ONLY) else content
            )
            if (tree / name).stat().st_mode != (mode := source.stat().st_mode | 0o200):
                (tree / name).chmod(mode)


def write_if_different(path: Path, content: bytes) -> None:
    if not (path.is_file() and path.read_bytes() == content):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)


def has_windows_lines(content: bytes) -> bool:
    """Whether the lines end in CRLF. A carriage return on only some lines is the file's own."""
    return 0 < content.count(b"\r\n") == content.count(b"\n")


def as_on_unix(content: bytes) -> bytes:
    """The content without what an editor or git adds on Windows."""
    plain = content.removeprefix(b"\xef\xbb\xbf")
    return plain.replace(b"\r\n", b"\n") if has_windows_lines(plain) else plain


def save_as_on_unix(copy: Path) -> None:
    if (plain := as_on_unix(content := copy.read_bytes())) != content:
        copy.write_bytes(plain)
