"""The tasks, for invoke."""

import sys
from collections.abc import Callable, Iterable
from typing import Any, get_origin

import invoke.tasks
from invoke.collection import Collection
from invoke.context import Context
from invoke.exceptions import Exit
from invoke.parser.argument import Argument

from pgrig.cli.builtin import TASKS
from pgrig.cli.task import Task
from pgrig.options import About, flag_of


def collection() -> Collection:
    """pgrig's tasks, for a project's tasks.py: `namespace = collection()`."""
    add_tasks(namespace := Collection(), TASKS.values())
    return namespace


def add_tasks(namespace: Collection, tasks: Iterable[Task]) -> None:
    """One named `group.name` goes into a collection of its group."""
    for task in tasks:
        group = task.name.rpartition(".")[0]
        if group and group not in namespace.collections:
            namespace.add_collection(Collection(group))
        (namespace.collections[group] if group else namespace).add_task(_InvokeTask(task))


class _InvokeTask(invoke.tasks.Task[Callable[..., None]]):
    def __init__(self, task: Task) -> None:
        def body(_: Context, **given: Any) -> None:
            values = {name: it for name, it in given.items() if it is not None}
            for name in list(values):
                if (skipped := task.skipped_by(f"--{name}")) and values.pop(name):
                    values["skip"] = [*values.get("skip", []), skipped]
            if status := task.run(values):
                raise Exit(code=status)

        body.__doc__ = task.summary
        super().__init__(body, name=task.name.rpartition(".")[2])
        self._task = task

    def get_arguments(self, ignore_unknown_help: bool | None = None) -> list[Argument]:
        """Numbers are taken as text, since invoke answers a bad one with a traceback."""
        arguments = []
        for field in self._task.fields:
            about: About = field.metadata["about"]
            names = [flag_of(field.name)[2:], *filter(None, [about.short])]
            declared = get_origin(field.type) or field.type
            kind = declared if declared in (bool, list) else str
            renamed = field.name if field.name != names[0] else None  # invoke loops on an alias of itself
            arguments.append(Argument(names=names, kind=kind, help=about.help, attr_name=renamed))
        skipping = set(filter(self._task.skipped_by, sys.argv)) - {"--no-dedupe"}
        return arguments + [Argument(names=[it[2:]], kind=bool, default=False) for it in skipping]
