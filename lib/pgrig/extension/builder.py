"""Making the usual Builds of a project: fresh, upgraded, a plain file, or Supabase's migrations."""

import os
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from pgrig import cache
from pgrig.config import Requirement
from pgrig.errors import InstallError, PgrigError
from pgrig.extension import find
from pgrig.extension.build import UNSTAGED, Build, Migrations, PlatformStep, Step
from pgrig.extension.builds.systems import BuildFile
from pgrig.extension.model import Extension
from pgrig.extension.releases import Releases, files_for
from pgrig.extension.supabase import platform
from pgrig.postgres.database import identifier, literal
from pgrig.postgres.installation import Installation, locate_postgres
from pgrig.project import Project

if TYPE_CHECKING:
    from pgrig.extension.supabase.contents import SupabaseFolder

_STANDARD_BODY = re.compile(
    r"^(?:return (.*?);$|begin atomic\s+select (.*?);\s+end;$)", re.MULTILINE | re.DOTALL
)
_CALLS_TAP = re.compile(r"\btap\.\w+\s*\(", re.IGNORECASE)
BRINGS_TAP = re.compile(r'\bschema\s+(?:if\s+not\s+exists\s+)?"?tap\b', re.IGNORECASE)


def tap_step(installation: Installation) -> Step:
    """pgrig's own assertions, in schema `tap`. Postgres 13 takes a function's body only as a string."""
    path = Path(__file__).parents[1] / "cases" / "spec" / "tap.sql"
    if installation.major < 14:
        text = _STANDARD_BODY.sub(lambda it: f"as $tap$select {it[1] or it[2]}$tap$;", path.read_text())
        path = cache.entry("tap", cache.key(text), lambda it: (it / "tap.sql").write_text(text)) / "tap.sql"
    return Step(path, cacheable=True)


def _supabase_folder(project: Project) -> "SupabaseFolder | None":
    if not project.supabase_folder:
        return None
    from pgrig.extension.supabase.contents import SupabaseFolder

    return SupabaseFolder(project.supabase_folder)


