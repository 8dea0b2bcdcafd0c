"""One private cluster: a data directory, and a server that listens on a socket beside it."""

import os
import re
import signal
import subprocess
import sys
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from mmap import ACCESS_READ, mmap
from pathlib import Path
from typing import NamedTuple, Self

from pgrig import cache, process
from pgrig.errors import ServerError
from pgrig.postgres import stack
from pgrig.postgres.children import Children
from pgrig.postgres.confinement import confined
from pgrig.postgres.datadir import ARCHIVE, pack, remove_maps, unpack
from pgrig.postgres.installation import Installation
from pgrig.postgres.wire import Wire
from pgrig.scratch import Scratch, give_to_server, remove_tree, server_account

SUPERUSER = "postgres"
DATABASE = "pgrig"
START_TIMEOUT = 120
MAX_LOG_BYTES = 2**16
MAX_CRASH_LINES = 20
_LONGEST_LINE = 300  # in the report of a crash, whose log quotes the statement
_CRASH_PATIENCE = 10  # the postmaster gives its other children five seconds
# What the postmaster says of a crash. It only finds the place in the log: a test can print the same words.
_CRASH_REPORT = re.compile(r"LOG: .* \(PID (\d+)\) (was terminated by|exited with exit code)")
_CRASH_ENDING = b"terminating any other active server processes"
_LOG_PREFIX = re.compile(r"(?m)^\d{4}-[\d-]+ [\d:.]+ \S+ \[\d+\] ")  # the default, which tests may print
_CONNECTION_LINE = re.compile(r"LOG:  connection (received|authenticated|authorized): ")
_SESSION_EVENT = re.compile(rb"\[(\d+)\] (?:FATAL:  |LOG:  connection authorized: .* application_name=(\S+))")
# Links beside the data directory, to the server's share and library folders. A relative path through one
# holds in any cluster, since a backend runs in its data directory.
LINKS = {"share": "pgrig-share", "lib": "pgrig-lib"}

_CTYPE = "en_US.UTF-8" if sys.platform == "darwin" else "C.UTF-8"
_INITDB = (
    *("--auth=trust", "--encoding=UTF8", "--locale=C", f"--lc-ctype={_CTYPE}"),
    *("--no-sync", "--wal-segsize=1"),
)
_OUR_LINES = "# Added by pgrig.\n"
_SETTINGS = {
    "timezone": "UTC",
    "log_timezone": "UTC",
    "log_checkpoints": "off",
    "fsync": "off",
    "full_page_writes": "off",
    "autovacuum_naptime": "24d",  # rather than off, which extensions notice and act on
    "jit": "off",
    "shared_buffers": "32MB",
    "min_wal_size": "2MB",
    "wal_init_zero": "off",
    "shared_preload_libraries": "plpgsql",  # once, rather than in every backend
    "max_wal_size": "256MB",
    "dynamic_shared_memory_type": "mmap",  # as files in the data directory, where pgrig sees and removes it
}
# Given on the command line, where no setting of the user's can open the server to others or hide a crash.
_FIXED = (
    "listen_addresses=",
    "port=5432",
    "logging_collector=off",
    "log_destination=stderr",
    "lc_messages=C",
    "restart_after_crash=off",  # so that the postmaster's exit status tells of a crash
)


def initdb(installation: Installation, superuser: str = SUPERUSER) -> Path:
    """The archive of a new data directory. It is made once for each installation."""

    def fill(folder: Path) -> None:
        (data := folder / "data").mkdir(mode=0o700)
        give_to_server(data)
        command: process.Argv = [installation.program("initdb"), *_INITDB, "-U", superuser, "-D", data]
        process.output(command, env=_server_environment(), cwd="/", **server_account())
        remove_maps(data)
        pack(data, folder / ARCHIVE)
        remove_tree(data)

    name = cache.key(
        installation.bindir,
        superuser,
        Path(__file__).read_bytes(),
        os.stat(installation.bindir / "postgres").st_mtime_ns,
    )
    return cache.entry("initdb", name, fill) / ARCHIVE


def _server_environment() -> dict[str, str]:
    """The server's environment.

    The user's RUST_BACKTRACE would put a backtrace in each error of a pgrx extension.
    """
    return process.environment({"TZ": "UTC", "LANG": "C", "LC_ALL": "C", "RUST_BACKTRACE": "0"})


