"""A server that starts while pgrig builds and plans, made as the project's first one was in the last run."""

import threading
from contextlib import suppress
from pathlib import Path
from typing import Self

import msgspec

from pgrig import cache
from pgrig.errors import PgrigError
from pgrig.extension import stage
from pgrig.extension.build import Build
from pgrig.files import write_atomically
from pgrig.postgres.cluster import Cluster
from pgrig.postgres.installation import describe
from pgrig.servers.template import environment_for, starting_point

_LOADS_NO_LIBRARY = """select bool_and(setting in ('', 'plpgsql')) from pg_settings
where name ~ '_librar(y|ies)$' and context in ('postmaster', 'sighup')"""
_KEPT_RECIPES = 200


class _Recipe(msgspec.Struct):
    """All that shapes a running cluster before the Build's steps, but for what the staged files hold."""

    bindir: str
    family: str  # of its stage
    archive: str
    settings: dict[str, str]
    conf: str
    env: dict[str, str]
    superuser: str

    @classmethod
    def of(cls, build: Build) -> Self:
        places = str(build.installation.bindir), stage.family_of(build), str(starting_point(build))
        return cls(*places, dict(build.settings), build.conf, dict(environment_for(build)), build.superuser)


class Standby:
    """A server that is started early, for a Build of the very same recipe as in the last run.

    `scope` keeps apart the runs of one project.
    """

    def __init__(self, root: Path, scope: list[str]) -> None:
        folder = cache.entry("standby", cache.key(root, scope), lambda _: None, _KEPT_RECIPES)
        self._notes, self._lock = folder / "recipe.json", threading.Lock()
        self._recipe: _Recipe | None = None
        self._ready: tuple[Cluster, Path] | None = None  # with its stage
        self._is_first = True
        with suppress(OSError, msgspec.DecodeError):
            self._recipe = msgspec.json.decode(self._notes.read_bytes(), type=_Recipe)
        self._starting = threading.Thread(target=self._start, args=[self._reserve()], daemon=True)
        self._starting.start()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._starting.join()
        if self._ready:
            self._ready[0].remove()

    def take(self, build: Build) -> Cluster | None:
        """A cluster that sees the Build's files, with none of the project's steps run."""
        # A server reads files of these two kinds only when it is asked for them.
        if not all(it.startswith(("lib/", "share/extension/")) for it in build.staged):
            return None
        if "shared_preload_libraries" in build.settings:  # it would only start the old library in vain
            return None
        recipe = _Recipe.of(build)
        with self._lock:
            if self._is_first and recipe != self._recipe:
                write_atomically(self._notes, msgspec.json.encode(recipe))
            self._is_first = False
            if recipe != self._recipe:
                return None
            self._starting.join()
            if not self._ready:
                return None
            stage.fill_reserved(self._ready[1], build)
            (cluster, _), self._ready = self._ready, None
            return cluster

    def _reserve(self) -> tuple[Cluster, Path] | None:
        """A cluster to start, with its stage. This would be slow in a thread, while the caller imports."""
        with suppress(PgrigError, OSError):
            if not ((it := self._recipe) and cache.find("templates", Path(it.archive).parent.name)):
                return None
            if tree := stage.reserve(it.family):
                installation = describe(Path(it.bindir))
                bindir = stage.bindir_in(tree, installation)
                return Cluster(installation, bindir, superuser=it.superuser), tree
        return None

    def _start(self, reserved: tuple[Cluster, Path] | None) -> None:
        """Any failure is left for the run's own server to meet and report."""
        if not (reserved and (it := self._recipe)):
            return
        cluster = reserved[0]
        cluster.env = it.env
        with suppress(PgrigError, OSError):
            cluster.init(it.settings, it.conf, Path(it.archive))
            cluster.start()
            with cluster.wire("postgres") as wire:
                if wire.value(_LOADS_NO_LIBRARY) == "t":
                    self._ready = reserved
                    return
        cluster.remove()
