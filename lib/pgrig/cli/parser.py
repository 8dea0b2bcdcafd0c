"""The command line of `pgrig`. It does without invoke, which takes as long to import as a small run takes."""

import sys
from collections.abc import Iterable
from typing import Any, get_origin

from pgrig.cli.builtin import TASKS
from pgrig.cli.task import Task
from pgrig.commands import COMMANDS
from pgrig.errors import PgrigError
from pgrig.options import flag_of
from pgrig.redact import redact


def run(words: list[str]) -> int:
    """Returns the exit status."""
    try:
        if not words or words[0] in ("-h", "--help"):
            _print_help()
        elif words[0] in ("-V", "--version"):
            from importlib.metadata import version

            print(f"pgrig {version('pgrig')}")
        elif "--help" in words or "-h" in words:
            _print_task_help(task_named(words[0]))
        else:
            return (task := task_named(words[0])).run(parse(task, words[1:]))
    except PgrigError as error:
        print(redact(f"pgrig: {error}"), file=sys.stderr)
        return 2
    return 0


def task_named(name: str) -> Task:
    if not (task := TASKS.get(name.replace("_", "-"))):
        raise PgrigError(f"there is no task '{name}'; {_nearest(name, TASKS)}`pgrig --help` lists them")
    return task


def parse(task: Task, words: list[str]) -> dict[str, Any]:
    """The value of each option that is given, as text."""
    fields = {flag_of(it.name): it for it in task.fields}
    fields |= {f"-{short}": it for it in task.fields if (short := it.metadata["about"].short)}
    values: dict[str, Any] = {}
    pending = words[::-1]
    while pending:
        word = pending.pop()
        flag, equals, value = (
            word.partition("=") if word.startswith("--") else (word[:2], word[2:3], word[2:])
        )
        if not word.startswith("-") and "--only" in fields:
            pending.append(f"--only={word}")
        elif not word.startswith("-") and task.name == "bump" and "to" not in values:
            values["to"] = word
        elif skipped := task.skipped_by(word):
            pending.append(f"--skip={skipped}")
        elif not (field := fields.get(flag)):
            cure = f"{_nearest(flag, fields)}`pgrig {task.name} --help` lists its options"
            raise PgrigError(f"{task.name} does not take '{word}'; {cure}")
        elif field.type is bool:
            if equals and word.startswith("--"):
                raise PgrigError(f"{flag} takes no value")
            values[field.name] = True
            pending += [f"-{value}"] if equals else []
        elif equals or (pending and not pending[-1].startswith("--")):
            value = value if equals else pending.pop()
            is_list = get_origin(field.type) is list
            values[field.name] = [*values.get(field.name, []), value] if is_list else value
        else:
            raise PgrigError(f"{flag} needs a value")
    return values


def _nearest(word: str, names: Iterable[str]) -> str:
    from difflib import get_close_matches

    return "".join(f"did you mean {name}? " for name in get_close_matches(word, list(names), 1, 0.7))


def _print_help() -> None:
    print("Usage: pgrig TASK [OPTIONS]\n")
    print("The test rig for PostgreSQL extensions. `pgrig TASK --help` lists a task's options.\n")
    _print_columns({name: task.summary for name, task in TASKS.items()})


def _print_task_help(task: Task) -> None:
    patterns = " VERSION" if task.name == "bump" else ""
    if any(it.name == "only" for it in task.fields):
        patterns = " [RULE...]" if task.name == "audit" else " [PATTERN...]"
    print(f"Usage: pgrig {task.name}{patterns} [OPTIONS]\n\n{task.summary}\n")
    options = {}
    for field in task.fields:
        about = field.metadata["about"]
        flags = f"-{about.short}, {flag_of(field.name)}" if about.short else flag_of(field.name)
        options[flags if field.type is bool else f"{flags} {about.value}"] = about.help
    if options:
        _print_columns(options)
    if any(it.name == task.name and it.takes_majors for it in COMMANDS):
        print("--pg also takes several majors, as in 14,18, or `all` for those of pgrig.toml.")


def _print_columns(rows: dict[str, str]) -> None:
    from shutil import get_terminal_size
    from textwrap import fill

    indent = max(map(len, rows)) + 5
    width = max(get_terminal_size().columns - 1, indent + 20)
    for name, text in rows.items():
        print(fill(text, width, initial_indent=f"  {name}".ljust(indent), subsequent_indent=" " * indent))
    print()