class Cluster:
    """Owns its folder: leaving the `with` block stops the server and removes everything."""

    RECIPE = (_INITDB, _SETTINGS)

    def __init__(
        self,
        installation: Installation,
        bindir: Path | None = None,
        *,
        on_disk: bool = False,
        is_confined: bool = False,
        superuser: str = SUPERUSER,
    ) -> None:
        self.installation, self.is_confined = installation, is_confined
        self.superuser = superuser
        self.bindir = bindir or installation.bindir  # where `postgres` is taken from
        self.env: Mapping[str, str] = {}  # more for the server's environment
        self.scratch = Scratch(on_disk=on_disk)
        self.socket = self.scratch.server_folder("socket")
        self.data = self.scratch.path / "data"
        self.log_path = self.scratch.path / "server.log"
        self._server: subprocess.Popen[bytes] | None = None
        self._children: Children | None = None
        self._log_read = 0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.remove()

    def init(self, settings: Mapping[str, str], extra: str = "", archive: Path | None = None) -> None:
        """Make a data directory, by default as initdb does. `extra` is more text for postgresql.conf."""
        unpack(archive or initdb(self.installation, self.superuser), self.data)
        escapes = str.maketrans({"\\": "\\\\", "'": "''", "\n": "\\n"})
        lines = [
            f"{name} = '{value.translate(escapes)}'\n" for name, value in {**_SETTINGS, **settings}.items()
        ]
        conf = self.data / "postgresql.conf"
        original = conf.read_text(encoding="utf-8").partition(_OUR_LINES)[0]
        conf.write_text("".join([original, _OUR_LINES, *lines, extra, "\n"]), encoding="utf-8")

    def start(self) -> None:
        options = [word for setting in _FIXED for word in ("-c", setting)]
        (pid_file := self.data / "postmaster.pid").unlink(missing_ok=True)
        it = self.installation
        for name, folder in (("share", it.sharedir), ("lib", it.pkglibdir)):
            (link := self.data.with_name(LINKS[name])).unlink(missing_ok=True)
            link.symlink_to(it.beside(self.bindir, folder))
        # A loopback through dblink or postgres_fdw must reach this server, and not the user's.
        env = _server_environment() | {"PGHOST": str(self.socket), "PGUSER": SUPERUSER, **self.env}
        if (handler := self.bindir / stack.HANDLER).exists() and "LD_PRELOAD" not in env:
            (link := self.scratch.path / stack.HANDLER).unlink(missing_ok=True)
            link.symlink_to(handler)  # the loader would split the cache's path at a space
            env["LD_PRELOAD"] = str(link)
        command: process.Argv = [self.bindir / "postgres", "-D", self.data, "-k", self.socket, *options]
        with self.log_path.open("ab") as log:
            self._server = process.spawn(
                confined(command, env) if self.is_confined else command,
                stop_with="QUIT",
                stdout=log,
                stderr=log,
                cwd="/",
                env=env,
                pass_fds=cache.holds(self.bindir) + cache.holds(self.installation.bindir),
                **server_account(),
            )
        deadline = time.monotonic() + START_TIMEOUT
        while self.running and time.monotonic() < deadline:
            with suppress(FileNotFoundError):
                if pid_file.read_bytes().rstrip().endswith(b"\nready"):
                    self._children = Children(self._server.pid, self._socket_file)
                    self.take_log()
                    return
            time.sleep(0.001)
        self.stop()
        raise ServerError(
            "\n  ".join([f"Postgres {self.installation.version} did not start:", *self.take_log()])
        )

    @property
    def running(self) -> bool:
        return self._server is not None and self._server.poll() is None

    def stop(self, *, cleanly: bool = False) -> None:
        """Stop at once, or `cleanly` so that the data directory needs no recovery."""
        if self._server:
            process.stop(self._server, *((signal.SIGINT, START_TIMEOUT) if cleanly else (signal.SIGQUIT, 10)))
            self._server = None

    def remove(self) -> None:
        self.stop()
        self.scratch.remove()

    def keep(self, owner: str) -> None:
        """Leave the server running after pgrig ends."""
        if not self.running:
            self.start()
        assert self._server
        process.release(self._server)
        self._server.returncode = 0  # Popen would warn about a child that it leaves behind
        self._server = None
        self.scratch.keep(owner)

    def wire(self, database: str = DATABASE, *, user: str = "", patience: float | None = None) -> Wire:
        """A session of pgrig's own.

        A named `user` gets the settings that its role has, rather than pgrig's.
        """
        major = self.installation.major
        return Wire(self._socket_file, user or self.superuser, database, major, bool(user), patience)

    @property
    def _socket_file(self) -> Path:
        return self.socket / ".s.PGSQL.5432"

    def take_log(self) -> list[str]:
        """What the server logged since the last call; only the end, if that is long."""
        with self.log_path.open("rb") as log:
            log.seek(max(self._log_read, os.fstat(log.fileno()).st_size - MAX_LOG_BYTES))
            text = log.read(MAX_LOG_BYTES)
            self._log_read = log.tell()
        return _log_lines(text)

    def await_crash(self, patience: float = 0.5) -> bool:
        """Call when a connection broke: a crash ends the whole server within moments."""
        deadline = time.monotonic() + patience
        while self.running and time.monotonic() < deadline:
            time.sleep(0.002)
        return self.crashed

    @property
    def crashed(self) -> bool:
        """Whether the server ended with an error.

        One that was told to stop, by pgrig or by a test, exits with 0.
        """
        return self._server is not None and bool(self._server.poll())

    def crash(self, *, lost: bool = False) -> "Crash | None":
        """The crash since the log was last taken, if any.

        Call it once the clients have ended. `lost` says that a connection broke.
        """
        if self._children and self.running:
            self._children.await_ends()
        with self.log_path.open("rb") as file, mmap(file.fileno(), 0, access=ACCESS_READ) as log:
            is_going_down = log.find(_CRASH_ENDING, self._log_read) >= 0
        if is_going_down:
            self.await_crash(_CRASH_PATIENCE)
        elif lost:
            self.await_crash()
        if not self.crashed:
            return None
        with self.log_path.open("rb") as file, mmap(file.fileno(), 0, access=ACCESS_READ) as log:
            return _crash_in(log, self._log_read)


