"""The scripts that install the subject: their routines, their place in the tree, and rewritten copies."""

import re
from bisect import bisect_right
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from pgrig.cases.base import Subject
from pgrig.errors import locate
from pgrig.files import walk
from pgrig.scratch import Scratch
from pgrig.sql.edits import Edit, applied
from pgrig.sql.parsing import Script, Statement
from pgrig.sql.routines import Routine, routine_of, sql_statements

_RELATIVE_INCLUDE = re.compile(
    r"(?m)^(\ufeff?[ \t]*\\(?:ir|include_relative)[ \t]+)(?:'((?:[^'\n]|'')*)'|([^\s\\;:]+))"
)


class Place(NamedTuple):
    path: Path
    line: int

    def __str__(self) -> str:
        return locate(self.path, self.line)


@dataclass(frozen=True, eq=False)
class Source:
    script: Script
    originals: list[Path]  # if make generated it, the files that it may have come from

    @cached_property
    def statements(self) -> list[Statement]:
        return list(sql_statements(self.script))

    @cached_property
    def routines(self) -> list[Routine]:
        return [it for statement in self.statements if (it := routine_of(statement, self.script))]

    def place(self, offset: int) -> Place:
        """Where the user would edit it."""
        index = max(bisect_right(self.statements, offset, key=lambda it: it.start) - 1, 0)
        path, shift = self._origins.get(index, (self.script.path, 0))
        return Place(path, self.script.line_at(offset) + shift)

    @cached_property
    def _origins(self) -> dict[int, tuple[Path, int]]:
        """For each statement that make copied unchanged: its first file, and how far its line moved."""
        scripts = [Script.read(path) for path in self.originals]
        scripts.sort(key=lambda it: it.text != self.script.text)
        origins, position = {}, 0
        for index, statement in enumerate(self.statements if scripts else ()):
            for script, start in ((scripts[0], position), *((it, 0) for it in scripts)):
                if (found := script.text.find(statement.text, start)) >= 0:
                    origins[index] = script.path, script.line_at(found) - statement.line
                    scripts.insert(0, scripts.pop(scripts.index(script)))  # the next one likely follows
                    position = found + len(statement.text)
                    break
        return origins


Changes = Mapping[Source, list[Edit]]


def sources_of(subject: Subject) -> list[Source]:
    """The scripts that install the subject, in the order that they run."""
    if migrations := subject.build.migrations:
        return [Source(Script.read(path), []) for path in migrations.scripts]
    steps = [step for step in subject.build.steps if step.extension]
    plain = (
        [subject.impl_path] if any(step.source == subject.impl_path for step in subject.build.steps) else []
    )
    paths = [path for step in steps for path in step.scripts] or plain
    root = subject.project.root
    originals = []
    if steps and not all(path.is_relative_to(root) for path in paths):
        originals = [
            path
            for path in walk(root)
            if {".sql", ".in"} & set(path.suffixes) and path.name.count("--") < 2 and path.is_file()
        ]
        originals.sort(key=lambda path: "--" in path.name)
    return [Source(Script.read(path), [] if path.is_relative_to(root) else originals) for path in paths]


@contextmanager
def rewritten(subject: Subject, changes: Changes) -> Iterator[Subject]:
    """The subject with edits to its scripts. The working tree stays as it is."""
    texts = {source.script.path: applied(source.script.text, edits) for source, edits in changes.items()}
    staged = {
        name: Script(texts[it]).encode()
        for name, it in subject.build.files.items()
        if isinstance(it, Path) and it in texts
    }
    build = subject.build.with_files(staged)
    with Scratch() as scratch:
        copy = original = subject.impl_path
        if original in texts:
            copy = scratch.path / original.name
            copy.write_bytes(Script(_movable(texts[original], original.parent)).encode())
            steps = (replace(step, source=copy) if step.source == original else step for step in build.steps)
            build = replace(build, steps=tuple(steps))
        yield Subject(subject.builder, build, copy)


def _movable(text: str, folder: Path) -> str:
    """A psql script that still finds the files beside it when it is run from elsewhere."""
    home = Path(str(folder).replace("\\", "\\\\").replace("'", "''"))
    return _RELATIVE_INCLUDE.sub(lambda found: f"{found[1]}'{home / (found[3] or found[2])}'", text)
