"""Running a Build's steps in a database, and saying where one went wrong."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from pgrig.errors import InstallError, PgrigError, locate
from pgrig.extension.build import Build, Step
from pgrig.postgres import psql
from pgrig.postgres.database import Database, identifier
from pgrig.scratch import Scratch

_LONGEST_ARGUMENT = 30_000  # characters; Linux takes 128 KiB in one
# Only a library defines such a setting.
_UNKNOWN_SETTING = re.compile(r'unrecognized configuration parameter "\w+\.')
_ASKED_FOR = {"shared_preload_libraries": "NAME", "wal_level": "logical", "max_prepared_transactions": "2"}


def role_statement(name: str, options: str) -> str:
    return f"create role {identifier(name)} {options}"


def install(build: Build, database: Database) -> None:
    """Run the Build's steps. Its roles must exist."""
    for step in build.steps:
        run_step(step, database, build.root, build.timeout)


def run_step(step: Step, database: Database, cwd: Path, timeout: float | None = None) -> None:
    """Raises InstallError, with the script and line at fault."""
    with _as_arguments(step.source) as arguments:
        outcome = psql.run(database, *arguments, cwd=cwd, timeout=timeout)
    if outcome.clean:
        return
    error = outcome.error
    if isinstance(step.source, Path):
        place = locate(cwd / error.path, error.line) if error.path else locate(step.source)
    elif step.extension and f'/{step.extension.name}.control"' in error.text:
        place = locate(step.extension.control_path)
    else:
        place = _culprit(step, error, database, timeout) if step.scripts else step.source[:200]
    details = [*error.details[:8], *_hints(step, error)]
    if database.cluster and error.sqlstate is None and database.cluster.await_crash():
        details += database.cluster.take_log()[-8:]
    raise InstallError("\n  ".join([f"{place}: {error.text}", *(line[:300] for line in details)]))


@contextmanager
def _as_arguments(source: str | Path) -> Iterator[list[str | Path]]:
    if isinstance(source, Path):
        yield ["-f", source]
    elif len(source) < _LONGEST_ARGUMENT:
        yield ["-c", source]
    else:
        with Scratch() as scratch:
            (path := scratch.path / "step.sql").write_text(source, encoding="utf-8")
            yield ["--single-transaction", "-f", path]


def _hints(step: Step, error: psql.Message) -> list[str]:
    hints = []
    for path in (*step.scripts, *([step.extension.control_path] if step.extension else [])):
        if "\ufeff" in error.text and path.read_bytes().startswith(b"\xef\xbb\xbf"):
            hints.append(
                f"{locate(path)} starts with a byte order mark, which Postgres rejects; save it without"
            )
    if missing := re.search(r'extension "(.+)" is not available', error.text):
        hints.append(
            f"say in pgrig.toml where its source is: [requires.{missing[1]}] with path, or git and commit"
        )
    return hints + setting_hints([error.text, *error.details])


def setting_hints(lines: list[str]) -> list[str]:
    """The cure for errors that ask for a server setting, which a README often leaves to its reader."""
    said = "\n".join(lines)
    return [
        f'if the server needs it, set it in pgrig.toml: [settings] with {name} = "{value}"'
        for name, value in _ASKED_FOR.items()
        if name in said or (name == "shared_preload_libraries" and _UNKNOWN_SETTING.search(said))
    ]


def plain_script(step: Step) -> list[str]:
    """What the server would do for a step, as psql commands: one to prepare, then one for each script."""
    assert step.extension
    named = re.search(r'cascade schema (".*")$', str(step.source))
    schema = named[1] if named else identifier(step.extension.control.get("schema", "public"))
    prepare = [
        f"create extension if not exists {identifier(it)} cascade;" for it in step.extension.requires()
    ]
    if schema != '"pg_catalog"':
        prepare.append(f"create schema if not exists {schema};")
    prepare += [f"set search_path = {schema}, public;", "set check_function_bodies = off;"]
    texts = [step.extension.as_plain_sql(path, schema) for path in step.scripts]
    # It works only inside CREATE EXTENSION.
    dump_call = re.compile(r"(?i)(pg_catalog\.)?pg_extension_config_dump(?=\s*\()")
    return [" ".join(prepare), *(dump_call.sub("pg_catalog.concat", text) for text in texts)]


def _culprit(step: Step, error: psql.Message, database: Database, timeout: float | None) -> str:
    """Before 18 the server names no line. Replay the scripts with psql, which does, and roll back."""
    try:
        prepare, *texts = plain_script(step) if step.extension else [""]
        with Scratch() as scratch:
            arguments: list[str | Path] = ["-c", "begin", "-c", prepare]
            for number, text in enumerate(texts):
                (path := scratch.path / str(number)).write_text(_replayable(text), encoding="utf-8")
                arguments += ["-f", path]
            again = psql.run(database, *arguments, timeout=timeout).messages.errors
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
    """With no psql command, and nothing that would commit."""
    return re.sub(r"(?im)^(\\.*|commit\s*;)", "", text)
