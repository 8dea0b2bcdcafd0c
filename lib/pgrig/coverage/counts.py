"""From the probes that were met to lines, branches and calls."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path

from pgrig.coverage.probes import Condition, Unit
from pgrig.coverage.sources import Place
from pgrig.coverage.trace import Trace, Tracer

IN_C = "language c"


@dataclass(frozen=True)
class Share:
    part: int
    whole: int

    @classmethod
    def of(cls, counts: Iterable[int]) -> "Share":
        met = [count > 0 for count in counts]
        return cls(sum(met), len(met))

    def below(self, percent: float) -> bool:
        return 100 * self.part < percent * self.whole - 1e-9

    def __str__(self) -> str:
        """Rounded down, so that 100% means all."""
        percent = f" ({1000 * self.part // self.whole / 10:.1f}%)" if self.whole else ""
        return f"{self.part:,} of {self.whole:,}{percent}"


@dataclass(frozen=True)
class Way:
    line: int
    count: int


@dataclass(frozen=True)
class Measured:
    signature: str
    place: Place
    calls: int
    lines: dict[int, int]  # how often the statements that start on each line ran; the most, if several do
    branches: list[list[Way]]

    @property
    def untaken(self) -> set[int]:
        """The lines of the ways not taken, in branches that were reached."""
        reached = [ways for ways in self.branches if any(way.count for way in ways)]
        return {way.line for ways in reached for way in ways if not way.count}

    @property
    def gaps(self) -> str:
        if not self.calls:
            return "never called"
        runs = [list(run) for missed, run in groupby(self.lines, lambda line: not self.lines[line]) if missed]
        parts = []
        if runs:
            parts.append("missed " + ", ".join(f"{it[0]}-{it[-1]}" if it[1:] else str(it[0]) for it in runs))
        if self.untaken:
            parts.append(f"a branch not taken at {', '.join(map(str, sorted(self.untaken)))}")
        return "; ".join(parts)


class MeasuredPolicy(Measured):
    """One condition of a policy. Its branch, unless it is a constant, is to admit a row or to refuse it."""

    @property
    def gaps(self) -> str:
        if not self.calls:
            return "never applied to a row"
        answers = (it for ways in self.branches for it in zip(("admits", "refuses"), ways, strict=True))
        return "".join(f"never {verb} a row" for verb, way in answers if not way.count)


@dataclass(frozen=True)
class Coverage:
    routines: list[Measured]
    unmeasured: dict[str, str]  # the reason, by signature

    @property
    def files(self) -> dict[Path, "Coverage"]:
        grouped = defaultdict(list)
        for routine in self.routines:
            grouped[routine.place.path].append(routine)
        return {path: Coverage(routines, {}) for path, routines in grouped.items()}

    @property
    def counts(self) -> dict[Place, int]:
        return _highest(
            (Place(it.place.path, line), count) for it in self.routines for line, count in it.lines.items()
        )

    @property
    def lines(self) -> Share:
        return Share.of(self.counts.values())

    @property
    def branches(self) -> Share:
        return Share.of(way.count for it in self.routines for ways in it.branches for way in ways)

    @property
    def calls(self) -> Share:
        return Share.of(it.calls for it in self.functions)

    @property
    def functions(self) -> list[Measured]:
        return [it for it in self.routines if not isinstance(it, MeasuredPolicy)]

    @property
    def policies(self) -> Share:
        """The conditions that gave each answer that they can give."""
        return Share.of(not it.gaps for it in self.routines if isinstance(it, MeasuredPolicy))


def measure(tracer: Tracer, traces: Iterable[Trace]) -> Coverage:
    hits: Counter[int] = Counter()
    for trace in traces:
        hits.update(trace.hits)
    problems = {
        routine.name.rpartition(".")[2].strip('"'): routine.problem
        for source in tracer.probes.sources
        for routine in source.routines
        if routine.problem and routine.language in ("sql", "plpgsql")
    }
    unmeasured = {
        it.signature: problems.get(it.name, "no CREATE statement of the script itself holds its body")
        if it.language in ("sql", "plpgsql")
        else f"language {it.language}"
        for it in tracer.survey.routines
        if it.ours and it.entry is None
    }
    measured = [_measured(unit, it.signature, hits) for unit, it in tracer.live.items()]
    names = {it.entry: it.signature for it in tracer.survey.routines}
    measured += [_policy(it, names[it.admits], hits) for it in tracer.probes.conditions if it.admits in names]
    return Coverage(measured, unmeasured)


def _policy(condition: Condition, signature: str, hits: Counter[int]) -> MeasuredPolicy:
    place = condition.source.place(condition.offset)
    ways = [Way(place.line, hits[probe]) for probe in (condition.admits, condition.refuses)]
    rows = sum(way.count for way in ways)
    return MeasuredPolicy(signature, place, rows, {place.line: rows}, [] if condition.is_constant else [ways])


def _measured(unit: Unit, signature: str, hits: Counter[int]) -> Measured:
    place = unit.source.place
    lines = _highest((place(point.offset), hits[point.probe]) for point in unit.statements)
    return Measured(
        signature,
        place(unit.routine.statement.start),
        hits[unit.entry],
        {it.line: count for it, count in lines.items()},
        [[Way(place(way.offset).line, hits[way.probe]) for way in ways] for ways in unit.branches],
    )


def _highest(counts: Iterable[tuple[Place, int]]) -> dict[Place, int]:
    return dict(sorted(counts))
