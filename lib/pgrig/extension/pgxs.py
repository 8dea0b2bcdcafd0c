"""Building a PGXS project with its own Makefile, outside its tree and outside the Postgres installation."""

import os
import re
import shlex
import shutil
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path

import msgspec

from pgrig import cache, process
from pgrig.errors import InstallError, PgrigError, locate
from pgrig.extension.model import MAKEFILES, Extension, Golden
from pgrig.files import walk, write_atomically
from pgrig.postgres.installation import Installation
from pgrig.scratch import Scratch

MAKE_TIMEOUT = 3600
_OBJECTS = (".o", ".so", ".bc", ".dylib", ".a", ".gcda", ".gcno")
_COMPILER_VARIABLES = {"CC", "CXX", "COPT", "PROFILE", "CPATH", "LIBRARY_PATH", "PKG_CONFIG_PATH"}
_PROGRAMS = {"REGRESS": "pg_regress", "ISOLATION": "pg_isolation_regress"}
_RECORDER = '#!/bin/sh\nout=$1; shift; printf "%s\\0" "$@" >>"$out"; printf "\\n" >>"$out"\n'
# The pinned builds were configured with a newer compiler and an older C library than many machines have.
_COMPILER = """#!/bin/sh
for word; do shift; [ "$word" = -Wmissing-variable-declarations ] || set -- "$@" "$word"; done
exec ${PGRIG_CC:-cc} -idirafter "${0%/*}" "$@"
"""
_DESCRIBE = """
pgrig-describe:
\t@echo 'pgrig: $(foreach name,REGRESS ISOLATION TAP_TESTS,$(if $(strip $($(name))),$(name)))'
pgrig-record:
\t$(if $(strip $(REGRESS)),$(pg_regress_installcheck) $(REGRESS_OPTS) $(REGRESS))
\t$(if $(strip $(ISOLATION)),$(pg_isolation_regress_installcheck) $(ISOLATION_OPTS) $(ISOLATION))
"""


class _Manifest(msgspec.Struct):
    installed: dict[str, str | None]  # each installed file, and the source file that it is a copy of
    generated: list[str]
    goldens: list[Golden]
    not_run: dict[str, str]


def build(
    name: str, root: Path, makefile: Path, installation: Installation, arguments: list[str], *, suites: bool
) -> Extension:
    if not installation.pgxs.is_file():
        raise PgrigError(
            f"{locate(makefile)} needs PGXS, which Postgres {installation.version} lacks here; "
            "install its development package, or set PGRIG_PINNED=1 to use pgrig's own build"
        )
    sources = _sources(root, makefile)
    workdir = str(makefile.parent.relative_to(root))
    words = set(re.findall(r"\w+", makefile.read_text(errors="replace"))) - {"PATH", "PWD", "_"}
    variables = sorted(
        (variable, value)
        for variable, value in process.environment().items()
        if variable in words or variable in _COMPILER_VARIABLES or variable.endswith("FLAGS")
    )
    recipe = cache.key(
        installation.identity,
        workdir,
        list(sources),
        arguments,
        variables,
        suites,
        Path(__file__).read_bytes(),
    )
    try:
        folder = _cached(
            recipe, sources, lambda out: _Make(out, sources, workdir, installation, arguments).run(suites)
        )
    except PgrigError as error:
        raise InstallError(f"{locate(makefile)}: {error}") from error
    manifest = msgspec.json.decode((folder / "manifest.json").read_bytes(), type=_Manifest)
    files = {
        target: sources[source] if source else folder / "installed" / target
        for target, source in manifest.installed.items()
    }
    if f"share/extension/{name}.control" not in files:
        raise InstallError(
            f"{locate(makefile)}: make install installs no {name}.control; set EXTENSION = {name}"
        )
    generated = {relative: folder / "tree" / relative for relative in manifest.generated}
    return Extension(
        name, makefile.parent, files, manifest.goldens, sources | generated, workdir, manifest.not_run
    )


