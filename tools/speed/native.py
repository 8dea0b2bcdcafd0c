"""C extensions just after an edit, and on four majors. The peers install into copies of Postgres."""

import os
import re
import shutil
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from pgrig import process
from pgrig.errors import PgrigError
from pgrig.extension.builds.toolchain import write_missing_headers
from pgrig.postgres.installation import Installation
from pgrig.scratch import Scratch, remove_tree, server_account
from tools.speed.timing import Pairs, Timing, timed

_PGRIG = str(Path(sys.executable).with_name("pgrig"))
_PEERS = Path(__file__).with_name("peers")
_MAJORS = (14, 15, 16, 17)
_FETCH = "import sys; from pgrig.postgres.fetch import fetch; print(fetch(int(sys.argv[1])))"
_FUNCTION = """#include "postgres.h"
#include "fmgr.h"
{magic}
PG_FUNCTION_INFO_V1(add_{n});
Datum add_{n}(PG_FUNCTION_ARGS) {{ PG_RETURN_INT32(PG_GETARG_INT32(0) + {n}); }}
"""


@dataclass(frozen=True)
class Bench:
    """Two copies of one project: the peer builds in its tree."""

    scratch: Scratch
    installation: Installation
    theirs: Path
    ours: Path

    @property
    def env(self) -> dict[str, str]:
        return process.environment({"PGBIN": str(self.installation.bindir)})

    def edit(self, project: Path) -> None:
        """The C file of median size gets a new variable, so that the library differs too."""
        sources = sorted(project.rglob("*.c"), key=lambda it: (len(_unedited(it)), it.name))
        source = sources[len(sources) // 2]
        source.write_bytes(_unedited(source) + b"long speed_edit = %d;\n" % time.time_ns())

    def peer(self, script: str, *arguments: str, **variables: str) -> Timing:
        env = {"PATH": os.defpath, "LANG": "C.UTF-8", "WORK": str(self.theirs.parent), **variables}
        command = ["sh", str(shutil.copy(_PEERS / script, self.scratch.path)), *arguments]
        return _passed(command, cwd=self.theirs, env=env, **server_account())

    def hand_over(self, *more: Path) -> None:
        if account := server_account():
            owner = f"{account['user']}:{account['group']}"
            process.output(["chown", "-R", owner, self.theirs.parent, *more])


@dataclass(frozen=True)
class NativeWorkload:
    name: str
    title: str
    against: str
    target: float
    measure: Callable[[Bench, int], Pairs]
    is_real: bool = False  # it needs an extension of the user's choice

    def pairs(self, installation: Installation, repeats: int, extension: Path | None) -> Pairs:
        with Scratch(on_disk=True) as scratch:
            theirs, ours = scratch.server_folder("peer") / "project", scratch.path / "project"
            for project in (theirs, ours):
                if self.is_real and extension:
                    shutil.copytree(extension, project, ignore=shutil.ignore_patterns(".git", ".pgrig"))
                else:
                    _write_toy(project)
            return self.measure(Bench(scratch, installation, theirs, ours), repeats)


def _unedited(source: Path) -> bytes:
    return re.sub(rb"long speed_edit = \d+;\n", b"", source.read_bytes())


def _write_toy(project: Path) -> None:
    """Nine C files of one function each, and one golden file."""
    numbers = range(9)
    declared = "create function add_{0}(int) returns int language c strict as 'MODULE_PATHNAME';\n"
    query = f"create extension probe;\nselect {' + '.join(f'add_{n}(1)' for n in numbers)} as sum;\n"
    files = {f"add_{n}.c": _FUNCTION.format(n=n, magic="" if n else "PG_MODULE_MAGIC;") for n in numbers}
    files |= {
        "probe.control": "default_version = '1'\nmodule_pathname = '$libdir/probe'\n",
        "probe--1.sql": "".join(map(declared.format, numbers)),
        "sql/sum.sql": query,
        "expected/sum.out": f"{query} sum \n-----\n  45\n(1 row)\n\n",
        "Makefile": f"MODULE_big = probe\nOBJS = {' '.join(f'add_{n}.o' for n in numbers)}\n"
        "EXTENSION = probe\nDATA = probe--1.sql\nREGRESS = sum\n"
        "PG_CONFIG ?= pg_config\nPGXS := $(shell $(PG_CONFIG) --pgxs)\ninclude $(PGXS)\n",
    }
    for name, text in files.items():
        (project / name).parent.mkdir(parents=True, exist_ok=True)
        (project / name).write_text(text)


def _passed(command: list[str], **options: object) -> Timing:
    timing, status, output = timed(command, **options)
    if status:
        raise PgrigError(f"{' '.join(command)} failed:\n{output[-2000:]}")
    return timing


@contextmanager
def _installcheck(bench: Bench) -> Iterator[Callable[[], Timing]]:
    """An edit and `make install installcheck`, on a running server. Debian's tree can be moved."""
    it, copy = bench.installation, bench.theirs.with_name("postgres")
    for folder in (it.bindir.parent, it.sharedir, it.includedir):
        shutil.copytree(folder, f"{copy}{folder}", symlinks=True)
    bench.hand_over()
    run = partial(bench.peer, "installcheck.sh", BINDIR=f"{copy}{it.bindir}")

    def after_an_edit() -> Timing:
        bench.edit(bench.theirs)
        return run("check")

    run("start")
    try:
        yield after_an_edit
    finally:
        run("stop")


def _edited(bench: Bench, repeats: int) -> Pairs:
    pairs = []
    with _installcheck(bench) as peer:
        for _ in range(repeats + 1):
            bench.edit(bench.ours)
            pairs.append((peer(), _passed([_PGRIG, "test"], cwd=bench.ours, env=bench.env)))
    return pairs[1:]


def _watched(bench: Bench, repeats: int) -> Pairs:
    command, pipe = [_PGRIG, "test", "--watch"], subprocess.PIPE
    with (
        _installcheck(bench) as peer,
        subprocess.Popen(command, cwd=bench.ours, env=bench.env, stdout=pipe, text=True) as watch,
    ):

        def until(pattern: str) -> str:
            assert watch.stdout
            for line in watch.stdout:
                if re.match(pattern, line):
                    return line
            raise PgrigError("pgrig test --watch ended")

        def from_save_to_verdict() -> Timing:
            bench.edit(bench.ours)
            started = time.perf_counter()
            if not (verdict := until(r"\d+ passed|pgrig: ")).startswith("1 passed, 0 failed"):
                raise PgrigError(f"pgrig test --watch said: {verdict}")
            seconds = time.perf_counter() - started
            until("Watching")
            peak = re.findall(r"VmHWM:\s*(\d+)", Path(f"/proc/{watch.pid}/status").read_text())
            return Timing(seconds, int(peak[0]) / 1024)

        try:
            until("Watching")
            return [(peer(), from_save_to_verdict()) for _ in range(repeats + 1)][1:]
        finally:
            watch.send_signal(signal.SIGINT)


def _on_four_majors(bench: Bench, repeats: int) -> Pairs:
    """Each side has pinned builds of its own. pgrig keeps only what does not depend on the project."""
    own, copies = bench.scratch.path / "cache", bench.scratch.path / "peer-cache"
    fetching = process.environment({"PGRIG_CACHE": str(copies)})
    prefixes = [process.output([sys.executable, "-c", _FETCH, str(it)], env=fetching) for it in _MAJORS]
    write_missing_headers(bench.theirs.parent)
    bench.hand_over(copies)
    command = [_PGRIG, "test", "--pg", ",".join(map(str, _MAJORS))]
    env = process.environment({"PGRIG_CACHE": str(own), "PGRIG_PINNED": "1"})
    pairs = []
    for _ in range(repeats + 1):
        for kind in ("objects", "builds", "stages"):
            remove_tree(own / kind)
        peer = bench.peer("majors.sh", *(it.strip() for it in prefixes))
        pairs.append((peer, _passed(command, cwd=bench.ours, env=env)))
    return pairs[1:]


_INSTALLCHECK = "`make install installcheck` on a running, hand-tuned server"
NATIVE_WORKLOADS = [
    NativeWorkload("toy", "After an edit to one of nine tiny C files", _INSTALLCHECK, 0.45, _edited),
    NativeWorkload(
        "watch", "The same under `--watch`, from the save to the verdict", "the same", 1, _watched
    ),
    NativeWorkload("c-edit", "After an edit to one C file of {}", "the same", 1.1, _edited, is_real=True),
    NativeWorkload(
        "majors",
        "{} on four majors, with nothing compiled yet",
        "a loop of `make clean`, `make -j2 install` and `pg_regress --temp-instance`",
        1.8,
        _on_four_majors,
        is_real=True,
    ),
]
