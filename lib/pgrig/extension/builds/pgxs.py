"""PGXS: the project's own Makefile builds it, installs it, and tells what `make installcheck` would run."""

import re
import shlex
from collections.abc import Mapping
from dataclasses import replace

from pgrig import processors
from pgrig.errors import PgrigError, locate
from pgrig.extension.builds.makefile import Makefile
from pgrig.extension.builds.place import BuildPlace, new_place
from pgrig.extension.builds.products import installed_extension
from pgrig.extension.builds.systems import BuildFailed, BuildRequest
from pgrig.extension.builds.toolchain import write_tools
from pgrig.extension.model import Extension, Golden, PerlSuite

_DRIVERS = {"REGRESS": "pg_regress", "ISOLATION": "pg_isolation_regress"}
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
_MAKES_OWN = re.compile(r"_|OLDPWD|SHLVL|MFLAGS|MAKE\w*|GNUMAKEFLAGS")


def build(request: BuildRequest) -> Extension:
    """The named extension, or else the first in the Makefile's EXTENSION."""
    if not request.installation.pgxs.is_file():
        raise PgrigError(
            f"{locate(request.file.path)} needs PGXS, "
            f"which Postgres {request.installation.version} lacks here; "
            "install its development package, or set PGRIG_PINNED=1 to use pgrig's own build"
        )
    makefile = Makefile(request.file.path, request.root)
    with new_place(request, makefile.root, makefile.sources) as place:
        make = _Make(place, makefile)
        warnings = make.compile()
        variables = make.install()
        if request.suites:
            make.record_suites(variables)
        extension = installed_extension(place, variables.get("EXTENSION", "").split())
    return replace(extension, goldens=make.goldens, not_run=make.not_run, perl=make.perl, warnings=warnings)


class _Make:
    def __init__(self, place: BuildPlace, makefile: Makefile) -> None:
        self.place, self.makefile, self.tools = place, makefile, place.tools
        self._ours = [
            *(f"PG_CONFIG={self.tools}/pg_config", f"DESTDIR={place.destdir}", "USE_PGXS=1", "with_llvm=no"),
            *write_tools(place.installation, self.tools, place.tree, place.caches_objects),
        ]
        flags = place.request.flags
        self.arguments = [*self._ours, *place.request.recipe.make, *([f"PROFILE={flags}"] if flags else [])]
        (self.tools / "describe.mk").write_text(_DESCRIBE)
        self.described = ["-f", makefile.path.name, "-f", f"{self.tools}/describe.mk"]
        self.goldens: list[Golden] = []
        self.not_run: dict[str, str] = {}
        self.perl: PerlSuite | None = None

    def compile(self) -> list[str]:
        """Returns the compiler's warnings."""
        errors: list[str] = []
        try:
            self._make(*self.described, "pgrig-build", f"-j{processors.share()}", errors=errors)
        except BuildFailed:  # not every Makefile states all its dependencies
            self._make(*self.described, "pgrig-build", errors=errors)
        return self.place.warnings_in(errors)

    def install(self) -> dict[str, str]:
        """Returns the variables that name its extensions and suites."""
        said = self._make(*self.described, "install", installing=True)
        return dict(re.findall(r"(?m)^pgrig:(\w+)=(.*)", "\n".join(said)))

    def _make(self, *words: str, installing: bool = False, errors: list[str] | None = None) -> list[str]:
        return self.place.run("make", *self.arguments, *words, installing=installing, errors=errors)

    def record_suites(self, variables: Mapping[str, str]) -> None:
        """Run `make installcheck` with a recorder in the place of each test driver."""
        flags = shlex.split(self.place.portable_word(variables.get("PROVE_FLAGS", "")))
        perl = PerlSuite(variables.get("PROVE_TESTS", "").split() or ["t/*.pl"], flags)
        if variables.get("TAP_TESTS"):
            self.perl = perl
        wanted = [driver for variable, driver in _DRIVERS.items() if variables.get(variable)]
        if not wanted and "regress_installcheck" not in self.makefile.text and not self.makefile.delegates:
            return
        recorders = [
            f"{it}_installcheck={' '.join(self.place.recorder(it))} "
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
        except BuildFailed as error:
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
        except BuildFailed as error:
            if f"{self.tools}/.s.PGSQL" not in str(error):
                raise
            return False
        return True

    def _calls(self, driver: str) -> list[list[str]]:
        """Each recorded call of a driver, as shell words: the variables that make exports, then arguments."""
        given = self.place.environment(installing=True)
        ours = {word.partition("=")[0] for word in self._ours}
        calls = []
        for variables, arguments in self.place.recorded(driver):
            exported = [
                f"{name}={value}"
                for name, value in variables.items()
                if given.get(name) != value and re.fullmatch(r"\w+(?<!_installcheck)", name)
                if name not in ours and not _MAKES_OWN.fullmatch(name)
            ]
            calls.append([self.place.portable_word(word) for word in exported + arguments])
        return calls
