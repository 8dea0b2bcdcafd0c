"""The project's lasting cluster, and the clusters that `test --keep` leaves running."""

from pathlib import Path

from pgrig import cache, scratch
from pgrig.errors import PgrigError
from pgrig.extension.build import Build
from pgrig.extension.builder import Builder, tap_step
from pgrig.extension.stage import stage
from pgrig.postgres.cluster import Cluster
from pgrig.postgres.database import Database
from pgrig.postgres.installation import describe
from pgrig.project import Project
from pgrig.servers.template import set_up


def keep_owner(project: Project) -> str:
    return f"keep {project.root}"


def discard_kept(project: Project) -> None:
    for folder in scratch.kept(keep_owner(project)):
        scratch.discard(folder)


class Lasting:
    """A project's cluster that lasts between runs.

    Its data is in the cache folder and is never evicted. Its socket is in a kept scratch folder.
    """

    def __init__(self, project: Project) -> None:
        self.project = project
        self.home = cache.folder_of("clusters") / cache.key(str(project.root))
        self._owner = f"lasting {project.root}"

    @property
    def exists(self) -> bool:
        return (self.home / "bindir").exists()

    @property
    def bindir(self) -> Path:
        return Path((self.home / "bindir").read_text())

    def database(self) -> Database | None:
        """Its database, or None unless it is running."""
        for folder in scratch.kept(self._owner):
            if self.exists and scratch.server_pid(folder):
                return Database.at(describe(self.bindir), folder / "socket")
        return None

    def start(self, major: int | None, impl: Path | None) -> Database:
        if self.exists:
            made_by = int((self.home / "data" / "PG_VERSION").read_text())
            if major not in (None, made_by):
                raise PgrigError(
                    f"the lasting cluster is Postgres {made_by}; run cluster.clean to make another"
                )
            major = made_by
        builder = Builder.on_postgres(self.project, major)
        with cache.locked(self.home.with_suffix(".guard")):
            if not (database := self.database()):
                self.stop()
                database = self._start(
                    (builder.plain(impl) if impl else builder.fresh()).then(tap_step(builder.installation))
                )
        return database

    def _start(self, build: Build) -> Database:
        with Cluster(build.installation, stage(build), on_disk=True, superuser=build.superuser) as cluster:
            cluster.data = self.home / "data"
            if self.exists:
                cluster.start()
            else:
                scratch.remove_tree(self.home)
                self.home.mkdir()
                self.home.chmod(0o755)
                set_up(cluster, build)
            (self.home / "bindir").write_text(str(build.installation.bindir))
            cluster.keep(self._owner)
            return Database.of(cluster).for_tests

    def stop(self) -> None:
        for folder in scratch.kept(self._owner):
            scratch.discard(folder, cleanly=True)

    def clean(self) -> None:
        discard_kept(self.project)
        self.stop()
        scratch.remove_tree(self.home)
