"""Making sure that an external server runs this tree's files, and not an older installation of them."""

import re
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import psycopg

from pgrig.errors import InstallError
from pgrig.extension.build import Build, Step
from pgrig.extension.install import plain_script
from pgrig.extension.model import Extension

_READ = """
    select pg_read_binary_file(setting || '/' || %s, 0, 1000000000, true)
    from pg_config where name = 'SHAREDIR'
"""


def installable(
    build: Build, subject: Build, connection: "psycopg.Connection[Any]", say: Callable[[str], object]
) -> Build:
    """The Build as it is if the server has the same files, else with its scripts loaded as plain SQL."""
    extension = next((step.extension for step in subject.steps if step.extension), None)
    if not extension and any(name.startswith("lib/") for name in subject.files):
        say("The server's own libraries are used, and cannot be compared with this tree's.")
    if not extension or f"share/extension/{extension.name}.control" not in build.files:
        return build
    if not (difference := _difference(extension, connection)):
        if extension.has_library:
            say(f"The server has this tree's scripts. Its library for {extension.name} cannot be compared.")
        return build
    if extension.has_library or not any(step.extension for step in build.steps):
        raise InstallError(
            f"{difference}; install this tree on the external server (make install), or drop --external"
        )
    say(f"Loading the scripts as plain SQL, not by CREATE EXTENSION: {difference}.")
    steps = [_as_plain_sql(step) if step.extension is extension else step for step in build.steps]
    return replace(build, steps=tuple(steps))


def _difference(extension: Extension, connection: "psycopg.Connection[Any]") -> str | None:
    for name, path in extension.files.items():
        if name.startswith("share/") and name.endswith((".control", ".sql")):
            try:
                row = connection.execute(_READ, [name.removeprefix("share/")]).fetchone()
            except psycopg.errors.InsufficientPrivilege:
                return "only a superuser can compare the server's files with this tree's"
            if not row or row[0] is None:
                return f"the server has no {Path(name).name}"
            if row[0] != path.read_bytes():
                return f"the server's {Path(name).name} differs from this tree's"
    return None


def _as_plain_sql(step: Step) -> Step:
    # Membership means nothing without an extension.
    text = re.sub(r"(?im)^alter\s+extension\s+\S+\s+(add|drop)\b[^;]*;", "", "\n;\n".join(plain_script(step)))
    return Step(text, step.scripts)
