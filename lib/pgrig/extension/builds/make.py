"""One run of a project's make: on a copy of its files, with a pg_config that names private folders."""

import os
import re
import shlex
import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pgrig import git, process
from pgrig.errors import PgrigError
from pgrig.extension.builds.makefile import OBJECTS, Makefile
from pgrig.extension.builds.prefix import Prefix, Stamp, server_headers, stamp, stamps
from pgrig.extension.builds.toolchain import write_program, write_tools
from pgrig.extension.model import Golden, PerlSuite
from pgrig.postgres.installation import Installation

MAKE_TIMEOUT = 3600
TREE_MARK = b"@pgrig-tree@"  # stands, in what make generated, for the folder that it ran in
# In the tree that tests run in, these stand for the installation's folders.
STAND_INS = {"bin": ".pgrig-bin", "share": ".pgrig-share", "lib": ".pgrig-lib"}
_DRIVERS = {"REGRESS": "pg_regress", "ISOLATION": "pg_isolation_regress"}
_PRIVATE = {
    "bindir": "bin",
    "sharedir": "share",
    "pkglibdir": "lib",
    "docdir": "doc",
    "htmldir": "doc",
    "mandir": "man",
}
# The compiler needs the real ones, so these are private only once it is done.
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
# A plain `make` builds the first goal. That is taken too if it is a file or a build, but not a `release`.
_DESCRIBE = """
PGRIG_ASKED = EXTENSION REGRESS ISOLATION TAP_TESTS REGRESS_PREP PROVE_TESTS PROVE_FLAGS
$(foreach it,$(PGRIG_ASKED),$(info pgrig:$(it)=$(strip $($(it)))))
pgrig-build: all $(filter build% compile default extension generate% sql,$(.DEFAULT_GOAL))
pgrig-build: $(if $(findstring .,$(.DEFAULT_GOAL)),$(.DEFAULT_GOAL))
pgrig-record:
\t$(if $(strip $(REGRESS)),$(pg_regress_installcheck) $(REGRESS_OPTS) $(REGRESS))
\t$(if $(strip $(ISOLATION)),$(pg_isolation_regress_installcheck) $(ISOLATION_OPTS) $(ISOLATION))
"""
_IGNORED_ERROR = re.compile(r"\[(?:[^\]]*: )?([^\]]+)\] Error \d+ \(ignored\)")
_WARNING = re.compile(r".+?:\d+:\d+: warning: ")  # make's own have no column
_MAKES_OWN = re.compile(r"_|OLDPWD|SHLVL|MFLAGS|MAKE\w*|GNUMAKEFLAGS")


