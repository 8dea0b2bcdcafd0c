"""Specs that a program of the project's writes, when they are wanted and its inputs have changed."""

import os
import re
import secrets
import threading
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path

from pgrig import cache, process
from pgrig.cases.base import Case, Context
from pgrig.cases.spec.file import Spec
from pgrig.cases.spec.runner import run_specs
from pgrig.config import Generator
from pgrig.config.decoding import argv_of
from pgrig.errors import PgrigError
from pgrig.project import Project
from pgrig.results import Result, Status

GENERATOR_TIMEOUT = 3600
_KEPT_OUTPUTS = 3


class Output:
    """One generator's files."""

    def __init__(self, name: str, generator: Generator, project: Project) -> None:
        self.name, self.generator, self.project = name, generator, project
        self._lock = threading.Lock()
        self._folder: Path | None = None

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
        words = re.findall(r"[\w./+-]+", " ".join(argv_of(generator.command)))
        named = (self.project.root / word for word in words if not word.startswith("/"))
        paths += filter(os.path.isfile, named)
        inputs = [
            part for path in paths for part in (os.path.relpath(path, self.project.root), cache.digest(path))
        ]
        if not generator.inputs:  # then nothing shows that an earlier output still holds
            inputs.append(secrets.token_hex())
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
        return run_specs([spec], context)


def with_totals(results: Iterable[Result], cases: Iterable[Case]) -> Iterator[Result]:
    """Once all of a generator's files have run, the last one fails if their total is not as declared."""
    outputs = {case.name: case.output for case in cases if isinstance(case, Generated)}
    done: defaultdict[Output, list[Result]] = defaultdict(list)
    for result in results:
        if (output := outputs.get(result.name)) and result.status is not Status.NOT_RUN:
            done[output].append(result)
            if len(done[output]) == len(output.generator.files):
                _check_totals(output, done[output])
        yield result


def _check_totals(output: Output, results: list[Result]) -> None:
    generator, last = output.generator, results[-1]
    met = {check.description for result in results for check in result.checks}
    if (total := sum(result.assertions for result in results)) != generator.assertions:
        last.fail(
            f"the generator {output.name} must yield {generator.assertions} assertions, but {total} ran"
        )
    for description in sorted(generator.divergences.keys() - met):
        last.fail(f"no assertion matches the divergence '{description}'; remove it from pgrig.toml")
