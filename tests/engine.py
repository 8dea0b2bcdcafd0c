"""The machine's Docker engine, for the tests that need one."""

import shutil
import subprocess

import pytest


def docker(*arguments, **options):
    done = subprocess.run(["docker", *arguments], check=True, stdout=subprocess.PIPE, **options)
    return done.stdout.decode().strip()


def require_engine():
    if not shutil.which("docker") or subprocess.run(["docker", "version"], capture_output=True).returncode:
        pytest.skip("there is no Docker engine")
