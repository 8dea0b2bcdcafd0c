"""One private cluster: a data directory, and a server that listens on a socket beside it."""

import os
import re
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Self

from pgrig import cache, process
from pgrig.errors import ServerError
from pgrig.postgres.database import Database
from pgrig.postgres.datadir import ARCHIVE, pack, unpack
from pgrig.postgres.installation import Installation
from pgrig.scratch import Scratch, give_to_server, remove_tree, server_account

SUPERUSER = "postgres"
DATABASE = "pgrig"
START_TIMEOUT = 120
MAX_LOG_BYTES = 2**16
CRASH = re.compile(r"was terminated by signal \d+|exited with exit code [2-9]|PANIC:")
_LOG_PREFIX = re.compile(r"(?m)^\d{4}-[\d-]+ [\d:.]+ \S+ \[\d+\] ")  # the default, which tests may print
# Links beside the data directory, to the server's share and library folders. A relative path through one
# holds in any cluster, since a backend runs in its data directory.
LINKS = {"share": "pgrig-share", "lib": "pgrig-lib"}
# Each is given the log of every cluster that pgrig is done with, while the file is still there.
log_collectors: list[Callable[[Path], object]] = []

_CTYPE = "en_US.UTF-8" if sys.platform == "darwin" else "C.UTF-8"
_INITDB = (
    *("--username", SUPERUSER, "--auth=trust", "--encoding=UTF8", "--locale=C", f"--lc-ctype={_CTYPE}"),
    *("--no-sync", "--no-instructions", "--wal-segsize=1"),
)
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
    "restart_after_crash": "off",
}
# Given on the command line, where no setting of the user's can open the server to others or hide its log.
_FIXED = (
    "listen_addresses=",
    "port=5432",
    "logging_collector=off",
    "log_destination=stderr",
    "lc_messages=C",
)


def initdb(installation: Installation) -> Path:
    """The archive of a new data directory. It is made once for each installation."""

    def fill(folder: Path) -> None:
        (data := folder / "data").mkdir(mode=0o700)
        give_to_server(data)
        command: process.Argv = [installation.program("initdb"), *_INITDB, "-D", data]
        process.output(command, env=_server_environment(), cwd="/", **server_account())
        # Free space and visibility maps are a quarter of the files to copy, and are made again on demand.
        for fork in (*data.glob("base/*/*_fsm"), *data.glob("base/*/*_vm")):
            fork.unlink()
        pack(data, folder / ARCHIVE)
        remove_tree(data)

    name = cache.key(
        installation.bindir,
        Path(__file__).read_bytes(),
        os.stat(installation.bindir / "postgres").st_mtime_ns,
    )
    return cache.entry("initdb", name, fill) / ARCHIVE


def _server_environment() -> dict[str, str]:
    return process.environment({"TZ": "UTC", "LANG": "C", "LC_ALL": "C"})


class Cluster:
    """Owns its folder: leaving the `with` block stops the server and removes everything."""

    RECIPE = (_INITDB, _SETTINGS)

    def __init__(
        self, installation: Installation, bindir: Path | None = None, *, on_disk: bool = False
    ) -> None:
        self.installation = installation
        self.bindir = bindir or installation.bindir  # where `postgres` is taken from
        self.scratch = Scratch(on_disk=on_disk)
        self.socket = self.scratch.server_folder("socket")
        self.data = self.scratch.path / "data"
        self.log_path = self.scratch.path / "server.log"
        self._server: subprocess.Popen[bytes] | None = None
        self._log_read = 0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.remove()

    def init(self, settings: Mapping[str, str], extra: str = "") -> None:
        """Make a new data directory. `extra` is more text for postgresql.conf."""
        unpack(initdb(self.installation), self.data)
        escapes = str.maketrans({"\\": "\\\\", "'": "''", "\n": "\\n"})
        lines = [
            f"{name} = '{value.translate(escapes)}'\n" for name, value in {**_SETTINGS, **settings}.items()
        ]
        with (self.data / "postgresql.conf").open("a", encoding="utf-8") as conf:
            conf.writelines([*lines, extra, "\n"])

    def start(self) -> None:
        options = [word for setting in _FIXED for word in ("-c", setting)]
        (pid_file := self.data / "postmaster.pid").unlink(missing_ok=True)
        it = self.installation
        for name, folder in (("share", it.sharedir), ("lib", it.pkglibdir)):
            (link := self.data.with_name(LINKS[name])).unlink(missing_ok=True)
            link.symlink_to(it.beside(self.bindir, folder))
        with self.log_path.open("ab") as log:
            self._server = process.spawn(
                [self.bindir / "postgres", "-D", self.data, "-k", self.socket, *options],
                stop_with="QUIT",
                stdout=log,
                stderr=log,
                cwd="/",
                # A loopback through dblink or postgres_fdw must reach this server, and not the user's.
                env=_server_environment() | {"PGHOST": str(self.socket), "PGUSER": SUPERUSER},
                pass_fds=cache.holds(self.bindir) + cache.holds(self.installation.bindir),
                **server_account(),
            )
        deadline = time.monotonic() + START_TIMEOUT
        while self.running and time.monotonic() < deadline:
            with suppress(FileNotFoundError):
                if pid_file.read_bytes().rstrip().endswith(b"\nready"):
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
        self._hand_over_log()
        self.scratch.remove()

    def keep(self, owner: str) -> None:
        """Leave the server running after pgrig ends."""
        if not self.running:
            self.start()
        assert self._server
        process.release(self._server)
        self._server.returncode = 0  # Popen would warn about a child that it leaves behind
        self._server = None
        self._hand_over_log()
        self.scratch.keep(owner)

    def _hand_over_log(self) -> None:
        for collect in log_collectors:
            if self.log_path.exists():
                collect(self.log_path)

    def database(self, name: str = DATABASE) -> Database:
        return replace(self.database_at(self.installation, self.socket).named(name), cluster=self)

    @staticmethod
    def database_at(installation: Installation, socket: Path) -> Database:
        variables = {"PGHOST": str(socket), "PGPORT": "5432", "PGUSER": SUPERUSER, "PGDATABASE": DATABASE}
        return Database(installation, variables)

    def take_log(self) -> list[str]:
        """What the server logged since the last call; only the end, if that is long."""
        with self.log_path.open("rb") as log:
            log.seek(max(self._log_read, os.fstat(log.fileno()).st_size - MAX_LOG_BYTES))
            text = log.read(MAX_LOG_BYTES)
            self._log_read = log.tell()
        return _LOG_PREFIX.sub("", text.decode(errors="replace")).splitlines()

    def await_crash(self, patience: float = 0.5) -> bool:
        """Call when a connection broke: a crash ends the whole server within moments."""
        deadline = time.monotonic() + patience
        while self.running and time.monotonic() < deadline:
            time.sleep(0.005)
        return not self.running
