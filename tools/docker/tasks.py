"""`docker.test` and `docker.bench`."""

import shlex

from pgrig.cli.task import Task
from pgrig.errors import PgrigError
from pgrig.options import Options, option

MAX_DEFAULT_CPUS = 4


class DockerOptions(Options):
    pg: str = option("Majors, parted by commas (default: those of pgrig.toml)", default="")
    designs: str = option("Designs, parted by commas; ext is the extension (default: ext)", default="ext")
    base_image: str = option(
        "The image to build on, with {major} for the version (default: postgres:{major})",
        default="postgres:{major}",
    )
    cpus: int | None = option(f"The container's CPU limit (default: all, up to {MAX_DEFAULT_CPUS})", "N")
    args: str = option("More options for pgrig, as in --args='--tle rbac'", default="")
    dry_run: bool = option("Print the commands, and run none")


def _in_containers(name: str) -> Task:
    def work(options: DockerOptions) -> int:
        from pgrig import processors
        from pgrig.project import Project
        from tools.docker.matrix import Matrix

        project = Project.find()
        try:
            majors = [int(it) for it in options.pg.split(",")] if options.pg else project.config.majors
        except ValueError:
            raise PgrigError(f"--pg takes whole numbers, not '{options.pg}'") from None
        try:
            arguments = shlex.split(options.args)
        except ValueError as error:
            raise PgrigError(f"--args: {error}") from error
        names = [it.strip() for it in options.designs.split(",")]
        limit = options.cpus or min(processors.count(), MAX_DEFAULT_CPUS)
        return Matrix(project, name, majors, names, options.base_image, limit, arguments).run(
            dry=options.dry_run
        )

    summary = f"Run `pgrig {name}` in a container for each major, one server at a time."
    return Task(f"docker.{name}", summary, DockerOptions, lambda options: work(options.validated()))


docker = [_in_containers("test"), _in_containers("bench")]
