"""A repository with several extensions: each one's tests run against its own Build."""

import os
import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cached_property
from pathlib import Path

import msgspec

from pgrig import git
from pgrig.cases.base import Case, Context, NotRun, Subject
from pgrig.cases.discover import TEST_FOLDERS, discover
from pgrig.config import Config
from pgrig.errors import NoControlFile
from pgrig.extension import find
from pgrig.extension.builder import Builder
from pgrig.extension.builds.makefile import Makefile
from pgrig.extension.builds.systems import PGXS, BuildFile, BuildRequest
from pgrig.extension.model import MAKEFILES, Extension
from pgrig.files import walk
from pgrig.project import CONFIG_NAME, Project, control_files, is_for_tests
from pgrig.results import Result

_TEST_PLACES = (*TEST_FOLDERS, "expected", "test.sql", "tests.sql", ".proverc", CONFIG_NAME)
_NAMES_TESTS = re.compile("REGRESS|ISOLATION|TAP_TESTS|installcheck")


class OtherSubject(Case):
    """A case that runs against another subject than the run's, with a prefix to its names."""

    def __init__(self, case: Case, subject: Subject, prefix: str = "") -> None:
        super().__init__({prefix + name: path for name, path in case.members.items()})
        self.case, self.subject, self.prefix = case, subject, prefix
        self.design, self.in_spec_folder = case.design, case.in_spec_folder
        self.tests_the_subject = False

    def narrow(self, chosen: Callable[[str], bool]) -> bool:
        return super().narrow(chosen) and self.case.narrow(lambda name: chosen(self.prefix + name))

    def prepare(self) -> None:
        self.case.prepare()

    def run(self, context: Context) -> Iterator[Result]:
        for result in self.case.run(replace(context, subject=self.subject)):
            result.name = self.prefix + result.name
            yield result


def extension_folders(project: Project) -> dict[str, Path]:
    """The folder of each extension by its name, nearest first. Empty if pgrig.toml chooses one."""
    if project.config.extension:
        return {}
    folders: dict[str, Path] = {}
    for control in control_files(project.root):
        if project.ships(control):
            folders.setdefault(find.name_of(control), control.parent)
    return folders


def discover_all(subject: Subject, folders: dict[str, Path]) -> list[Case]:
    """The subject's cases, then those of the other folders. Each is found as from its own folder."""
    root, installation = subject.project.root, subject.build.installation
    cases = _own_cases(subject, folders)
    others: dict[Path, list[Case]] = {}
    found = {it for case in cases for it in _runs(case)}
    # The deepest first, so that a test belongs to the folder that is nearest to it.
    for folder, name in sorted(_other_folders(subject, folders).items(), key=lambda it: -len(it[0].parts)):
        if not name and any(home == folder for home, _ in found):  # another Makefile runs this one
            continue
        prefix = f"{os.path.relpath(folder, root)}/"
        kind = Builder if name else _MakefileBuilder
        builder = kind(
            _project_in(folder, name, subject.project),
            installation,
            subject.builder.tree,
            subject.builder.test_functions,
        )
        settings = {**subject.build.settings, **builder.project.config.settings}  # with those of --variant
        try:
            other = Subject(builder, builder.fresh().with_settings(settings), builder.extension.main_file)
        except NoControlFile:
            if name:
                raise
            others[folder] = [NotRun(prefix, "its Makefile installs no extension, and no other one runs it")]
            continue
        new = [case for case in discover(other, is_extension=True) if not found.issuperset(_runs(case))]
        found.update(it for case in new for it in _runs(case))
        others[folder] = [OtherSubject(case, other, prefix) for case in new]
    return cases + [case for folder in sorted(others) for case in others[folder]]


class _MakefileBuilder(Builder):
    """A Builder for a folder with no control file in it, where only make can tell what it holds."""

    @cached_property
    def extension(self) -> Extension:
        makefile = find.pgxs_makefile(self.project.root, self.tree)
        assert makefile
        file = BuildFile(PGXS, makefile)
        return BuildRequest(None, self.tree, file, self.installation, self.project.config, suites=True).run()


def _runs(case: Case) -> set[tuple[Path | None, Path | str]]:
    """What identifies a case's runs: each file with its Makefile's folder.

    Two Makefiles may run one file, each for its own extension.
    """
    case = case.case if isinstance(case, OtherSubject) else case
    return {(case.makefile_folder, path or name) for name, path in case.members.items()}


def _other_folders(subject: Subject, folders: dict[str, Path]) -> dict[Path, str | None]:
    """The other folders with tests.

    One at or above a control file maps to that extension's name, and one with only a PGXS Makefile to None.
    """
    root = subject.project.root
    others: dict[Path, str | None] = {}
    for name, folder in folders.items():
        for above in (folder, *folder.parents):
            if root in above.parents and _has_own_tests(above, root):
                others.setdefault(above, name)
    for path in walk(root):
        is_new = path.name in MAKEFILES and path.parent not in (root, *others)
        if is_new and subject.project.ships(path) and not is_for_tests(str(path.relative_to(root))):
            it = Makefile(path, root)
            is_tested = _NAMES_TESTS.search(it.text) or any((path.parent / f).exists() for f in _TEST_PLACES)
            if it.uses_pgxs and is_tested and not git.ask(root, "check-ignore", path):
                others[path.parent] = None
    others.pop(subject.builder.extension.folder, None)
    return others


def _own_cases(subject: Subject, folders: dict[str, Path]) -> list[Case]:
    """Tests at the root belong to all the extensions that lie equally near it."""
    cases = discover(subject, is_extension=True)
    builder, own = subject.builder, subject.builder.extension
    depth = min((len(it.parts) for it in folders.values()), default=0)
    peers = [name for name, it in folders.items() if len(it.parts) == depth and name != own.name]
    if (
        not peers
        or subject.build.steps != builder.fresh().steps
        or (own.sources and own.folder == builder.tree)
    ):
        return cases
    joint: Subject | None = None
    for number, case in enumerate(cases):
        paths = [path for path in case.members.values() if path]
        if paths and (own.folder == builder.tree or not paths[0].is_relative_to(own.folder)):
            joint = joint or Subject(
                builder, builder.fresh(beside=peers).with_settings(subject.build.settings), subject.impl_path
            )
            cases[number] = OtherSubject(case, joint)
    return cases


def _has_own_tests(folder: Path, root: Path) -> bool:
    makefile = find.pgxs_makefile(folder, root)
    return bool(makefile and makefile.parent == folder) or any((folder / it).exists() for it in _TEST_PLACES)


def _project_in(folder: Path, name: str | None, top: Project) -> Project:
    """The Project in a subfolder.

    With no pgrig.toml of its own, it has what the top one says about the server.
    """
    if (folder / CONFIG_NAME).exists():
        own = Project.at(folder).config
        return Project(folder, msgspec.structs.replace(own, extension=own.extension or name))
    it = top.config
    requires = {
        key: msgspec.structs.replace(wanted, path=str(top.root / wanted.path)) if wanted.path else wanted
        for key, wanted in it.requires.items()
    }
    before = [str(path) for path in top.matching(it.before_install)]
    return Project(
        folder,
        Config(
            **it.recipe,
            extension=name,
            platform=it.platform,
            roles=it.roles,
            before_install=before,
            timeout=it.timeout,
            requires=requires,
        ),
    )
