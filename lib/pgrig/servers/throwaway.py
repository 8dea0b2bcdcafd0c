"""Private clusters, one for each borrower at a time, so that roles, settings and crashes stay apart too."""

import re
import threading
from collections import defaultdict
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from pgrig.errors import PgrigError
from pgrig.extension.build import Build
from pgrig.extension.stage import fill_stage, stage, staged_path
from pgrig.postgres.cluster import Cluster
from pgrig.postgres.database import Database
from pgrig.postgres.datadir import unpack
from pgrig.scratch import Scratch
from pgrig.servers import template
from pgrig.servers.pristine import Keeper
from pgrig.servers.template import Template

MAX_IDLE = 8
_SHARED_MEMORY_CALLS = re.compile(
    rb"GetNamedDS|ShmemInit|ShmemAlloc|RegisterDynamicBackgroundWorker|dsm_pin_"
)


@dataclass
class _Copy:
    key: str
    cluster: Cluster
    keeper: Keeper
    database: Database

    def remove(self) -> None:
        self.keeper.close()
        self.cluster.remove()


class Throwaway:
    """The Server that pgrig starts itself. With `save=False`, its templates and stages are not cached."""

    def __init__(self, *, save: bool = True) -> None:
        self._save = save
        self._lock = threading.Lock()
        self._making: defaultdict[str, threading.Lock] = defaultdict(threading.Lock)
        self._templates: dict[str, Template | PgrigError] = {}
        self._makers: dict[str, Cluster] = {}  # each serves the first borrower of the template that it made
        self._reusable: dict[str, bool] = {}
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
        removals = [threading.Thread(target=copy.remove) for copy in idle]
        for removal in removals:
            removal.start()
        self._cleanup.close()
        for removal in removals:
            removal.join()

    @contextmanager
    def lend(self, build: Build, *, alone: bool = False) -> Iterator[Database]:
        copy = self._restored(build, alone) or self._started(build)
        copy.cluster.take_log()
        try:
            yield (database := copy.database)
        except BaseException:
            copy.remove()
            raise
        if database.keepers:
            copy.cluster.keep(database.keepers[0])
        # A borrower that reads statistics may also have reset them, and with them the proof of what it did.
        if alone or not (copy.cluster.running and self._reusable[build.key]):
            copy.remove()
            return
        with self._lock:
            self._idle.append(copy)
            surplus = self._idle.pop(0) if len(self._idle) > MAX_IDLE + threading.active_count() else None
        if surplus:
            surplus.remove()

    def _restored(self, build: Build, alone: bool) -> _Copy | None:
        with self._lock:
            copy = next((it for it in reversed(self._idle) if it.key == build.key), None)
            if alone or not copy:
                return None
            self._idle.remove(copy)
        if copy.keeper.restore():
            return copy
        copy.remove()
        return None

    def _started(self, build: Build) -> _Copy:
        source = self._template(build)
        with ExitStack() as on_failure:
            if cluster := self._makers.pop(build.key, None):
                on_failure.push(cluster)
            else:
                cluster = on_failure.enter_context(Cluster(build.installation, self._stage(build)))
                unpack(source.archive, cluster.data)
            cluster.start()
            on_failure.pop_all()
        return _Copy(build.key, cluster, Keeper(cluster, source.baseline), cluster.database())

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

    def _template(self, build: Build) -> Template:
        with self._lock:
            making = self._making[build.key]
        with making:
            if build.key not in self._templates:
                self._reusable[build.key] = not _keeps_state_in_memory(build)
                try:
                    self._templates[build.key] = template.cached(build) or self._make(build)
                except PgrigError as error:
                    self._templates[build.key] = error
        if isinstance(found := self._templates[build.key], PgrigError):
            raise found
        return found

    def _make(self, build: Build) -> Template:
        with ExitStack() as on_failure:
            cluster = on_failure.enter_context(Cluster(build.installation, self._stage(build)))
            made = template.make(cluster, build, self._cleanup.enter_context(Scratch()).path)
            on_failure.pop_all()
        self._makers[build.key] = cluster

        def save() -> None:
            with suppress(KeyboardInterrupt, OSError, PgrigError):  # the next run then makes it again
                template.save(made, build)

        if self._save:
            (saving := threading.Thread(target=save, daemon=True)).start()
            self._cleanup.callback(saving.join)
        return made


def _keeps_state_in_memory(build: Build) -> bool:
    """No query can prove that a library's shared memory, or its workers, are as they were."""
    settings = {name.lower(): value for name, value in build.settings.items()}
    libraries = (data for name, data in build.contents.items() if name.startswith("lib/"))
    preloads = settings.get("shared_preload_libraries") or "shared_preload_libraries" in build.conf
    return bool(preloads) or any(_SHARED_MEMORY_CALLS.search(data) for data in libraries)
