"""An extension as the server will see it: a control file, scripts and the paths between versions."""

import re
from collections import deque
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from pgrig.errors import PgrigError, SourceError
from pgrig.extension.control import Control, codec, extension_names, script_folder
from pgrig.files import read_text

MAKEFILES = ("GNUmakefile", "makefile", "Makefile")


def version_key(version: str) -> list[tuple[int, int, str]]:
    """Sorts 1.9 before 1.10, and 1.0-beta before 1.0. Postgres itself gives versions no order."""
    parts = re.findall(r"\d+|[^\W\d_]+", version)
    return [(2, int(part), "") if part.isdigit() else (0, 0, part) for part in parts] + [(1, 0, "")]


@dataclass(frozen=True)
class Golden:
    """What `make installcheck` would pass to pg_regress or pg_isolation_regress."""

    program: str
    arguments: list[str]


@dataclass(frozen=True)
class PerlSuite:
    """What `make installcheck` would pass to prove."""

    patterns: list[str]
    flags: list[str]


@dataclass(frozen=True)
class RustProgram:
    """What `cargo test` would run for one of a crate's targets."""

    name: str  # of the target; empty for the library
    command: list[str]
    cwd: Path
    env: Mapping[str, str] = field(repr=False)
    lists_tests: bool  # False for documentation tests, and for a harness of the project's own


@dataclass(frozen=True)
class RustSuite:
    programs: list[RustProgram]
    copy: Path  # of the sources, which the programs were built from and may read
    is_current: Callable[[], bool]  # False once another run has put other sources there


