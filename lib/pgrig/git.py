"""Asking git, without ever changing the user's repository."""

import os
import re
import shutil
import tempfile
from contextlib import suppress
from pathlib import Path

from pgrig import process
from pgrig.errors import PgrigError
from pgrig.files import walk


def run(folder: Path, *arguments: str | Path, failure: str = "git failed:", **variables: str) -> str:
    """What git prints. If it fails, raise `failure` with its reason."""
    env = process.environment({"GIT_OPTIONAL_LOCKS": "0", "GIT_TERMINAL_PROMPT": "0", **variables})
    status, said, complained = process.captured(["git", *arguments], cwd=folder, env=env)
    if status:
        without_logins = re.sub(r"://[^/\s]*@", "://", os.fsdecode(complained))
        raise PgrigError("\n  ".join([failure, *without_logins.splitlines()[-25:]]))
    return os.fsdecode(said).removesuffix("\n")


def ask(folder: Path, *arguments: str | Path) -> str:
    """What git prints, or nothing where there is no git, no repository or no answer."""
    with suppress(PgrigError):
        return run(folder, *arguments)
    return ""


def top(folder: Path) -> Path | None:
    return Path(found) if (found := ask(folder, "rev-parse", "--show-toplevel")) else None


def repository(folder: Path) -> Path | None:
    """The top of the working tree that a folder lies in. Unlike `top`, it starts no git."""
    return next((it for it in (folder, *folder.parents) if (it / ".git").exists()), None)


def not_ignored(folder: Path) -> list[str] | None:
    """The files under a folder that git does not ignore, with those of submodules and linked folders.

    None where git tells no file from another: outside a repository, or inside a folder that it ignores.
    """
    if not (above := repository(folder)) or not shutil.which("git"):
        return None
    listing = ("ls-files", "-z", "--cached", "--others", "--exclude-standard")
    try:
        said = run(folder, *listing)
    except PgrigError:  # the repository is damaged or another user's, but its .gitignore files still hold
        with tempfile.TemporaryDirectory() as empty:
            run(Path(empty), "init", "-q", "--bare")
            said = run(folder, f"--git-dir={empty}", f"--work-tree={above}", *listing)
    names = []
    for name in dict.fromkeys(it.rstrip("/") for it in said.split("\0") if it not in ("", "./")):
        if not os.path.isdir(f"{folder}/{name}"):
            names.append(name)
            continue
        inner = folder / name
        nested = (inner / ".git").exists() and not folder.resolve().is_relative_to(inner.resolve())
        if (within := not_ignored(inner) if nested else None) is None:
            within = [str(path.relative_to(inner)) for path in walk(inner, follow_links=True)]
        names += [f"{name}/{it}" for it in within]
    return names if names or above == folder else None


def lend_history(top: Path, copy: Path) -> None:
    """Give a copy of a working tree a repository of its own, which borrows the original's objects.

    It does what `git clone --shared` would in a tenth of the time, and keeps the index and the remotes.
    """
    own = top / ".git"
    if own.is_file():  # a linked working tree, or a submodule
        own = top / os.fsdecode(own.read_bytes()).removeprefix("gitdir:").strip()
    common = own
    if (own / "commondir").is_file():
        common = own / os.fsdecode((own / "commondir").read_bytes()).strip()
    if not os.access(common / "HEAD", os.R_OK):
        return
    (copy / ".git/objects/info").mkdir(parents=True)
    (copy / ".git/objects/info/alternates").write_bytes(os.fsencode(common.resolve() / "objects"))
    paths = [it for name in ("HEAD", "index", "sharedindex.*") for it in own.glob(name)]
    paths += [common / name for name in ("config", "packed-refs", "shallow", "refs", "reftable")]
    for path in paths:
        with suppress(OSError):  # it may be absent, or git may be changing it just now
            if path.is_dir():
                shutil.copytree(path, copy / ".git" / path.name)
            else:
                shutil.copy2(path, copy / ".git" / path.name)
    with (copy / ".git/config").open("a") as config:
        config.write("\n[core]\nworktree = ..\nbare = false\nfsmonitor = false\nhooksPath = /dev/null\n")


def commit(folder: Path, revision: str, failure: str) -> str:
    verify = ("rev-parse", "--verify", "--quiet", "--end-of-options", f"{revision}^{{commit}}")
    return run(folder, *verify, failure=failure)


def check_out(repository: Path, commit: str, tree: Path, paths: str = ".") -> Path:
    """Check a commit out into the new folder `tree`, with an index of its own and no hooks.

    Export-ignore drops no file.
    """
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
