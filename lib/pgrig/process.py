"""Child processes that cannot outlive pgrig, and whose output cannot exhaust it."""

import atexit
import os
import resource
import selectors
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from pgrig.errors import PgrigError

Argv = Sequence[str | Path]
LineSink = Callable[[str], object]

MAX_OUTPUT_BYTES = 256 * 2**20
MAX_OUTPUT_LINES = 5_000_000
MAX_LINE_BYTES = 2**20
# Variables that would change what our programs do. A git hook that runs pgrig sets the GIT_ ones, which
# would make our own checkouts write to the user's repository.
_STEERING = {
    *("LC_ALL", "LANGUAGE", "MAKEFLAGS", "MAKELEVEL", "TAR_OPTIONS"),
    *("GIT_DIR", "GIT_COMMON_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_PREFIX"),
}

# A server from pg_ctl leaves our process groups. Its id counts only while it runs in its data directory.
_STOP_SERVERS = r"""
stop_servers() {
  find "$1" -name postmaster.pid | while read -r file; do
    read -r pid <"$file" && { [ ! -d /proc/self ] || [ "/proc/$pid/cwd" -ef "${file%/*}" ]; } || continue
    kill -s QUIT "$pid"
    tries=0
    while [ $tries -lt 120 ] && [ -e "$file" ] && kill -s 0 "$pid"; do tries=$((tries + 1)); sleep 0.05; done
  done
}
"""
# No handler runs after SIGKILL, so clean-up belongs to a shell that outlives us. It reads lines of
# `VERB SUBJECT`, keeps the last one for each process group or folder, and acts when its input closes.
_REAPER = r"""
left=$(awk '{ verb = $1; sub(/^[^ ]* /, ""); if (verb == "forget") delete of[$0]; else of[$0] = verb }
            END { for (it in of) print of[it], it }')
each() { printf '%s\n' "$left" | while read -r verb it; do "$1" "$verb" "$it"; done; }
ask() { case $1 in remove | servers) ;; *) kill -s "$1" -- "-$2";; esac; }
await() {
  case $1 in remove | servers) return;; esac
  tries=0
  while [ $tries -lt 120 ] && kill -s 0 -- "-$2"; do tries=$((tries + 1)); sleep 0.05; done
  [ $tries -lt 120 ] || kill -s KILL -- "-$2"
}
remove() { [ "$1" != remove ] || rm -rf -- "$2"; }
servers() { [ "$1" != servers ] || stop_servers "${2%/*}"; }
[ -z "$left" ] || { each ask; each await; each servers; each remove; }
"""


class _Reaper:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._shell: subprocess.Popen[bytes] | None = None
        self._children: set[subprocess.Popen[bytes]] = set()
        self._closed = False

    def tell(self, verb: str, subject: "Path | subprocess.Popen[bytes]") -> None:
        with self._lock:
            if self._closed:
                if verb == "forget":
                    return
                if isinstance(subject, subprocess.Popen):
                    subject.kill()
                raise KeyboardInterrupt
            if self._shell is None:
                self._shell = subprocess.Popen(
                    ["/bin/sh", "-c", _STOP_SERVERS + _REAPER],
                    stdin=subprocess.PIPE,
                    stdout=subprocess.DEVNULL,
                    stderr=subprocess.DEVNULL,
                    cwd="/",
                    env={"PATH": os.defpath + os.pathsep + os.environ.get("PATH", "")},
                    start_new_session=True,
                )
                atexit.register(self.close)
            if isinstance(subject, subprocess.Popen):
                if verb == "forget":
                    self._children.discard(subject)
                else:
                    self._children.add(subject)
            name = subject if isinstance(subject, Path) else subject.pid
            assert self._shell.stdin
            os.write(self._shell.stdin.fileno(), os.fsencode(f"{verb} {name}\n"))

    def close(self) -> None:
        with self._lock:
            self._closed = True
        if self._shell and self._shell.stdin:
            self._shell.stdin.close()
            for child in list(self._children):  # a zombie would keep its group alive for the shell
                with suppress(subprocess.TimeoutExpired):
                    child.wait(7)
            self._shell.wait()


_reaper = _Reaper()


def ignore(*_: object) -> None:
    """The callback that does nothing."""


def remove_at_exit(folder: Path) -> None:
    _reaper.tell("remove", folder)


@contextmanager
def stopping_servers(folder: Path) -> Iterator[None]:
    """Afterwards, stop any Postgres server that a child has left running under this folder."""
    _reaper.tell("servers", watched := folder / "*")  # the folder itself is there to be removed
    try:
        yield
    finally:
        stop_servers(folder)
        _reaper.tell("forget", watched)


def stop_servers(folder: Path) -> None:
    stream(["/bin/sh", "-c", _STOP_SERVERS + 'stop_servers "$0"', folder], ignore)


def release(subject: "Path | subprocess.Popen[bytes]") -> None:
    """Withdraw a folder or a child from clean-up: it is gone, or it is meant to last."""
    _reaper.tell("forget", subject)


def spawn(argv: Argv, *, stop_with: str = "KILL", **options: Any) -> "subprocess.Popen[bytes]":
    """Start a child in a process group of its own, which gets the signal `stop_with` if pgrig ends first."""
    options.setdefault("stdin", subprocess.DEVNULL)
    try:
        child = subprocess.Popen(argv, start_new_session=True, **options)
    except OSError as error:
        raise PgrigError(f"cannot run {argv[0]}: {error.strerror}") from error
    _reaper.tell(stop_with, child)
    return child


