"""The findings of coverage, mutation and benchmarks as Results, for the report folder."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from pgrig.errors import locate
from pgrig.results import Check, Result, Status

if TYPE_CHECKING:
    from pgrig.analysis.coverage.measure import Coverage
    from pgrig.analysis.mutation.trial import Verdict
    from pgrig.bench.record import Run


def of_coverage(coverage: "Coverage", fail_under: float | None) -> Iterator[Result]:
    """One for each routine with a gap, and one for the total. A gap is a failure only if the total is."""
    from pgrig.report.coverage import gaps

    too_low = bool(fail_under and coverage.lines.below(fail_under))
    status = Status.FAIL if too_low else Status.XFAIL
    for routine in coverage.routines:
        if missed := gaps(routine):
            path = locate(routine.place.path)
            check = Check(missed, status, path, routine.place.line)
            yield Result(f"coverage of {routine.signature}", status, 0, path, "GAP", missed, checks=[check])
    for signature, reason in coverage.unmeasured.items():
        yield Result(f"coverage of {signature}", Status.SKIP, reason=f"not measured: {reason}")
    shares = f"lines {coverage.lines}, branches {coverage.branches}, functions {coverage.calls}"
    total = Result("coverage", Status.PASS, reason=shares)
    if too_low:
        total.fail(f"line coverage is under {fail_under:g}%", [shares])
    yield total


def of_mutants(verdicts: list["Verdict"], fail_under: float) -> Iterator[Result]:
    """One for each mutant, and one for the score. A survivor is a failure only if the score is."""
    from pgrig.analysis.mutation.trial import Fate
    from pgrig.report.mutation import score

    caught = score(verdicts)
    alive = Status.FAIL if caught.below(fail_under) else Status.XFAIL
    statuses = {Fate.SURVIVED: alive, Fate.UNREACHED: alive, Fate.INVALID: Status.SKIP}
    for verdict in verdicts:
        mutant, status = verdict.mutant, statuses.get(verdict.fate, Status.PASS)
        old, new = mutant.diff
        details = [*(f"- {it}" for it in old), *(f"+ {it}" for it in new)]
        details += [f"test: {name}" for name in verdict.tests]
        path, fate = locate(mutant.place.path), verdict.fate.value
        check = Check(f"{mutant.kind}: {fate}", status, path, mutant.place.line, details)
        yield Result(f"mutant {mutant.id}", status, 0, path, fate.upper(), fate, checks=[check])
    total = Result("mutation score", Status.PASS, reason=f"caught {caught}")
    if alive is Status.FAIL:
        total.fail(f"under {fail_under:g}% of the mutants are caught", [f"caught {caught}"])
    yield total


def of_benchmark(run: "Run", *, budgets: bool) -> Iterator[Result]:
    """One for each workload and each skipped phase, and one for any faults of the whole run."""
    from pgrig.bench.report import cells

    for phase in run.phases:
        if phase.skipped:
            yield Result(f"phase {phase.name}", Status.SKIP, reason=phase.skipped)
        for workload in phase.workloads:
            status = Status.SKIP if workload.skipped else Status.PASS
            result = Result(workload.name, status, reason=cells.remarks(workload) or None)
            if workload.figures:
                figures = zip(cells.COLUMNS, cells.figures(workload), strict=True)
                result.notices = [f"{column}: {figure}" for column, figure in figures]
            for failure in run.failures_of(workload, budgets=budgets):
                first, *rest = failure.splitlines()
                result.fail(first, rest)
            yield result
    if run.faults:
        whole = Result(run.name, Status.FAIL)
        for fault in run.faults:
            first, *rest = fault.splitlines()
            whole.fail(first, rest)
        yield whole