def _cached(recipe: str, sources: dict[str, Path], make: Callable[[Path], list[str]]) -> Path:
    """A build is known by the content of the files that make read, so editing a test rebuilds nothing."""

    def key_of(read: Iterable[str]) -> str:
        return cache.key(recipe, *(part for name in read for part in (name, sources[name].read_bytes())))

    notes = cache.entry("recipes", recipe, lambda folder: None) / "read.json"
    with cache.locked(notes.with_name("lock")):
        with suppress(OSError):
            if found := cache.find("builds", key_of(msgspec.json.decode(notes.read_bytes()))):
                return found
        with Scratch(on_disk=True) as scratch:
            read = make(scratch.path)
            # Keyed by the copies that make saw: the tree may have been edited meanwhile.
            sources = {name: scratch.path / "before" / name for name in read}
            folder = cache.entry(
                "builds",
                key_of(read),
                lambda out: shutil.copytree(scratch.path / "kept", out, dirs_exist_ok=True),
            )
        write_atomically(notes, msgspec.json.encode(read))
        return folder


def _sources(root: Path, makefile: Path) -> dict[str, Path]:
    """The project's files, without what git ignores: that may have been built for another Postgres."""
    paths: list[Path] = []
    with suppress(PgrigError):
        listing = ["git", "ls-files", "-z", "--cached", "--others", "--exclude-standard"]
        for path in (root / name for name in process.output(listing, cwd=root).split("\0") if name):
            paths += walk(path, follow_links=True) if path.is_dir() else [path]
    if makefile not in paths:
        paths = list(walk(root, follow_links=True))
    named = {str(path.relative_to(root)): path for path in sorted(paths) if path.is_file()}
    return {
        name: path
        for name, path in named.items()
        if not name.endswith(_OBJECTS) and not name.startswith((".venv/", ".nox/"))
    }


