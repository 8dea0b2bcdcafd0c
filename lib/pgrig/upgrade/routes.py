"""The versions that users may hold, and the scripts that bring each to the current one."""

import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path

from pgrig.errors import InstallError, PgrigError, locate
from pgrig.extension.build import Builder
from pgrig.extension.model import Extension, version_key
from pgrig.extension.releases import Releases
from pgrig.results import Result


@dataclass(frozen=True)
class Route:
    version: str
    name: str
    tag: str | None
    scripts: list[Path] | None  # None: there is no path
    left_out: str | None = None  # why it is not checked


class LeftOut(Result, kw_only=True):
    version: str


@dataclass(frozen=True)
class EditedScript:
    name: str  # as the file is installed
    released: Path
    notice: str


@dataclass(frozen=True)
class Routes:
    builder: Builder

    @property
    def releases(self) -> Releases:
        return self.builder.releases

    @cached_property
    def versions(self) -> dict[str, str | None]:
        """As from `older_than`, but newest first, and with the current one if it was edited since release."""
        extension = self.builder.extension
        older = dict(reversed(self.releases.older_than(extension).items()))
        if self._current_is_edited():
            return {
                extension.version: self.builder.project.config.upgrade.skip.get(extension.version),
                **older,
            }
        return older

    @property
    def supported(self) -> set[str]:
        return {version for version, left_out in self.versions.items() if not left_out}

    def choose(self, only: str | None) -> list[Route]:
        if only is None:
            return [self._route(version, left_out) for version, left_out in self.versions.items()]
        if only not in self.versions:
            raise PgrigError(
                f"--from: '{only}' is not an older version of {self.builder.extension.name}; "
                f"the scripts and tags have: {', '.join(self.versions) or 'none'}"
            )
        return [self._route(only, None)]

    def old_extension(self, route: Route) -> Extension:
        """What was released, if a tag has it; else the working tree's."""
        extension = self.builder.extension
        try:
            old = self.releases.scripts(route.version) if route.tag else extension
            old.install_path(route.version)
        except PgrigError as error:
            missing = (
                f"no {extension.name}--{route.version}.sql in the tree or a git tag (are the tags fetched?)"
            )
            raise InstallError(str(error) if route.tag else missing) from error
        return old

    def edits(self, route: Route, old: Extension) -> Iterator[EditedScript]:
        """The released scripts whose SQL, not just layout or comments, is different now."""
        return self._edits(route.tag, old.files) if route.tag else iter(())

    def edited_on_the_way(self, route: Route) -> Iterator[EditedScript]:
        """Those among the route's upgrade scripts, each as the version that it leads to released it."""
        for step, path in self.builder.extension.upgrade_scripts.items():
            if path in (route.scripts or []) and (tag := self.releases.tags.get(step[1])):
                with suppress(PgrigError):  # that version's own route says what is wrong with its tag
                    old = self.releases.scripts(step[1])
                    files = {
                        name: it for name, it in old.files.items() if it == old.upgrade_scripts.get(step)
                    }
                    yield from self._edits(tag.name, files)

    def _edits(self, tag: str, files: Mapping[str, Path]) -> Iterator[EditedScript]:
        for name, released in files.items():
            present = self.builder.extension.files.get(name)
            if present and name.endswith(".sql") and not _same_sql(released, present):
                shown = locate(present) if present.is_relative_to(self.builder.project.root) else present.name
                notice = f"{shown} was edited after its release in tag {tag}; users ran the tag's"
                yield EditedScript(name, released, notice)

    def tidy(self, route: Route, message: str) -> str:
        """Names a tag's files by the tag, not by their place in the cache."""
        return re.sub(r"\S*/releases/\w+/share/\S*/", f"{route.tag}:", message) if route.tag else message

    def explain_no_path(self, route: Route) -> tuple[str, list[str]]:
        extension = self.builder.extension
        reached = [v for v in extension.versions if extension.upgrade_path(route.version, v) is not None]
        last = max(reached, key=version_key, default=route.version)
        later = [v for v in extension.versions if version_key(v) > version_key(last)]
        next_good = next((v for v in later if extension.upgrade_path(v) is not None), extension.version)
        return f"no upgrade scripts lead from {route.version} to {extension.version}", [
            f"add {extension.name}--{last}--{next_good}.sql, or give the version up with `oldest` or `skip` "
            "under [upgrade] in pgrig.toml"
        ]

    def _route(self, version: str, left_out: str | None) -> Route:
        extension = self.builder.extension
        tag = self.releases.tags[version].name if version in self.releases.tags else None
        start = f"{version} as released" if version == extension.version else version
        return Route(
            version, f"{start} -> {extension.version}", tag, extension.upgrade_path(version), left_out
        )

    def _current_is_edited(self) -> bool:
        version = self.builder.extension.version
        if version not in self.releases.tags:
            return False
        route = self._route(version, None)
        try:
            return any(self.edits(route, self.old_extension(route)))
        except InstallError:
            return True  # its route will say what is wrong


@cache
def _same_sql(one: Path, other: Path) -> bool:
    first, second = (path.read_text(encoding="utf-8-sig", errors="surrogateescape") for path in (one, other))
    if first == second:
        return True
    from pgrig.sql.parsing import normal_form

    return normal_form(first, bodies=True) == normal_form(second, bodies=True)
