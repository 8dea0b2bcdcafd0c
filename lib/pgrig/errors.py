"""The one exception tree. Anything here reaches the user as a message and exit status 2."""

from pathlib import Path


class PgrigError(Exception):
    """pgrig could not do the job. The message quotes the value at fault and gives the cure."""


class SourceError(PgrigError):
    """A mistake at a known place in one of the user's files."""

    def __init__(self, path: Path, line: int | None, message: str) -> None:
        super().__init__(f"{locate(path, line)}: {message}")
        self.path = path
        self.line = line


class InstallError(PgrigError):
    """A Build did not install."""


class NoControlFile(InstallError):
    """make succeeded, but installed neither the extension nor a module."""


class ServerError(PgrigError):
    """No server could be had, or one stopped answering."""


def locate(path: Path, line: int | None = None) -> str:
    """`file:line`, relative to the current folder where the file lies under it."""
    here = Path.cwd()
    shown = path.relative_to(here) if path.is_relative_to(here) else path
    return f"{shown}:{line}" if line else str(shown)


def ending(error: BaseException) -> tuple[int, str | None]:
    """The exit status and the message for whatever ended a command."""
    if isinstance(error, PgrigError | OSError):
        return 2, f"pgrig: {error}"
    if isinstance(error, KeyboardInterrupt | GeneratorExit):
        return 130, None
    if isinstance(error, SystemExit) and isinstance(error.code, int):
        return error.code, None
    from traceback import format_exception

    return 2, "".join(format_exception(error)).rstrip()
