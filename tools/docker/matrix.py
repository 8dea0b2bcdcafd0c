"""Planning the matrix, and running it in containers."""

import os
import shlex
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path

from pgrig.errors import PgrigError
from pgrig.project import Project

EXTENSION = "ext"  # among designs: the extension itself
_CONTAINER = (
    *("--rm", "--init", "--pull=never", "--network=none", "--shm-size=1g"),
    *("--env=BENCH_ENVIRONMENT=docker", "--env=BENCH_HOST", "--env=CEDAR_ORACLE_SEED"),
)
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

    def build_command(self, major: int) -> list[str]:
        base = self.base_image.replace("{major}", str(major))
        arguments = [f"--build-arg=BASE_IMAGE={base}", f"--build-arg=USER_ID={os.getuid()}"]
        return [
            "docker",
            "build",
            "--force-rm",
            "--file=docker/Dockerfile",
            *arguments,
            f"--tag=pgrig:{major}",
            ".",
        ]

    def command(self, major: int, design: str) -> list[str]:
        # A container sees all of the host's CPUs, whatever its limit.
        jobs = ["-j", str(self.cpus)] if self.task == "test" else []
        words = [self.task, "--pg", str(major), *jobs, *self._design_flags(design), *self.arguments]
        options = [*_CONTAINER, f"--cpus={self.cpus}", f"--volume={self.project.root}:/repo"]
        return ["docker", "run", *options, f"pgrig:{major}", *words]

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
            broken = _call(self.build_command(major), self.project.root, dry)
            for design in self.designs:
                status = 2 if broken else _call(self.command(major, design), self.project.root, dry)
                statuses[f"Postgres {major}, {design}"] = status if status in _VERDICTS else 2
        if not dry:
            print(
                "",
                *(f"{cell}: {_VERDICTS.get(it, 'COULD NOT RUN')}" for cell, it in statuses.items()),
                sep="\n",
            )
        return max(statuses.values())


def _call(command: list[str], cwd: Path, dry: bool) -> int:
    print(shlex.join(command), flush=True)
    return 0 if dry else subprocess.run(command, cwd=cwd, check=False).returncode
