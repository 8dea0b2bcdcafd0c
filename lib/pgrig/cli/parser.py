"""invoke's command line, with positional patterns and pgrig's exit status for a usage error."""

import sys
from collections.abc import Iterable

from invoke.config import Config
from invoke.exceptions import Exit, ParseError
from invoke.parser.context import to_flag
from invoke.program import Program

from pgrig.cli.tasks import collection
from pgrig.commands import COMMANDS
from pgrig.options import flag_of
from pgrig.redact import redact


class _NoFiles(Config):
    """The user's invoke configuration is for their own tasks."""

    prefix = "pgrig_invoke"


class Pgrig(Program):
    def print_help(self) -> None:
        print("Usage: pgrig TASK [OPTIONS]\n")
        print("The test rig for PostgreSQL extensions. `pgrig TASK --help` lists a task's options.\n")
        names = [command.name for command in COMMANDS]
        names += sorted(self.collection.task_names.keys() - names, reverse=True)
        self.print_columns([(name, self.collection[name].__doc__ or "") for name in names])

    def print_task_help(self, name: str) -> None:
        context, task = self.parser.contexts[name], self.collection[name]
        patterns = " VERSION" * (name == "bump")
        if "--only" in context.flags:
            patterns = " [RULE...]" if name == "audit" else " [PATTERN...]"
        print(f"Usage: pgrig {name}{patterns} [OPTIONS]\n\n{task.__doc__}\n")
        options = []
        for field in task.options:
            about = field.metadata["about"]
            flags = f"-{about.short}, {flag_of(field.name)}" if about.short else flag_of(field.name)
            options.append((flags if field.type is bool else f"{flags} {about.value}", about.help))
        if options:
            self.print_columns(options)
        if any(it.name == name and it.takes_majors for it in COMMANDS):
            print("--pg also takes several majors, as in 14,18, or `all` for those of pgrig.toml.")

    def print_version(self) -> None:
        from importlib.metadata import version

        print(f"pgrig {version('pgrig')}")

    def parse_core(self, argv: list[str] | None) -> None:
        try:
            super().parse_core(self._normalised(argv or sys.argv))
        except ParseError as error:
            raise Exit(redact(f"pgrig: {error}"), code=2) from None

    def parse_tasks(self) -> None:
        try:
            super().parse_tasks()
        except ParseError as error:
            raise Exit(redact(f"pgrig: {error}"), code=2) from None

    def _normalised(self, argv: list[str]) -> list[str]:
        """Give each option its value in one word, and make `--only` options of the other words."""
        assert self.namespace
        if len(argv) < 2 or argv[1] in ("-h", "--help", "-V", "--version"):
            return argv[:2]
        program, name, *words = argv
        if name not in self.namespace:
            cure = f"{_nearest(name, self.namespace.task_names)}`pgrig --help` lists them"
            raise ParseError(f"there is no task '{name}'; {cure}")
        if "--help" in words or "-h" in words:
            return [program, "--help", name]
        flags = {
            to_flag(it): argument
            for argument in self.namespace[name].get_arguments()
            for it in argument.names
        }
        result = [program, name]
        pending = words[::-1]
        while pending:
            word = pending.pop()
            flag, equals, value = (
                word.partition("=") if word.startswith("--") else (word[:2], word[2:3], word[2:])
            )
            if not word.startswith("-") and "--only" in flags:
                result.append(f"--only={word}")
            elif not word.startswith("-") and name == "bump" and len(result) == 2:
                result.append(f"--to={word}")
            elif flag not in flags:
                cure = f"{_nearest(flag, flags)}`pgrig {name} --help` lists its options"
                raise ParseError(f"{name} does not take '{word}'; {cure}")
            elif not flags[flag].takes_value:
                if equals and word.startswith("--"):
                    raise ParseError(f"{flag} takes no value")
                result.append(flag)
                pending += [f"-{value}"] if equals else []
            elif equals or (pending and not pending[-1].startswith("--")):
                result.append(f"{flag}={value if equals else pending.pop()}")
            else:
                raise ParseError(f"{flag} needs a value")
        return result


def _nearest(word: str, names: Iterable[str]) -> str:
    from difflib import get_close_matches

    return "".join(f"did you mean {name}? " for name in get_close_matches(word, list(names), 1, 0.7))


def program() -> Program:
    return Pgrig(namespace=collection(), name="pgrig", binary="pgrig", config_class=_NoFiles)
