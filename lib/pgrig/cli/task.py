"""A function of Options, which keeps pgrig's exit statuses under `pgrig` and `invoke` alike."""

import os
import re
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import Field, dataclass
from typing import Any, TypeVar

from pgrig.errors import ending
from pgrig.options import Options
from pgrig.redact import disarm, redact, redacting_output

T = TypeVar("T", bound=Options)


class NoOptions(Options):
    pass


@dataclass(frozen=True)
class Task:
    name: str
    summary: str
    options: type[Options]
    work: Callable[[Any], int | None]  # of the options. It returns an exit status.

    @property
    def fields(self) -> list["Field[Any]"]:
        """The options that a command line has."""
        return [field for field in self.options.fields() if field.metadata]

    def skipped_by(self, flag: str) -> str | None:
        """`test` takes `--no-NAME` for `--skip NAME`, whatever the name; the plan checks that."""
        can_skip = self.name == "test" and re.fullmatch(r"--no-\w[\w-]*", flag)
        return flag.removeprefix("--no-") if can_skip else None

    def run(self, values: dict[str, Any]) -> int:
        """Run the task, and redact all that it prints."""
        return _run(lambda: self.work(self.options(**values)))


def task(options: type[T], name: str | None = None) -> Callable[[Callable[[T], int | None]], Task]:
    """Like invoke's @task, for a function of its options."""

    def make(work: Callable[[T], int | None]) -> Task:
        return Task(name or work.__name__, work.__doc__ or "", options, lambda it: work(it.validated()))

    return make


def _run(work: Callable[[], int | None]) -> int:
    sys.dont_write_bytecode = False  # invoke sets it, which slows every late import on every run
    if threading.current_thread() is threading.main_thread():
        for number in (signal.SIGTERM, signal.SIGHUP):
            if signal.getsignal(number) != signal.SIG_IGN:
                signal.signal(number, lambda number, frame: sys.exit(128 + number))
    if hasattr(sys.stdout, "reconfigure"):
        sys.stdout.reconfigure(errors="backslashreplace")
    sys.setswitchinterval(0.0003)  # threads that start servers must not wait behind one that imports
    try:
        with redacting_output():
            status, message = work() or 0, None
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        status, message = 2, None
    except BaseException as error:
        status, message = ending(error)
    if status and message:
        print(disarm(redact(message)), file=sys.stderr)
    return status


@contextmanager
def without_libpq_defaults() -> Iterator[None]:
    """Put aside the variables that no argument of libpq's can override, unless a thread could notice."""
    names = ("PGSERVICE", "PGTZ", "PGDATESTYLE", "PGGEQO") if threading.active_count() == 1 else ()
    aside = {name: os.environ.pop(name) for name in names if name in os.environ}
    try:
        yield
    finally:
        if threading.active_count() == 1:
            os.environ.update(aside)
