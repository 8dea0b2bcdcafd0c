"""Finding a project's cases."""

import os
import re
from collections import Counter
from collections.abc import Container, Iterable, Iterator
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING

from pgrig.cases.base import Case, Subject, Unlisted
from pgrig.cases.in_step import sync_cases
from pgrig.cases.shell import CommandCase
from pgrig.cases.spec.file import Spec, without_fixtures
from pgrig.cases.spec.generated import Generated, Output
from pgrig.cases.spec.proverc import Proverc
from pgrig.cases.spec.runner import Specs, TestFunctions
from pgrig.config import Suite
from pgrig.errors import locate
from pgrig.extension.builds.systems import CMAKE, MESON
from pgrig.extension.model import Extension
from pgrig.files import walk
from pgrig.postgres import script

if TYPE_CHECKING:
    from pgrig.extension.supabase.contents import SupabaseFolder

SPEC_FOLDER = "spec"
PGTAP_FOLDERS = ("t", "test", "tests", "supabase/tests")
TEST_FOLDERS = (SPEC_FOLDER, *PGTAP_FOLDERS)
_SCRIPT_SUFFIXES = (".sql", ".pg")
_NO_TAP = 'its scripts show no plan; list them in pgrig.toml as a suite of kind "pgtap" or "ignore"'
# Kinds of case that take one file each: a class built from (name, path), imported only when needed.
_FILE_KINDS = {
    "docs": "pgrig.cases.spec.page:Page",
    "isolation": "pgrig.cases.golden.ordered:IsolationSpec",
    "contract": "pgrig.cases.contract:ContractCase",
    "differential": "pgrig.cases.differential:Differential",
}
_KIND_BY_ENDING = {
    ".spec": "isolation",
    ".contract.toml": "contract",
    ".contract.json": "contract",
    ".differential.toml": "differential",
}


def discover(subject: Subject, *, is_extension: bool) -> list[Case]:
    """Every case of every design, in the order of the report."""
    return _Discovery(subject, is_extension).cases()


