"""Coverage of C code: a second build of the libraries with gcov's counters, and what gcov makes of them."""

import os
import shutil
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

import msgspec

from pgrig import process
from pgrig.cases.base import Subject
from pgrig.coverage.counts import Measured, Way
from pgrig.coverage.sources import Place
from pgrig.errors import PgrigError
from pgrig.extension.builds.systems import PGRX, BuildRequest, build_file
from pgrig.extension.model import Extension
from pgrig.scratch import Scratch

_MADE_BY_MACROS = ("Pg_magic_func", "pg_finfo_")


class _GcovBranch(msgspec.Struct):
    count: int


class _GcovLine(msgspec.Struct):
    line_number: int
    count: int
    branches: list[_GcovBranch]
    function_name: str = ""


class _GcovFunction(msgspec.Struct):
    name: str
    start_line: int
    execution_count: int


class _GcovFile(msgspec.Struct):
    file: str
    functions: list[_GcovFunction]
    lines: list[_GcovLine]


class _GcovReport(msgspec.Struct):
    files: list[_GcovFile]


@dataclass(frozen=True)
class Counters:
    """gcov's counters. Each backend adds its counts to the files in `folder` as it exits."""

    extension: Extension
    root: Path
    folder: Path

    def counting(self, subject: Subject) -> Subject:
        libraries = {name: it for name, it in self.extension.files.items() if name.startswith("lib/")}
        return replace(subject, build=subject.build.with_files(libraries))

    def functions(self) -> list[Measured]:
        """The C functions of the working tree.

        One in a header is counted over all the objects that include it.
        """
        found: dict[tuple[Place, str], Measured] = {}
        for file in (
            file for name in self.extension.sources if name.endswith(".gcno") for file in self._read(name)
        ):
            if (path := self._source(file.file)) and path.is_relative_to(self.root):
                for it in _measured(file, path):
                    found[it.place, it.signature] = _sum(it, found.get((it.place, it.signature)))
        return [found[key] for key in sorted(found)]

    def _source(self, compiled: str) -> Path | None:
        """The working tree's file for a name in gcov's data.

        A name is relative to make's folder, or in other builds a whole path in the copy.
        """
        parts = Path(os.path.normpath(os.path.join(self.extension.workdir, compiled))).parts
        starts = range(parts.index("tree") + 1, len(parts)) if "tree" in parts else ()
        names = ("/".join(parts[start:]) for start in (0, *starts))
        return next(filter(None, map(self.extension.sources.get, names)), None)

    def _read(self, name: str) -> list[_GcovFile]:
        """A data file is named by its object's whole path, with # for /. One that never ran has none."""
        ending = f"/{name.removesuffix('.gcno')}.gcda".replace("/", "#")
        data = sorted(
            (it for it in self.folder.iterdir() if it.name.endswith(ending)), key=lambda it: len(it.name)
        )
        with Scratch() as scratch:
            shutil.copyfile(self.extension.sources[name], scratch.path / "it.gcno")
            if data:
                shutil.copyfile(data[0], scratch.path / "it.gcda")
            command = [
                os.environ.get("GCOV") or "gcov",
                "--json-format",
                "--stdout",
                "--branch-probabilities",
                "it.gcno",
            ]
            failure = "gcov failed; C coverage needs gcc 9 or later, and its own gcov (set GCOV):"
            status, report, complaint = process.captured(command, cwd=scratch.path)
            if status:
                raise PgrigError(f"{failure}\n  {complaint.decode(errors='replace')}")
            return msgspec.json.decode(report, type=_GcovReport).files


@contextmanager
def counters(subject: Subject) -> Iterator[Counters | None]:
    """None if the subject has no library that a C compiler makes."""
    builder, extension = subject.builder, subject.extension
    recipe = builder.project.config
    file = build_file(extension.folder, builder.tree, recipe) if extension and extension.has_library else None
    if not (extension and file) or file.system is PGRX:
        yield None
        return
    with Scratch() as scratch:
        folder = scratch.server_folder("counts")
        flags = f"--coverage -O0 -fprofile-dir={folder}"
        request = BuildRequest(
            extension.name, builder.tree, file, builder.installation, recipe, keep=False, flags=flags
        )
        yield Counters(request.run(), builder.tree, folder)


def _measured(file: _GcovFile, path: Path) -> Iterator[Measured]:
    lines = defaultdict(list)
    for line in file.lines:
        lines[line.function_name].append(line)
    for it in file.functions:
        if not it.name.startswith(_MADE_BY_MACROS):
            own = sorted(lines[it.name], key=lambda line: line.line_number)
            ways = [
                [Way(line.line_number, way.count) for way in line.branches] for line in own if line.branches
            ]
            counts = {line.line_number: line.count for line in own}
            yield Measured(f"{it.name}()", Place(path, it.start_line), it.execution_count, counts, ways)


def _sum(one: Measured, other: Measured | None) -> Measured:
    if not other:
        return one
    lines = {
        line: one.lines.get(line, 0) + other.lines.get(line, 0) for line in sorted({*one.lines, *other.lines})
    }
    branches = [
        [Way(a.line, a.count + b.count) for a, b in zip(ours, theirs, strict=False)]
        for ours, theirs in zip(one.branches, other.branches, strict=False)
    ]
    return replace(one, calls=one.calls + other.calls, lines=lines, branches=branches)
