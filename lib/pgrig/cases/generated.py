"""Specs that a program of the project's writes, when they are wanted and its inputs have changed."""

import os
import threading
from collections.abc import Iterator
from pathlib import Path

from pgrig import cache, process
from pgrig.cases.base import Case, Context
from pgrig.cases.runner import run_spec
from pgrig.cases.spec import Spec
from pgrig.config import Generator
from pgrig.config.table import argv_of
from pgrig.errors import PgrigError
from pgrig.project import Project
from pgrig.results import Result

GENERATOR_TIMEOUT = 3600
_KEPT_OUTPUTS = 3


class Output:
    """One generator's files, and the tally of those that have run."""

    def __init__(self, name: str, generator: Generator, project: Project) -> None:
        self.name, self.generator, self.project = name, generator, project
        self._lock = threading.Lock()
        self._folder: Path | None = None
        self._counts: dict[str, int] = {}
        self._met: set[str] = set()

    def folder(self) -> Path:
        with self._lock:
            self._folder = self._folder or self._generate()
            return self._folder

    def _generate(self) -> Path:
        generator = self.generator
        try:
            paths = self.project.matching(generator.inputs)
        except PgrigError as error:
            raise PgrigError(f"{error}, an input of the generator {self.name}") from error
        inputs = [
            part for path in paths for part in (os.path.relpath(path, self.project.root), cache.digest(path))
        ]
        name = cache.key(
            generator.command, generator.files, [os.environ.get(it) for it in generator.env], inputs
        )
        home = self.project.state_folder(f"generated/{self.name}")
        return cache.entry(home, name, self._fill, keep=_KEPT_OUTPUTS)

    def _fill(self, folder: Path) -> None:
        process.output(
            argv_of(self.generator.command),
            cwd=self.project.root,
            env=process.environment({"PGRIG_OUTPUT": str(folder)}),
            timeout=GENERATOR_TIMEOUT,
            failure=f"the generator {self.name} failed:",
        )
        written, declared = sorted(path.stem for path in folder.glob("*.sql")), sorted(self.generator.files)
        if written != declared:
            raise self.project.error(f"generators.{self.name}.files lists {declared}, but it wrote {written}")

    def tally(self, result: Result) -> None:
        """Once the last of the files has run, hold the total and the divergences against that result."""
        generator = self.generator
        with self._lock:
            self._counts[result.name] = result.assertions
            self._met |= {
                check.description for check in result.checks if check.description in generator.divergences
            }
            if len(self._counts) < len(generator.files):
                return
            total, self._counts = sum(self._counts.values()), {}
        if total != generator.assertions:
            result.fail(
                f"the generator {self.name} must yield {generator.assertions} assertions, but {total} ran"
            )
        for description in sorted(generator.divergences.keys() - self._met):
            result.fail(f"no assertion matches the divergence '{description}'; remove it from pgrig.toml")


class Generated(Case):
    def __init__(self, output: Output, stem: str) -> None:
        design = output.generator.design
        super().__init__({f"{design}/{stem}" if design else stem: None})
        self.output, self.stem, self.design = output, stem, design

    def prepare(self) -> None:
        self.members[self.name] = self.output.folder() / f"{self.stem}.sql"

    def run(self, context: Context) -> Iterator[Result]:
        path = self.output.folder() / f"{self.stem}.sql"
        spec = Spec(self.name, path, context.project.root, divergences=self.output.generator.divergences)
        with context.lend(context.subject.variant(tap=True)) as database:
            result = run_spec(spec, database, context)
        self.output.tally(result)
        yield result
