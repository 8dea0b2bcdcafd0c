"""The `bench` pipeline: run, print, save."""

from collections.abc import Iterator
from contextlib import closing, contextmanager

from pgrig import report
from pgrig.bench.benchmark import Request, benchmark, throwaway
from pgrig.bench.record import Phase, Run, Workload
from pgrig.bench.report import cells, files
from pgrig.bench.suite import Suite
from pgrig.errors import locate
from pgrig.extension.build import Build
from pgrig.postgres.database import Database
from pgrig.project import Project
from pgrig.report.findings import of_benchmark
from pgrig.report.redact import hide, redacted
from pgrig.report.terminal import Terminal, count


class LiveTable:
    """Prints each row as soon as it is measured."""

    def __init__(self, terminal: Terminal, workloads: set[str]) -> None:
        self._terminal = terminal
        self._width = max(map(len, [*workloads, "workload"]))
        self._total = len(workloads)
        self._done = 0

    def start(self, run: Run) -> None:
        against = f", against {run.against}" if run.against else ""
        self._terminal.say(f"{run.name}: {run.subject} on Postgres {run.postgres}{against}", "")
        self._row("workload", list(cells.COLUMNS))

    def doing(self, what: str) -> None:
        self._terminal.progress(f"[{self._done}/{self._total}] {what}")

    def phase(self, phase: Phase) -> None:
        facts = [f"seeded in {phase.seed_seconds:.2f} s"] if phase.seed_seconds is not None else []
        rows, size = sum(it.rows for it in phase.tables), sum(it.bytes for it in phase.tables)
        facts.append(f"{count(rows, 'row')} in {cells.size(size)}")
        if phase.views:
            facts.append(
                f"users see {' / '.join(f'{view.rows:,}' for view in list(phase.views.values())[:8])}"
            )
        self._terminal.say(
            f"{phase.name}: {f'skipped, {phase.skipped}' if phase.skipped else ', '.join(facts)}"
        )

    def workload(self, workload: Workload) -> None:
        self._done += 1
        self._row(workload.name, cells.figures(workload), cells.remarks(workload))

    def _row(self, name: str, figures: list[str], remarks: str = "") -> None:
        self._terminal.say(
            f"  {name:<{self._width}}{''.join(f' {it:>7}' for it in figures)}  {remarks}".rstrip()
        )


def run_bench(project: Project, request: Request, *, external: bool) -> int:
    suite, terminal = Suite.load(project.root), Terminal()

    @contextmanager
    def borrowed(build: Build) -> Iterator[Database]:
        from pgrig.servers.external import External

        with (
            closing(External(build, terminal.say, request.target.pg)) as server,
            server.lend(build) as database,
        ):
            hide(server.password)
            yield database

    table = LiveTable(terminal, suite.select(request.only))
    try:
        run = benchmark(project, suite, request, table, borrowed if external else throwaway)
    finally:
        terminal.progress("")
    _redact(run)
    if report.open_folder:
        report.open_folder.versions |= {"postgres": run.postgres, "build": run.subject}
        report.record(*of_benchmark(run, budgets=request.check))
    failures = run.failures(budgets=request.check)
    terminal.say("", *(line for failure in failures for line in f"FAIL  {failure}".splitlines()))
    terminal.say(cells.agreement(run))
    written = files.save(suite, run, as_baseline=run.is_valid and request.makes_baseline)
    terminal.say(*(f"wrote {locate(path)}" for path in written))
    measured, failed = count(len(run.figures), "workload"), count(len(failures), "failure")
    terminal.say(f"{measured} measured, {failed}, in {run.seconds:g} s")
    return 1 if failures else 0


def _redact(run: Run) -> None:
    """What the server and pgbench said is stored, and may quote a secret."""
    run.faults = redacted(run.faults)
    for workload in run.workloads:
        workload.error = redacted(workload.error)
        for plan in workload.plans:
            plan.text = redacted(plan.text)


def render_reports(project: Project) -> None:
    Terminal().say(*(f"wrote {locate(path)}" for path in files.render_baselines(Suite.load(project.root))))
