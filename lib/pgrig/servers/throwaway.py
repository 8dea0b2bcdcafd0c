"""Private clusters, one for each borrower at a time, so that roles, settings and crashes stay apart too."""

import threading
from collections import defaultdict, deque
from collections.abc import Iterator, Mapping
from concurrent.futures import Future
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

from pgrig.errors import InstallError, PgrigError, ServerError
from pgrig.extension.build import Build
from pgrig.extension.stage import PrivateStage, stage
from pgrig.postgres.cluster import SUPERUSER, Cluster, Crash
from pgrig.postgres.database import Database, NotAsNew
from pgrig.postgres.datadir import ARCHIVE, pack, unpack
from pgrig.recorder import Recorder
from pgrig.scratch import Scratch, remove_tree
from pgrig.servers.reuse import FIRST_REUSED, Restorer, finish_template, template_of
from pgrig.servers.standby import Standby
from pgrig.servers.template import environment_for, set_up

MAX_IDLE = 8


@dataclass
class _Instance:
    """A running cluster with a Build installed."""

    build: Build
    cluster: Cluster
    stage: PrivateStage | None
    restorer: Restorer | None = None
    cleanup: ExitStack = field(default_factory=ExitStack)


class Throwaway:
    """The Server that pgrig starts itself. The Recorder gets each cluster's log.

    `once` says that a Build is expected to have one borrower, so that no template need be stored. With
    `private_stages`, no stage is cached, and a borrower may `exchange_files`. A `confined` server has no
    network, where the system can give that.
    """

    def __init__(
        self,
        recorder: Recorder | None = None,
        *,
        once: bool = False,
        private_stages: bool = False,
        on_disk: bool = False,
        confined: bool = False,
        standby: Standby | None = None,
    ) -> None:
        self._recorder = recorder or Recorder()
        self._once, self._private_stages, self._on_disk = once, private_stages, on_disk
        self._confined, self._standby = confined, standby
        self._lock = threading.Lock()
        self._installing: defaultdict[str, threading.Lock] = defaultdict(threading.Lock)
        self._installed: set[str] = set()
        self._templates: dict[
            str, tuple[Path, bool] | PgrigError
        ] = {}  # an archive, and if copies are reusable
        self._idle: list[_Instance] = []  # used, and not yet restored
        self._prepared: defaultdict[str, deque[Future[_Instance]]] = defaultdict(deque)
        self._lent: dict[Cluster | None, _Instance] = {}
        self._cleanup = ExitStack()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        with self._lock:
            instances, self._idle = self._idle, []
            prepared = [future for futures in self._prepared.values() for future in futures]
            self._prepared.clear()
        instances += [future.result() for future in prepared if not future.exception()]
        crashes = [it.cluster.crash() for it in instances]
        removals = [threading.Thread(target=it.cleanup.close) for it in instances]
        for removal in removals:
            removal.start()
        self._cleanup.close()
        for removal in removals:
            removal.join()
        for crash in crashes:
            _refuse(crash)

    def prepare(self, build: Build, count: int) -> None:
        """Have that many databases made ready in the background, for the borrowers to come."""

        def make_ready(future: Future[_Instance]) -> None:
            try:
                future.set_result(self._as_new(self._take_idle(build), build))
            except BaseException as error:  # its borrower gets it
                future.set_exception(error)

        with self._lock:
            while len(futures := self._prepared[build.key]) < count:
                futures.append(Future())
                threading.Thread(target=make_ready, args=[futures[-1]], daemon=True).start()

    @contextmanager
    def lend(self, build: Build, *, to_psql: bool = False) -> Iterator[Database]:
        with self._lock:
            future = self._prepared[build.key].popleft() if self._prepared[build.key] else None
        instance = future.result() if future else self._take_idle(build)
        to_psql &= build.superuser == SUPERUSER  # only a superuser's session can run a Precheck
        check = (
            instance.restorer.precheck()
            if to_psql and not future and instance and instance.restorer
            else None
        )
        if not (instance and (future or check)):
            instance = self._as_new(instance, build)
        instance.cluster.take_log()
        database = Database.of(instance.cluster)
        if check:
            database.prechecks.append(check)
        self._lent[instance.cluster] = instance
        try:
            yield database
        except NotAsNew:
            self._put_back(instance)
            raise
        except BaseException:
            instance.cleanup.close()
            raise
        finally:
            del self._lent[instance.cluster]
            database.disconnect()
        if database.keepers:
            instance.cluster.keep(database.keepers[0])
        if instance.cluster.running and instance.restorer:
            self._put_back(instance)
        else:
            instance.cleanup.close()

    def exchange_files(self, database: Database, files: Mapping[str, Path]) -> None:
        """Put these in the place of the Build's, or beside them, until the next call."""
        instance = self._lent[database.cluster]
        assert instance.stage
        # A server goes on with a library that it has preloaded.
        if instance.stage.exchange(files) and "shared_preload_libraries" in instance.build.settings:
            instance.cluster.stop(cleanly=True)
            instance.cluster.take_log()
            try:
                instance.cluster.start()
            except ServerError as error:
                raise InstallError(str(error)) from error

    def _put_back(self, instance: _Instance) -> None:
        with self._lock:
            self._idle.append(instance)
            surplus = self._idle.pop(0) if len(self._idle) > MAX_IDLE + threading.active_count() else None
        if surplus:
            surplus.cleanup.close()

    def _take_idle(self, build: Build) -> _Instance | None:
        with self._lock:
            if instance := next((it for it in reversed(self._idle) if it.build.key == build.key), None):
                self._idle.remove(instance)
            return instance

    def _as_new(self, used: _Instance | None, build: Build) -> _Instance:
        if used and used.restorer and used.restorer.restore():
            if used.stage:
                used.stage.exchange({})
            return used
        if used:
            with used.cleanup:
                _refuse(used.cluster.crash())
        with ExitStack() as cleanup:
            private = (
                PrivateStage(build, cleanup.enter_context(Scratch.for_programs()))
                if self._private_stages
                else None
            )
            standby = None if build.key in self._templates else self._standby
            cluster = (standby.take(build) if standby else None) or Cluster(
                build.installation,
                private.bindir if private else stage(build),
                on_disk=self._on_disk,
                is_confined=self._confined,
                superuser=build.superuser,
            )
            cluster.env = environment_for(build, is_measured=self._on_disk)
            cleanup.push(cluster)
            cleanup.callback(self._hand_over_log, cluster)
            restorer = Restorer(cluster, template_of(build)) if self._start(cluster, build) else None
            return _Instance(build, cluster, private, restorer, cleanup.pop_all())

    def _hand_over_log(self, cluster: Cluster) -> None:
        cluster.stop()
        with suppress(FileNotFoundError):
            self._recorder.add_log("server.log", cluster.log_path)

    def _start(self, cluster: Cluster, build: Build) -> bool:
        """A Build's first cluster installs it, and the others copy that. True if it may be lent twice."""
        if all(step.cacheable for step in build.steps):  # then there is nothing to copy
            set_up(cluster, build)
            if self._private_stages and build.installation.major >= FIRST_REUSED and not build.steps:
                return True  # there is no template to make, and the Restorer asks the rest
            return finish_template(cluster, template_of(build)) and not self._once
        with self._lock:
            installing = self._installing[build.key]
        with installing:
            if not (template := self._templates.get(build.key)):
                try:
                    reusable = self._install(cluster, build)
                except PgrigError as error:
                    self._templates[build.key] = error
                    raise
        if isinstance(template, PgrigError):
            raise template
        if template:
            archive, reusable = template
            cluster.stop()  # a Standby's, when another worker was quicker to install
            remove_tree(cluster.data)
            unpack(archive, cluster.data)
        if not cluster.running:
            cluster.start()
        return reusable

    def _install(self, cluster: Cluster, build: Build) -> bool:
        """Install the Build and store it as a template.

        Returns whether a copy may be lent twice. The cluster is left stopped, to start just as each copy
        does, unless that is shown to change nothing.
        """
        needs_no_restart = set_up(cluster, build)
        reusable = finish_template(cluster, template_of(build))
        if self._once and build.key not in self._installed:
            self._installed.add(build.key)
            if not (reusable and needs_no_restart()):
                cluster.stop(cleanly=True)
            return False
        cluster.stop(cleanly=True)
        archive = self._cleanup.enter_context(Scratch()).path / ARCHIVE
        self._templates[build.key] = pack(cluster.data, archive), reusable
        return reusable


@contextmanager
def installed(build: Build, recorder: Recorder | None = None) -> Iterator[Database]:
    """One database, on a server of its own."""
    with Throwaway(recorder, once=True) as server, server.lend(build) as database:
        yield database


def _refuse(crash: Crash | None) -> None:
    """Raise for a crash that came after its test was judged, since the run must not pass."""
    if crash:
        raise ServerError(
            "\n  ".join(
                [f"the server crashed after a test had ended: {crash.cause}", *crash.stack, *crash.log]
            )
        )
