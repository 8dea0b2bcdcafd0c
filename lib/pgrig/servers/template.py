"""A stopped cluster with a Build installed, to copy for each worker."""

import re
import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import msgspec

from pgrig import cache
from pgrig.errors import InstallError, PgrigError, ServerError
from pgrig.extension.build import Build
from pgrig.extension.install import install, role_statement
from pgrig.extension.stage import stage
from pgrig.postgres import script
from pgrig.postgres.cluster import Cluster
from pgrig.postgres.datadir import ARCHIVE, pack
from pgrig.servers import pristine

# What can give an install other rows next time: the clock, chance, or a file.
_CHANGING = re.compile(
    rb"\b(now|today|current_(date|time\w*)|localtime\w*|\w+_timestamp|timeofday|\w*random\w*|uuid(v\d|_gen\w*))\b"
    rb"|\bpg_read_\w*file\b|\bcopy\s[^;]{0,999}\bfrom\s+(program\b|')",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class Template:
    archive: Path
    baseline: pristine.Baseline


@contextmanager
def new_cluster(build: Build, *, on_disk: bool = False) -> Iterator[Cluster]:
    """A running cluster, never cached, whose `database()` has the Build installed."""
    with Cluster(build.installation, stage(build), on_disk=on_disk) as cluster:
        set_up(cluster, build)
        yield cluster


def set_up(cluster: Cluster, build: Build) -> None:
    installation = build.installation
    cluster.init(build.settings, build.conf)
    try:
        cluster.start()
    except ServerError as error:
        cure = (
            "\n  check [settings] in pgrig.toml, and any --temp-config"
            if build.settings or build.conf
            else ""
        )
        raise ServerError(f"{error}{cure}") from error
    try:
        sharedir = cluster.database("postgres").query(
            *(role_statement(name, options) for name, options in build.roles.items()),
            pristine.create_database(),
            "select setting from pg_config where name = 'SHAREDIR'",
        )
    except PgrigError as error:
        raise InstallError(f"could not create the roles of pgrig.toml: {error}") from error
    if Path(sharedir).resolve() != installation.beside(cluster.bindir, installation.sharedir).resolve():
        raise ServerError(
            f"the Postgres in {installation.bindir} cannot be run from a private copy, so it would not "
            "see this tree's files; set PGRIG_PINNED=1 to use pgrig's own build"
        )
    install(build, cluster.database())


def _name(build: Build) -> str:
    # The date covers installs that name things after it, such as partitions.
    ours = [path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.*"))]
    return cache.key(build.key, time.gmtime()[:3], Cluster.RECIPE, *ours)


def cached(build: Build) -> Template | None:
    if folder := cache.find("templates", _name(build)):
        baseline = msgspec.json.decode((folder / "baseline.json").read_bytes(), type=pristine.Baseline)
        return Template(folder / ARCHIVE, baseline)
    return None


def make(cluster: Cluster, build: Build, folder: Path) -> Template:
    """Install the Build in a new cluster, which is left stopped and just as any copy of the template."""
    set_up(cluster, build)
    baseline = pristine.record(cluster)
    cluster.stop(cleanly=True)
    # Its statistics stay: with none at all, autovacuum would start whenever its launcher is woken.
    return Template(pack(cluster.data, folder / ARCHIVE), baseline)


def save(template: Template, build: Build) -> None:
    """Cache the template, unless installing again could give another."""
    if any(map(script.reads_more, build.step_texts)):
        return
    texts = [
        *(text.encode() for text in build.step_texts),
        *(it for name, it in build.contents.items() if name.endswith(".sql")),
    ]
    if template.baseline.has_rows and any(_CHANGING.search(text) for text in texts):
        return

    def fill(folder: Path) -> None:
        shutil.copyfile(template.archive, folder / ARCHIVE)
        (folder / "baseline.json").write_bytes(msgspec.json.encode(template.baseline))

    cache.entry("templates", _name(build), fill)
