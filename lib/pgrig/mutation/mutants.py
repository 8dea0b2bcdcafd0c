"""The mutants of a subject, and the choice among them."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from functools import cache as remembered
from pathlib import Path

from pgrig import cache, git
from pgrig.coverage.probes import Unit
from pgrig.coverage.sources import Place, Source
from pgrig.coverage.trace import Tracer
from pgrig.errors import PgrigError
from pgrig.sql.body_faults import body_faults
from pgrig.sql.edits import Edit
from pgrig.sql.faults import Fault
from pgrig.sql.guard_faults import audience_faults, guard_faults, object_name, option_faults


@dataclass(frozen=True)
class InBody:
    unit: Unit
    edit: Edit  # by offsets in the body
    probe: int  # a test that never meets it cannot notice the mutant


@dataclass(frozen=True, eq=False)
class Mutant:
    id: str  # it lasts while its owner and the text of its lines do
    owner: str  # the function or other object
    kind: str
    source: Source
    edit: Edit
    in_body: InBody | None

    @property
    def name(self) -> str:
        return f"mutant {self.id}"

    @property
    def family(self) -> str:
        """A key that is shared by the mutants which one test is likely to catch."""
        return self.owner if self.in_body else self.kind

    @property
    def place(self) -> Place:
        return self.source.place(self.edit.start)

    @property
    def diff(self) -> tuple[list[str], list[str]]:
        return _lines(self.source.script.text, self.edit)


def _lines(text: str, edit: Edit) -> tuple[list[str], list[str]]:
    """The lines that an edit touches, before and after it."""
    start, end = text.rfind("\n", 0, edit.start) + 1, text.find("\n", edit.end)
    old = text[start : end if end >= 0 else None]
    new = old[: edit.start - start] + edit.text + old[edit.end - start :]
    before, after = ([line.rstrip() for line in it.split("\n") if line.strip()] for it in (old, new))
    return before, after


def mutants_of(tracer: Tracer) -> list[Mutant]:
    """Every mutant of the traced scripts, in the order of those."""
    mutants = []
    twins: Counter[str] = Counter()
    for source in tracer.probes.sources:
        found = {
            fault.edit: (owner, fault.kind, in_body) for owner, fault, in_body in _faults(source, tracer)
        }
        for edit, (owner, kind, in_body) in sorted(found.items(), key=lambda item: item[0]):
            change = cache.key(owner, [" ".join(side).split() for side in _lines(source.script.text, edit)])
            twins[change] += 1
            name = f"{_short(owner)}:{cache.key(change, twins[change])[:6]}"
            mutants.append(Mutant(name, owner, kind, source, edit, in_body))
    return mutants


def _short(owner: str) -> str:
    return owner.rpartition(".")[2].strip('"')


def _faults(source: Source, tracer: Tracer) -> Iterator[tuple[str, Fault, InBody | None]]:
    units = {unit.routine: unit for unit in tracer.probes.units}
    for routine in source.routines:
        unit = units.get(routine)
        if unit and unit not in tracer.live:
            continue
        yield from ((routine.name, fault, None) for fault in option_faults(routine.options))
        if unit:
            for offset, (kind, edit) in body_faults(routine, unit.body):
                probe = unit.entry if offset is None else unit.probe_at[offset]
                yield routine.name, Fault(kind, unit.body.in_script(edit)), InBody(unit, edit, probe)
    routines = {routine.statement.start for routine in source.routines}
    for statement in source.statements:
        if statement.start not in routines:
            faults = [*guard_faults(statement)]
            faults += audience_faults(statement) if tracer.subject.build.migrations else []
            yield from ((object_name(statement), fault, None) for fault in faults)


@dataclass(frozen=True)
class Choice:
    names: list[str] = field(default_factory=list)  # patterns for owners, or mutants' ids
    excepted: list[str] = field(default_factory=list)
    since: str | None = None
    sample: int | None = None
    seed: int = 0

    def among(self, mutants: list[Mutant], root: Path) -> list[Mutant]:
        for pattern in (*self.names, *self.excepted):
            if not any(_matches(mutant, pattern) for mutant in mutants):
                raise PgrigError(f"no mutant is in '{pattern}'; `pgrig mutate --list` shows them all")
        chosen = [
            mutant
            for mutant in mutants
            if any(_matches(mutant, it) for it in self.names or ["*"])
            and not any(_matches(mutant, it) for it in self.excepted)
        ]
        if self.since:
            failure = f"--since takes a git revision of this repository, not '{self.since}'"
            commit = git.commit(root, self.since, failure)
            chosen = [mutant for mutant in chosen if _is_new(mutant, commit, root)]
        # Ranked by a hash, a sample stays much the same when the scripts change.
        sample = set(sorted(chosen, key=lambda mutant: cache.key(self.seed, mutant.id))[: self.sample])
        return [mutant for mutant in chosen if mutant in sample]


def _matches(mutant: Mutant, pattern: str) -> bool:
    names = (mutant.id, mutant.owner.replace('"', ""), _short(mutant.owner))
    return any(fnmatchcase(name.lower(), pattern.replace('"', "").lower()) for name in names)


def _is_new(mutant: Mutant, commit: str, root: Path) -> bool:
    path, first = mutant.place
    lines = range(first, first + mutant.source.script.text.count("\n", *mutant.edit[:2]) + 1)
    changed = _changed_lines(root, commit, path)
    return changed is None or not changed.isdisjoint(lines)


@remembered
def _changed_lines(root: Path, commit: str, path: Path) -> frozenset[int] | None:
    """None for a file that the commit does not have."""
    exact = f":(literal){path}"
    if not path.is_relative_to(root) or not git.run(root, "ls-tree", commit, "--", exact):
        return None
    plain = ("--no-ext-diff", "--no-textconv", "--no-color", "--text", "--ignore-cr-at-eol")
    diff = git.run(root, "diff", *plain, "-U0", "--inter-hunk-context=0", commit, "--", exact)
    hunks = re.findall(r"(?m)^@@ \S+ \+(\d+)(?:,(\d+))? @@", diff)
    return frozenset(n for start, size in hunks for n in range(int(start), int(start) + int(size or 1)))
