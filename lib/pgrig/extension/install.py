"""Running a Build's steps in a database, and saying where one went wrong."""

import re
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from pgrig import process
from pgrig.errors import InstallError, PgrigError, locate
from pgrig.extension.build import Build, Migrations, Step
from pgrig.postgres import psql
from pgrig.postgres.database import Database, identifier, literal
from pgrig.scratch import Scratch

if TYPE_CHECKING:
    from pgrig.extension.roles import MadeRoles

_LONGEST_ARGUMENT = 30_000  # characters; Linux takes 128 KiB in one
_POSITION = re.compile(r"LINE \d+: | *\^$")


def role_statement(name: str, options: str) -> str:
    return f"create role {identifier(name)} {options}"


@dataclass(frozen=True)
class PlainStep(Step):
    """A Step whose scripts are loaded as plain SQL. `source` is the CREATE EXTENSION that they replace."""


class StepError(InstallError):
    def __init__(self, message: str, sqlstate: str | None) -> None:
        super().__init__(message)
        self.sqlstate = sqlstate


def install(build: Build, database: Database, made: "MadeRoles | None" = None) -> None:
    """Run the Build's steps. Its roles must exist. `made` learns of those that the steps create."""
    for step in build.steps:
        run_step(step, database, build, made)


def run_step(
    step: Step,
    database: Database,
    build: Build,
    made: "MadeRoles | None" = None,
    stdout: process.LineSink = process.ignore,
) -> None:
    """Raises StepError, with the script and line at fault."""
    if isinstance(step, Migrations):
        _migrate(step, database, build)
        return
    cwd, timeout = build.root, build.timeout
    source = _plain_sql(step, database, build) if isinstance(step, PlainStep) else step.source
    with ExitStack() as stack:
        arguments = stack.enter_context(_as_arguments(source))
        if made:
            watching = made.watching(database, arguments, is_script=isinstance(source, Path))
            arguments = stack.enter_context(watching)
        outcome = psql.run(
            database, *arguments, stdout=made.feed if made else stdout, cwd=cwd, timeout=timeout
        )
    if outcome.clean:
        return
    error = outcome.error
    if isinstance(step.source, Path):
        place = locate(cwd / error.path, error.line) if error.path else locate(step.source)
    elif step.extension and f'/{step.extension.name}.control"' in error.text:
        place = locate(step.extension.control_path)
    else:
        place = _culprit(step, error, database, build) if step.scripts else step.source[:200]
    if step.scripts and not any(line.startswith("QUERY:") for line in error.details):
        # The position counts from the start of the script, but psql shows it in the statement that ran that.
        error.details[:2] = [line for line in error.details[:2] if not _POSITION.match(line)]
    raise _failure(place, step, error, database, build)


def _migrate(step: Migrations, database: Database, build: Build) -> None:
    from pgrig.extension.supabase.applying import apply

    assert database.cluster
    if error := apply(step, database.cluster, build):
        raise _failure(locate(Path(error.path or ""), error.line), step, error, database, build)


def _failure(place: str, step: Step, error: psql.Message, database: Database, build: Build) -> StepError:
    details = [*error.details[:8], *_hints(step, error, database, build)]
    if database.cluster and error.sqlstate is None and (crash := database.cluster.crash(lost=True)):
        details += [*crash.stack, *crash.log[-8:]]
    lines = [f"{place}: {error.text}", *(line[:300] for line in details)]
    return StepError("\n  ".join(lines), error.sqlstate)


@contextmanager
def _as_arguments(source: str | Path) -> Iterator[list[str | Path]]:
    if isinstance(source, Path):
        yield ["-f", source]
    elif len(source) < _LONGEST_ARGUMENT:
        yield ["-c", source]
    else:
        with Scratch() as scratch:
            # As with -c, the server gets it whole, and psql reads no variable or command in it.
            (path := scratch.path / "step.sql").write_bytes(f"select {literal(source)} \\gexec\n".encode())
            yield ["-f", path]


def _hints(step: Step, error: psql.Message, database: Database, build: Build) -> list[str]:
    from pgrig.extension.hints import Circumstances, setting_hints

    # What a seed or a migration lacks is for that script to make, unless it is a role or a schema.
    kinds = None if step.extension else ("role", "schema")
    hints = Circumstances(build, key="before-install", is_installing=True).hints(
        [error.text], error.sqlstate, kinds
    )
    for path in (*step.scripts, *([step.extension.control_path] if step.extension else [])):
        if "\ufeff" in error.text and path.read_bytes().startswith(b"\xef\xbb\xbf"):
            hints.append(
                f"{locate(path)} starts with a byte order mark, which Postgres rejects; save it without"
            )
    if missing := re.search(r'extension "(.+)" is not available', error.text):
        source = (
            f"say in pgrig.toml where its source is: [requires.{missing[1]}] with path, or git and commit"
        )
        hints.append(source if database.cluster else f"install {missing[1]} on the external server")
    is_library = step.extension and error.text.startswith("ERROR: could not access file")
    if is_library and database.cluster and not build.has_library:
        hints.append('pgrig built no library; say how in pgrig.toml: build = "COMMAND"')
    return hints + setting_hints([error.text, *error.details])


def _plain_sql(step: Step, database: Database, build: Build) -> str:
    from pgrig.extension.plain import plain_scripts

    parts = [part for it in plain_scripts(step, database, build) for part in (it.preparation, it.text)]
    # Postgres lets no extension script end the transaction. Doing so would close this cursor.
    cursor = identifier("an extension script must not commit")
    return "\n;\n".join([f"declare {cursor} cursor for select", *parts, f"close {cursor}"])


def _culprit(step: Step, error: psql.Message, database: Database, build: Build) -> str:
    """The script and line at which an install failed.

    Before 18 the server names no line, so psql replays the scripts and rolls back.
    """
    from pgrig.extension.plain import plain_scripts

    try:
        with Scratch() as scratch:
            arguments: list[str | Path] = ["-c", "begin"]
            for number, it in enumerate(plain_scripts(step, database, build) if step.extension else []):
                (path := scratch.path / str(number)).write_text(_replayable(it.text), encoding="utf-8")
                arguments += ["-c", it.preparation, "-f", path]
            again = psql.run(database, *arguments, timeout=build.timeout).messages.errors
        if again and again[0].text == error.text and again[0].path:
            return locate(step.scripts[int(Path(again[0].path).name)], again[0].line)
    except PgrigError:
        pass
    named = re.search(r'extension script file "(.+)", near line (\d+)', "\n".join(error.details))
    for path in step.scripts:
        if named and path.name == named[1]:
            return locate(path, int(named[2]))
    return " or ".join(locate(path) for path in step.scripts)


def _replayable(text: str) -> str:
    """A script without its psql commands, and without anything that would commit."""
    return re.sub(r"(?im)^(\\.*|commit\s*;)", "", text)
