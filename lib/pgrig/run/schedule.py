"""The one scheduler: it runs jobs several at a time, and yields their Results in order."""

import queue
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from typing import NamedTuple

from pgrig.cases.base import Case, Context
from pgrig.recorder import Recorder
from pgrig.results import Cause, Result, Status

_LONG_SECONDS = 0.25


class Job(NamedTuple):
    names: list[str]  # of the Results that it yields
    run: Callable[[], Iterable[Result]]


def run_cases(
    cases: Sequence[Case],
    context: Context,
    *,
    fail_fast: bool = False,
    durations: Mapping[str, float] | None = None,
) -> Iterator[Result]:
    for case in cases:
        case.prepare()
    jobs = [Job(list(case.members), partial(case.run, context)) for case in cases]
    return run_jobs(jobs, context.workers, context.recorder, fail_fast=fail_fast, durations=durations)


def run_jobs(
    jobs: Sequence[Job],
    workers: int,
    recorder: Recorder,
    *,
    fail_fast: bool = False,
    durations: Mapping[str, float] | None = None,
) -> Iterator[Result]:
    """Run jobs on that many threads, and yield their Results in order.

    With `durations` from an earlier run, the long jobs start first, so that none is left running alone.
    """
    pending = deque(_longest_first(jobs, durations) if durations and not fail_fast else jobs)
    events: queue.SimpleQueue[Job | Result | BaseException | None] = queue.SimpleQueue()
    stopping = threading.Event()

    def work() -> None:
        try:
            while not stopping.is_set() and (job := _take(pending)):
                events.put(job)
                for result in job.run():
                    if fail_fast and result.failed:
                        stopping.set()
                    events.put(result)
        except BaseException as error:
            stopping.set()
            events.put(error)
        finally:
            events.put(None)

    threads = [threading.Thread(target=work, daemon=True) for _ in range(min(workers, len(jobs)))]
    for thread in threads:
        thread.start()
    order = deque(name for job in jobs for name in job.names)
    total, ended, failed = len(order), 0, 0
    running: dict[str, None] = {}
    done: dict[str, Result] = {}
    try:
        for _ in threads:
            while (event := events.get()) is not None:
                if isinstance(event, BaseException):
                    raise event
                if isinstance(event, Job):
                    running |= dict.fromkeys(event.names[:1])
                else:
                    running.pop(event.name, None)
                    done[event.name], ended, failed = event, ended + 1, failed + event.failed
                recorder.progress(ended, total, ", ".join(running), failed)
                while order and order[0] in done:
                    yield done.pop(order.popleft())
    finally:
        stopping.set()
    for name in order:
        if name in done or fail_fast:
            yield done.get(name) or Result(name, Status.NOT_RUN, reason="stopped at the first failure")
        else:
            yield Result(name, Status.FAIL).fail("it gave no result", cause=Cause.ERROR)


def _take(pending: deque[Job]) -> Job | None:
    try:
        return pending.popleft()
    except IndexError:
        return None


def _longest_first(jobs: Sequence[Job], durations: Mapping[str, float]) -> list[Job]:
    """The long jobs, and then the quick ones in their own order, so that the report still flows."""

    def rank(job: Job) -> float:
        seconds = sum(durations.get(name, 0.02) for name in job.names)
        return -seconds if seconds > _LONG_SECONDS else 0

    return sorted(jobs, key=rank)
