"""Coverage as an LCOV tracefile."""

from collections.abc import Iterator
from pathlib import Path

from pgrig.coverage.counts import Coverage, Share
from pgrig.errors import locate
from pgrig.files import write_report


def write_lcov(path: Path, coverage: Coverage) -> None:
    lines = [line for source, part in coverage.files.items() for line in _record(source, part)]
    write_report(path, "".join(f"{line}\n" for line in lines).encode(errors="surrogateescape"))


def _record(source: Path, coverage: Coverage) -> Iterator[str]:
    yield from ("TN:pgrig", f"SF:{locate(source)}")
    # Readers split these lines at commas.
    names = [" ".join(it.signature.replace(",", ";").split()) for it in coverage.functions]
    yield from (f"FN:{it.place.line},{name}" for it, name in zip(coverage.functions, names, strict=True))
    yield from (f"FNDA:{it.calls},{name}" for it, name in zip(coverage.functions, names, strict=True))
    yield from (f"FNF:{coverage.calls.whole}", f"FNH:{coverage.calls.part}")
    counts = _line_counts(coverage)
    branches = _branches(coverage, counts)
    for block, (line, ways) in enumerate(branches):
        yield from (f"BRDA:{line},{block},{n},{it if counts[line] else '-'}" for n, it in enumerate(ways))
    taken = Share.of(count for _, ways in branches for count in ways)
    yield from (f"BRF:{taken.whole}", f"BRH:{taken.part}")
    yield from (f"DA:{line},{count}" for line, count in counts.items())
    lines = Share.of(counts.values())
    yield from (f"LF:{lines.whole}", f"LH:{lines.part}", "end_of_record")


def _branches(coverage: Coverage, counts: dict[int, int]) -> list[tuple[int, list[int]]]:
    """Each branch's line and the counts of its ways.

    lcov 2 wants a way out of each line that ran. One that was left before it chose, as by an error, gets one.
    """
    found = [(ways[0].line, [way.count for way in ways]) for it in coverage.routines for ways in it.branches]
    undecided = {line for line, _ in found} - {line for line, ways in found if any(ways)}
    return found + [(line, [counts[line]]) for line in sorted(undecided) if counts[line]]


def _line_counts(coverage: Coverage) -> dict[int, int]:
    """lcov 2 wants a count for the line of each function and branch, though no statement starts there."""
    counts = [(place.line, count) for place, count in coverage.counts.items()]
    for routine in coverage.routines:
        counts.append((routine.place.line, routine.calls))
        counts += [(ways[0].line, sum(way.count for way in ways)) for ways in routine.branches]
    return dict(sorted(counts))  # the highest count of each line
