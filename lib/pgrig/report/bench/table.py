"""The report of `bench`: a row for each workload as soon as it is measured."""

from pgrig.bench.options import BenchOptions
from pgrig.bench.outcomes import PhaseResult, RunResult, WorkloadResult
from pgrig.bench.record import Phase
from pgrig.errors import locate
from pgrig.report.bench import cells, stored
from pgrig.report.general import Report
from pgrig.results import Result, Status, count

_SHOWN_USERS = 8


class BenchReport(Report[BenchOptions]):
    _width = len("workload")
    _has_columns = False

    def add_names(self, names: list[str]) -> None:
        super().add_names(names)
        self._width = max(self._width, *map(len, names))

    def add(self, result: Result) -> None:
        """A phase or a whole run is worth keeping only if it did not pass."""
        super().add(result)
        if result.status is Status.PASS and not isinstance(result, WorkloadResult):
            self.results.pop()

    def heading(self, *parts: str) -> None:
        """The run gives its own, once both of its servers are there."""

    def show(self, result: Result) -> None:
        if not self._has_columns:
            self._has_columns = True
            self.say("")
            self._row("workload", list(cells.COLUMNS))
        if isinstance(result, PhaseResult):
            self.say(f"{result.phase.name}: {_facts(result.phase)}")
        elif isinstance(result, WorkloadResult):
            figures, result.reason = cells.figures(result.workload), cells.remarks(result.workload) or None
            result.notices = [
                f"{column}: {it}" for column, it in zip(cells.COLUMNS, figures, strict=True) if it
            ]
            self._row(result.name, figures, result.reason or "")
        elif isinstance(result, RunResult):
            self._close(result)

    def _row(self, name: str, figures: list[str], remarks: str = "") -> None:
        self.say(f"  {name:<{self._width}}{''.join(f' {it:>7}' for it in figures)}  {remarks}".rstrip())

    def _close(self, result: RunResult) -> None:
        run = result.run
        failures = run.failures(budgets=self.options.check)
        self.say("", *(line for it in failures for line in f"FAIL  {it}".splitlines()), cells.agreement(run))
        self.say(*(f"wrote {locate(path)}" for path in stored.save(result)))
        measured, failed = count(len(run.figures), "workload"), count(len(failures), "failure")
        self.say(f"{measured} measured, {failed}, in {run.seconds:g} s")


def _facts(phase: Phase) -> str:
    if phase.skipped:
        return f"skipped, {phase.skipped}"
    facts = [f"seeded in {phase.seed_seconds:.2f} s"] if phase.seed_seconds is not None else []
    rows, size = sum(it.rows for it in phase.tables), sum(it.bytes for it in phase.tables)
    facts.append(f"{count(rows, 'row')} in {cells.size(size)}")
    if views := list(phase.views.values())[:_SHOWN_USERS]:
        facts.append(f"users see {' / '.join(f'{view.rows:,}' for view in views)}")
    return ", ".join(facts)