class _Make:
    """One run of make on a copy of the sources, with a pg_config that names private folders."""

    def __init__(
        self,
        folder: Path,
        sources: dict[str, Path],
        workdir: str,
        installation: Installation,
        arguments: list[str],
    ) -> None:
        self.folder, self.sources, self.installation = folder, sources, installation
        self.tree, self.private, self.tools = folder / "tree", folder / "private", folder / "tools"
        self.cwd = self.tree / workdir
        self.arguments = [*self._toolchain(), *arguments]

    def run(self, suites: bool) -> list[str]:
        """Leave what is worth caching in `kept`, and return the names of the sources that were read."""
        self._prepare()
        try:
            self._make("all", f"-j{os.cpu_count() or 1}")
        except PgrigError:  # not every Makefile states all its dependencies
            self._make("all")
        self._make("install")
        goldens, not_run = self._suites() if suites else ([], {})
        # Reading a file moves its access time on from the epoch, except on a file system mounted noatime.
        read = [
            name for name in self.sources if not (path := self.tree / name).exists() or path.stat().st_atime
        ]
        read = read or list(self.sources)
        self._keep(goldens, not_run, read)
        return read

    def _prepare(self) -> None:
        for name, source in self.sources.items():
            _copy(source, self.folder / "before" / name)
            _copy(self.folder / "before" / name, copy := self.tree / name)
            os.utime(copy, ns=(0, copy.stat().st_mtime_ns))
        for folder in (self.private / "share" / "extension", self.private / "lib", self.tools):
            folder.mkdir(parents=True)
        for control in (self.installation.sharedir / "extension").glob(
            "*.control"
        ):  # Makefiles probe for these
            os.utime(shutil.copy(control, self.private / "share" / "extension"), (0, 0))
        # A rule lands in the private folders whether or not it honours DESTDIR.
        (alias := Path(f"{self.folder}/dest{self.private}")).parent.mkdir(parents=True)
        alias.symlink_to(self.private)
        private = {"--sharedir": "share", "--pkglibdir": "lib", "--docdir": "doc", "--mandir": "man"}
        cases = "".join(f"  {flag}) echo {self.private / name};;\n" for flag, name in private.items())
        real = shlex.quote(str(self.installation.bindir / "pg_config"))
        scripts = {
            "pg_config": f'#!/bin/sh\ncase "$*" in\n{cases}  *) exec {real} "$@";;\nesac\n',
            "record": _RECORDER,
            "describe.mk": _DESCRIBE,
            "pgrig-cc": _COMPILER,
            "xlocale.h": "#include <locale.h>\n",
        }
        for name, text in scripts.items():
            (self.tools / name).write_text(text)
            (self.tools / name).chmod(0o755)

    def _toolchain(self) -> list[str]:
        """conda-forge's builds name the tools of the machine that made them."""
        if shutil.which(self.installation.compiler.split()[0]):
            return ["with_llvm=no"]
        tools = ["CXX=c++", "AR=ar", "AWK=awk", "FLEX=flex", "BISON=bison", "PERL=perl", "MKDIR_P=mkdir -p"]
        return ["with_llvm=no", f"CC={self.tools}/pgrig-cc", *tools]

    def _make(self, *words: str) -> str:
        path = os.pathsep.join([str(self.tools), str(self.installation.bindir), os.environ.get("PATH", "")])
        # No server listens in PGHOST, so a recipe that runs psql cannot reach one of the user's.
        env = process.environment(
            {"PATH": path, "PGHOST": str(self.tools), "PGRIG_CC": os.environ.get("CC", "")}
        )
        fixed = [f"PG_CONFIG={self.tools}/pg_config", f"DESTDIR={self.folder}/dest", "USE_PGXS=1"]
        command = ["make", *fixed, *self.arguments, *words]
        failure = f"make failed for Postgres {self.installation.version}:"
        return process.output(command, cwd=self.cwd, env=env, timeout=MAKE_TIMEOUT, failure=failure)

    def _suites(self) -> tuple[list[Golden], dict[str, str]]:
        """Run `make installcheck` with a recorder in the place of each test driver."""
        makefile = next(name for name in MAKEFILES if (self.cwd / name).exists())
        both = ["-f", makefile, "-f", f"{self.tools}/describe.mk"]
        defined = self._make(*both, "pgrig-describe").rpartition("pgrig:")[2].split()
        not_run = {"TAP_TESTS": "pgrig does not run Perl TAP tests"} if "TAP_TESTS" in defined else {}
        programs = [program for variable, program in _PROGRAMS.items() if variable in defined]
        recorders = [
            f"{name}_installcheck={self.tools}/record {self.tools}/{name}" for name in _PROGRAMS.values()
        ]
        if programs:
            with suppress(PgrigError):  # its other prerequisites may want a server
                self._make(*recorders, "prove_installcheck=true", "installcheck")
        if not all((self.tools / program).exists() for program in programs):
            for program in programs:
                (self.tools / program).unlink(missing_ok=True)
            self._make(*both, *recorders, "pgrig-record")
        calls = [
            (name, call) for name in programs for call in (self.tools / name).read_text().split("\0\n")[:-1]
        ]
        relative = f"{self.cwd}/", str(self.cwd)
        return [
            Golden(name, call.replace(relative[0], "").replace(relative[1], ".").split("\0"))
            for name, call in calls
        ], not_run

    def _keep(self, goldens: list[Golden], not_run: dict[str, str], read: list[str]) -> None:
        kept = self.folder / "kept"
        originals: dict[bytes, list[str]] = {}
        for name in read:
            originals.setdefault((self.folder / "before" / name).read_bytes(), []).append(name)
        installed: dict[str, str | None] = {}
        for path in (*walk(self.private / "share"), *walk(self.private / "lib")):
            if path.suffix != ".control" or path.stat().st_mtime:
                name = str(path.relative_to(self.private))
                twins = originals.get(path.read_bytes(), [])
                installed[name] = max(twins, key=lambda twin: Path(twin).name == path.name, default=None)
                if not twins:
                    _copy(path, kept / "installed" / name)
        generated = []
        for path in walk(self.tree):
            name = str(path.relative_to(self.tree))
            before = self.folder / "before" / name
            fresh = not before.exists() or before.stat().st_mtime_ns != path.stat().st_mtime_ns
            if fresh and path.is_file() and not name.endswith(_OBJECTS):
                generated.append(name)
                _copy(path, kept / "tree" / name)
        kept.mkdir(exist_ok=True)
        (kept / "manifest.json").write_bytes(
            msgspec.json.encode(_Manifest(installed, generated, goldens, not_run))
        )


def _copy(source: Path, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    shutil.copy2(source, target)
