"""Small real projects, and the real `pgrig` command to run in them."""

import os
import shutil
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

import pytest

from pgrig.extension.build import Build
from pgrig.extension.find import borrowed_pgtap
from pgrig.postgres.installation import locate_postgres
from tests.clusters import new_cluster

# Or the failures that these tests provoke would be reported as the CI job's own.
os.environ.pop("GITHUB_ACTIONS", None)

PROBE = {
    "probe.control": "default_version = '1'\n",
    "probe--1.sql": "create function double_it(int) returns int language sql as 'select $1 * 2';\n",
}


def eventually(condition):
    deadline = time.monotonic() + 60
    while not (value := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.02)
    return value


@dataclass
class Run:
    status: int
    output: str

    def expect(self, status, *says, never=()):
        """Assert the exit status, and what the output does and does not say."""
        assert self.status == status, self.output
        for text in says:
            assert text in self.output
        for text in ("Traceback", *never):
            assert text not in self.output
        return self


class Repository:
    def __init__(self, root):
        self.root = root

    def write(self, files):
        for name, content in files.items():
            (path := self.root / name).parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return self

    def start(self, *arguments, env=None, program="pgrig"):
        return subprocess.Popen(
            [Path(sys.executable).with_name(program), *arguments],
            cwd=self.root,
            env=os.environ | (env or {}),
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )

    def run(self, *arguments, **options):
        child = self.start(*arguments, **options)
        output, _ = child.communicate(timeout=900 if os.environ.get("TEST_PGRX") else 300)
        if child.returncode == 2:
            self._skip_if_the_machine_lacks_something(output)
        return Run(child.returncode, output)

    def _skip_if_the_machine_lacks_something(self, output):
        if "'pgtap' is needed" in output and not borrowed_pgtap():
            pytest.skip("no local Postgres has pgTAP")
        if any(self.root.rglob("*.c")) and not shutil.which("cc"):
            pytest.skip("there is no C compiler")

    def git(self, *arguments):
        identity = ["-c", "user.name=probe", "-c", "user.email=probe@example.org"]
        done = subprocess.run(["git", *identity, *arguments], cwd=self.root, check=True, capture_output=True)
        return done.stdout.decode().strip()


@pytest.fixture
def project(tmp_path):
    """`project(files)` writes a repository. It gets the extension `probe` unless it has a control file."""

    def make(files=None, folder="project"):
        files = files or {}
        has_own = any(".control" in name for name in files)
        return Repository(tmp_path / folder).write(files if has_own else PROBE | files)

    return make


@pytest.fixture
def cluster(tmp_path):
    """A running cluster with nothing installed."""
    with new_cluster(Build("empty", locate_postgres(), tmp_path, {})) as running:
        yield running
