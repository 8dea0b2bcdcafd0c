"""What a build leaves: installed files and generated ones, kept for as long as this run needs them."""

import os
import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from pgrig import cache
from pgrig.errors import NoControlFile, PgrigError, locate
from pgrig.extension.builds.place import OUTPUT, STAND_INS, BuildPlace
from pgrig.extension.builds.systems import PGXS
from pgrig.extension.control import Control
from pgrig.extension.model import Extension
from pgrig.files import walk
from pgrig.postgres.cluster import LINKS
from pgrig.project import control_files, is_for_tests

FOLDER_MARK = ".pgrig-folder"  # among generated files, it stands for the empty folder that it is in
_INTERMEDIATE = (".o", ".bc", ".gcda")


@dataclass(frozen=True)
class _File:
    content: bytes
    executable: bool = False


def installed_extension(
    place: BuildPlace, declared: Iterable[str] = (), outputs: Iterable[Path] = ()
) -> Extension:
    """The one that was asked for, else the first that the build `declared`, else the main one installed.

    `outputs` are the files in the build's own folder that tests need.
    """
    file, declared = place.request.file, list(declared)
    files, generated = _products(place, outputs)
    libraries = [Path(target).stem for target in files if target.startswith("lib/")]
    name = place.request.name or (Path(declared[0]).name if declared else _main_extension(place, files))
    is_module = libraries and not declared and name in (None, *libraries)
    is_module = is_module and not control_files(file.path.parent)
    name = name or next(iter(libraries), "NAME")
    if f"share/extension/{name}.control" not in files and not is_module:
        problem = f"make install installs no {name}.control; set EXTENSION = {name}"
        if file.system is not PGXS:
            problem = f"the build installs no {name}.control in $DESTDIR$($PG_CONFIG --sharedir)/extension"
        raise NoControlFile(f"{locate(file.path)}: {problem}")
    for target in [target for target in files if target.endswith(".control")]:
        with suppress(PgrigError):  # a fault in one is reported when it is used
            files |= Control(files).read(files[target], target).included
    sources = {**place.sources, **generated}
    return Extension(name, file.path.parent, files, sources=sources, workdir=place.workdir)


def _main_extension(place: BuildPlace, files: Mapping[str, Path]) -> str | None:
    """The name of the one installed extension.

    Of several, it is the one that is named after the project, or that needs none of the others.
    """
    found = (re.fullmatch(r"share/extension/((?!.*--)[^/]+)\.control", name) for name in files)
    names = [it[1] for it in found if it]
    if len(names) < 2:
        return next(iter(names), None)
    main = [it for it in names if it == place.request.root.name]
    main = main or [it for it in names if set(names).isdisjoint(Extension(it, place.root, files).requires())]
    if len(main) != 1:
        raise PgrigError(
            f"{locate(place.request.file.path)} installs several extensions ({', '.join(names)}); "
            f'choose one in pgrig.toml, for example extension = "{names[0]}"'
        )
    return main[0]


def _products(place: BuildPlace, outputs: Iterable[Path]) -> tuple[dict[str, Path], dict[str, Path]]:
    """The installed files as in Extension.files, and the generated ones as in Extension.sources."""
    by_size: dict[int, list[str]] = {}
    for name, source in place.sources.items():
        by_size.setdefault(source.stat().st_size, []).append(name)
    installed: dict[str, Path] = {}
    made = {f"tree/{name}": file for name, file in _generated(place).items()}
    made |= {f"tree/{OUTPUT}/{it.relative_to(place.output)}": _for_tests(place, it) for it in outputs}
    for name in place.prefix.installed():
        if not (path := place.private / name).is_file():
            continue
        kind, _, rest = name.partition("/")
        if kind == "bin":
            made[f"tree/{STAND_INS[kind]}/{rest}"] = _for_tests(place, path)
        elif kind in LINKS:
            content = path.read_bytes()
            if original := _original(place, path.name, content, by_size.get(len(content), [])):
                installed[name] = original
            else:
                made[f"installed/{name}"] = _File(_relocated(place, name, content))
    generated = {}
    for name, path in _keep(made).items():
        kind, _, rest = name.partition("/")
        if kind == "tree":
            generated[rest] = path
        else:
            installed[rest] = path
    return dict(sorted(installed.items())), generated


def _original(place: BuildPlace, name: str, content: bytes, sources: list[str]) -> Path | None:
    """The working tree's file that an installed one is a copy of, for reports to name."""
    home = place.workdir
    for source in sorted(sources, key=lambda it: (Path(it).name != name, it.count("/"))):
        path = place.sources[source]
        # A test is never taken for a script, as that would keep it from running.
        related = (content or path.name == name) and not is_for_tests(os.path.relpath(source, home))
        if related and path.read_bytes() == content:
            return path
    return None


def _generated(place: BuildPlace) -> dict[str, _File]:
    files: dict[str, _File] = {}
    for name in place.touched():
        path, source = place.tree / name, place.sources.get(name)
        if path.is_dir():  # an empty one, or a link
            within = [it for it in walk(path) if it.is_file()]
            files |= {str(it.relative_to(place.tree)): _for_tests(place, it) for it in within}
            files[f"{name}/{FOLDER_MARK}"] = _File(b"")
        elif path.is_file() and not name.endswith(_INTERMEDIATE):
            file = _for_tests(place, path)
            if not source or file != _File(source.read_bytes(), os.access(source, os.X_OK)):
                files[name] = file
    return files


def _for_tests(place: BuildPlace, path: Path) -> _File:
    content = path.read_bytes()
    content = _relocated(place, path.name, content) if b"\0" in content else place.portable(content)
    return _File(content, os.access(path, os.X_OK))


def _relocated(place: BuildPlace, name: str, content: bytes) -> bytes:
    """A file may name the folder that it was installed in, which goes with this run."""
    if name.endswith((".sql", ".control")):
        content = content.replace(os.fsencode(place.private / "lib"), b"$libdir")
    if name.endswith(".control"):  # these two are not relative to the data directory
        share = re.escape(os.fsencode(place.private / "share"))
        content = re.sub(rb"(directory\W*')%b/?" % share, rb"\1./", content)
        content = re.sub(rb"(?i)(include\w*\W*')%b" % share, rb"\1..", content)
    places = {folder: f"../{link}" for folder, link in LINKS.items()} | {
        "bin": str(place.installation.bindir)
    }
    for folder, final in places.items():
        old, new = os.fsencode(place.private / folder), os.fsencode(final)
        if b"\0" not in content:
            content = content.replace(old, new)
        elif len(new) <= len(old):
            content = content.replace(old, new.ljust(len(old), b"/"))
    return content


def _keep(files: dict[str, _File]) -> dict[str, Path]:
    """Store what a build made in a cache entry that is named by its content, and return the stored paths."""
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
