"""Coverage as an LCOV tracefile."""

from collections.abc import Iterator
from pathlib import Path

from pgrig.analysis.coverage.measure import Coverage
from pgrig.errors import locate
from pgrig.files import write_atomically


def write_lcov(path: Path, coverage: Coverage) -> None:
    lines = [line for source, part in coverage.files.items() for line in _record(source, part)]
    write_atomically(path, "".join(f"{line}\n" for line in lines).encode(errors="surrogateescape"))


def _record(source: Path, coverage: Coverage) -> Iterator[str]:
    yield from ("TN:", f"SF:{locate(source)}")
    # Readers split these lines at commas.
    names = [" ".join(it.signature.replace(",", ";").split()) for it in coverage.routines]
    yield from (f"FN:{it.place.line},{name}" for it, name in zip(coverage.routines, names, strict=True))
    yield from (f"FNDA:{it.calls},{name}" for it, name in zip(coverage.routines, names, strict=True))
    yield from (f"FNF:{coverage.calls.whole}", f"FNH:{coverage.calls.part}")
    for block, ways in enumerate(ways for it in coverage.routines for ways in it.branches):
        met = any(way.count for way in ways)
        yield from (
            f"BRDA:{ways[0].line},{block},{n},{way.count if met else '-'}" for n, way in enumerate(ways)
        )
    yield from (f"BRF:{coverage.branches.whole}", f"BRH:{coverage.branches.part}")
    yield from (f"DA:{place.line},{count}" for place, count in coverage.counts.items())
    yield from (f"LF:{coverage.lines.whole}", f"LH:{coverage.lines.part}", "end_of_record")