@dataclass(frozen=True)
class Builder:
    """Makes the Builds of one project for one Postgres installation."""

    project: Project
    installation: Installation
    repository: Path | None = None  # if the project is one folder of a larger one
    test_functions: bool = False  # have the build compile in the tests that run inside the server
    _built: list[Extension] = field(default_factory=list, init=False, repr=False, compare=False)

    @classmethod
    def on_postgres(cls, project: Project, major: int | None) -> "Builder":
        """A Builder for this major.

        If the user chooses none, a Supabase project gets the one in its config.toml.
        """
        if not (major or os.environ.get("PGBIN")) and (folder := _supabase_folder(project)):
            major = folder.major
        return cls(project, locate_postgres(major))

    @cached_property
    def supabase(self) -> "SupabaseFolder | None":
        """The project's Supabase folder, if its migrations are under test."""
        return _supabase_folder(self.project)

    @property
    def main_file(self) -> Path:
        return self.supabase.path / "migrations" if self.supabase else self.extension.main_file

    @property
    def tree(self) -> Path:
        return self.repository or self.project.root

    @property
    def extension(self) -> Extension:
        """The extension, built once.

        cached_property has one lock for all instances in Python 3.11, so the majors would build in turn.
        """
        if not self._built:
            self.project.require_extension()
            arguments = self.tree, self.installation, self.project.config.extension, self.project.config
            self._built.append(find.find_extension(*arguments, test_functions=self.test_functions))
        return self._built[0]

    @cached_property
    def build_file(self) -> BuildFile | None:
        return find.find_build_file(self.project)

    @cached_property
    def releases(self) -> Releases:
        return Releases(self.project, self.extension.name, self.installation)

    def sibling(self, name: str) -> Extension | None:
        """Another extension of the same repository."""
        if name not in self._siblings:
            is_here = find.has_control(self.tree, name)
            arguments = self.tree, self.installation, name, self.project.config
            self._siblings[name] = find.find_extension(*arguments, suites=False) if is_here else None
        return self._siblings[name]

    @cached_property
    def _siblings(self) -> dict[str, Extension | None]:
        return {}

    @cached_property
    def required(self) -> dict[str, Extension]:
        wanted = self.project.config.requires.items()
        return {name: self._required(name, it) for name, it in wanted}

    def _required(self, name: str, wanted: Requirement) -> Extension:
        """dbdev installs an extension under its publisher's name and its own, as OWNER-NAME or OWNER@NAME."""
        try:
            return find.required_extension(self.project, name, wanted, self.installation)
        except PgrigError as error:
            try:
                own = re.split("[-@]", name, maxsplit=1)[1]
                found = find.required_extension(self.project, own, wanted, self.installation)
            except (IndexError, PgrigError):
                raise error from None
        return platform.as_dbdev_installs(found, name)

    def bare(self, *, staged: bool = True) -> Build:
        """The roles and settings, with the extension there to be created, but nothing installed."""
        config = self.project.config
        files: dict[str, Path | bytes] = {}
        for extension in (*self.required.values(), *([self.extension] if staged else [])):
            files.update(extension.files)
        roles = config.roles if isinstance(config.roles, dict) else dict.fromkeys(config.roles, "")
        build = Build(
            "nothing installed",
            self.installation,
            self.project.root,
            files,
            roles=roles,
            timeout=config.timeout,
            schema=config.schema,
        )
        return self.providing(build, self.extension.requires() if staged else []).with_settings(
            config.settings
        )

    def providing(self, build: Build, names: Iterable[str]) -> Build:
        """The build, with these extensions there to be created."""
        for name in names:
            if f"share/extension/{name}.control" in build.files:
                continue
            if name != "pgtap" and (sibling := self.sibling(name)):  # an installed copy may be out of date
                build = self.providing(build.with_files(sibling.files), sibling.requires())
            elif not self.installation.has_extension(name):
                if not (files := find.borrowed_pgtap() if name == "pgtap" else {}):
                    raise find.missing_extension(name, self.installation)
                build = build.with_files(files)
        return build

    def fresh(self, version: str | None = None, *, beside: Sequence[str] = ()) -> Build:
        """CREATE EXTENSION, of it and of those `beside` it, between the before-install and set-up scripts."""
        if self.supabase:
            return self._migrated(self.supabase)
        if self.extension.is_module:
            return self._prepared(self.bare(), self.extension.name)
        name = f"{self.extension.name} {version or self.extension.version}"
        others = [Step(f"create extension if not exists {identifier(it)} cascade") for it in beside]
        return self._prepared(self.providing(self.bare(), beside), name, self.create_step(version), *others)

    def upgraded(self, start: str) -> Build:
        """An older version, updated to the current one."""
        extension, releases = self.extension, self.releases
        if start == extension.version or (route := extension.upgrade_path(start)) is None:
            older = [it for it in releases.older_than(extension) if extension.upgrade_path(it)]
            raise PgrigError(
                f"no upgrade scripts lead from {start} to {extension.version}; "
                f"versions with a path: {', '.join(older) or 'none'}"
            )
        bare = self.bare()
        name = f"{extension.name} {start} updated to {extension.version}"
        package: dict[str, Path] = {}
        old = extension
        if start in releases.tags:  # what users ran, which the working tree may have edited or may lack
            old = releases.scripts(start)
            released = {name: path for name, path in old.files.items() if path in old.install_path(start)}
            extension = replace(extension, files={**extension.files, **released})
            bare = self.providing(bare.with_files(released), old.requires(start))
            package = files_for(old, [])
            try:
                package |= releases.libraries(start) if extension.has_library else {}
            except InstallError:
                name += f" (on the current library: that of tag {releases.tags[start].name} does not build)"
        # Without the scripts that offer a shorter way, a test's own CREATE EXTENSION takes this route too.
        needed = extension.install_path(start)
        shortcuts = {
            f"{extension.name}--{version}.sql"
            for version, path in extension.install_scripts.items()
            if path != needed[0] and (other := extension.upgrade_path(version)) is not None
            if len(other) < len(needed) + len(route)
        }
        bare = replace(
            bare, files={name: it for name, it in bare.files.items() if Path(name).name not in shortcuts}
        )
        create = replace(self.create_step(start, extension), released=package)
        required = (self.require_step(it) for it in extension.requires() if it not in old.requires(start))
        return self._prepared(bare, name, create, *required, self.update_step(start))

    def plain(self, path: Path) -> Build:
        """A SQL file in the place of the extension."""
        if not path.is_file():
            raise PgrigError(f"--impl: there is no file {path}")
        return self._prepared(self.bare(staged=False), path.name, Step(path.resolve()))

    def create_step(self, version: str | None = None, extension: Extension | None = None) -> Step:
        extension = extension or self.extension
        version = version or extension.version
        statement = f"create extension {identifier(extension.name)} version {literal(version)} cascade"
        if schema := self.project.config.schema:
            statement = (
                f"create schema if not exists {identifier(schema)}; {statement} schema {identifier(schema)}"
            )
        return Step(statement, tuple(extension.install_path(version)), extension)

    def update_step(self, start: str, target: str | None = None) -> Step:
        extension = self.extension
        target = target or extension.version
        statement = f"alter extension {identifier(extension.name)} update to {literal(target)}"
        return Step(statement, tuple(extension.upgrade_path(start, target) or ()), extension)

    def require_step(self, name: str) -> Step:
        """No upgrade script can add a required extension: the user does that first."""
        place = f" schema {identifier(schema)}" if (schema := self.project.config.schema) else ""
        return Step(f"create extension if not exists {identifier(name)} cascade{place}")

    def _migrated(self, folder: "SupabaseFolder") -> Build:
        paths = [*folder.roles, *folder.migrations, *folder.seeds]
        files = {UNSTAGED + os.path.relpath(path, folder.path): path for path in paths}
        build = self.bare(staged=False).with_files(files)
        for extension in self.required.values():
            build = self.providing(build, extension.requires())
        build = build.with_files(platform.empty_extensions(self.installation, build.files))
        steps = [] if folder.config.api.auto_expose_new_tables else [Step(platform.UNEXPOSE)]
        if self.installation.major >= platform.FIRST_WITH_ADMIN:
            controls = platform.trusted_controls(self.installation, build.files)
            amended = frozenset(controls.keys() - build.files.keys())
            build = replace(build.with_files(controls), amended=amended, superuser=platform.ADMIN)
            steps += [Step(f"grant {identifier(it)} to postgres with admin option") for it in build.roles]
        migrations = Migrations("\n".join(files), tuple(folder.migrations), files=files)
        name = os.path.relpath(self.main_file, self.project.root)
        return self._prepared(build, name, *steps, migrations, on_platform=True)

    def before_install(self, *, on_platform: bool = False) -> list[Step]:
        """The platform, if the project asks for it, and the project's own scripts."""
        project, config = self.project, self.project.config
        steps = list(map(Step, project.matching(config.before_install)))
        if not (on_platform or config.platform):
            return steps
        if self.installation.is_external:
            raise PgrigError(
                "Supabase's platform has roles and role settings, which would change the whole of an "
                "external server; leave out --external"
            )
        if twice := [it for it in platform.API_ROLES if it in config.roles]:
            raise project.error(
                f"Supabase's platform has the role {twice[0]} already; remove it from `roles`"
            )
        if "search_path" in config.settings:
            raise project.error("Supabase's platform sets search_path; change it with ALTER ROLE postgres")
        return [PlatformStep(platform.SCRIPT, cacheable=True), *steps]

    def _prepared(self, build: Build, name: str, *install: Step, on_platform: bool = False) -> Build:
        before = self.before_install(on_platform=on_platform)
        after = list(map(Step, self.project.matching(self.project.config.setup)))
        texts = replace(build, steps=(*before, *after)).step_texts
        if any(map(_CALLS_TAP.search, texts)) and not any(map(BRINGS_TAP.search, texts)):
            after.insert(0, tap_step(self.installation))  # for helpers that are built on the assertions
        return replace(build, name=name).then(*before, *install, *after)
