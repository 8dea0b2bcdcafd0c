"""`docker.test` and `docker.bench`, for tasks.py: `namespace.add_collection(docker)`."""

import shlex

from invoke.collection import Collection
from invoke.context import Context

from pgrig.cli.task import Command, command, whole_number
from pgrig.errors import PgrigError

MAX_DEFAULT_CPUS = 4
_HELP = {
    "pg": "Majors, parted by commas (default: those of pgrig.toml)",
    "designs": "Designs, parted by commas; ext is the extension (default: ext)",
    "base_image": "The image to build on, with {major} for the version (default: postgres:{major})",
    "cpus": f"The container's CPU limit (default: all, up to {MAX_DEFAULT_CPUS})",
    "args": "More options for pgrig, as in --args='--tle rbac'",
    "dry_run": "Print the commands, and run none",
}


def _in_containers(name: str) -> Command:
    def task(
        _: Context,
        pg: str = "",
        designs: str = "ext",
        base_image: str = "postgres:{major}",
        cpus: str | None = None,
        args: str = "",
        dry_run: bool = False,
    ) -> int:
        from pgrig.project import Project
        from pgrig.run.schedule import default_jobs
        from tools.docker.matrix import Matrix

        project = Project.find()
        majors = [whole_number("--pg", it) or 0 for it in pg.split(",")] if pg else project.config.majors
        limit = whole_number("--cpus", cpus) or min(default_jobs(), MAX_DEFAULT_CPUS)
        try:
            arguments = shlex.split(args)
        except ValueError as error:
            raise PgrigError(f"--args: {error}") from error
        names = [it.strip() for it in designs.split(",")]
        return Matrix(project, name, majors, names, base_image, limit, arguments).run(dry=dry_run)

    task.__doc__ = f"Run `pgrig {name}` in a container for each major, one server at a time."
    return command(name=name, help=dict(_HELP))(task)


docker = Collection("docker", _in_containers("test"), _in_containers("bench"))
