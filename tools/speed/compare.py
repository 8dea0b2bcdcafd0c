"""Timing pgrig and a peer alternately, on the same files and the same Postgres."""

import os
import pwd
import re
import shutil
import statistics
import sys
import time
from pathlib import Path
from typing import Any

from pgrig import process
from pgrig.errors import PgrigError
from pgrig.postgres.installation import Installation, local_installations
from pgrig.scratch import Scratch, server_account
from tools.speed.native import NATIVE_WORKLOADS, NativeWorkload
from tools.speed.timing import Pairs, Timing, timed
from tools.speed.workloads import WORKLOADS, Workload

_OUR_FAILURES = r"^(?:FAIL +\S*?(\d+) |DRIFT +(\d+) |FAILED \S+\[(\d+)\])"
_ONLY_NAMED_PLUGINS = {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}


def compare(names: list[str], repeats: int, size: int, extension: Path | None) -> int:
    """Print the table, and return 1 if a target is missed."""
    known: list[Workload | NativeWorkload] = [*WORKLOADS, *NATIVE_WORKLOADS]
    chosen = [workload for workload in known if not names or workload.name in names]
    if unknown := set(names) - {workload.name for workload in chosen}:
        raise PgrigError(f"no workload {unknown.pop()}; choose from {', '.join(it.name for it in known)}")
    installation = _debian_postgres()
    print(f"Postgres {installation.version}, {os.cpu_count()} CPUs, medians of {repeats}, size x{size}\n")
    print(
        "| Work | Against | Peer | pgrig | Ratio | Target | Peak MiB, peer / pgrig |\n"
        "|---|---|---|---|---|---|---|"
    )
    missed = False
    for workload in chosen:
        title = workload.title.format(extension.resolve().name if extension else "a real extension")
        if isinstance(workload, Workload):
            pairs = _measure(workload, installation, repeats, size)
        elif extension or not workload.is_real:
            pairs = workload.pairs(installation, repeats, extension)
        else:
            print(f"| {title} | not run: it needs --extension FOLDER | | | | | |")
            continue
        ratio = statistics.median(peer.seconds / ours.seconds for peer, ours in pairs)
        seconds = [
            f"{statistics.median(it.seconds for it in side):.2f} s" for side in zip(*pairs, strict=True)
        ]
        memory = [f"{max(it.mebibytes for it in side):.0f}" for side in zip(*pairs, strict=True)]
        least = workload.target if size == 1 else 0  # the targets are for the usual size
        target = f"{least:g}x" if least else "none"
        cells = [title, workload.against, *seconds, f"{ratio:.2f}x", target, " / ".join(memory)]
        print(f"| {' | '.join(cells)} |", flush=True)
        missed |= ratio < least
    return int(missed)


def _debian_postgres() -> Installation:
    for installation in local_installations():
        debian = installation.bindir.is_relative_to("/usr/lib/postgresql")
        if debian and installation.has_extension("pgtap") and shutil.which("pg_prove"):
            return installation
    raise PgrigError(
        "the peers are Debian's: install postgresql, postgresql-MAJOR-pgtap, "
        "postgresql-server-dev-MAJOR and libtap-parser-sourcehandler-pgtap-perl"
    )


def _measure(workload: Workload, installation: Installation, repeats: int, size: int) -> Pairs:
    with Scratch(on_disk=True) as scratch:
        project, destdir = scratch.path / "project", scratch.path / "destdir"
        peers = shutil.copytree(Path(__file__).with_name("peers"), scratch.path / "peers")
        files = workload.files(size)
        for name, text in files.items():
            paths = [project / name]
            if name.startswith("probe"):  # with Debian's extension_destdir, the peers need not install it
                paths.append(Path(f"{destdir}{installation.sharedir}/extension/{name}"))
            for path in paths:
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_text(text)
        variables = {
            "PATH": os.defpath,
            "BINDIR": str(installation.bindir),
            "DESTDIR": str(destdir),
            "PEERS": str(peers),
            "MAJOR": str(installation.major),
            "PG_REGRESS": str(installation.program("pg_regress")),
            "NEWEST": files["probe.control"].split("'")[1],
            "LANG": "C.UTF-8",
        }
        program, *arguments = workload.command.split()
        pgrig = [str(Path(sys.executable).with_name(program)), *arguments]
        our_variables = process.environment({"PGBIN": str(installation.bindir), **_ONLY_NAMED_PLUGINS})
        account = server_account()
        if program == "pytest":  # the server's account may not be able to read this Python
            user = pwd.getpwuid(account.get("user", os.getuid()))
            switch = f"setpriv --reuid={user.pw_uid} --regid={user.pw_gid} --clear-groups" if account else ""
            variables |= {
                "PYTEST": pgrig[0],
                "AS_SERVER": switch,
                "PGUSER": user.pw_name,
                **_ONLY_NAMED_PLUGINS,
            }
            account = {}
        pairs = []
        for _ in range(repeats + 1):
            with Scratch(on_disk=not workload.tuned) as work:
                env = variables | dict.fromkeys(("WORK", "HOME"), str(work.server_folder("peer")))
                script = ["sh", str(peers / workload.peer)]
                peer = _run(script, workload, workload.peer_failures, cwd=project, env=env, **account)
            if workload.edited:
                (project / "probe--1.sql").write_text(f"{files['probe--1.sql']}-- {time.time_ns()}\n")
            pairs.append((peer, _run(pgrig, workload, _OUR_FAILURES, cwd=project, env=our_variables)))
        return pairs[1:]  # the first pair warms the caches of both


def _run(command: list[str], workload: Workload, failures: str, **options: Any) -> Timing:
    timing, status, output = timed(command, **options)
    failed = {int("".join(it.groups(""))) for it in re.finditer(failures, output, re.MULTILINE)}
    if failed != workload.failures or (status and not failed) or status > 1:
        raise PgrigError(
            f"{command[-1]} failed {sorted(failed)}, not {sorted(workload.failures)}:\n{output[-2000:]}"
        )
    return timing
