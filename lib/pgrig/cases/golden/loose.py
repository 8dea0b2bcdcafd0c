"""Golden suites that no Makefile names: `sql/` or `specs/`, with `expected/` beside it."""

import os
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from pgrig.cases.base import Context
from pgrig.cases.golden.invocation import ISOLATION, REGRESS, Invocation
from pgrig.cases.golden.ordered import GoldenSuite
from pgrig.cases.spec.file import Spec
from pgrig.errors import SourceError
from pgrig.extension.build import Build
from pgrig.extension.builds.tree import source_files
from pgrig.extension.model import Extension
from pgrig.files import walk
from pgrig.postgres import script

_KINDS = {"sql": (".sql", REGRESS), "specs": (".spec", ISOLATION)}
_SCHEDULE_NAME = re.compile(r"^[^/]*schedule|^[^/]*\.sch(ed)?$", re.IGNORECASE)
_SCHEDULE_LINE = re.compile(r"^test: ", re.MULTILINE)
_MAX_SCHEDULE_BYTES = 2**16
_FIRST = ("setup", "init")
# pg_regress still runs the files, through a psql that prints bare rows in the server's own styles.
_UNALIGNED = (
    "--launcher=sh -c 'unset PGTZ PGDATESTYLE; PGOPTIONS=${PGOPTIONS%-c intervalstyle=*}; "
    'exec "$@" --no-align --tuples-only --set=ECHO=none\' psql'
)


def loose_scripts(folder: Path, root: Path, extension: Extension) -> Iterator[list[Path]]:
    """The scripts of each suite in a folder, in order. One with no expected file yet is among them."""
    at_top = folder in (root, extension.folder)
    for name, (suffix, program) in _KINDS.items():
        paths = [path for path in walk(folder / name, 0, strict=True) if path.suffix.lower() == suffix]
        outputs = {path.name.lower() for path in walk(folder / "expected", 0, strict=True)}
        if not (recorded := [path for path in paths if _expected(path).name.lower() in outputs]):
            continue
        # Under test/, scripts that print TAP are found as pgTAP's, and judged by what they print.
        if at_top or program == ISOLATION or not all(Spec("", it, root).looks_like_a_test for it in recorded):
            included = {it for path in recorded for cwd in (root, folder) for it in script.sources(path, cwd)}
            others = {
                it for it in paths if it.resolve() in included or (at_top and it.stem == extension.name)
            }
            tests = set(paths) - (others - set(recorded))
            yield sorted(tests, key=lambda path: (path.stem not in _FIRST, path.name))


def schedules_of(scripts: list[Path]) -> list[Path]:
    """The files beside the scripts' folder, or in a folder of schedules there, that list some of them."""
    folder, program = scripts[0].parent.parent, _KINDS[scripts[0].parent.name][1]
    named = [it for it in walk(folder, 1) if _SCHEDULE_NAME.search(str(it.relative_to(folder)))]
    listing = [it for it in named if it.name.endswith("schedule") or _SCHEDULE_LINE.search(script.read(it))]
    stems = {path.stem for path in scripts}
    listing += [it for it in walk(folder, 0) if it not in listing and _reads_as_schedule(it, stems)]
    return [
        it for it in listing if it.parent.name not in (*_KINDS, "expected") and _is_for(program, it, folder)
    ]


def _reads_as_schedule(path: Path, stems: set[str]) -> bool:
    """Whether pg_regress could read a file as a schedule that lists one of these tests, whatever its name."""
    probe = Invocation(REGRESS, [])
    if path.is_file() and path.stat().st_size < _MAX_SCHEDULE_BYTES:
        with suppress(SourceError):
            probe.read_schedule(path)
            return any(stems.intersection(group) for group in probe.groups)
    return False


def is_in_suite_folder(path: Path) -> bool:
    return path.parent.name in _KINDS and path.suffix == _KINDS[path.parent.name][0]


class LooseSuite(GoldenSuite):
    """Golden files that no Makefile lists.

    They run with the extension installed, unless they create it themselves.
    """

    def __init__(self, scripts: list[Path], root: Path, names: Counter[str], schedule: Path | None) -> None:
        """A schedule chooses and orders the scripts."""
        if odd := next((path for path in scripts if not re.fullmatch(r"[^\s\"$`\\]+", path.stem)), None):
            raise SourceError(
                odd, None, "pg_regress cannot run a file with a space or quote in its name; rename it"
            )
        folder, program = scripts[0].parent.parent, _KINDS[scripts[0].parent.name][1]
        home = max((root, folder), key=lambda cwd: sum(len(_found_from(cwd, it)) for it in scripts))
        inputs = os.path.relpath(folder, home)
        invocation = Invocation(program, [], os.path.relpath(home, root), inputs, inputs, "pgrig-output")
        if schedule:
            invocation.read_schedule(schedule)
        else:
            invocation.groups = [[path.stem] for path in scripts]
        echoes = [_echoes(path) for path in scripts if _expected(path).exists()]
        if program == REGRESS and echoes and not any(echoes):
            invocation.others.append(_UNALIGNED)
        sources = source_files(root, folder, [*scripts, *walk(folder / "expected")])
        super().__init__(invocation, sources, root, names)

    def start(self, context: Context) -> Build:
        build = context.subject.build
        name = build.subject.name if build.subject else ""
        specs = (Spec(it, path, self.home) for it, path in self.members.items() if path)
        first = next((verb for spec in specs for verb in spec.actions_on(name)), None)
        return super().start(context) if first == "create" else build


def _expected(path: Path) -> Path:
    return path.parent.with_name("expected") / f"{path.stem}.out"


def _found_from(cwd: Path, path: Path) -> list[Path]:
    return [it for it in script.sources(path, cwd) if it.exists()]


def _is_for(program: str, schedule: Path, folder: Path) -> bool:
    """Where a folder has both kinds of suite, a schedule is for the one that has its first test."""
    if not all((folder / name).is_dir() for name in _KINDS):
        return True
    (probe := Invocation(ISOLATION, [])).read_schedule(schedule)
    has = {
        it
        for name, (suffix, it) in _KINDS.items()
        for test in probe.groups[:1]
        if (folder / name / f"{test[0]}{suffix}").exists()
    }
    return program in has if len(has) == 1 else ("isolation" in schedule.name) == (program == ISOLATION)


def _echoes(path: Path) -> bool:
    """Whether output starts as its script does, as it would from pg_regress, whose psql prints each line."""
    first, echo = (script.read(it).strip().partition("\n")[0].strip() for it in (path, _expected(path)))
    return first == echo