class Make:
    """Works in the empty `folder`, and installs into `prefix`. `objects` is the object cache, if any."""

    def __init__(
        self,
        folder: Path,
        makefile: Makefile,
        installation: Installation,
        arguments: list[str],
        prefix: Prefix,
        objects: Path | None,
    ) -> None:
        self.makefile, self.installation, self.prefix = makefile, installation, prefix
        self.private, self.tools, self.destdir = folder / "private", folder / "tools", folder / "dest"
        top = git.repository(makefile.root)
        # A Makefile may take a name from its folder, and a version from git.
        self.tree = folder / "tree" / _unless_split((top or makefile.root).name)
        if top:
            git.lend_history(top, self.tree)
            self.tree /= _unless_split(str(makefile.root.relative_to(top)))
        self.cwd = self.tree / makefile.path.parent.relative_to(makefile.root)
        self._prepare_tools()
        self._ours = [
            *(f"PG_CONFIG={self.tools}/pg_config", f"DESTDIR={self.destdir}", "USE_PGXS=1", "with_llvm=no"),
            *write_tools(installation, self.tools, self.tree, objects),
        ]
        self.arguments = [*self._ours, *arguments]
        self.described = ["-f", makefile.path.name, "-f", f"{self.tools}/describe.mk"]
        self._copied = self._copy_sources()
        self.extensions: list[str] = []
        self.goldens: list[Golden] = []
        self.not_run: dict[str, str] = {}
        self.perl: PerlSuite | None = None
        self.warnings: list[str] = []

    def run(self, *, suites: bool) -> None:
        errors: list[str] = []
        try:
            self._make(*self.described, "pgrig-build", f"-j{os.cpu_count() or 1}", errors=errors)
        except PgrigError:  # not every Makefile states all its dependencies
            self._make(*self.described, "pgrig-build", errors=errors)
        warnings = (line.replace(f"{self.cwd}/", "") for line in errors if _WARNING.match(line))
        self.warnings = sorted(set(warnings))
        said = self._make(*self.described, "install", installing=True)
        variables = dict(re.findall(r"(?m)^pgrig:(\w+)=(.*)", said))
        self.extensions = variables.get("EXTENSION", "").split()
        if suites:
            self._record_suites(variables)

    def touched(self) -> list[str]:
        """The files that make wrote in the tree, and the empty folders that it made."""
        found = {name: it for name, it in stamps(self.tree).items() if not name.startswith(".git/")}
        parents = {os.path.dirname(name) for name in found} | {".git"}
        return sorted(
            name for name, it in found.items() if name not in parents and it != self._copied.get(name)
        )

    def portable(self, text: bytes) -> bytes:
        """With marks in the place of this build's folders, for tests that run when those are gone."""
        places = {self.private / name: f"/{stand_in}" for name, stand_in in STAND_INS.items()}
        for folder, within in {**places, self.tools: f"/{STAND_INS['bin']}", self.tree: ""}.items():
            text = text.replace(os.fsencode(folder), TREE_MARK + within.encode())
        return text

    def _prepare_tools(self) -> None:
        it = self.installation
        self.tools.mkdir()
        self.private.symlink_to(self.prefix.path)  # the cache's own path may have spaces, which make splits
        # A rule lands in the private folders whether or not it honours DESTDIR.
        (alias := Path(f"{self.destdir}{self.private}")).parent.mkdir(parents=True)
        alias.symlink_to(self.private)
        late = _PRIVATE_TO_INSTALL | {"includedir-server": server_headers(it)}
        answers = {f"*--{flag}": self.private / name for flag, name in _PRIVATE.items()}
        answers |= {f"1--{flag}": self.private / name for flag, name in late.items()}
        answers |= {"*--pgxs": it.pgxs, "--libdir": it.libdir, "--includedir": it.includedir}
        answers |= {"--pkgincludedir": it.pkgincludedir}
        cases = "".join(f"  {flag}) echo {shlex.quote(str(path))};;\n" for flag, path in answers.items())
        real = shlex.quote(str(it.bindir / "pg_config"))
        write_program(self.tools / "pg_config", _PG_CONFIG.format(real=real, cases=cases))
        write_program(self.tools / "record", _RECORDER)
        (self.tools / "describe.mk").write_text(_DESCRIBE)

    def _copy_sources(self) -> dict[str, Stamp]:
        """They keep their times, so that make remakes a saved product when it would in the working tree."""
        copied = {}
        for folder in {os.path.dirname(name) for name in self.makefile.sources}:
            (self.tree / folder).mkdir(parents=True, exist_ok=True)
        for name, source in self.makefile.sources.items():
            shutil.copyfile(source, copy := f"{self.tree}/{name}")
            if name.lower().endswith(("makefile", ".mk", ".sh")):
                save_as_on_unix(Path(copy))
            original = source.stat()
            os.chmod(copy, original.st_mode)
            os.utime(copy, ns=(original.st_atime_ns, original.st_mtime_ns))
            copied[name] = stamp(os.stat(copy))
        return copied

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
        ours = {"PGRIG_INSTALLING": "1" if installing else "", "PGRIG_PG_CONFIG": f"{self.tools}/pg_config"}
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
            f"{name} was left out of the build, which sees "
            + (
                "an object only if git tracks it"
                if name.endswith(OBJECTS)
                else "only what git does not ignore"
            )
            for name in sorted(set(re.findall(r"[\w./+-]+\.\w+", " ".join(errors))))
            if os.path.isfile(self.makefile.path.parent / name) and not (self.cwd / name).exists()
            if not name.endswith(OBJECTS) or any("No such file" in it and name in it for it in errors)
        ]

    def _record_suites(self, variables: Mapping[str, str]) -> None:
        """Run `make installcheck` with a recorder in the place of each test driver."""
        flags = shlex.split(os.fsdecode(self.portable(os.fsencode(variables.get("PROVE_FLAGS", "")))))
        perl = PerlSuite(variables.get("PROVE_TESTS", "").split() or ["t/*.pl"], flags)
        if variables.get("TAP_TESTS"):
            self.perl = perl
        wanted = [driver for variable, driver in _DRIVERS.items() if variables.get(variable)]
        if not wanted and "regress_installcheck" not in self.makefile.text and not self.makefile.delegates:
            return
        recorders = [
            f"{it}_installcheck={self.tools}/record {self.tools}/{it} "
            "--inputdir=$(srcdir) $(pg_regress_locale_flags) $(EXTRA_REGRESS_OPTS)"
            for it in _DRIVERS.values()
        ]
        words = [
            *recorders,
            f"prove_installcheck=touch {self.tools}/prove",
            "--ignore-errors",
            "--keep-going",
            *(f"--old-file={it}" for it in variables.get("REGRESS_PREP", "").split() if self._prepares(it)),
        ]
        errors: list[str] = []
        try:
            self._make(*words, "installcheck", installing=True, errors=errors)
        except PgrigError as error:
            if not re.search("No rule to make target .installcheck'", str(error)):  # as with NO_INSTALLCHECK
                raise
        if (self.tools / "prove").exists():
            self.perl = perl
        for target in _IGNORED_ERROR.findall("\n".join(errors)):
            reason = "`make installcheck` runs this rule too, and it failed; it gets no server here"
            self.not_run[f"make {target}"] = reason
        calls = {driver: self._calls(driver) for driver in _DRIVERS.values()}
        if missed := [driver for driver in wanted if not calls[driver]]:
            self._make(*self.described, *recorders, "pgrig-record", installing=True)
            calls |= {driver: self._calls(driver) for driver in missed}
        self.goldens = [Golden(driver, call) for driver in calls for call in calls[driver]]

    def _prepares(self, target: str) -> bool:
        """Make what the tests need. Only a rule that failed to reach a server is excused."""
        try:
            self._make(target, installing=True)
        except PgrigError as error:
            if f"{self.tools}/.s.PGSQL" not in str(error):
                raise
            return False
        return True

    def _calls(self, driver: str) -> list[list[str]]:
        """As a shell would take them: the variables that the Makefile exports, then the arguments."""
        if not (record := self.tools / driver).exists():
            return []
        text = os.fsdecode(self.portable(record.read_bytes()))
        environment = self._environment(installing=True).items()
        given = {name: os.fsdecode(self.portable(os.fsencode(value))) for name, value in environment}
        ours = {word.partition("=")[0] for word in self._ours}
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


def _unless_split(name: str) -> str:
    """A folder's name, or nothing if make would take it apart."""
    return name if re.fullmatch(r"[\w/.+-]+", name) else ""


def has_windows_lines(content: bytes) -> bool:
    """A carriage return on only some lines is the file's own."""
    return 0 < content.count(b"\r\n") == content.count(b"\n")


def save_as_on_unix(copy: Path) -> None:
    """Undo what an editor or git does on Windows."""
    content = copy.read_bytes()
    plain = content.removeprefix(b"\xef\xbb\xbf")
    if (plain := plain.replace(b"\r\n", b"\n") if has_windows_lines(plain) else plain) != content:
        copy.write_bytes(plain)
