"""The invoke collection. Each module here defines tasks, and imports the library only inside them."""

import pkgutil
from importlib import import_module

from invoke.collection import Collection

from pgrig.cli.command import Command


def collection() -> Collection:
    """For a project's tasks.py: `namespace = collection()`."""
    tasks = Collection()
    for found in pkgutil.iter_modules(__path__):
        module = import_module(f"{__name__}.{found.name}")
        group = Collection(module.GROUP) if hasattr(module, "GROUP") else tasks
        for task in vars(module).values():
            if isinstance(task, Command):
                group.add_task(task)
        if group is not tasks:
            tasks.add_collection(group)
    return tasks
