"""One run of a project's make: on a copy of its files, with a pg_config that names private folders."""

import os
import re
import shlex
import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import msgspec

from pgrig import git, process
from pgrig.errors import PgrigError
from pgrig.extension.makefile import OBJECTS, Makefile
from pgrig.extension.model import Golden
from pgrig.extension.toolchain import local_tools
from pgrig.files import walk
from pgrig.postgres.cluster import LINKS
from pgrig.postgres.installation import Installation

MAKE_TIMEOUT = 3600
TREE_MARK = b"@pgrig-tree@"  # stands, in what make generated, for the folder that it ran in
PROGRAMS_FOLDER = ".pgrig-bin"  # among the generated files: what `make install` puts on PATH
_COMPILED = (".c", ".cc", ".cpp", ".cxx", ".c.in", ".y", ".l")
_DRIVERS = {"REGRESS": "pg_regress", "ISOLATION": "pg_isolation_regress"}
_PRIVATE = {"sharedir": "share", "pkglibdir": "lib", "docdir": "doc", "htmldir": "doc", "mandir": "man"}
# The compiler needs the real ones, so these are private only once it is done.
_PRIVATE_TO_INSTALL = {
    "bindir": "bin",
    "libdir": "lib",
    **{
        name: name for name in ("includedir", "pkgincludedir", "includedir-server", "localedir", "sysconfdir")
    },
}
# A rule may count on these without making them, since every installation has them.
_SUBFOLDERS = ("share/extension", "share/contrib", "share/tsearch_data", "doc/extension")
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
# A plain `make` builds the first goal. That is taken too if it is a file or a build, but not a `release`.
_DESCRIBE = """
$(foreach it,EXTENSION REGRESS ISOLATION TAP_TESTS,$(info pgrig:$(it)=$(strip $($(it)))))
pgrig-build: all $(filter build% compile default extension generate% sql,$(.DEFAULT_GOAL))
pgrig-build: $(if $(findstring .,$(.DEFAULT_GOAL)),$(.DEFAULT_GOAL))
pgrig-record:
\t$(if $(strip $(REGRESS)),$(pg_regress_installcheck) $(REGRESS_OPTS) $(REGRESS))
\t$(if $(strip $(ISOLATION)),$(pg_isolation_regress_installcheck) $(ISOLATION_OPTS) $(ISOLATION))
"""
_RULE = re.compile(r"(?m)^([^\s#%=:]+)::? ([^=\n]+)$")
_IGNORED_ERROR = re.compile(r"\[(?:[^\]]*: )?([^\]]+)\] Error \d+ \(ignored\)")
_MAKES_OWN = re.compile(r"_|OLDPWD|SHLVL|MFLAGS|MAKE\w*|GNUMAKEFLAGS|PATH")


class Manifest(msgspec.Struct):
    extensions: list[str]
    installed: dict[str, str | None] = {}  # each installed file, and the source file that it is a copy of
    generated: list[str] = []
    objects: list[str] = []
    goldens: list[Golden] = []
    not_run: dict[str, str] = {}
    read: list[str] = []  # the sources whose content matters
    compared: list[tuple[str, str]] = []  # sources that make would remake if the other were newer