class Sessions:
    """Which backend served which application, from now on. The log tells only under `log_connections`."""

    def __init__(self, cluster: Cluster) -> None:
        self._log, self._read = cluster.log_path, cluster.log_path.stat().st_size
        self.applications: dict[int, str] = {}
        self.dismissed: set[int] = set()  # the backends that ended with a FATAL
        self.crashed: set[int] = set()

    def update(self) -> None:
        with self._log.open("rb") as log:
            log.seek(self._read)
            for line in filter(lambda it: it.endswith(b"\n"), log):
                self._read += len(line)
                if (event := _SESSION_EVENT.search(line)) and event[2]:
                    self.applications[int(event[1])] = event[2].decode(errors="replace")
                elif event:
                    self.dismissed.add(int(event[1]))
                elif b"(PID " in line and (report := _CRASH_REPORT.search(line.decode(errors="replace"))):
                    self.crashed.add(int(report[1]))


class Crash(NamedTuple):
    cause: str
    log: list[str]  # around it
    pid: int | None = None
    stack: Sequence[str] = ()


def _crash_in(log: mmap, start: int) -> Crash:
    ending = log.rfind(_CRASH_ENDING, start)
    end = log.find(b"\n", ending) if ending >= 0 else len(log)
    text = log[max(start, end - MAX_LOG_BYTES) : end]
    whole = _log_lines(text)
    lines, frames = stack.without_stacks(whole), stack.explain(whole)
    reports = [(number, it) for number, line in enumerate(lines) if (it := _CRASH_REPORT.search(line))]
    if not reports:
        return Crash("its main process ended", lines[-MAX_CRASH_LINES:], None, frames)
    number, report = reports[-1]
    around = lines[max(number - MAX_CRASH_LINES // 2, 0) :][:MAX_CRASH_LINES]
    return Crash(lines[number].partition(":  ")[2], [_cut(it) for it in around], int(report[1]), frames)


def _cut(line: str) -> str:
    return line if len(line) <= _LONGEST_LINE else f"{line[:_LONGEST_LINE]}..."


def _log_lines(text: bytes) -> list[str]:
    lines = _LOG_PREFIX.sub("", text.decode(errors="replace")).splitlines()
    return [line for line in lines if not _CONNECTION_LINE.match(line)]
