"""Where a build runs: on a copy of the project's files, with a pg_config that names private folders."""

import os
import re
import shlex
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path

from pgrig import cache, git, process
from pgrig.errors import PgrigError
from pgrig.extension.builds.compiles import parse_call, serving_objects
from pgrig.extension.builds.prefix import Prefix, lend_prefix, server_headers
from pgrig.extension.builds.stamps import Stamp, stamps
from pgrig.extension.builds.systems import BuildFailed, BuildRequest
from pgrig.extension.builds.toolchain import write_compilers, write_program
from pgrig.extension.builds.tree import OBJECTS, copy_tree, source_files, update_tree
from pgrig.scratch import Scratch, remove_tree

BUILD_TIMEOUT = 3600
TREE_MARK = b"@pgrig-tree@"  # stands, in what a build generated, for the folder that it ran in
# In the tree that tests run in, these stand for the installation's folders, and for the build's own.
STAND_INS = {"bin": ".pgrig-bin", "share": ".pgrig-share", "lib": ".pgrig-lib"}
OUTPUT = ".pgrig-build"
_KEPT_BUILDS = 8
_COMPILED = (".c", ".cc", ".cpp", ".cxx", ".c.in", ".y", ".l")
_PRIVATE = {
    "bindir": "bin",
    "sharedir": "share",
    "pkglibdir": "lib",
    "docdir": "doc",
    "htmldir": "doc",
    "mandir": "man",
}
# The compiler needs the installation's own folders here, so only a step that installs gets private ones.
_PRIVATE_TO_INSTALL = {
    "libdir": "lib",
    **{name: name for name in ("includedir", "pkgincludedir", "localedir", "sysconfdir")},
}
_PG_CONFIG = """#!/bin/sh
[ $# = 0 ] && exec {real}
for flag; do case "$PGRIG_INSTALLING$flag" in
{cases}  *) {real} "$flag" || exit;;
esac; done
"""
_RECORDER = """#!/bin/sh
out=$1; shift
{ env -0; printf '%s\\0' pgrig:arguments "$@" pgrig:end; } >>"$out"
"""
_COLOUR = re.compile(r"\x1b\[[\d;]*[mK]")
_WARNING = re.compile(r".+?:\d+:\d+: warning: ")  # make's own have no column


