"""Private clusters, one for each borrower at a time, so that roles, settings and crashes stay apart too."""

import threading
from collections import defaultdict
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from pgrig.errors import PgrigError, ServerError
from pgrig.extension.build import Build
from pgrig.extension.stage import fill_stage, stage, staged_path
from pgrig.postgres.cluster import Cluster, Crash
from pgrig.postgres.database import Database, NotAsNew
from pgrig.postgres.datadir import ARCHIVE, pack, unpack
from pgrig.scratch import Scratch
from pgrig.servers.reuse import Restorer, finish_template
from pgrig.servers.template import set_up

MAX_IDLE = 8


@dataclass(frozen=True)
class _Template:
    """A stopped cluster with a Build installed, to copy for each borrower."""

    archive: Path
    reusable: bool


@dataclass
class _Copy:
    key: str
    cluster: Cluster
    restorer: Restorer | None


class Throwaway:
    """The Server that pgrig starts itself.

    With `save=False`, its stages are not cached. `once` says that one borrower is expected, so that no
    template need be stored.
    """

    def __init__(self, *, save: bool = True, once: bool = False) -> None:
        self._save, self._once = save, once
        self._lock = threading.Lock()
        self._installing: defaultdict[str, threading.Lock] = defaultdict(threading.Lock)
        self._templates: dict[str, _Template | PgrigError] = {}
        self._idle: list[_Copy] = []
        self._stages: dict[str, Path] = {}
        self._cleanup = ExitStack()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        with self._lock:
            idle, self._idle = self._idle, []
        crashed = [copy.cluster.crash() for copy in idle if copy.cluster.crashed]
        removals = [threading.Thread(target=copy.cluster.remove) for copy in idle]
        for removal in removals:
            removal.start()
        self._cleanup.close()
        for removal in removals:
            removal.join()
        for crash in crashed:
            _refuse(crash)

    @contextmanager
    def lend(self, build: Build, *, to_psql: bool = False) -> Iterator[Database]:
        copy = self._take_idle(build)
        check = copy.restorer.precheck() if to_psql and copy and copy.restorer else None
        if not (copy and (check or _restored(copy))):
            copy = self._started(build)
        copy.cluster.take_log()
        database = copy.cluster.database()
        if check:
            database.prechecks.append(check)
        try:
            yield database
        except NotAsNew:
            self._put_back(copy)
            raise
        except BaseException:
            copy.cluster.remove()
            raise
        if database.keepers:
            copy.cluster.keep(database.keepers[0])
        if copy.cluster.running and copy.restorer:
            self._put_back(copy)
        else:
            copy.cluster.remove()

    def _put_back(self, copy: _Copy) -> None:
        with self._lock:
            self._idle.append(copy)
            surplus = self._idle.pop(0) if len(self._idle) > MAX_IDLE + threading.active_count() else None
        if surplus:
            surplus.cluster.remove()

    def _take_idle(self, build: Build) -> _Copy | None:
        with self._lock:
            if copy := next((it for it in reversed(self._idle) if it.key == build.key), None):
                self._idle.remove(copy)
            return copy

    def _started(self, build: Build) -> _Copy:
        with ExitStack() as on_failure:
            cluster = on_failure.enter_context(Cluster(build.installation, self._stage(build)))
            reusable = self._fill(cluster, build)
            cluster.start()
            copy = _Copy(build.key, cluster, Restorer(cluster) if reusable else None)
            on_failure.pop_all()
        return copy

    def _fill(self, cluster: Cluster, build: Build) -> bool:
        """A Build's first cluster installs it, and the others copy that. True if it may be lent twice."""
        with self._lock:
            installing = self._installing[build.key]
        with installing:
            if not (template := self._templates.get(build.key)):
                try:
                    return self._install(cluster, build)
                except PgrigError as error:
                    template = self._templates[build.key] = error
        if isinstance(template, PgrigError):
            raise template
        unpack(template.archive, cluster.data)
        return template.reusable

    def _install(self, cluster: Cluster, build: Build) -> bool:
        set_up(cluster, build)
        reusable = finish_template(cluster)
        cluster.stop(cleanly=True)
        if self._once:
            self._once = False
            return False
        archive = self._cleanup.enter_context(Scratch()).path / ARCHIVE
        self._templates[build.key] = _Template(pack(cluster.data, archive), reusable)
        return reusable

    def _stage(self, build: Build) -> Path:
        if self._save or not build.files:
            return stage(build)
        with self._lock:  # a cached stage is held until the run ends, and a run may try thousands
            if build.files_key not in self._stages:
                tree = self._cleanup.enter_context(Scratch.for_programs()).path.resolve() / "stage"
                tree.mkdir()
                tree.chmod(0o755)
                fill_stage(tree, build)
                self._stages[build.files_key] = staged_path(tree, build, build.installation.bindir)
            return self._stages[build.files_key]


def _restored(copy: _Copy) -> bool:
    """If it cannot be, it is removed."""
    if copy.restorer and copy.restorer.restore():
        return True
    with copy.cluster:
        _refuse(copy.cluster.crash())
    return False


def _refuse(crash: Crash | None) -> None:
    """Its borrower has been judged already, but the run must not pass."""
    if crash:
        raise ServerError(
            "\n  ".join([f"the server crashed after a test had ended: {crash.cause}", *crash.log])
        )
