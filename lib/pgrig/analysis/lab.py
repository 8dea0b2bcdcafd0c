"""Clusters in which the extension's files can be exchanged while they run, as a package upgrade does."""

import os
import queue
import threading
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Self

from pgrig.errors import InstallError, PgrigError, ServerError
from pgrig.extension.build import Builder, Step
from pgrig.extension.install import run_step
from pgrig.extension.releases import is_own
from pgrig.extension.stage import fill_stage, staged_path
from pgrig.postgres.cluster import DATABASE, Cluster
from pgrig.postgres.database import Database
from pgrig.scratch import Scratch
from pgrig.servers.datafiles import DataFiles
from pgrig.servers.reuse import DATABASE_OID, activity, cluster_state, create_database
from pgrig.servers.template import set_up

_SETTINGS = {
    "password_encryption": "md5",  # unsalted, so that two installs' passwords can be compared
    "max_connections": "20",
    "max_locks_per_transaction": "1024",  # an install script locks each table that it makes
}


class Lab:
    """One cluster with a private stage. Each `begin` gives an untouched database and cluster."""

    def __init__(self, builder: Builder) -> None:
        self._builder = builder
        extension, bare = builder.extension, builder.bare()
        others = {
            n: it
            for n, it in bare.files.items()
            if n.endswith(f"/{extension.name}.control") or not is_own(extension, n)
        }
        self._build = replace(bare, files=others, settings={**_SETTINGS, **bare.settings})
        self._stage = Scratch.for_programs()
        self._shown: dict[str, Path | bytes] = {}
        self._running = ExitStack()
        self._cluster: Cluster | None = None
        self._used = False
        fill_stage(self._stage.path, self._build)  # in a thread, each of its calls would wait for an import

    @property
    def bindir(self) -> Path:
        return staged_path(self._stage.path, self._build, self._build.installation.bindir)

    def start(self) -> None:
        self.stop()
        self.show({})  # the last library shown may be one that cannot load
        self._cluster = self._running.enter_context(Cluster(self._build.installation, self.bindir))
        set_up(self._cluster, self._build)
        self._files = DataFiles(self._cluster.data, DATABASE_OID)
        with self._cluster.wire("postgres") as wire:
            self._clean = cluster_state(wire)
        self._used = False

    def stop(self) -> None:
        if self._cluster:
            self._cluster.stop()
        self._cluster = None
        self._running.close()

    def close(self) -> None:
        self.stop()
        self._stage.remove()

    def begin(self) -> Database:
        if not self._cluster or (self._used and not self._renew_database()):
            self.start()
        self._used = True
        return self.database

    @property
    def database(self) -> Database:
        assert self._cluster
        return self._cluster.database()

    @contextmanager
    def empty_cluster(self) -> Iterator[Cluster]:
        """Another cluster on this stage, just as initdb left it, and not started."""
        with Cluster(self._build.installation, self.bindir) as cluster:
            cluster.init(self._build.settings, self._build.conf)
            yield cluster

    def run(self, *steps: Step) -> None:
        project = self._builder.project
        for step in steps:
            run_step(step, self.database, project.root, project.config.timeout)

    def show(self, files: Mapping[str, Path]) -> None:
        """Make these the extension's only scripts and control files. Libraries may be among them."""
        originals = {name: self._build.files[name] for name in self._shown if name in self._build.files}
        wanted = originals | dict(files)
        for name in self._shown.keys() - wanted.keys():
            self._place(name).unlink()
        for name, source in wanted.items():
            if self._shown.get(name) != source:
                (path := self._place(name)).unlink(missing_ok=True)  # it may be a link into the installation
                path.write_bytes(source if isinstance(source, bytes) else source.read_bytes())
                path.chmod(0o755)
        libraries = [name for name in {*wanted, *self._shown} if name.startswith("lib/")]
        exchanged = any(self._shown.get(it, self._build.files.get(it)) != wanted.get(it) for it in libraries)
        self._shown = wanted
        if exchanged and self._cluster and self._preloads:  # it would go on with the one that it has loaded
            self._cluster.stop(cleanly=True)
            self._cluster.take_log()
            try:
                self._cluster.start()
            except ServerError as error:
                raise InstallError(str(error)) from error

    @property
    def _preloads(self) -> bool:
        return "shared_preload_libraries" in self._build.settings

    def _place(self, name: str) -> Path:
        """Where a file goes. Its folders are made the stage's own, lest a write pass through a link."""
        home, *folders, file = name.split("/")
        installation = self._build.installation
        real = installation.sharedir if home == "share" else installation.pkglibdir
        folder = self._stage.path
        for part in (*staged_path(Path(), self._build, real).parts, *folders):
            if (folder := folder / part).is_symlink():
                linked = folder.resolve()
                folder.unlink()
                folder.mkdir()
                for entry in os.listdir(linked):
                    (folder / entry).symlink_to(linked / entry)
            folder.mkdir(exist_ok=True)
            folder.chmod(0o755)
        return folder / file

    def _renew_database(self) -> bool:
        """False if only a new cluster will do."""
        if self._preloads:
            return False
        assert self._cluster
        with suppress(ServerError, OSError), self._cluster.wire("postgres") as wire:
            if not activity(wire).busy:
                wire.values(f"drop database {DATABASE}")
                wire.values(create_database())
                return cluster_state(wire) == self._clean and self._files.are_untouched()
        return False


class Labs:
    """A few Labs to borrow from any thread. They start at once, while the caller does something else."""

    def __init__(self, builder: Builder, count: int) -> None:
        self.count = count
        self._all = [Lab(builder) for _ in range(count)]
        self._idle: queue.SimpleQueue[Lab] = queue.SimpleQueue()
        self._closed = False
        self._starting = [threading.Thread(target=self._start, args=[lab], daemon=True) for lab in self._all]
        for thread in self._starting:
            thread.start()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._closed = True
        for thread in self._starting:
            thread.join()
        with ThreadPoolExecutor(self.count) as pool:
            list(pool.map(Lab.close, self._all))

    @contextmanager
    def borrow(self) -> Iterator[Lab]:
        lab = self._idle.get()
        try:
            if self._closed:
                raise KeyboardInterrupt
            yield lab
        finally:
            self._idle.put(lab)

    def _start(self, lab: Lab) -> None:
        try:
            lab.start()
        except (PgrigError, OSError):
            lab.stop()  # its borrower starts it again, and so gets the error
        finally:
            self._idle.put(lab)
