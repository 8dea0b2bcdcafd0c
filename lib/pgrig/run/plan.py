"""From the user's choices to a list of cases: load, discover, filter."""

import os
from collections import defaultdict
from dataclasses import dataclass, field, replace
from pathlib import Path

from msgspec import structs

from pgrig.cases.base import Case, NotRun, Subject, Unlisted
from pgrig.cases.discover import TEST_FOLDERS, discover
from pgrig.cases.spec.generated import Generated
from pgrig.errors import PgrigError, locate
from pgrig.extension.builder import Builder
from pgrig.project import Project
from pgrig.results import Result, Status
from pgrig.run.extensions import OtherSubject, discover_all, extension_folders
from pgrig.run.options import Selection, Target

NO_DESIGN = "none"


@dataclass(frozen=True)
class Plan:
    subject: Subject
    cases: list[Case]
    left_out: list[Result] = field(default_factory=list)  # reported without being run
    flags: list[str] = field(default_factory=list)  # what a command line needs to find one of its tests again

    @property
    def names(self) -> list[str]:
        return [name for case in self.cases for name in case.members]


def _with_impl_of_design(project: Project, target: Target) -> Target:
    design = project.config.designs.get(target.design or "")
    return (
        replace(target, impl=project.root / design.impl)
        if design and design.impl and not target.impl
        else target
    )


def subject_of(project: Project, target: Target, *, test_functions: bool = False) -> Subject:
    if target.checked and target.external:
        raise PgrigError("--checked runs a Postgres of its own, so it cannot go with --external")
    if target.checked:
        from pgrig.postgres.checked import checked_postgres

        builder = Builder(project, checked_postgres(target.pg))
    elif target.external:
        from pgrig.servers.external import external_installation

        builder = Builder(project, external_installation(target.pg))
    else:
        builder = Builder.on_postgres(project, target.pg)
    builder = replace(builder, test_functions=test_functions and not target.upgrade_from)
    target = _with_impl_of_design(project, target)
    if target.impl and (target.upgrade_from or target.tle):
        raise PgrigError("--impl loads a plain SQL file, so it cannot go with --upgrade-from or --tle")
    if target.tle:
        from pgrig.extension.tle import tle_build

        build = tle_build(builder, target.upgrade_from)
    elif target.impl:
        build = builder.plain(target.impl)
    else:
        build = builder.upgraded(target.upgrade_from) if target.upgrade_from else builder.fresh()
    if target.variant:
        variants = project.config.variants
        if target.variant not in variants:
            raise project.error(f"no variant '{target.variant}'; it has: {', '.join(variants) or 'none'}")
        build = build.with_settings(variants[target.variant])
    return Subject(builder, build, target.impl.resolve() if target.impl else builder.main_file)


def design_of(project: Project, target: Target) -> str:
    """The chosen design, else the one that the implementation's file name implies."""
    designs = project.config.designs
    if target.design:
        if target.design not in (*designs, NO_DESIGN):
            raise project.error(
                f"no design '{target.design}'; choose from: {', '.join([*designs, NO_DESIGN])}"
            )
        return target.design
    if not target.impl or "--" in target.impl.name:
        return next((name for name, design in designs.items() if design.extension), NO_DESIGN)
    prefix = target.impl.stem.partition("-")[0].lower()
    return prefix if prefix in designs else NO_DESIGN


def found_cases(project: Project, target: Target) -> tuple[Subject, list[Case]]:
    """The subject, and the cases of every design."""
    is_extension = not (_with_impl_of_design(project, target).impl or project.supabase_folder)
    folders = extension_folders(project) if is_extension else {}
    subject = _first_subject(project, target, folders)
    if is_extension and not project.config.extension:
        return subject, discover_all(subject, folders)
    return subject, discover(subject, is_extension=is_extension)


