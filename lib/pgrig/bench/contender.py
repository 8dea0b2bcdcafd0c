"""What to benchmark: the working tree, another implementation, or a git revision."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from msgspec import structs

from pgrig import git
from pgrig.bench.folder import BenchFolder
from pgrig.errors import PgrigError
from pgrig.extension.build import Build
from pgrig.project import CONFIG_NAME, Project
from pgrig.run.options import Target
from pgrig.run.plan import NO_DESIGN, design_of, subject_of
from pgrig.scratch import Scratch

# The default client may use every table, as far as row-level security lets it.
CLIENT_ROLE = "pgrig_client"
_CLIENT_OPTIONS = "in role pg_read_all_data, pg_write_all_data"


@dataclass(frozen=True)
class Contender:
    label: str
    design: str
    build: Build


def known_designs(project: Project, suite: BenchFolder) -> list[str]:
    return [*sorted({*project.config.designs, *suite.designs}), NO_DESIGN]


def contender(project: Project, suite: BenchFolder, target: Target) -> Contender:
    design = target.design or design_of(project, target)
    if design not in (known := known_designs(project, suite)):
        raise PgrigError(f"there is no design '{design}'; choose from: {', '.join(known)}")
    build = subject_of(project, replace(target, design=design)).build
    roles = {**build.roles, **({} if suite.config.role else {CLIENT_ROLE: _CLIENT_OPTIONS})}
    return Contender(
        f"design {design}", design, replace(build, roles=roles).with_settings(suite.config.settings)
    )


@contextmanager
def rival(
    project: Project, suite: BenchFolder, target: Target, design: str, reference: str
) -> Iterator[Contender]:
    """The build to compare with.

    `reference` is a SQL file, a design or a git revision. Each runs today's benchmark files.
    """
    if (path := Path(reference)).is_file():
        implied = design_of(project, Target(impl=path))
        # A changed copy of the extension's script serves whichever of its designs is being measured.
        same = implied == NO_DESIGN or (_is_extension(project, implied) and _is_extension(project, design))
        found = contender(project, suite, replace(target, impl=path, design=design if same else implied))
        yield replace(found, label=reference)
    elif reference in known_designs(project, suite):
        yield contender(project, suite, replace(target, impl=None, design=reference))
    else:
        with Scratch(on_disk=True) as scratch:
            root = _check_out(project.root, reference, scratch.path)
            then = _project_at(root, project)
            impl = target.impl and target.impl.resolve()
            if impl and not impl.is_relative_to(project.root.resolve()):
                raise PgrigError(f"{impl} is outside the repository, so {reference} has no version of it")
            old_impl = impl and root / impl.relative_to(project.root.resolve())
            yield replace(
                contender(then, suite, replace(target, impl=old_impl, design=design)), label=reference
            )


def _project_at(root: Path, today: Project) -> Project:
    """A revision under its own configuration, or else today's. Files that it lacks are today's."""
    configured = Project.at(root) if (root / CONFIG_NAME).exists() else today
    config = configured.config

    def placed(name: str) -> str:
        return str(root / name if (root / name).exists() else today.root / Path(name).expanduser())

    def scripts(patterns: list[str]) -> list[str]:
        found: list[str] = []
        for pattern in patterns:
            try:
                paths, home = configured.matching([pattern]), configured.root
            except PgrigError:  # the revision names a file that git does not track
                paths, home = today.matching([pattern]), today.root
            found += [placed(str(it.relative_to(home) if it.is_relative_to(home) else it)) for it in paths]
        return found

    requires = {
        name: structs.replace(it, path=placed(it.path)) if it.path else it
        for name, it in config.requires.items()
    }
    config = structs.replace(
        config,
        before_install=scripts(config.before_install),
        setup=scripts(config.setup),
        requires=requires,
        designs=today.config.designs | config.designs,
    )
    return Project(root, config)


def _is_extension(project: Project, design: str) -> bool:
    return not ((declared := project.config.designs.get(design)) and declared.impl)


def _check_out(root: Path, revision: str, into: Path) -> Path:
    commit = git.commit(root, revision, f"--against: '{revision}' is no file, no design and no git revision")
    top = (git.top(root) or root).resolve()
    return git.check_out(top, commit, into / "tree") / root.resolve().relative_to(top)


def revision(root: Path) -> str | None:
    """The commit, with a mark if more than benchmark results has changed since."""
    changed = git.ask(root, "status", "--porcelain", "-uno", ".", ":!bench/baselines")
    commit = git.ask(root, "rev-parse", "--short", "HEAD")
    if not commit:
        return None
    return f"{commit}+" if changed else commit
