"""What a run of make leaves: installed files and generated ones, kept for as long as this run needs them."""

import os
import re
from dataclasses import dataclass
from pathlib import Path

from pgrig import cache
from pgrig.extension.builds.make import STAND_INS, Make
from pgrig.files import walk
from pgrig.postgres.cluster import LINKS
from pgrig.project import is_for_tests

FOLDER_MARK = ".pgrig-folder"  # among generated files, it stands for the empty folder that it is in
_INTERMEDIATE = (".o", ".bc", ".gcda")


@dataclass(frozen=True)
class _File:
    content: bytes
    executable: bool = False


def products(make: Make) -> tuple[dict[str, Path], dict[str, Path]]:
    """The installed files as in Extension.files, and the generated ones as in Extension.sources."""
    by_size: dict[int, list[str]] = {}
    for name, source in make.makefile.sources.items():
        by_size.setdefault(source.stat().st_size, []).append(name)
    installed: dict[str, Path] = {}
    made = {f"tree/{name}": file for name, file in _generated(make).items()}
    for name in make.prefix.installed():
        if not (path := make.private / name).is_file():
            continue
        kind, _, rest = name.partition("/")
        if kind == "bin":
            made[f"tree/{STAND_INS[kind]}/{rest}"] = _for_tests(make, path)
        elif kind in LINKS:
            content = path.read_bytes()
            if original := _original(make, path.name, content, by_size.get(len(content), [])):
                installed[name] = original
            else:
                made[f"installed/{name}"] = _File(_relocated(make, name, content))
    generated = {}
    for name, path in _keep(made).items():
        kind, _, rest = name.partition("/")
        if kind == "tree":
            generated[rest] = path
        else:
            installed[rest] = path
    return dict(sorted(installed.items())), generated


def _original(make: Make, name: str, content: bytes, sources: list[str]) -> Path | None:
    """The working tree's file that an installed one is a copy of, for reports to name."""
    home = os.path.relpath(make.cwd, make.tree)
    for source in sorted(sources, key=lambda it: (Path(it).name != name, it.count("/"))):
        path = make.makefile.sources[source]
        # A test is never taken for a script, as that would keep it from running.
        related = (content or path.name == name) and not is_for_tests(os.path.relpath(source, home))
        if related and path.read_bytes() == content:
            return path
    return None


def _generated(make: Make) -> dict[str, _File]:
    files: dict[str, _File] = {}
    for name in make.touched():
        path, source = make.tree / name, make.makefile.sources.get(name)
        if path.is_dir():  # an empty one, or a link
            within = [it for it in walk(path) if it.is_file()]
            files |= {str(it.relative_to(make.tree)): _for_tests(make, it) for it in within}
            files[f"{name}/{FOLDER_MARK}"] = _File(b"")
        elif path.is_file() and not name.endswith(_INTERMEDIATE):
            file = _for_tests(make, path)
            if not source or file != _File(source.read_bytes(), os.access(source, os.X_OK)):
                files[name] = file
    return files


def _for_tests(make: Make, path: Path) -> _File:
    content = path.read_bytes()
    content = _relocated(make, path.name, content) if b"\0" in content else make.portable(content)
    return _File(content, os.access(path, os.X_OK))


def _relocated(make: Make, name: str, content: bytes) -> bytes:
    """A file may name the folder that it was installed in, which goes with this run."""
    if name.endswith((".sql", ".control")):
        content = content.replace(os.fsencode(make.private / "lib"), b"$libdir")
    if name.endswith(".control"):  # these two are not relative to the data directory
        share = re.escape(os.fsencode(make.private / "share"))
        content = re.sub(rb"(directory\W*')%b/?" % share, rb"\1./", content)
        content = re.sub(rb"(?i)(include\w*\W*')%b" % share, rb"\1..", content)
    places = {folder: f"../{link}" for folder, link in LINKS.items()} | {"bin": str(make.installation.bindir)}
    for folder, place in places.items():
        old, new = os.fsencode(make.private / folder), os.fsencode(place)
        if b"\0" not in content:
            content = content.replace(old, new)
        elif len(new) <= len(old):
            content = content.replace(old, new.ljust(len(old), b"/"))
    return content


def _keep(files: dict[str, _File]) -> dict[str, Path]:
    """In a cache entry that is named by their content. It only stores them: make has run by now."""
    if not files:
        return {}

    def write(folder: Path) -> None:
        for name, file in files.items():
            (path := folder / name).parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(file.content)
            path.chmod(0o755 if file.executable else 0o644)

    key = cache.key(*(part for name, it in files.items() for part in (name, it.content, it.executable)))
    folder = cache.entry("builds", key, write)
    return {name: folder / name for name in files}
