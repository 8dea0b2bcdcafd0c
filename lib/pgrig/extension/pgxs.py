"""Building a PGXS project with its own Makefile, outside its tree and outside the Postgres installation."""

import re
import shutil
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path

import msgspec

from pgrig import cache, process
from pgrig.errors import InstallError, PgrigError, locate
from pgrig.extension import make, toolchain
from pgrig.extension.make import Make, Manifest
from pgrig.extension.makefile import Makefile
from pgrig.extension.model import Extension
from pgrig.files import write_atomically
from pgrig.postgres.installation import Installation
from pgrig.project import control_files
from pgrig.scratch import Scratch

_COMPILER_VARIABLES = {"CC", "CXX", "COPT", "PROFILE", "CPATH", "LIBRARY_PATH", "PKG_CONFIG_PATH"}
_INCLUDES_C = re.compile(rb'#\s*include\s*["<][^">\n]*\.c[">]')


class _Latest(msgspec.Struct):
    """A recipe's latest build, and the digest of each source that it read."""

    manifest: Manifest
    digests: dict[str, str]
    key: str


def build(
    name: str | None,
    root: Path,
    makefile: Path,
    installation: Installation,
    arguments: list[str],
    *,
    suites: bool,
) -> Extension:
    """The named extension, or else the first in the Makefile's EXTENSION."""
    if not installation.pgxs.is_file():
        raise PgrigError(
            f"{locate(makefile)} needs PGXS, which Postgres {installation.version} lacks here; "
            "install its development package, or set PGRIG_PINNED=1 to use pgrig's own build"
        )
    it = Makefile(makefile, root)
    try:
        folder = _cached(
            _recipe(it, installation, arguments, suites),
            it.sources,
            lambda scratch: Make(scratch, it, installation, arguments),
            suites,
        )
    except PgrigError as error:
        raise InstallError(f"{locate(makefile)}: {error}") from error
    manifest = msgspec.json.decode((folder / "manifest.json").read_bytes(), type=Manifest)
    files = {
        target: it.sources[source] if source else folder / "installed" / target
        for target, source in manifest.installed.items()
    }
    libraries = [Path(target).stem for target in files if target.startswith("lib/")]
    is_module = (
        libraries and not manifest.extensions and name in (None, *libraries) and not control_files(root)
    )
    name = name or Path(next(iter(manifest.extensions or libraries), "NAME")).name
    if f"share/extension/{name}.control" not in files and not is_module:
        raise InstallError(
            f"{locate(makefile)}: make install installs no {name}.control; set EXTENSION = {name}"
        )
    sources = it.sources | {relative: folder / "tree" / relative for relative in manifest.generated}
    workdir = str(makefile.parent.relative_to(it.root))
    return Extension(name, makefile.parent, files, manifest.goldens, sources, workdir, manifest.not_run)


def _recipe(makefile: Makefile, installation: Installation, arguments: list[str], suites: bool) -> str:
    """All that goes into a build but the content of its sources."""
    words = set(re.findall(r"\w+", makefile.text)) - {"PATH", "PWD", "_"} | _COMPILER_VARIABLES
    variables = sorted(
        (variable, value)
        for variable, value in process.environment().items()
        if variable in words or variable.endswith(("FLAGS", "_OPTS")) or variable in ("REGRESS", "ISOLATION")
    )
    ours = [Path(module).read_bytes() for module in (__file__, make.__file__, toolchain.__file__)]
    place = str(makefile.path.relative_to(makefile.root))
    return cache.key(
        installation.identity,
        place,
        list(makefile.sources),
        makefile.history,
        arguments,
        variables,
        suites,
        *ours,
    )


def _cached(recipe: str, sources: Mapping[str, Path], start: Callable[[Path], Make], suites: bool) -> Path:
    """A build is known by the files that make read, so editing a test rebuilds nothing."""
    notes = cache.entry("recipes", recipe, lambda folder: None) / "latest.json"
    with cache.locked(notes.with_name("lock")):
        latest = None
        with suppress(OSError, msgspec.DecodeError):
            latest = msgspec.json.decode(notes.read_bytes(), type=_Latest)
            if found := cache.find("builds", _keyed(recipe, latest.manifest, sources).key):
                return found
        with Scratch(on_disk=True) as scratch:
            run = start(scratch.path)
            # The copies that make sees: the tree may be edited meanwhile.
            seen = {name: run.before / name for name in sources}
            objects = _current_objects(latest, seen) if latest else {}
            manifest = run.run(objects, suites=suites)
            if latest and objects:  # they stand for what was read to compile them
                manifest.read = sorted({*manifest.read, *latest.manifest.read})

            def fill(folder: Path) -> None:
                shutil.copytree(run.kept, folder, dirs_exist_ok=True)
                (folder / "manifest.json").write_bytes(msgspec.json.encode(manifest))

            latest = _keyed(recipe, manifest, seen)
            folder = cache.entry("builds", latest.key, fill)
        write_atomically(notes, msgspec.json.encode(latest))
        return folder


def _keyed(recipe: str, manifest: Manifest, sources: Mapping[str, Path]) -> _Latest:
    digests = {name: cache.digest(sources[name]) for name in sorted(manifest.read)}
    stale = [
        sources[target].stat().st_mtime_ns < sources[prerequisite].stat().st_mtime_ns
        for target, prerequisite in manifest.compared
    ]
    return _Latest(manifest, digests, cache.key(recipe, digests, stale))


def _current_objects(latest: _Latest, sources: Mapping[str, Path]) -> dict[str, Path]:
    """The latest build's objects that need no compiling: only if no edit can have reached a header."""
    changed = {name for name, digest in latest.digests.items() if cache.digest(sources[name]) != digest}
    if (
        not latest.manifest.objects
        or any(not name.endswith((".c", ".sql")) for name in changed)
        or any(name.endswith((".h", ".inc", ".c")) for name in latest.manifest.generated)
        or any(_INCLUDES_C.search(sources[name].read_bytes()) for name in latest.digests)
        or not (folder := cache.find("builds", latest.key))
    ):
        return {}
    unchanged = latest.digests.keys() - changed
    return {
        name: folder / "objects" / name for name in latest.manifest.objects if f"{name[:-2]}.c" in unchanged
    }
