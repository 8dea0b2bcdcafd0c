"""What a Case is, and what it is given to work with."""

import re
import shlex
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

from pgrig import process
from pgrig.extension.build import Build, Step
from pgrig.extension.builder import BRINGS_TAP, Builder, tap_step
from pgrig.extension.model import Extension
from pgrig.extension.supabase import platform
from pgrig.postgres.database import Database
from pgrig.project import Project
from pgrig.recorder import Recorder
from pgrig.results import Result, Status
from pgrig.servers import Server

_SCRIPTS = (".sql", ".pg", ".md", ".spec")
_NAMES_PGTAP = re.compile(r"\bextension\s[^;]*\bpgtap\b|\bpgtap\S*\.sql", re.IGNORECASE)


@dataclass(frozen=True)
class Subject:
    """What is under test: the Build that installs it, and the Builds that cases derive from that."""

    builder: Builder
    build: Build
    impl_path: Path  # the script that it comes from
    _derived: dict[tuple[object, ...], Build] = field(
        default_factory=dict, init=False, repr=False, compare=False
    )

    @property
    def project(self) -> Project:
        return self.builder.project

    @property
    def extension(self) -> Extension | None:
        """The extension under test. None for a plain SQL file, and for migrations."""
        is_plain = any(step.source == self.impl_path for step in self.build.steps)
        return None if is_plain or self.build.migrations else self.builder.extension

    def variant(
        self, *, tap: bool = False, pgtap: bool = False, without: frozenset[str] = frozenset()
    ) -> Build:
        """The Build with assertions added, leaving out the extensions that a file creates itself."""
        if self.build.migrations:  # Supabase creates pgTAP before any test runs
            without -= {"pgtap"}
        if (key := (tap, pgtap, without)) not in self._derived:
            build = self.build
            own = [
                n for n, step in enumerate(build.steps) if step.extension and step.extension.name in without
            ]
            if own:  # the set-up scripts that follow it would need it
                build = replace(build, steps=build.steps[: own[0]])
            if pgtap or "pgtap" in without:
                build = self.builder.providing(build, ["pgtap"])
            if pgtap and "pgtap" not in without:
                place = f" schema {platform.SCHEMA}" if build.has_platform else ""
                create = Step(f"create extension if not exists pgtap{place}", cacheable=True)
                build = self._with(build, create, _NAMES_PGTAP)
            self._derived.setdefault(
                key, self._with(build, tap_step(build.installation), BRINGS_TAP) if tap else build
            )
        return self._derived[key]

    def _with(self, build: Build, assertions: Step, own_way: re.Pattern[str]) -> Build:
        """The Build with the assertions installed.

        They go before the extension, whose default privileges and event triggers are not meant for them. A
        set-up script that matches `own_way` seems to install them itself, and gets to do that first.
        """
        steps = build.steps
        own = (n for n, step in enumerate(steps) if step.extension or step.source == self.impl_path)
        position = next(own, len(build.preparation))
        if any(map(own_way.search, replace(build, steps=steps[position:]).step_texts)):
            position = len(steps)
        return replace(build, steps=(*steps[:position], assertions, *steps[position:]))


@dataclass(frozen=True)
class Context:
    subject: Subject
    server: Server
    timeout: float
    workers: int = 1
    recorder: Recorder = field(default_factory=Recorder)
    verbose: bool = False  # keep the passing checks too
    accept: bool = False
    env: Mapping[str, str] = field(default_factory=dict)  # for cases, such as the addresses of services
    # Sees each result while its database is still as the case left it.
    inspect: Callable[[Result, Database], object] = process.ignore

    @property
    def project(self) -> Project:
        return self.subject.project

    def lend(self, build: Build, *, to_psql: bool = False) -> AbstractContextManager[Database]:
        return self.server.lend(build, to_psql=to_psql)


class Reads(NamedTuple):
    """The project's files that a case's verdict rests on."""

    scripts: Sequence[Path]  # they may include others
    cwd: Path  # where psql runs them
    others: Sequence[Path] = ()
    is_complete: bool = True  # False if it may read anything else too
    given: str = ""  # the options and variables that it runs with


class Case(ABC):
    """One file, or several that must run in order in one database."""

    design: str | None = None  # None: it belongs to every design
    in_spec_folder = False  # then only to those that run the shared specs
    tests_the_subject = True  # and not another extension of the repository
    needs_test_functions = False  # which a build leaves out of what it ships
    makefile_folder: Path | None = None  # where make would run it, if a Makefile names it

    def __init__(self, members: Mapping[str, Path | None]) -> None:
        self.members = dict(members)  # the name of each Result that it yields, in order, and its file

    @property
    def name(self) -> str:
        return next(iter(self.members))

    def narrow(self, chosen: Callable[[str], bool]) -> bool:
        """Drop the members after the last chosen one, which may need those before. False if none is left."""
        names = list(self.members)
        while names and not chosen(names[-1]):
            del self.members[names.pop()]
        return bool(names)

    def prepare(self) -> None:  # noqa: B027
        """Called on the selected cases before any runs."""

    def reads(self, root: Path) -> Reads:
        files = [path for path in self.members.values() if path]
        scripts = [path for path in files if path.suffix.lower() in _SCRIPTS]
        return Reads(files, root, is_complete=len(scripts) == len(self.members) and self.tests_the_subject)

    def rerun(self, name: str, flags: list[str]) -> str:
        """The command that runs one member again. `flags` choose the same Build."""
        keep = [] if "--external" in flags else ["--keep"]
        return shlex.join(["pgrig", "test", name, *flags, *keep])

    @abstractmethod
    def run(self, context: Context) -> Iterator[Result]:
        """Yield one Result for each member. Raise PgrigError only if the whole run cannot go on."""


class NotRun(Case):
    def __init__(self, name: str, reason: str) -> None:
        super().__init__({name: None})
        self.reason = reason

    def run(self, context: Context) -> Iterator[Result]:
        yield Result(self.name, Status.SKIP, reason=self.reason)


class Unlisted(NotRun):
    """Files that may be no tests at all. They alone do not make a suite."""