def stop(child: "subprocess.Popen[bytes]", sig: int = signal.SIGKILL, grace: float = 10) -> None:
    """End a spawned child with its process group, and wait for it."""
    if child.poll() is None:
        _signal_group(child, sig)
        deadline = time.monotonic() + grace
        while sig != signal.SIGKILL and child.poll() is None and time.monotonic() < deadline:
            time.sleep(0.001)
    _signal_group(child, signal.SIGKILL)
    child.wait()
    release(child)


def _signal_group(child: "subprocess.Popen[bytes]", sig: int) -> None:
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(child.pid, sig)


class Overrun(PgrigError):
    """A child was stopped because it ran too long or printed too much."""


def stream(
    argv: Argv,
    stdout: LineSink,
    stderr: LineSink | None = None,
    *,
    timeout: float | None = None,
    per_line: bool = False,
    log: Path | None = None,
    memory: int | None = None,
    **options: Any,
) -> int:
    """Run a child, pass each line that it prints to a sink, and return its exit status.

    With no `stderr` sink the two outputs are merged. Raises Overrun past the timeout or the output limits.
    With `per_line`, the timeout starts again at each line. What it adds to a `log` has the same limit
    as its output. `memory` caps its heap, in bytes, on Linux.
    """
    errors = subprocess.PIPE if stderr else subprocess.STDOUT
    child = spawn(argv, stdout=subprocess.PIPE, stderr=errors, bufsize=0, **options)
    deadline = time.monotonic() + (timeout or float("inf"))
    size = count = 0
    log_limit = log.stat().st_size + MAX_OUTPUT_BYTES if log else 0
    try:
        if memory and sys.platform == "linux":
            with suppress(OSError, ValueError):  # it has ended, or its limit is lower already
                resource.prlimit(child.pid, resource.RLIMIT_DATA, (memory, memory))
        with selectors.PollSelector() as selector:
            for pipe, sink in ((child.stdout, stdout), (child.stderr, stderr)):
                if pipe:
                    selector.register(pipe, selectors.EVENT_READ, (sink, bytearray()))
            while selector.get_map():
                ready = selector.select(min(0.5, deadline - time.monotonic()))
                if time.monotonic() > deadline:
                    raise Overrun(f"timed out after {timeout:g} s")
                if not ready and log and log.stat().st_size > log_limit:
                    raise Overrun(f"stopped: it logged more than the limit of {MAX_OUTPUT_BYTES >> 20} MiB")
                if not ready and child.poll() is not None:
                    _signal_group(child, signal.SIGKILL)  # what it left behind holds the pipes open
                for key, _ in ready:
                    sink, partial = key.data
                    chunk = os.read(key.fd, 2**16)
                    if not chunk:
                        selector.unregister(key.fileobj)
                    lines = _whole_lines(partial, chunk)
                    size, count = size + len(chunk), count + len(lines)
                    if size > MAX_OUTPUT_BYTES or count > MAX_OUTPUT_LINES:
                        limit = f"{MAX_OUTPUT_BYTES >> 20} MiB or {MAX_OUTPUT_LINES:,} lines"
                        raise Overrun(f"stopped: it printed more than the limit of {limit}")
                    if per_line and lines and timeout:
                        deadline = time.monotonic() + timeout
                    for line in lines:
                        sink(line)
        pause = 0.00005
        while child.poll() is None:  # Popen.wait with a timeout sleeps for longer than most children need
            if time.monotonic() > deadline:
                raise Overrun(f"timed out after {timeout:g} s")
            time.sleep(pause := min(pause * 2, 0.05))
        return child.returncode
    finally:
        stop(child)
        for pipe in filter(None, (child.stdout, child.stderr)):
            pipe.close()


def _whole_lines(partial: bytearray, chunk: bytes) -> list[str]:
    """The lines that `chunk` completes; the rest waits in `partial`. An empty chunk is the end."""
    if not chunk and partial:
        chunk = b"\n"
    done, newline, rest = chunk.rpartition(b"\n")
    lines = []
    if newline:
        lines = (partial + done).decode(errors="replace").split("\n")
        partial.clear()
    partial += rest[: MAX_LINE_BYTES - len(partial)]
    return lines


def output(argv: Argv, *, failure: str | None = None, **options: Any) -> str:
    """What a child prints. If it fails, raise `failure` with the end of its output."""
    out: list[str] = []
    err: list[str] = []
    if status := stream(argv, out.append, err.append, **options):
        headline = failure or f"{Path(argv[0]).name} failed with status {status}"
        raise PgrigError("\n  ".join([headline, *(err or out)[-25:]]))
    return "\n".join(out)


def captured(argv: Argv, **options: Any) -> tuple[int, bytes, bytes]:
    """Run a trusted program whose lines may have any length. Returns its exit status and both outputs."""
    child = spawn(argv, stdout=subprocess.PIPE, stderr=subprocess.PIPE, **options)
    said, complained = child.communicate()
    release(child)
    return child.returncode, said, complained


def ending(status: int) -> str:
    return f"ended by signal {-status}" if status < 0 else f"exit status {status}"


def is_libpq_variable(name: str) -> bool:
    return name.startswith(("PG", "PSQL")) and not name.startswith(("PGRIG_", "PGBIN", "PG_CFLAGS", "PG_CPP"))


def environment(extra: Mapping[str, str] | None = None) -> dict[str, str]:
    """Our own environment, without what would steer the programs that we run, or change their language."""
    kept = {
        name: it for name, it in os.environ.items() if not is_libpq_variable(name) and name not in _STEERING
    }
    return kept | {"LC_MESSAGES": "C"} | dict(extra or {})
