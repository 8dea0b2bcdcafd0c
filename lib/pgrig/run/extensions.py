"""A repository with several extensions: each one's tests run against its own Build."""

import os
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path

import msgspec

from pgrig.cases.base import Case, Context, Subject
from pgrig.cases.discover import TEST_FOLDERS, discover
from pgrig.config import Config
from pgrig.extension import find
from pgrig.extension.build import Builder
from pgrig.project import CONFIG_NAME, Project, control_files
from pgrig.results import Result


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
    """By name, nearest first. It is empty if pgrig.toml chooses one."""
    config, root = project.config, project.root
    if config.extension:
        return {}
    required = [(root / it.path).resolve() for it in config.requires.values() if it.path]
    folders: dict[str, Path] = {}
    for control in control_files(root):
        is_shipped = find.SIDE_FOLDERS.isdisjoint(control.relative_to(root).parts)
        if is_shipped and not any(map(control.resolve().is_relative_to, required)):
            folders.setdefault(find.name_of(control), control.parent)
    return folders


def discover_all(subject: Subject, folders: dict[str, Path]) -> list[Case]:
    """The subject's cases, then those of the other extensions. Each is found as from its own folder."""
    others = {folder: name for name, folder in reversed(folders.items()) if _has_own_tests(folder, subject)}
    cases = _own_cases(subject, folders)
    for folder, name in sorted(others.items()):
        builder = Builder(
            _project_in(folder, name, subject.project), subject.build.installation, subject.builder.tree
        )
        settings = {**subject.build.settings, **builder.project.config.settings}  # with those of --variant
        other = Subject(builder, builder.fresh().with_settings(settings), builder.extension.main_file)
        prefix = f"{os.path.relpath(folder, subject.project.root)}/"
        found = {path for case in cases for path in case.members.values() if path}
        cases += [
            OtherSubject(case, other, prefix)
            for case in discover(other, is_extension=True)
            if not found.issuperset(case.members.values())  # as when one Makefile runs the others
        ]
    return cases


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


def _has_own_tests(folder: Path, subject: Subject) -> bool:
    if folder in (subject.project.root, subject.builder.extension.folder):
        return False
    names = (*TEST_FOLDERS, "expected", "test.sql", "tests.sql", ".proverc", CONFIG_NAME)
    return bool(find.pgxs_makefile(folder, folder)) or any((folder / name).exists() for name in names)


def _project_in(folder: Path, name: str, top: Project) -> Project:
    """With no pgrig.toml of its own, it has what the top one says about the server."""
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
            name, make=it.make, roles=it.roles, before_install=before, timeout=it.timeout, requires=requires
        ),
    )
