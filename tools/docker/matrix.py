"""Planning the matrix, and running it through Docker Compose."""

import os
import shlex
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path

from pgrig.errors import PgrigError
from pgrig.project import Project

COMPOSE_FILE = "docker/compose.yaml"
EXTENSION = "ext"  # among designs: the extension itself
_COMPOSE = ("docker", "compose", "--file", COMPOSE_FILE)
_VERDICTS = {0: "passed", 1: "FAILED"}


@dataclass(frozen=True)
class Matrix:
    project: Project
    task: str
    majors: list[int]
    designs: list[str]
    base_image: str  # with {major} where the version goes
    cpus: int
    arguments: list[str]

    def __post_init__(self) -> None:
        if "{major}" not in self.base_image and len(self.majors) > 1:
            raise PgrigError(
                f"--base-image '{self.base_image}' holds one major; put {{major}} in it, or give --pg"
            )
        for design in self.designs:
            self._design_flags(design)

    def variables(self, major: int) -> dict[str, str]:
        """What compose.yaml reads."""
        return {
            "PGRIG_BASE_IMAGE": self.base_image.replace("{major}", str(major)),
            "PGRIG_IMAGE_TAG": str(major),
            "PGRIG_CPUS": str(self.cpus),
            "PGRIG_USER_ID": str(os.getuid()),
        }

    def command(self, major: int, design: str) -> list[str]:
        # A container sees all of the host's CPUs, whatever its limit.
        jobs = ["-j", str(self.cpus)] if self.task == "test" else []
        words = [self.task, "--pg", str(major), *jobs, *self._design_flags(design), *self.arguments]
        return [*_COMPOSE, "run", "--rm", "pgrig", *words]

    def _design_flags(self, name: str) -> list[str]:
        if name == EXTENSION:
            return []
        known = dict.fromkeys(self.project.config.designs)
        if self.task == "bench":
            known |= dict.fromkeys(path.name for path in self.project.root.glob("bench/designs/*"))
        if name not in known:
            raise PgrigError(f"--designs: no design '{name}'; choose from: {', '.join([EXTENSION, *known])}")
        design = self.project.config.designs.get(name)
        return ["--design", name, *(["--impl", design.impl] if design and design.impl else [])]

    def run(self, *, dry: bool = False) -> int:
        """Run every cell, whatever the earlier ones gave, and return the worst exit status."""
        if not dry and not shutil.which("docker"):
            raise PgrigError("there is no docker on PATH; `nox -s test` runs the same majors without it")
        statuses = {}
        for major in self.majors:
            variables = self.variables(major)
            broken = _call([*_COMPOSE, "build"], variables, self.project.root, dry)
            for design in self.designs:
                status = (
                    2 if broken else _call(self.command(major, design), variables, self.project.root, dry)
                )
                statuses[f"Postgres {major}, {design}"] = status if status in _VERDICTS else 2
        if not dry:
            print(
                "",
                *(f"{cell}: {_VERDICTS.get(it, 'COULD NOT RUN')}" for cell, it in statuses.items()),
                sep="\n",
            )
        return max(statuses.values())


def _call(command: list[str], variables: dict[str, str], cwd: Path, dry: bool) -> int:
    print(
        *(f"{name}={shlex.quote(value)}" for name, value in variables.items()),
        shlex.join(command),
        flush=True,
    )
    return 0 if dry else subprocess.run(command, cwd=cwd, env=os.environ | variables, check=False).returncode
