"""An invoke task that takes Options, and keeps pgrig's exit statuses under `pgrig` and `invoke` alike."""

import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import Field
from typing import Any, TypeVar, get_origin

from invoke.context import Context
from invoke.exceptions import Exit
from invoke.parser.argument import Argument
from invoke.tasks import Task

from pgrig.errors import ending
from pgrig.options import About, Options, flag_of
from pgrig.redact import disarm, redact, redacting_output

T = TypeVar("T", bound=Options)


class NoOptions(Options):
    pass


class PgrigTask(Task[Callable[..., None]]):
    """`work` returns an exit status. All that it prints is redacted."""

    def __init__(self, name: str, summary: str, options: type[T], work: Callable[[T], int | None]) -> None:
        def body(_: Context, **values: Any) -> None:
            _run(lambda: work(options(**self.field_values(values))))

        body.__doc__ = summary
        super().__init__(body, name=name)
        self._options = options

    @property
    def options(self) -> list["Field[Any]"]:
        return [field for field in self._options.fields() if field.metadata]

    def field_values(self, given: dict[str, Any]) -> dict[str, Any]:
        return {name: value for name, value in given.items() if value is not None}

    def get_arguments(self, ignore_unknown_help: bool | None = None) -> list[Argument]:
        """Numbers are taken as text, since invoke answers a bad one with a traceback."""
        arguments = []
        for field in self.options:
            about: About = field.metadata["about"]
            names = [flag_of(field.name)[2:], *filter(None, [about.short])]
            kind = bool if field.type is bool else list if get_origin(field.type) is list else str
            renamed = field.name if field.name != names[0] else None  # invoke loops on an alias of itself
            arguments.append(Argument(names=names, kind=kind, help=about.help, attr_name=renamed))
        return arguments


def task(options: type[T], name: str | None = None) -> Callable[[Callable[[T], int | None]], PgrigTask]:
    """Like invoke's @task, for a function of its options."""

    def make(work: Callable[[T], int | None]) -> PgrigTask:
        return PgrigTask(name or work.__name__, work.__doc__ or "", options, lambda it: work(it.validated()))

    return make


def _run(work: Callable[[], int | None]) -> None:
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
    if status:
        raise Exit(message and disarm(redact(message)), code=status)


@contextmanager
def without_libpq_defaults() -> Iterator[None]:
    """No argument of libpq's can unsay these. They are put aside only while no other thread could notice."""
    names = ("PGSERVICE", "PGTZ", "PGDATESTYLE", "PGGEQO") if threading.active_count() == 1 else ()
    aside = {name: os.environ.pop(name) for name in names if name in os.environ}
    try:
        yield
    finally:
        if threading.active_count() == 1:
            os.environ.update(aside)
