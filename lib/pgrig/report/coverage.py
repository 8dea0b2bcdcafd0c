"""Coverage for people: a summary for the terminal, and a page of annotated source."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from pgrig.coverage.command import CoverageTotal, Gap
from pgrig.coverage.counts import Coverage
from pgrig.coverage.options import CoverageOptions
from pgrig.errors import locate
from pgrig.files import packaged, write_report
from pgrig.redact import redact
from pgrig.report.general import Report
from pgrig.report.lcov import write_lcov
from pgrig.results import Result


class CoverageReport(Report[CoverageOptions]):
    def outputs(self) -> dict[str, Path]:
        lcov, html = self.options.lcov, self.options.html
        return ({"lcov": lcov} if lcov else {}) | ({"html": html / "index.html"} if html else {})

    def show(self, result: Result) -> None:
        if not isinstance(result, CoverageTotal | Gap):
            super().show(result)
        elif isinstance(result, CoverageTotal):
            self.summarise([it for it in self.results if not isinstance(it, CoverageTotal | Gap)], "file")
            self.say("", *result.notices, *([""] if result.notices else []), *_summary(result.coverage))
            if lcov := self.outputs().get("lcov"):
                write_lcov(lcov, result.coverage)
            if page := self.outputs().get("html"):
                write_html(page, result.coverage, self.subject)
            self.say(*(f"FAIL  {check.description}" for check in result.failures))


def _summary(coverage: Coverage) -> Iterator[str]:
    yield from (f"{it.place}  {it.signature}: {it.gaps}" for it in coverage.routines if it.gaps)
    for signature, reason in coverage.unmeasured.items():
        yield f"not measured  {signature}: {reason}"
    yield ""
    yield f"lines      {coverage.lines}"
    yield f"branches   {coverage.branches}"
    unmeasured = f", and {len(coverage.unmeasured):,} not measured" if coverage.unmeasured else ""
    yield f"functions  {coverage.calls}{unmeasured}"
    if coverage.policies.whole:
        yield f"policies   {coverage.policies}"


@dataclass(frozen=True)
class _Line:
    text: str
    count: int | None
    state: str


def write_html(path: Path, coverage: Coverage, title: str) -> None:
    from jinja2 import Environment

    template = packaged(__file__, "coverage.html")
    parts = sorted(coverage.files.items(), key=lambda it: _least_covered(it[1]))
    files = [(locate(file), part, list(_annotated(file, part))) for file, part in parts]
    numbers = {file: number for number, (file, _) in enumerate(parts, 1)}
    each = sorted((Coverage([it], {}) for it in coverage.routines), key=_least_covered)
    routines = [(it.routines[0], it, numbers[it.routines[0].place.path]) for it in each]
    page = Environment(autoescape=True, trim_blocks=True).from_string(template)
    text = page.render(title=title, coverage=coverage, files=files, routines=routines)
    write_report(path, text.encode(errors="replace"))


def _least_covered(part: Coverage) -> tuple[float, float, int]:
    """A sort key: the share of lines that ran, then that of branches, and then the larger gap first."""
    lines, branches = part.lines, part.branches
    shares = [it.part / it.whole if it.whole else 1 for it in (lines, branches)]
    return shares[0], shares[1], lines.part - lines.whole


def _annotated(path: Path, coverage: Coverage) -> Iterator[_Line]:
    counts = {place.line: count for place, count in coverage.counts.items()}
    states: dict[int, str] = defaultdict(str)
    states |= {line: "partial" for routine in coverage.routines for line in routine.untaken}
    for line, count in counts.items():
        states[line] = (states[line] or "hit") if count else "missed"
    text = path.read_bytes().decode("utf-8-sig", errors="replace")
    for number, content in enumerate(text.removesuffix("\n").split("\n"), 1):
        yield _Line(redact(content.removesuffix("\r")), counts.get(number), states[number])
