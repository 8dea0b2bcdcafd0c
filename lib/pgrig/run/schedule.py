"""Running cases several at a time, with their results in file order."""

import os
import queue
import threading
from collections import deque
from collections.abc import Callable, Iterator, Mapping

from pgrig.cases.base import Case, Context
from pgrig.results import Result, Status


def default_jobs() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def run_cases(
    cases: list[Case],
    context: Context,
    *,
    jobs: int = 1,
    fail_fast: bool = False,
    durations: Mapping[str, float] | None = None,
    on_start: Callable[[str], object] = len,
    on_result: Callable[[Result], object] = id,
) -> Iterator[Result]:
    """Yield a Result for every member of every case, in order. The callbacks come as things happen.

    With `durations` from an earlier run, the long cases start first, so that none is left running alone.
    """
    for case in cases:
        case.prepare()
    pending = deque(_longest_first(cases, durations or {}) if jobs > 1 and not fail_fast else cases)
    events: queue.SimpleQueue[Result | BaseException | None] = queue.SimpleQueue()
    stopping = threading.Event()

    def work() -> None:
        try:
            while not stopping.is_set() and (case := _take(pending)):
                on_start(case.name)
                for result in case.run(context):
                    if fail_fast and result.failed:
                        stopping.set()
                    events.put(result)
        except BaseException as error:
            stopping.set()
            events.put(error)
        finally:
            events.put(None)

    workers = [threading.Thread(target=work, daemon=True) for _ in range(min(jobs, len(cases)))]
    for worker in workers:
        worker.start()
    order = deque(name for case in cases for name in case.members)
    done: dict[str, Result] = {}
    try:
        for _ in workers:
            while (event := events.get()) is not None:
                if isinstance(event, BaseException):
                    raise event
                on_result(event)
                done[event.name] = event
                while order and order[0] in done:
                    yield done.pop(order.popleft())
    finally:
        stopping.set()
    for name in order:
        if name in done or fail_fast:
            yield done.get(name) or Result(name, Status.NOT_RUN, reason="stopped at the first failure")
        else:
            (lost := Result(name, Status.FAIL)).fail("it gave no result")
            yield lost


def _take(pending: deque[Case]) -> Case | None:
    try:
        return pending.popleft()
    except IndexError:
        return None


def _longest_first(cases: list[Case], durations: Mapping[str, float]) -> list[Case]:
    """Quick cases keep their order, so that the report still flows."""

    def cost(case: Case) -> float:
        seconds = sum(durations.get(name, 0.02) for name in case.members)
        return -seconds if seconds > 0.25 else 0

    return sorted(cases, key=cost)
