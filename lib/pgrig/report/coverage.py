"""Coverage for people: a summary for the terminal, and a page of annotated source."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path

from pgrig.coverage.counts import Coverage, Measured
from pgrig.errors import locate
from pgrig.files import packaged, write_report
from pgrig.redact import redact

PAGE = "index.html"


def summary(coverage: Coverage) -> Iterator[str]:
    for routine in coverage.routines:
        if missed := gaps(routine):
            yield f"{routine.place}  {routine.signature}: {missed}"
    for signature, reason in coverage.unmeasured.items():
        yield f"not measured  {signature}: {reason}"
    yield ""
    yield f"lines      {coverage.lines}"
    yield f"branches   {coverage.branches}"
    unmeasured = f", and {len(coverage.unmeasured):,} not measured" if coverage.unmeasured else ""
    yield f"functions  {coverage.calls}{unmeasured}"


def gaps(routine: Measured) -> str:
    if not routine.calls:
        return "never called"
    runs = [
        [line for line, _ in run]
        for met, run in groupby(routine.lines.items(), lambda it: it[1] > 0)
        if not met
    ]
    missed = ", ".join(f"{run[0]}-{run[-1]}" if run[1:] else str(run[0]) for run in runs)
    partial = ", ".join(str(line) for line in sorted(_untaken(routine)))
    return "; ".join(
        filter(None, [missed and f"missed {missed}", partial and f"a branch not taken at {partial}"])
    )


def _untaken(routine: Measured) -> set[int]:
    """The lines of the ways not taken, in branches that were reached."""
    reached = [ways for ways in routine.branches if any(way.count for way in ways)]
    return {way.line for ways in reached for way in ways if not way.count}


@dataclass(frozen=True)
class _Line:
    text: str
    count: int | None
    state: str


def write_html(folder: Path, coverage: Coverage, title: str) -> None:
    from jinja2 import Environment

    template = packaged(__file__, "coverage.html")
    files = [(locate(path), part, list(_annotated(path, part))) for path, part in coverage.files.items()]
    page = Environment(autoescape=True, trim_blocks=True).from_string(template)
    text = page.render(title=title, coverage=coverage, files=files, gaps=gaps)
    write_report(folder / PAGE, text.encode(errors="replace"))


def _annotated(path: Path, coverage: Coverage) -> Iterator[_Line]:
    counts = {place.line: count for place, count in coverage.counts.items()}
    states: dict[int, str] = defaultdict(str)
    states |= {line: "partial" for routine in coverage.routines for line in _untaken(routine)}
    for line, count in counts.items():
        states[line] = (states[line] or "hit") if count else "missed"
    text = path.read_bytes().decode("utf-8-sig", errors="replace")
    for number, content in enumerate(text.removesuffix("\n").split("\n"), 1):
        yield _Line(redact(content.removesuffix("\r")), counts.get(number), states[number])
