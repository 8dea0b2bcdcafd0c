"""The versions that users may hold, and the ways by which scripts take each to another."""

import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache, cached_property
from itertools import pairwise
from pathlib import Path

from pgrig.errors import InstallError, PgrigError, locate
from pgrig.extension.builder import Builder
from pgrig.extension.builds.systems import PGXS
from pgrig.extension.control import script_folder
from pgrig.extension.model import Extension
from pgrig.extension.releases import Releases, is_placeholder
from pgrig.project import candidates
from pgrig.results import Result


@dataclass(frozen=True)
class Route:
    name: str
    stops: tuple[str, ...]  # the version installed, and then that of each ALTER EXTENSION UPDATE
    tag: str | None  # that released the first
    steps: tuple[tuple[str, str], ...] | None  # the versions of each script; None: there is no path
    left_out: str | None = None  # why it is not checked

    @property
    def version(self) -> str:
        return self.stops[0]

    @property
    def target(self) -> str:
        return self.stops[-1]


class PathResult(Result):
    mend: str | None = None  # the commands that write what a path with drift lacks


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
    to: str | None = None  # in the place of the current version

    @property
    def releases(self) -> Releases:
        return self.builder.releases

    @property
    def target(self) -> str:
        return self.to or self.builder.extension.version

    @cached_property
    def ordered(self) -> list[str]:
        return self.releases.ordered(self._with_uninstalled_upgrades)

    @cached_property
    def versions(self) -> dict[str, str | None]:
        """The versions to start from, as `older_than` gives them but newest first.

        The current one is among them if it was edited since its release.
        """
        if self.target not in self.ordered:
            raise PgrigError(
                f"--to: '{self.to}' is not a version of {self.builder.extension.name}; "
                f"the scripts and tags have: {', '.join(self.ordered)}"
            )
        older = dict(reversed(self.releases.older_than(self._with_uninstalled_upgrades, self.target).items()))
        if self._current_is_edited():
            return {self.target: self.builder.project.config.upgrade.skip.get(self.target), **older}
        return older

    def choose(self, only: str | None) -> list[Route]:
        """Routes that between them run every script. With `only`: those from that version, and back to it."""
        versions, extension = dict(self.versions), self.builder.extension
        if only is not None and only not in versions:
            if only == self.target or extension.upgrade_steps(only, self.target) is None:
                raise self._not_older(only)
            return [self._route(only, self.target)]
        versions |= {only: None} if only else {}
        given_up = {*self.builder.project.config.upgrade.skip} - {only} | {
            it for it in versions if versions[it]
        }
        routes = []
        for version, left_out in versions.items():
            routes.append(shortest := replace(self.shortest(version), left_out=left_out))
            if shortest.steps and not left_out:
                each = self._route(*self._each_release(version, given_up), how=" release by release")
                routes += [each] if each.steps != shortest.steps else []
        run = {step for route in routes if not route.left_out for step in route.steps or ()}
        others = [step for step in extension.upgrade_scripts if step not in run and given_up.isdisjoint(step)]
        routes += filter(None, (self._through(*step) for step in others))
        return [it for it in routes if only in (None, it.version) or only == it.target != self.target]

    def shortest(self, version: str) -> Route:
        """The way that a plain ALTER EXTENSION UPDATE takes."""
        if version not in self.versions:
            raise self._not_older(version)
        return self._route(version, self.target)

    def _not_older(self, version: str) -> PgrigError:
        return PgrigError(
            f"--from: '{version}' is not an older version of {self.builder.extension.name}; "
            f"the scripts and tags have: {', '.join(self.versions) or 'none'}"
        )

    def _each_release(self, version: str, given_up: set[str]) -> list[str]:
        extension, stops = self.builder.extension, [version]
        for it in self.ordered[self.ordered.index(version) + 1 : self.ordered.index(self.target)]:
            onward = (
                extension.upgrade_steps(it, self.target)
                if (stops[-1], it) in extension.upgrade_scripts
                else None
            )
            if onward and it not in given_up:
                stops.append(it)
        return [*stops, self.target]

    def _through(self, old: str, new: str) -> Route | None:
        """A route for a script that no other runs: a downgrade, a side way, or one to a coming version."""
        if not {old, new} <= set(self.ordered) or old == new:
            return None
        first, second, last = map(self.ordered.index, (old, new, self.target))
        if self.to and max(first, second) > last:
            return None
        if first < second < last and self.builder.extension.upgrade_steps(new, self.target):
            return self._route(old, new, self.target, how=f" through {new}")
        return self._route(old, new)

    def is_downgrade(self, route: Route) -> bool:
        return self.ordered.index(route.target) < self.ordered.index(route.version)

    def scripts(self, route: Route) -> list[Path]:
        return [self.builder.extension.upgrade_scripts[step] for step in route.steps or ()]

    def tag_of(self, version: str) -> str | None:
        """The current version is the working tree's, even once it is tagged."""
        tag = self.releases.tags.get(version)
        return tag.name if tag and version != self.builder.extension.version else None

    def package(self, version: str, tag: str | None) -> Extension:
        """What installs a version: what was released, if a tag has it; else the working tree's."""
        extension = self.builder.extension
        if version == extension.version and not tag:
            return extension
        if not tag and (name := f"{extension.name}--{version}.sql") in self.uninstalled:
            extension = self._with({name: self.uninstalled[name]})  # users ran it while it was shipped
        try:
            old = self.releases.scripts(version) if tag else extension
            old.install_path(version)
        except PgrigError as error:
            missing = f"no {extension.name}--{version}.sql in the tree or a git tag (are the tags fetched?)"
            raise InstallError(str(error) if tag else missing) from error
        return old

    @cached_property
    def uninstalled(self) -> dict[str, Path]:
        """The scripts in the tree that the build does not install, by name."""
        extension = self.builder.extension
        installed = {name.rpartition("/")[2] for name in extension.files}
        return {
            path.name: path
            for path in candidates(self.builder.tree)
            if path.name.startswith(f"{extension.name}--") and path.suffix == ".sql"
            if path.name not in installed and path not in extension.files.values()
            if not is_placeholder(path.name)
        }

    def not_in_data(self, *versions: str) -> list[str]:
        """A line for the script of these versions, if the build leaves it out."""
        path = self.uninstalled.get(f"{'--'.join([self.builder.extension.name, *versions])}.sql")
        if not path:
            return []
        if (file := self.builder.build_file) and file.system is not PGXS:
            return [f"{locate(path)} is not installed by {file.system.title}; see {locate(file.path)}"]
        return [f"{locate(path)} is not in the Makefile's DATA, so make does not install it"]

    def uninstalled_upgrades(self) -> list[str]:
        return [
            line for step in self._with(self.uninstalled).upgrade_scripts for line in self.not_in_data(*step)
        ]

    def _with(self, scripts: Mapping[str, Path]) -> Extension:
        extension = self.builder.extension
        folder = script_folder(extension.control_path, extension.control)
        return replace(
            extension, files={**extension.files, **{f"{folder}/{k}": v for k, v in scripts.items()}}
        )

    @cached_property
    def _with_uninstalled_upgrades(self) -> Extension:
        """A version is not forgotten because DATA forgot the script that leads from it."""
        whole = self._with(self.uninstalled)
        useful = [
            it for (_, new), it in whole.upgrade_scripts.items() if whole.upgrade_steps(new) is not None
        ]
        return self._with({name: path for name, path in self.uninstalled.items() if path in useful})

    def edits(self, route: Route, old: Extension) -> Iterator[EditedScript]:
        """The released scripts whose SQL, not just layout or comments, is different now."""
        return self._edits(route.tag, old.files) if route.tag else iter(())

    def edited_on_the_way(self, route: Route) -> Iterator[EditedScript]:
        """The route's upgrade scripts that were edited since the version that they lead to was released."""
        for step in self.builder.extension.upgrade_scripts:
            if step in (route.steps or ()) and (tag := self.releases.tags.get(step[1])):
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
        extension, target = self.builder.extension, route.target
        headline = f"no upgrade scripts lead from {route.version} to {target}"
        if steps := self._with_uninstalled_upgrades.upgrade_steps(route.version, target):
            return headline, [line for step in steps for line in self.not_in_data(*step)]
        between = self.ordered[self.ordered.index(route.version) : self.ordered.index(target)]
        last = [it for it in between if extension.upgrade_steps(route.version, it) is not None][-1]
        later = between[between.index(last) + 1 :]
        next_good = next((it for it in later if extension.upgrade_steps(it, target)), target)
        return headline, [
            f"add {extension.name}--{last}--{next_good}.sql, or give the version up with `oldest` or `skip` "
            "under [upgrade] in pgrig.toml"
        ]

    def _route(self, *stops: str, how: str = "") -> Route:
        version, target = stops[0], stops[-1]
        parts = [self.builder.extension.upgrade_steps(*pair) for pair in pairwise(stops)]
        steps = None if None in parts else tuple(step for part in parts for step in part or ())
        if version == target:
            return Route(f"{version} as released -> {target}", stops, self.releases.tags[version].name, steps)
        return Route(f"{version} -> {target}{how}", stops, self.tag_of(version), steps)

    def _current_is_edited(self) -> bool:
        version = self.builder.extension.version
        if version != self.target or version not in self.releases.tags:
            return False
        route = self._route(version, version)
        try:
            return any(self.edits(route, self.package(version, route.tag)))
        except InstallError:
            return True  # its route will say what is wrong


@cache
def _same_sql(one: Path, other: Path) -> bool:
    first, second = (path.read_text(encoding="utf-8-sig", errors="surrogateescape") for path in (one, other))
    if first == second:
        return True
    from pgrig.sql.parsing import normal_form

    return normal_form(first, bodies=True) == normal_form(second, bodies=True)