def make_plan(project: Project, target: Target, selection: Selection) -> Plan:
    subject, found = found_cases(project, target)
    design = design_of(project, target)
    shared = design == NO_DESIGN or project.config.designs[design].shared
    cases = [
        case
        for case in found
        if case.design == design or (case.design is None and (shared or not case.in_spec_folder))
    ]
    if all(isinstance(case, Unlisted) for case in cases):
        places = ", ".join(f"{name}/" for name in TEST_FOLDERS)
        raise PgrigError(
            f"found no tests in {places}, sql/ with expected/, a Makefile's REGRESS, "
            "or what another build declares; `pgrig init` writes a first one"
        )
    flags = [*target.flags(), *(word for name in selection.include for word in ("--with", name))]
    plan = _without_generators(Plan(subject, _matching(cases, selection.patterns), flags=flags), selection)
    if not plan.cases:
        raise PgrigError(
            "every test that matches comes from a generator that is left out; see --with and --skip"
        )
    return _on_what_ships(_shard(plan, *selection.shard) if selection.shard else plan, target)


def _on_what_ships(plan: Plan, target: Target) -> Plan:
    """Cases are found in the build with test functions. One without them is made only if a case is for it."""
    tested = plan.subject
    if not (tested.extension and tested.extension.rust):
        return plan
    if all(it.needs_test_functions or isinstance(it, NotRun | OtherSubject) for it in plan.cases):
        return plan
    cases = [OtherSubject(it, tested) if it.needs_test_functions else it for it in plan.cases]
    return replace(plan, subject=subject_of(tested.project, target), cases=cases)


def _first_subject(project: Project, target: Target, folders: dict[str, Path]) -> Subject:
    """Where nothing marks one of several extensions as the main one, it is the first by name."""
    nearest = sorted(folders, key=lambda name: (len(folders[name].parts), name))[:2]
    try:
        return subject_of(project, target, test_functions=True)
    except PgrigError:
        if len({len(folders[name].parts) for name in nearest}) == len(nearest):
            raise
    chosen = Project(project.root, structs.replace(project.config, extension=nearest[0]))
    return subject_of(chosen, target, test_functions=True)


def _matching(cases: list[Case], patterns: list[str]) -> list[Case]:
    if not patterns:
        return cases
    chosen: set[str] = set()
    members = {name: path for case in cases for name, path in case.members.items()}
    by_file: defaultdict[str, set[str]] = defaultdict(set)
    for name, path in members.items():
        by_file[str(path or "")].add(name)
    for pattern in patterns:
        named = os.path.realpath(pattern)
        # A whole file's name needs no search: a shell's glob gives as many of those as there are tests.
        hits = by_file.get(named) or {
            name for name, path in members.items() if pattern in name or _lies_at(path, pattern, named)
        }
        if not hits:
            raise PgrigError(f"no test matches '{pattern}'; --list shows their names")
        chosen |= hits
    return [case for case in cases if case.narrow(chosen.__contains__)]


def _lies_at(path: Path | None, pattern: str, named: str) -> bool:
    is_path = "/" in pattern or "." in pattern
    return bool(path and (path.is_relative_to(named) or (is_path and pattern in locate(path))))


def _without_generators(plan: Plan, selection: Selection) -> Plan:
    project = plan.subject.project
    generators = project.config.generators
    for name in (*selection.skip, *selection.include):
        if name not in generators:
            raise project.error(f"no generator '{name}'; it has: {', '.join(generators) or 'none'}")
    cases, left_out = [], []
    for case in plan.cases:
        if not isinstance(case, Generated):
            cases.append(case)
        elif case.output.name in selection.skip:
            left_out.append(Result(case.name, Status.SKIP, reason=f"--no-{case.output.name}"))
        elif case.output.generator.default or case.output.name in selection.include:
            cases.append(case)
    return replace(plan, cases=cases, left_out=left_out)


def _shard(plan: Plan, index: int, count: int) -> Plan:
    """Deal out whole cases, largest first. It depends on names alone, so every machine deals alike."""
    loads = [0] * count
    mine = []
    for case in sorted(plan.cases, key=lambda case: (-len(case.members), case.name)):
        lightest = loads.index(min(loads))
        loads[lightest] += len(case.members)
        if lightest == index - 1:
            mine.append(case)
    chosen = set(mine)
    cases = [case for case in plan.cases if case in chosen]
    return replace(plan, cases=cases, left_out=plan.left_out if index == 1 else [])