class _Discovery:
    def __init__(self, subject: Subject, is_extension: bool) -> None:
        self.subject, self.project, self.root = subject, subject.project, subject.project.root
        self.extension = subject.builder.extension if is_extension else None
        self.homes = [self.root]
        if self.extension and self.root in self.extension.folder.parents:
            self.homes.append(self.extension.folder)
        self.taken: set[Path] = set(self.extension.files.values()) if self.extension else {subject.impl_path}
        self.golden_names: Counter[str] = Counter()
        self.provercs: dict[Path, Proverc] = {}

    def cases(self) -> list[Case]:
        config = self.project.config
        self.taken.update(self.project.matching([*config.before_install, *config.setup]))
        ignored = [pattern for suite in config.suites if suite.kind == "ignore" for pattern in suite.files]
        self.taken.update(self.project.matching(ignored))
        goldens = self._goldens()
        if migrations := self.subject.build.migrations:
            self.taken.update(migrations.files.values())
        configured = [case for suite in config.suites for case in self._configured(suite)]
        if self.extension and not self.extension.goldens:
            goldens += self._loose_goldens(self.extension)
        found = [case for home in self.homes for case in self._specs(home / SPEC_FOLDER)]
        for name, generator in config.generators.items():
            output = Output(name, generator, self.project)
            found += [Generated(output, stem) for stem in generator.files]
        found.sort(key=self._order)
        for name, command in config.commands.items():
            configured.append(case := CommandCase(name, command.run))
            case.design = command.design
        pgtap = [] if any(suite.kind == "pgtap" for suite in config.suites) else list(self._pgtap())
        cases = [
            *(sync_cases(self.extension) if self.extension else []),
            *found,
            *self._rust(),
            *goldens,
            *pgtap,
            *configured,
            *self._undeclared(),
        ]
        if twice := [
            name for name, n in Counter(name for case in cases for name in case.members).items() if n > 1
        ]:
            raise self.project.error(f"two tests are named {twice[0]}; rename one")
        return cases

    def _order(self, case: Case) -> tuple[str, str]:
        """A design's files stand among the shared ones, by their own names."""
        return case.name.removeprefix(f"{case.design}/"), case.name

    def _name(self, path: Path) -> str:
        folder = self.root / SPEC_FOLDER
        name = os.path.relpath(path, folder if path.is_relative_to(folder) else self.root)
        twin = path.suffix != ".sql" and path.with_suffix(".sql").exists()
        return name if twin else name.removesuffix(path.suffix)

    def _claim(self, paths: Iterable[Path]) -> list[Path]:
        free = [path for path in paths if path not in self.taken]
        self.taken.update(free)
        return free

    def _file_case(self, kind: str, path: Path) -> Case:
        module, _, name = _FILE_KINDS[kind].partition(":")
        case: Case = getattr(import_module(module), name)(self._name(path), path)
        return case

    def _scripts(
        self, paths: Iterable[Path], cwd: Path, *, foreign: bool, named: Container[Path] = ()
    ) -> list[Spec]:
        options = self._proverc(cwd).psql_options if foreign else ()
        specs = [Spec(self._name(it), it, cwd, foreign, psql_options=options) for it in paths]
        return without_fixtures(specs, named)

    def _proverc(self, folder: Path) -> Proverc:
        if folder not in self.provercs:
            self.provercs[folder] = Proverc.read(folder)
        return self.provercs[folder]

    def _specs(self, folder: Path) -> Iterator[Case]:
        paths = self._claim(walk(folder, follow_links=True, strict=True))
        scripts = [path for path in paths if path.suffix.lower() in _SCRIPT_SUFFIXES]
        cases: list[Case] = [Specs([spec]) for spec in self._scripts(scripts, self.root, foreign=False)]
        for ending, kind in _KIND_BY_ENDING.items():
            cases += [self._file_case(kind, path) for path in paths if path.name.lower().endswith(ending)]
        for case in cases:
            top, nested, _ = case.name.partition("/")
            case.design = top if nested and top in self.project.config.designs else None
            case.in_spec_folder = True
            yield case

    def _configured(self, suite: Suite) -> list[Case]:
        paths = self._claim(self.project.matching(suite.files))
        cases: list[Case]
        if suite.kind == "golden":
            from pgrig.cases.golden.loose import is_in_suite_folder

            if stray := next((path for path in paths if not is_in_suite_folder(path)), None):
                raise self.project.error(
                    f"{locate(stray)} is in a golden suite, so it must be sql/NAME.sql or specs/NAME.spec"
                )
            folders = dict.fromkeys(path.parent for path in paths)
            cases = [self._loose([it for it in paths if it.parent == folder]) for folder in folders]
        elif suite.kind in _FILE_KINDS:
            cases = [self._file_case(suite.kind, path) for path in paths]
        else:
            specs = self._scripts(paths, self.root, foreign=suite.kind == "pgtap")
            cases = [Specs(specs)] if suite.ordered and specs else [Specs([spec]) for spec in specs]
        for case in cases:
            case.design = suite.design
        return cases

    def _rust(self) -> list[Case]:
        if not (self.extension and self.extension.rust):
            return []
        from pgrig.cases.rust import rust_cases

        return rust_cases(self.extension)

    def _goldens(self) -> list[Case]:
        if not self.extension or not (
            self.extension.goldens or self.extension.not_run or self.extension.perl
        ):
            return []
        from pgrig.cases.golden.ordered import makefile_cases
        from pgrig.cases.perl import perl_cases

        cases, places = makefile_cases(self.extension, self.golden_names)
        self.taken.update(path for place in places for path in (place, *walk(place)))
        return cases + (perl_cases(self.extension) if self.extension.perl else [])

    def _loose_goldens(self, extension: Extension) -> Iterator[Case]:
        tops = [home / name for home in self.homes for name in ("test", "tests") if (home / name).is_dir()]
        for folder in (*self.homes, *tops, *sorted(it for top in tops for it in top.iterdir())):
            if os.path.isdir(folder / "expected"):
                from pgrig.cases.golden.loose import loose_scripts, schedules_of

                for scripts in filter(None, map(self._claim, loose_scripts(folder, self.root, extension))):
                    schedules = schedules_of(scripts)
                    suites = [self._loose(scripts, it) for it in schedules] or [self._loose(scripts)]
                    yield from suites
                    listed = {path for suite in suites for path in suite.members.values()}
                    for path in (it for it in scripts if it not in listed):
                        yield Unlisted(os.path.relpath(path, self.root), "no schedule lists it")

    def _undeclared(self) -> Iterator[Case]:
        """CMake and Meson projects often declare a suite only if they find what it needs."""
        sources = self.extension.sources if self.extension else {}
        folders = {
            found[1]
            for name, path in sources.items()
            if (found := re.fullmatch(r"(.*/|)sql/([^/]+)\.sql", name)) and path not in self.taken
            if f"{found[1]}expected/{found[2]}.out" in sources and self.project.root in path.parents
        }
        # Finding the build file walks the tree again, so most runs never ask.
        if folders and (file := self.subject.builder.build_file) and file.system in (CMAKE, MESON):
            for folder in sorted(folders):
                yield Unlisted(f"{folder}sql/", f"{file.system.title} declares no test of these files here")

    def _loose(self, scripts: list[Path], schedule: Path | None = None) -> Case:
        from pgrig.cases.golden.loose import LooseSuite

        suite = LooseSuite(scripts, self.root, self.golden_names, schedule)
        self.taken.update(it for path in scripts for it in script.sources(path, suite.home))
        return suite

    def _supabase(self, folder: "SupabaseFolder") -> Iterator[Case]:
        from pgrig.cases.supabase import in_supabase_order

        for path, reason in folder.skipped.items():
            yield Unlisted(os.path.relpath(path, self.root), f"not applied: {reason}")
        found = walk(tests := folder.path / "tests", follow_links=True, strict=True)
        scripts = self._claim(it for it in found if it.suffix.lower() in _SCRIPT_SUFFIXES)
        yield from in_supabase_order(self._scripts(scripts, tests, foreign=True))

    def _pgtap(self) -> Iterator[Case]:
        if self.subject.build.migrations and (supabase := self.subject.builder.supabase):
            yield from self._supabase(supabase)
        for home in self.homes:
            rc = self._proverc(home)
            paths = [path for path in rc.paths if not path.is_dir()]
            named = set(paths)
            paths += [path for name in ("test.sql", "tests.sql") if os.path.lexists(path := home / name)]
            for folder in (*(home / name for name in PGTAP_FOLDERS), *rc.paths):
                paths += walk(folder, follow_links=True, strict=True)
            suffixes = (*_SCRIPT_SUFFIXES, *rc.suffixes)
            scripts = [it for it in dict.fromkeys(paths) if it in named or it.name.lower().endswith(suffixes)]
            specs = self._scripts(self._claim(scripts), home, foreign=True, named=named)
            folders = {spec.path.parent for spec in specs if spec.looks_like_a_test or spec.path in named}
            folders |= {home / "t", *rc.paths}
            for spec in specs:
                if spec.path.parent in folders or (
                    rc.recurse and any(map(spec.path.is_relative_to, rc.paths or [home / "t"]))
                ):
                    yield Specs([spec])
                    folders.add(spec.path.parent)
            for folder in sorted({spec.path.parent for spec in specs} - folders):
                yield Unlisted(f"{os.path.relpath(folder, self.root)}/", _NO_TAP)
            if rc.runtests:
                name = os.path.relpath(home / "runtests", self.root)
                yield TestFunctions(
                    Spec(name, home / ".proverc", home, True, psql_options=rc.psql_options), *rc.runtests
                )
