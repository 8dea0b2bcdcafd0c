"""Tasks that keep pgrig's exit statuses under `pgrig` and `invoke` alike."""

import os
import signal
import sys
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any, cast

from invoke.exceptions import Exit
from invoke.parser.argument import Argument
from invoke.tasks import Task

from pgrig.cli.options import OUTPUTS, SHARED_HELP, VALUES
from pgrig.errors import PgrigError
from pgrig.postgres.datadir import head_start
from pgrig.report.redact import redact, redacting_output

Body = Callable[..., int | None]


class Command(Task[Body]):
    """A task whose body returns an exit status. All that it prints is redacted.

    A parameter named `only` also takes positional words. One with `--pg` or `--check` gets `--report`.
    """

    short_flags: dict[str, str]
    values: dict[str, str]  # what `--help` calls the value of each option

    def get_arguments(self, ignore_unknown_help: bool | None = None) -> list[Argument]:
        texts = dict(self.help)  # invoke uses them up, and asks more than once
        arguments = super().get_arguments(ignore_unknown_help)
        self.help = texts
        for argument in arguments:
            if short := self.short_flags.get(argument.name or ""):
                argument.names = (*argument.names, short)
        if any(argument.name in ("pg", "check") for argument in arguments):
            arguments.append(Argument("report", help="Keep results, logs and versions in this folder"))
        return arguments

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        sys.dont_write_bytecode = False  # invoke sets it, which slows every late import on every run
        if threading.current_thread() is threading.main_thread():
            for number in (signal.SIGTERM, signal.SIGHUP):
                if signal.getsignal(number) != signal.SIG_IGN:
                    signal.signal(number, lambda number, frame: sys.exit(128 + number))
        if hasattr(sys.stdout, "reconfigure"):
            sys.stdout.reconfigure(errors="backslashreplace")
        sys.setswitchinterval(0.0003)  # threads that start servers must not wait behind one that imports
        head_start(sys.argv[1:])
        folder = None
        try:
            if self.name == "capabilities" or any(map(kwargs.get, OUTPUTS)):
                from pgrig.cli.outputs import check_outputs

                check_outputs(self.name, kwargs)
            if path := kwargs.pop("report", None):
                from pgrig.report.folder import Folder

                folder = Folder(Path(path), self.name.replace("_", "-"))
            with redacting_output(folder.add_output if folder else len):
                status, message = cast(int | None, super().__call__(*args, **kwargs)) or 0, None
        except BaseException as error:
            status, message = _ending(error)
        try:
            if folder:
                folder.close(status, message)
        except (PgrigError, OSError) as error:
            status, message = _ending(error)
        if status:
            raise Exit(message and redact(message), code=status)


def _ending(error: BaseException) -> tuple[int, str | None]:
    """The exit status and the last words for an exception."""
    if isinstance(error, BrokenPipeError):
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 2, None
    if isinstance(error, PgrigError | OSError):
        return 2, f"pgrig: {error}"
    if isinstance(error, KeyboardInterrupt):
        return 130, "pgrig: interrupted"
    if isinstance(error, SystemExit | Exit) and isinstance(error.code, int):
        return error.code, getattr(error, "message", None)
    # A fault of pgrig's own. Left to Python, it would be printed unredacted and exit as failed tests do.
    import traceback

    return 2, "".join(traceback.format_exception(error)).rstrip()


def command(
    *,
    help: dict[str, str] | None = None,
    short: dict[str, str] | None = None,
    values: dict[str, str] | None = None,
    kind: type[Command] = Command,
    **options: Any,
) -> Callable[[Body], Command]:
    """Like invoke's @task. Declare numbers as strings and read them with `number`, for a clear error."""

    def decorate(body: Body) -> Command:
        parameters = body.__code__.co_varnames[: body.__code__.co_argcount]
        texts = {name: SHARED_HELP[name] for name in parameters if name in SHARED_HELP} | (help or {})
        task = kind(body, auto_shortflags=False, positional=[], help=texts, **options)
        task.short_flags = {"jobs": "j", "verbose": "v", **(short or {})}
        task.values = VALUES | (values or {})
        return task

    return decorate


def number(flag: str, text: str | None, minimum: float = 0, maximum: float = 1e9) -> float | None:
    if text is None:
        return None
    try:
        if minimum <= float(text) <= maximum:
            return float(text)
    except ValueError:
        pass
    limit = f"from {minimum:g} to {maximum:g}" if maximum < 1e9 else f"of at least {minimum:g}"
    raise PgrigError(f"{flag} takes a number {limit}, not '{text}'")


def whole_number(flag: str, text: str | None, minimum: int = 1, maximum: float = 1e9) -> int | None:
    value = number(flag, text, minimum, maximum)
    if value is not None and not value.is_integer():
        raise PgrigError(f"{flag} takes a whole number, not '{text}'")
    return None if value is None else int(value)


def path_or_none(text: str | None) -> Path | None:
    return Path(text) if text else None
