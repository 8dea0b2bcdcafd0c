"""nox sessions. Each module here has `register(project)`, which declares its sessions."""

import pkgutil
import sys
from collections.abc import Mapping
from importlib import import_module

import nox

from pgrig.errors import PgrigError
from pgrig.project import Project


def register() -> None:
    """For a project's noxfile.py."""
    try:
        project = Project.find()
        for found in pkgutil.iter_modules(__path__):
            import_module(f"{__name__}.{found.name}").register(project)
    except PgrigError as error:
        print(f"pgrig: {error}", file=sys.stderr)
        sys.exit(2)


def run_pgrig(session: nox.Session, *arguments: str, env: Mapping[str, str] | None = None) -> None:
    """Run a task on the pinned Postgres builds. Sessions use the environment that nox itself runs in."""
    command = [sys.executable, "-P", "-m", "pgrig", *arguments]
    session.log(" ".join(["pgrig", *arguments]))
    session.run(*command, env={"PGRIG_PINNED": "1", **(env or {})}, external=True, log=False)


def majors(project: Project) -> list["nox._parametrize.Param"]:
    """For `nox.parametrize("pg", ...)`."""
    return [nox.param(str(major), id=str(major)) for major in project.config.majors]