@dataclass(frozen=True)
class Extension:
    name: str
    folder: Path  # in the working tree: where its build file, or else its control file, is
    # What gets installed, as `share/extension/NAME.control` or `lib/NAME.so`, and the file that holds it.
    # That is the working tree's own file unless the build generated it.
    files: Mapping[str, Path]
    goldens: list[Golden] = field(default_factory=list)
    sources: Mapping[str, Path] = field(default_factory=dict)  # after the build, by relative name
    workdir: str = "."  # the build file's folder among `sources`
    not_run: Mapping[str, str] = field(default_factory=dict)  # declared tests, with the reason
    perl: PerlSuite | None = None
    rust: RustSuite | None = None  # only in a build with the test functions
    warnings: list[str] = field(default_factory=list)  # the compiler's

    @property
    def is_module(self) -> bool:
        """Whether it is only a library with no control file, such as an output plugin."""
        return f"share/extension/{self.name}.control" not in self.files

    @property
    def label(self) -> str:
        return self.name if self.is_module else f"{self.name} {self.version}"

    @property
    def main_file(self) -> Path:
        """The first script of an install, or a module's library."""
        libraries = (path for name, path in self.files.items() if name.startswith("lib/"))
        return next(libraries) if self.is_module else self.install_path()[0]

    @property
    def control_path(self) -> Path:
        if self.is_module:
            raise PgrigError(
                f"{self.name} is a module with no control file, so it has no scripts or versions"
            )
        return self.files[f"share/extension/{self.name}.control"]

    @cached_property
    def control(self) -> dict[str, str]:
        return Control(self.files).read(self.control_path, f"share/extension/{self.name}.control").settings

    def control_of(self, version: str) -> dict[str, str]:
        """The control file's settings, overridden by that version's secondary control file."""
        name = f"{script_folder(self.control_path, self.control)}/{self.name}--{version}.control"
        if name not in self.files:
            return self.control
        return self.control | Control(self.files).read(self.files[name], name).settings

    @property
    def version(self) -> str:
        """The default one. Without a default, users must name a version, and pgrig names the newest."""
        if "default_version" in self.control:
            return self.control["default_version"]
        superseded = {old for old, new in self.upgrade_scripts if self.upgrade_path(new, old) is None}
        for version in sorted(
            self.versions, key=lambda it: (it not in superseded, version_key(it)), reverse=True
        ):
            if any(self.upgrade_path(start, version) is not None for start in self.install_scripts):
                return version
        raise SourceError(
            self.control_path, None, f"no default_version, and no script such as {self.name}--1.0.sql"
        )

    def requires(self, version: str | None = None) -> list[str]:
        listed = "" if self.is_module else self.control_of(version or self.version).get("requires", "")
        return extension_names(listed)

    def script_text(self, script: Path) -> str:
        """A script, read in the encoding that the control files give for the version that it leads to."""
        leading = {path: names[-1] for names, path in self._versioned(".sql").items()}
        encoding = self.control_of(leading.get(script, self.version)).get("encoding", "UTF8")
        if codec(encoding) == "utf8":
            return read_text(script)
        try:
            return script.read_text(encoding=codec(encoding))
        except (LookupError, UnicodeDecodeError) as error:
            raise SourceError(script, None, f"cannot be read as {encoding}: {error}") from error

    @property
    def has_library(self) -> bool:
        return any(name.startswith("lib/") for name in self.files)

    def _versioned(self, suffix: str) -> dict[tuple[str, ...], Path]:
        folder = "" if self.is_module else script_folder(self.control_path, self.control)
        # Of two files with one name, the server reads the one in that folder.
        ordered = sorted(self.files, key=lambda name: name.rpartition("/")[0] == folder)
        names = {name.rpartition("/")[2]: self.files[name] for name in ordered}
        return {
            tuple(name.removesuffix(suffix).split("--")[1:]): path
            for name, path in names.items()
            if name.startswith(f"{self.name}--") and name.endswith(suffix)
        }

    @cached_property
    def install_scripts(self) -> dict[str, Path]:
        return {versions[0]: path for versions, path in self._versioned(".sql").items() if len(versions) == 1}

    @cached_property
    def upgrade_scripts(self) -> dict[tuple[str, str], Path]:
        return {(v[0], v[1]): path for v, path in self._versioned(".sql").items() if len(v) == 2}

    @cached_property
    def _successors(self) -> dict[str, list[str]]:
        successors: dict[str, list[str]] = {}
        for old, new in self.upgrade_scripts:
            successors.setdefault(old, []).append(new)
        return successors

    @property
    def versions(self) -> list[str]:
        named = {*self.install_scripts, *(version for pair in self.upgrade_scripts for version in pair)}
        return sorted(named, key=version_key)

    def upgrade_path(self, start: str, target: str | None = None) -> list[Path] | None:
        """The scripts that ALTER EXTENSION UPDATE runs."""
        steps = self.upgrade_steps(start, target)
        return None if steps is None else [self.upgrade_scripts[step] for step in steps]

    def upgrade_steps(self, start: str, target: str | None = None) -> list[tuple[str, str]] | None:
        """The versions of each of those scripts: the fewest, with ties broken as in Postgres."""
        target = target or self.version
        before: dict[str, tuple[int, str]] = {start: (0, start)}
        queue = deque([start])
        while queue:
            here = queue.popleft()
            for there in self._successors.get(here, ()):
                offer = (before[here][0] + 1, here)
                if there not in before:
                    queue.append(there)
                before[there] = min(before.get(there, offer), offer)
        if target not in before:
            return None
        steps = []
        while target != start:
            steps.append((before[target][1], target))
            target = before[target][1]
        return steps[::-1]

    def install_path(self, version: str | None = None) -> list[Path]:
        """The scripts that CREATE EXTENSION runs for a version."""
        version = version or self.version
        routes = [
            [script, *route]
            for start, script in sorted(self.install_scripts.items(), reverse=True)
            if (route := self.upgrade_path(start, version)) is not None
        ]
        if not routes:
            known = ", ".join(self.versions) or "none"
            raise PgrigError(
                f"cannot install {self.name} {version}: found no {self.name}--{version}.sql, "
                f"and no upgrade scripts that lead to it (versions found: {known})"
            )
        return min(routes, key=len)