class BuildPlace:
    """The folders and tools of one build.

    `folder` is empty, and goes with the build. The copy and the `output` are in `home`, which may last.
    """

    def __init__(
        self,
        request: BuildRequest,
        root: Path,
        sources: Mapping[str, Path],
        folder: Path,
        home: Path,
        prefix: Prefix,
    ) -> None:
        self.request, self.installation, self.prefix = request, request.installation, prefix
        self.root, self.sources, self.home = root, sources, home
        self.private, self.tools, self.destdir = folder / "private", folder / "tools", folder / "dest"
        self.output = home / OUTPUT
        self.caches_objects = False
        self.variables: dict[str, str] = {}  # more for each program
        self._top = git.repository(root)
        # A build may take a name from its folder, and a version from git.
        self._copy = home / "tree" / _unless_split((self._top or root).name)
        self.tree = self._copy / _unless_split(str(root.relative_to(self._top or root)))
        self.workdir = os.path.relpath(request.file.path.parent, root)
        self.cwd = self.tree / self.workdir
        self._copied: dict[str, Stamp] = {}
        self._prepare_tools()

    def copy_sources(self) -> None:
        copy_tree(self.sources, self.tree)
        self._finish_copy()

    def update_sources(self, spared: str = "") -> None:
        """Bring a copy that lasts between runs up to date.

        A file of the `spared` name is left to the build.
        """
        within = self.tree.relative_to(self.home / "tree")
        remove_tree(self._copy / ".git")
        named = {str(within / name): path for name, path in self.sources.items()}
        update_tree(named, self.home / "tree", lambda name: os.path.basename(name) == spared)
        self._finish_copy()

    def _finish_copy(self) -> None:
        self._copied = self._stamps()
        if self._top:
            git.lend_history(self._top, self._copy)

    def _stamps(self) -> dict[str, Stamp]:
        return stamps(self.tree, without={".git"})

    def touched(self) -> list[str]:
        """The files that the build wrote in the tree, and the empty folders that it made."""
        found = self._stamps()
        parents = {os.path.dirname(name) for name in found}
        return sorted(
            name for name, it in found.items() if name not in parents and it != self._copied.get(name)
        )

    def portable(self, text: bytes) -> bytes:
        """The text with marks in the place of this build's folders, which are gone when tests run."""
        places = {self.private / name: f"/{stand_in}" for name, stand_in in STAND_INS.items()}
        places |= {self.tools: f"/{STAND_INS['bin']}", self.output: f"/{OUTPUT}", self.tree: ""}
        for folder, within in places.items():
            text = text.replace(os.fsencode(folder), TREE_MARK + within.encode())
        return text

    def portable_word(self, word: str) -> str:
        return os.fsdecode(self.portable(os.fsencode(word)))

    def export_tools(self) -> None:
        """Put pg_config, DESTDIR and the compilers in the environment, for a build that looks there."""
        trees = [str(self.tree), os.path.relpath(self.tree, self.output)]
        self.variables |= write_compilers(
            self.installation, self.tools, trees, self.caches_objects, self.request.flags
        )
        self.variables |= {"PG_CONFIG": f"{self.tools}/pg_config", "DESTDIR": str(self.destdir)}

    def environment(self, *, installing: bool) -> dict[str, str]:
        """The build's environment.

        No server listens in its PGHOST, so a step that runs psql cannot reach one of the user's.
        """
        it = self.installation
        searched: dict[str, list[Path]] = {"PATH": [self.tools, it.bindir]}
        if installing:  # such a step may compile too
            searched |= {"CPATH": [it.includedir_server, it.includedir], "LIBRARY_PATH": [it.libdir]}
        paths = {
            name: os.pathsep.join(filter(None, [*map(str, folders), os.environ.get(name)]))
            for name, folders in searched.items()
        }
        ours = {"PGRIG_INSTALLING": "1" if installing else "", "PGRIG_PG_CONFIG": f"{self.tools}/pg_config"}
        return process.environment({**paths, **ours, "PGHOST": str(self.tools), **self.variables})

    def run(
        self,
        *command: str | Path,
        installing: bool = False,
        errors: list[str] | None = None,
        merged: bool = False,
    ) -> list[str]:
        """Run a program of the build, and return the lines that it prints.

        Its standard error goes to `errors`, and with `merged` all its output does.
        """
        out: list[str] = []
        errors = [] if errors is None else errors
        sinks = (errors.append, None) if merged else (out.append, errors.append)
        env = self.environment(installing=installing)
        try:
            status = process.stream(command, *sinks, timeout=BUILD_TIMEOUT, cwd=self.cwd, env=env)
        except PgrigError as error:
            raise BuildFailed(str(error)) from error
        if status:
            raise self.failure(errors)
        return out

    def failure(self, errors: list[str]) -> BuildFailed:
        lines = [self._shown(line) for line in errors[-25:]]
        headline = f"{self.request.file.system.program} failed for Postgres {self.installation.version}:"
        return BuildFailed("\n  ".join([headline, *lines, *self._left_out(lines)]))

    def warnings_in(self, lines: list[str]) -> list[str]:
        return sorted(set(filter(_WARNING.match, map(self._shown, lines))))

    def recorder(self, name: str) -> list[str]:
        """A command that only notes how it was called, with any further arguments."""
        return [f"{self.tools}/record", f"{self.tools}/{name}"]

    def recorded(self, name: str) -> list[tuple[dict[str, str], list[str]]]:
        """The environment and the arguments of each call of that recorder."""
        if not (record := self.tools / name).exists():
            return []
        return [parse_call(it) for it in os.fsdecode(record.read_bytes()).split("pgrig:end\0")[:-1]]

    def _shown(self, line: str) -> str:
        """A line of the build's output with no colours, and with paths relative to the build file."""
        line = _COLOUR.sub("", line)
        return line.replace(f"{self.cwd}/", "").replace(f"{os.path.relpath(self.cwd, self.output)}/", "")

    def _left_out(self, errors: list[str]) -> list[str]:
        return [
            f"{name} was left out of the build, which sees "
            + (
                "an object only if git tracks it"
                if name.endswith(OBJECTS)
                else "only what git does not ignore"
            )
            for name in sorted(set(re.findall(r"[\w./+-]+\.\w+", " ".join(errors))))
            if os.path.isfile(self.request.file.path.parent / name) and not (self.cwd / name).exists()
            if not name.endswith(OBJECTS) or any("No such file" in it and name in it for it in errors)
        ]

    def _prepare_tools(self) -> None:
        it = self.installation
        self.tools.mkdir()
        self.private.symlink_to(self.prefix.path)  # the cache's own path may have spaces, which make splits
        # A file lands in the private folders whether or not its rule honours DESTDIR, or asks our pg_config.
        for meant, folder in {self.private: "", it.sharedir: "share", it.pkglibdir: "lib"}.items():
            (alias := Path(f"{self.destdir}{meant}")).parent.mkdir(parents=True, exist_ok=True)
            alias.symlink_to(self.private / folder)
        late = _PRIVATE_TO_INSTALL | {"includedir-server": server_headers(it)}
        answers = {f"*--{flag}": self.private / name for flag, name in _PRIVATE.items()}
        answers |= {f"1--{flag}": self.private / name for flag, name in late.items()}
        answers |= {"*--pgxs": it.pgxs, "--libdir": it.libdir, "--includedir": it.includedir}
        answers |= {"--pkgincludedir": it.pkgincludedir}
        cases = "".join(f"  {flag}) echo {shlex.quote(str(path))};;\n" for flag, path in answers.items())
        real = shlex.quote(str(it.bindir / "pg_config"))
        write_program(self.tools / "pg_config", _PG_CONFIG.format(real=real, cases=cases))
        write_program(self.tools / "record", _RECORDER)


