"""A Build: a recipe for getting the extension into a database."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import takewhile
from pathlib import Path

from pgrig import cache
from pgrig.extension.model import Extension
from pgrig.postgres import script
from pgrig.postgres.cluster import SUPERUSER
from pgrig.postgres.installation import Installation

UNSTAGED = "migrations/"  # among a Build's files, those that no server reads


@dataclass(frozen=True)
class Step:
    """SQL, or a psql script, that the superuser runs in a session of its own."""

    source: str | Path
    scripts: tuple[Path, ...] = ()  # the extension scripts that it makes the server run
    extension: Extension | None = field(default=None, repr=False, compare=False)  # whose scripts they are
    cacheable: bool = False  # it is pgrig's own, and always has the same effect
    # An earlier release's files, which a private server has in the place of the Build's during this step.
    released: Mapping[str, Path] = field(default_factory=dict, repr=False, compare=False)


class PlatformStep(Step):
    """Supplies what a hosted database has before anything is installed."""


@dataclass(frozen=True)
class Migrations(Step):
    """Files that Supabase applies. `source` only names them. `scripts` leaves out the seeds."""

    files: Mapping[str, Path] = field(default_factory=dict, compare=False)  # by their names in Build.files


@dataclass(frozen=True, eq=False)
class Build:
    """Files to stage and steps to run. Derive one with `then`, `with_files`, `with_settings` or `replace`."""

    name: str
    installation: Installation
    root: Path  # where psql runs
    files: Mapping[str, Path | bytes]  # to stage, named as in Extension.files; and those of Migrations
    steps: tuple[Step, ...] = ()
    roles: Mapping[str, str] = field(default_factory=dict)  # name and options, created first
    settings: Mapping[str, str] = field(default_factory=dict)
    conf: str = ""  # more text for postgresql.conf
    env: Mapping[str, str] = field(default_factory=dict)  # more for the environment of a private server
    timeout: float | None = None  # for each step
    schema: str | None = None  # that the subject is created in, if its control file does not say
    superuser: str = SUPERUSER
    amended: frozenset[str] = frozenset()  # among `files`, the control files of the installation's extensions

    @property
    def migrations(self) -> Migrations | None:
        """What is under test in a Supabase project."""
        return next((step for step in self.steps if isinstance(step, Migrations)), None)

    @property
    def has_platform(self) -> bool:
        return any(isinstance(step, PlatformStep) for step in self.steps)

    @property
    def has_library(self) -> bool:
        return any(name.startswith("lib/") for name in self.files)

    @property
    def subject(self) -> Extension | None:
        """The extension under test. None if the steps create none, as for a plain SQL file or a module."""
        return next((step.extension for step in self.steps if step.extension), None)

    @property
    def preparation(self) -> tuple[Step, ...]:
        """The steps before the subject is created."""
        return tuple(takewhile(lambda step: not (step.extension or step is self.migrations), self.steps))

    def then(self, *steps: Step) -> "Build":
        return replace(self, steps=self.steps + steps)

    def with_files(self, files: Mapping[str, Path | bytes]) -> "Build":
        return replace(self, files={**self.files, **files})

    def with_settings(self, settings: Mapping[str, object]) -> "Build":
        """Libraries to preload are added to those already there; other settings replace theirs."""
        merged = {**self.settings, **{name: str(value) for name, value in settings.items()}}
        if (name := "shared_preload_libraries") in settings:
            both = map(str.strip, f"{self.settings.get(name, '')},{settings[name]}".split(","))
            merged[name] = ",".join(filter(None, dict.fromkeys(both)))
        return replace(self, settings=merged)

    @cached_property
    def contents(self) -> dict[str, bytes]:
        """The files, read once so that a key and a stage cannot disagree."""
        return {
            name: it if isinstance(it, bytes) else it.read_bytes() for name, it in sorted(self.files.items())
        }

    @property
    def staged(self) -> dict[str, bytes]:
        return {name: it for name, it in self.contents.items() if not name.startswith(UNSTAGED)}

    @property
    def staged_extensions(self) -> list[str]:
        """The names of the extensions whose files take the place of any installed copy."""
        return [Path(it).stem for it in self.files if it.endswith(".control") and it not in self.amended]

    @cached_property
    def step_files(self) -> dict[Path, str]:
        scripts = (step.source for step in self.steps if isinstance(step.source, Path))
        return {path: text for it in scripts for path, text in script.sources(it, self.root).items()}

    @cached_property
    def step_texts(self) -> list[str]:
        """The SQL of every step in order, then that of the files that they include."""
        sources = [step.source for step in self.steps]
        included = [text for path, text in self.step_files.items() if path not in sources]
        included += map(script.read, self.migrations.files.values() if self.migrations else ())
        return [it if isinstance(it, str) else self.step_files[it] for it in sources] + included

    @cached_property
    def files_key(self) -> str:
        return cache.key(self.installation.identity, *(part for item in self.staged.items() for part in item))

    @cached_property
    def key(self) -> str:
        """Equal for two Builds only if they give the same cluster."""
        # Byte for byte: a carriage return inside a string reaches the server.
        scripts = [cache.digest(path) for path in self.step_files if path.is_file()]
        scripts += [cache.digest(path) for step in self.steps for path in step.released.values()]
        scripts += [cache.key(it) for name, it in self.contents.items() if name.startswith(UNSTAGED)]
        recipe = (dict(self.roles), dict(self.settings), self.conf, dict(self.env), self.superuser)
        return cache.key(self.files_key, self.step_texts, scripts, *recipe)