class Make:
    """Works in `folder`, and leaves what is worth caching in `kept`. `before` has the sources that it saw."""

    def __init__(
        self, folder: Path, makefile: Makefile, installation: Installation, arguments: list[str]
    ) -> None:
        self.makefile, self.installation = makefile, installation
        self.before, self.tree, self.kept = folder / "before", folder / "tree", folder / "kept"
        self.private, self.tools, self.destdir = folder / "private", folder / "tools", folder / "dest"
        self.cwd = self.tree / makefile.path.parent.relative_to(makefile.root)
        self.tools.mkdir()
        compiles = any(name.endswith(_COMPILED) for name in makefile.sources)
        self.arguments = [
            *(f"PG_CONFIG={self.tools}/pg_config", f"DESTDIR={self.destdir}", "USE_PGXS=1", "with_llvm=no"),
            *local_tools(installation, self.tools, compiles=compiles),
            *arguments,
        ]
        self.described = ["-f", makefile.path.name, "-f", f"{self.tools}/describe.mk"]
        for name, source in makefile.sources.items():
            _copy(source, self.before / name)

    def run(self, objects: Mapping[str, Path], *, suites: bool) -> Manifest:
        """`objects` are compiled files that are known to be current."""
        self._prepare_tools()
        self._prepare_tree()
        for name, path in objects.items():
            shutil.copyfile(path, self.tree / name)
        try:
            self._make(*self.described, "pgrig-build", f"-j{os.cpu_count() or 1}")
        except PgrigError:  # not every Makefile states all its dependencies
            self._make(*self.described, "pgrig-build")
        database = self._make(*self.described, "--print-data-base", "install", installing=True)
        variables = dict(re.findall(r"(?m)^pgrig:(\w+)=(.*)", database))
        manifest = Manifest(variables.get("EXTENSION", "").split())
        if suites:
            self._record_suites(variables, manifest)
        self._note_inputs(database, manifest)
        self._keep_installed(manifest)
        self._keep_generated(manifest)
        return manifest

    def _prepare_tools(self) -> None:
        it = self.installation
        headers = f"pkgincludedir/{os.path.relpath(it.includedir_server, it.pkgincludedir)}/extension"
        for name in (*_SUBFOLDERS, headers, *_PRIVATE.values(), *_PRIVATE_TO_INSTALL.values()):
            (self.private / name).mkdir(parents=True, exist_ok=True)
        for control in (self.installation.sharedir / "extension").glob("*.control"):  # Makefiles probe them
            os.utime(shutil.copyfile(control, self.private / "share/extension" / control.name), (0, 0))
        # A rule lands in the private folders whether or not it honours DESTDIR.
        (alias := Path(f"{self.destdir}{self.private}")).parent.mkdir(parents=True)
        alias.symlink_to(self.private)
        answers = {f"*--{flag}": name for flag, name in _PRIVATE.items()}
        answers |= {f"1--{flag}": name for flag, name in _PRIVATE_TO_INSTALL.items()}
        cases = "".join(f"  {pattern}) echo {self.private / name};;\n" for pattern, name in answers.items())
        real = shlex.quote(str(self.installation.bindir / "pg_config"))
        scripts = {
            "pg_config": _PG_CONFIG.format(real=real, cases=cases),
            "record": _RECORDER,
            "describe.mk": _DESCRIBE,
        }
        self.kept.mkdir()
        for name, text in scripts.items():
            (self.tools / name).write_text(text)
            (self.tools / name).chmod(0o755)

    def _prepare_tree(self) -> None:
        if self.makefile.history:
            git.ask(self.before, "clone", "--shared", "--no-checkout", "--", self.makefile.root, self.tree)
            git.ask(self.tree, "read-tree", "HEAD")
        for name in self.makefile.sources:
            _copy(self.before / name, copy := self.tree / name)
            modified = copy.stat().st_mtime_ns
            if name.lower().endswith(("makefile", ".mk", ".sh")):
                save_as_on_unix(copy)
            os.utime(copy, ns=(0, modified))

    def _environment(self, installing: bool) -> dict[str, str]:
        """No server listens in its PGHOST, so a recipe that runs psql cannot reach one of the user's."""
        it = self.installation
        searched: dict[str, list[Path]] = {"PATH": [self.tools, it.bindir]}
        if installing:  # some Makefiles compile only now
            searched |= {"CPATH": [it.includedir_server, it.includedir], "LIBRARY_PATH": [it.libdir]}
        paths = {
            name: os.pathsep.join(filter(None, [*map(str, folders), os.environ.get(name)]))
            for name, folders in searched.items()
        }
        ours = {"PGRIG_INSTALLING": "1" if installing else ""}
        return process.environment({**paths, **ours, "PGHOST": str(self.tools)})

    def _make(self, *words: str, installing: bool = False, errors: list[str] | None = None) -> str:
        out: list[str] = []
        errors = [] if errors is None else errors
        options: dict[str, Any] = {"cwd": self.cwd, "env": self._environment(installing)}
        command = ["make", *self.arguments, *words]
        if process.stream(command, out.append, errors.append, timeout=MAKE_TIMEOUT, **options):
            lines = [line.replace(f"{self.cwd}/", "") for line in errors[-25:]]
            headline = f"make failed for Postgres {self.installation.version}:"
            raise PgrigError("\n  ".join([headline, *lines, *self._left_out(lines)]))
        return "\n".join(out)

    def _left_out(self, errors: list[str]) -> list[str]:
        return [
            f"{name} was left out of the build, which sees only what git does not ignore"
            for name in sorted(set(re.findall(r"[\w./+-]+\.\w+", " ".join(errors))))
            if os.path.isfile(self.makefile.path.parent / name) and not (self.cwd / name).exists()
            if not name.endswith(OBJECTS)
        ]

    def _record_suites(self, variables: Mapping[str, str], manifest: Manifest) -> None:
        """Run `make installcheck` with a recorder in the place of each test driver."""
        perl = {"TAP_TESTS": "pgrig does not run Perl TAP tests"}
        manifest.not_run |= perl if variables.get("TAP_TESTS") else {}
        wanted = [driver for variable, driver in _DRIVERS.items() if variables.get(variable)]
        if not wanted and "regress_installcheck" not in self.makefile.text and not self.makefile.delegates:
            return
        recorders = [
            f"{it}_installcheck={self.tools}/record {self.tools}/{it} "
            "$(pg_regress_locale_flags) $(EXTRA_REGRESS_OPTS)"
            for it in _DRIVERS.values()
        ]
        words = [
            *recorders,
            f"prove_installcheck=touch {self.tools}/prove",
            "--ignore-errors",
            "--keep-going",
        ]
        errors: list[str] = []
        try:
            self._make(*words, "installcheck", installing=True, errors=errors)
        except PgrigError as error:
            if not re.search("No rule to make target .installcheck'", str(error)):  # as with NO_INSTALLCHECK
                raise
        manifest.not_run |= perl if (self.tools / "prove").exists() else {}
        for target in _IGNORED_ERROR.findall("\n".join(errors)):
            reason = "`make installcheck` runs this rule too, and it failed; it gets no server here"
            manifest.not_run[f"make {target}"] = reason
        calls = {driver: self._calls(driver) for driver in _DRIVERS.values()}
        if missed := [driver for driver in wanted if not calls[driver]]:
            self._make(*self.described, *recorders, "pgrig-record", installing=True)
            calls |= {driver: self._calls(driver) for driver in missed}
        manifest.goldens = [Golden(driver, call) for driver in calls for call in calls[driver]]

    def _calls(self, driver: str) -> list[list[str]]:
        """As a shell would take them: the variables that the Makefile exports, then the arguments."""
        if not (record := self.tools / driver).exists():
            return []
        text = os.fsdecode(record.read_bytes()).replace(str(self.tree), TREE_MARK.decode())
        given = self._environment(installing=True)
        ours = {word.partition("=")[0] for word in self.arguments if "=" in word}
        calls = []
        for call in text.split("pgrig:end\0")[:-1]:
            variables, arguments = (part.split("\0")[:-1] for part in call.split("pgrig:arguments\0"))
            exported = [
                f"{name}={value}"
                for name, _, value in (it.partition("=") for it in variables)
                if given.get(name) != value and re.fullmatch(r"\w+(?<!_installcheck)", name)
                if name not in ours and not _MAKES_OWN.fullmatch(name)
            ]
            calls.append(exported + arguments)
        return calls

    def _note_inputs(self, database: str, manifest: Manifest) -> None:
        sources = self.makefile.sources

        def was_read(path: Path) -> bool:  # reading a file moves its access time on from the epoch
            return not path.exists() or path.stat().st_atime > 0

        noatime = not was_read(self.cwd / self.makefile.path.name)
        manifest.read = [name for name in sources if noatime or was_read(self.tree / name)]

        for part in database.split("\n# Make data base"):  # each make prints its own
            cwd = Path(found[1]) if (found := re.search(r"(?m)^CURDIR := (.*)", part)) else self.cwd
            for rule in _RULE.findall(part):
                target, *needs = (os.path.relpath(cwd / word, self.tree) for word in " ".join(rule).split())
                manifest.compared += [(target, it) for it in needs if target in sources and it in sources]

    def _keep_installed(self, manifest: Manifest) -> None:
        originals: dict[bytes, list[str]] = {}
        for name in manifest.read:
            originals.setdefault((self.before / name).read_bytes(), []).append(name)
        for path in (*walk(self.private / "share"), *walk(self.private / "lib")):
            if path.suffix == ".control" and not path.stat().st_mtime:
                continue
            name, content = str(path.relative_to(self.private)), path.read_bytes()
            twins = originals.get(content, [])
            manifest.installed[name] = max(twins, key=lambda it: Path(it).name == path.name, default=None)
            if not twins:
                _copy(path, kept := self.kept / "installed" / name)
                if path.suffix in (".sql", ".control"):
                    content = content.replace(os.fsencode(self.private / "lib"), b"$libdir")
                _rewrite(kept, self._relocated(content))

    def _relocated(self, content: bytes) -> bytes:
        """A file may name the folder that it was installed in, which goes with this run."""
        for name, link in LINKS.items():
            old, new = os.fsencode(self.private / name), os.fsencode(f"../{link}")
            content = content.replace(old, new.ljust(len(old), b"/") if b"\0" in content else new)
        return content

    def _keep_generated(self, manifest: Manifest) -> None:
        made = {str(path.relative_to(self.tree)): path for path in walk(self.tree) if path.is_file()}
        made |= {f"{PROGRAMS_FOLDER}/{path.name}": path for path in walk(self.private / "bin")}
        for name, path in made.items():
            before = self.before / name
            if name.endswith(".o"):
                manifest.objects.append(name)
                _copy(path, self.kept / "objects" / name)
            elif not name.endswith(OBJECTS) and not (
                before.exists() and before.stat().st_mtime_ns == path.stat().st_mtime_ns
            ):
                manifest.generated.append(name)
                _copy(path, kept := self.kept / "tree" / name)
                if b"\0" not in (content := kept.read_bytes()):
                    _rewrite(kept, content.replace(os.fsencode(self.tree), TREE_MARK))


def has_windows_lines(content: bytes) -> bool:
    """A carriage return on only some lines is the file's own."""
    return 0 < content.count(b"\r\n") == content.count(b"\n")


def save_as_on_unix(copy: Path) -> None:
    """Undo what an editor or git does on Windows."""
    content = copy.read_bytes()
    plain = content.removeprefix(b"\xef\xbb\xbf")
    if (plain := plain.replace(b"\r\n", b"\n") if has_windows_lines(plain) else plain) != content:
        _rewrite(copy, plain)


def _rewrite(copy: Path, content: bytes) -> None:
    copy.chmod(copy.stat().st_mode | 0o200)
    copy.write_bytes(content)


def _copy(source: Path, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    shutil.copy2(source, target)