@contextmanager
def new_place(request: BuildRequest, root: Path, sources: Mapping[str, Path]) -> Iterator[BuildPlace]:
    """A new copy of the sources, and an object cache if there is something to compile."""
    compiles = any(name.endswith(_COMPILED) for name in sources)
    with ExitStack() as stack:
        scratch = stack.enter_context(Scratch(on_disk=True))
        folder, objects = scratch.path, None
        if compiles and request.keep:
            key = cache.key(cache.root(), request.file.path, request.installation.bindir)
            objects = stack.enter_context(_object_cache(key))
            folder = stack.enter_context(renamed(scratch, key))
        elif compiles:
            (objects := folder / "objects").mkdir()
        prefix = stack.enter_context(lend_prefix(request.installation))
        place = BuildPlace(request, root, sources, folder, folder, prefix)
        if objects:
            stack.enter_context(serving_objects(place.tools, objects))
            place.caches_objects = True
        place.copy_sources()
        yield place


@contextmanager
def lasting_place(request: BuildRequest, key: str | None) -> Iterator[BuildPlace]:
    """A place that lasts between runs, for a tool that builds incrementally.

    Builds with one `key` take turns, and None keeps nothing.
    """
    root = _root_to_copy(request)
    with ExitStack() as stack:
        scratch = stack.enter_context(Scratch(on_disk=True))
        folder = home = scratch.path
        if key:
            home = cache.entry(request.file.system.module, key, process.ignore, _KEPT_BUILDS)
            stack.enter_context(cache.locked(home / "lock"))
            folder = stack.enter_context(renamed(scratch, cache.key(home, request.installation.bindir)))
        prefix = stack.enter_context(lend_prefix(request.installation))
        sources = source_files(root, request.file.path.parent, [])
        yield BuildPlace(request, root, sources, folder, home, prefix)


def _root_to_copy(request: BuildRequest) -> Path:
    """The project, or its repository if the build seems to reach out of the project."""
    file, top = request.file, git.repository(request.root)
    if top in (None, request.root):
        return request.root
    above = (it / file.path.name for it in request.root.parents if it.is_relative_to(top))
    reaches = any(it.is_file() for it in above) or any(
        b"../" in it.read_bytes() for it in file.descriptions()
    )
    return top if reaches else request.root


@contextmanager
def _object_cache(key: str) -> Iterator[Path]:
    """Lock a project's folder of objects. A build that succeeds drops those that it did not use."""
    folder = cache.entry("objects", key, process.ignore)
    with cache.locked(lock := folder / "lock"):
        (objects := folder / "records").mkdir(exist_ok=True)
        lock.touch()
        yield objects
        for record in objects.iterdir():
            if record.stat().st_mtime_ns < lock.stat().st_mtime_ns:
                record.unlink()


@contextmanager
def renamed(scratch: Scratch, key: str) -> Iterator[Path]:
    """The folder under the same name in every run, since objects and compiler arguments hold its path."""
    stable = scratch.path.with_name(f"pgrig-run-{key}")
    try:
        scratch.path.rename(stable)
    except OSError:  # the name is taken, which costs only a compile
        stable = scratch.path
    if stable == scratch.path:
        yield stable
        return
    process.remove_at_exit(stable)
    try:
        yield stable
    finally:
        stable.rename(scratch.path)
        process.release(stable)


def _unless_split(name: str) -> str:
    """A folder's name, or nothing if make would take it apart."""
    return name if re.fullmatch(r"[\w/.+-]+", name) else ""
