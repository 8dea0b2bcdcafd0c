"""Asking git, without ever changing the user's repository."""

import os
import re
import subprocess
from contextlib import suppress
from pathlib import Path

from pgrig import process
from pgrig.errors import PgrigError


def run(folder: Path, *arguments: str | Path, failure: str = "git failed:", **variables: str) -> str:
    """What it prints. If it fails, raise `failure` with its reason."""
    env = process.environment({"GIT_OPTIONAL_LOCKS": "0", "GIT_TERMINAL_PROMPT": "0", **variables})
    child = process.spawn(
        ["git", *arguments], cwd=folder, env=env, stdout=subprocess.PIPE, stderr=subprocess.PIPE
    )
    said, complained = map(os.fsdecode, child.communicate())
    process.release(child)
    if child.returncode:
        without_logins = re.sub(r"://[^/\s]*@", "://", complained)
        raise PgrigError("\n  ".join([failure, *without_logins.splitlines()[-25:]]))
    return said.removesuffix("\n")


def ask(folder: Path, *arguments: str | Path) -> str:
    """What it prints, or nothing where there is no git, no repository or no answer."""
    with suppress(PgrigError):
        return run(folder, *arguments)
    return ""


def top(folder: Path) -> Path | None:
    return Path(found) if (found := ask(folder, "rev-parse", "--show-toplevel")) else None


def commit(folder: Path, revision: str, failure: str) -> str:
    verify = ("rev-parse", "--verify", "--quiet", "--end-of-options", f"{revision}^{{commit}}")
    return run(folder, *verify, failure=failure)


def check_out(repository: Path, commit: str, tree: Path, paths: str = ".") -> Path:
    """Into the new folder `tree`, with an index of its own and no hooks. Export-ignore drops no file."""
    tree.mkdir()
    options = ("-c", "core.hooksPath=/dev/null", "-c", "core.sparseCheckout=false", f"--work-tree={tree}")
    restore = ("restore", f"--source={commit}", "--", paths)
    run(
        repository,
        *options,
        *restore,
        failure=f"git could not read {commit}:",
        GIT_INDEX_FILE=f"{tree}.index",
    )
    return tree
