"""The `check` task: all that a change to this repository must pass."""

import os
import subprocess
import sys
from pathlib import Path

from pgrig.cli.task import NoOptions, task

STEPS = (
    ("ruff", "format", "--check"),
    ("ruff", "check"),
    ("mypy",),
    ("lint-imports",),
    # One more than the cores, since many tests wait for a timeout or a signal.
    ("pytest", "-q", "--dist", "worksteal", "-n", str((os.cpu_count() or 1) + 1)),
    ("pgrig", "test"),
)


@task(NoOptions)
def check(_: NoOptions) -> int:
    """Lint, check types, and run pgrig's own tests and the extension's specs."""
    programs = Path(sys.executable).parent
    env = os.environ | {"PATH": f"{programs}{os.pathsep}{os.environ['PATH']}"}
    for step in STEPS:
        print("$", *step, flush=True)
        if subprocess.run(step, env=env, check=False).returncode:
            return 1
    return 0
