"""Databases in which any version of the extension can be installed, and its files exchanged afterwards."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from pgrig.extension.build import Build, Step
from pgrig.extension.builder import Builder
from pgrig.extension.install import run_step
from pgrig.extension.releases import is_own
from pgrig.postgres.database import Database
from pgrig.process import LineSink, ignore
from pgrig.recorder import Recorder
from pgrig.servers.throwaway import Throwaway

_SETTINGS = {
    "password_encryption": "md5",  # unsalted, so that two installs' passwords can be compared
    "max_connections": "20",
    "max_locks_per_transaction": "1024",  # an install script locks each table that it makes
}


@dataclass(frozen=True)
class Install:
    """One user's database, with nothing in it to begin with."""

    server: Throwaway
    build: Build
    database: Database

    def provide(self, files: Mapping[str, Path]) -> None:
        """Make these the extension's only scripts, as a package does. Libraries may be among them."""
        self.server.exchange_files(self.database, files)

    def run(self, *steps: Step, stdout: LineSink = ignore) -> None:
        for step in steps:
            run_step(step, self.database, self.build, stdout=stdout)


class Installs:
    """Lends empty databases. `count` of them are started at once, while the caller imports what it needs."""

    def __init__(self, builder: Builder, recorder: Recorder, count: int) -> None:
        self.builder, extension, bare = builder, builder.extension, builder.bare()
        control = f"share/extension/{extension.name}.control"
        others = {
            name: it for name, it in bare.files.items() if name == control or not is_own(extension, name)
        }
        self._build = replace(bare, files=others, settings={**_SETTINGS, **bare.settings})
        self._server = Throwaway(recorder, private_stages=True)
        self._server.prepare(self._build, count)

    @contextmanager
    def borrow(self) -> Iterator[Install]:
        with self._server.lend(self._build) as database:
            yield Install(self._server, self._build, database)

    def close(self) -> None:
        self._server.close()
