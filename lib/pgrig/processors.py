"""How many processors there are to work with."""

import math
import os
from collections.abc import Iterator
from contextlib import contextmanager

_sharers: list[None] = []


def count() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def share() -> int:
    """How many compilers a build should start. More than there are processors slow each other down."""
    return math.ceil(count() / max(len(_sharers), 1))


@contextmanager
def sharing() -> Iterator[None]:
    """Count this run among those that go on side by side."""
    _sharers.append(None)
    try:
        yield
    finally:
        _sharers.pop()
