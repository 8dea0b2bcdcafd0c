"""Tasks that keep pgrig's exit statuses under `pgrig` and `invoke` alike."""

import os
import signal
import sys
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any

from invoke.exceptions import Exit
from invoke.parser.argument import Argument
from invoke.tasks import Task

from pgrig.errors import PgrigError

Body = Callable[..., int | None]
PG_HELP = "Postgres major version, 15 to 18 (default: PGBIN, else the local one, else 18)"


class Command(Task[Body]):
    """A task whose body returns an exit status. A parameter named `only` also takes positional words."""

    short_flags: dict[str, str]

    def get_arguments(self, ignore_unknown_help: bool | None = None) -> list[Argument]:
        arguments = super().get_arguments(ignore_unknown_help)
        for argument in arguments:
            if short := self.short_flags.get(argument.name or ""):
                argument.names = (*argument.names, short)
        return arguments

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        sys.dont_write_bytecode = (
            False  # invoke turns it off, which would slow every late import, on every run
        )
        if threading.current_thread() is threading.main_thread():
            for number in (signal.SIGTERM, signal.SIGHUP):
                if signal.getsignal(number) != signal.SIG_IGN:
                    signal.signal(number, lambda number, frame: sys.exit(128 + number))
        if hasattr(sys.stdout, "reconfigure"):
            sys.stdout.reconfigure(errors="backslashreplace")
        try:
            status: Any = super().__call__(*args, **kwargs)
        except BrokenPipeError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            raise Exit(code=2) from None
        except (PgrigError, OSError) as error:
            raise Exit(f"pgrig: {error}", code=2) from None
        except KeyboardInterrupt:
            raise Exit("pgrig: interrupted", code=130) from None
        if status:
            raise Exit(code=status)


def command(
    *, short: dict[str, str] | None = None, kind: type[Command] = Command, **options: Any
) -> Callable[[Body], Command]:
    """Like invoke's @task. Declare numbers as strings and read them with `number`, for a clear error."""

    def decorate(body: Body) -> Command:
        task = kind(body, auto_shortflags=False, positional=[], **options)
        task.short_flags = short or {}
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
