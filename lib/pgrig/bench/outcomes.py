"""What `bench` yields: the parts of a Run, as Results."""

from collections.abc import Iterable
from pathlib import Path
from typing import TypeVar

from pgrig.bench.folder import BenchFolder
from pgrig.bench.record import Phase, Run, Workload
from pgrig.results import Cause, Result

T = TypeVar("T", bound=Result)


class PhaseResult(Result, kw_only=True):
    phase: Phase


class WorkloadResult(Result, kw_only=True):
    workload: Workload


class RunResult(Result, kw_only=True):
    """The Result of a whole benchmark run. It fails for the faults that belong to no workload."""

    run: Run
    folder: BenchFolder
    baseline: Path | None = None  # if the run was stored as one


def with_failures(result: T, failures: Iterable[str], cause: Cause) -> T:
    for failure in failures:
        first, *rest = failure.splitlines()
        result.fail(first, rest, cause=cause)
    return result
