"""Installing a Build in a new cluster.

An install may read anything: the clock, a file, the environment. So the project's own steps run in every run
of pgrig, and only what pgrig puts there before them is cached.
"""

import os
from collections.abc import Callable, Mapping
from itertools import takewhile
from pathlib import Path

from pgrig import cache
from pgrig.errors import InstallError, ServerError
from pgrig.extension.build import Build, Step
from pgrig.extension.install import install, role_statement, run_step
from pgrig.extension.stage import stage
from pgrig.postgres.cluster import SUPERUSER, Cluster
from pgrig.postgres.database import Database
from pgrig.postgres.datadir import ARCHIVE, pack, remove_maps
from pgrig.postgres.wire import Wire
from pgrig.servers.reuse import MEMORY_IN_USE, create_database

# A new backend spends a tenth of a small test on the page faults of its heap, one for every 4 KiB.
_LARGE_PAGES = f"glibc.malloc.hugetlb=1:glibc.malloc.top_pad={8 * 2**20}"


def environment_for(build: Build, *, is_measured: bool = False) -> Mapping[str, str]:
    """A server's own variables.

    A benchmark must see the usual allocator, and so must C code, whose faults another one could hide.
    """
    if is_measured or build.has_library or "GLIBC_TUNABLES" in os.environ:
        return build.env
    return {"GLIBC_TUNABLES": _LARGE_PAGES, **build.env}


def set_up(cluster: Cluster, build: Build) -> Callable[[], bool]:
    """Returns a check that a restart would change nothing: the steps left no setting or shared memory."""
    if not cluster.running:  # a Standby's is
        _start(cluster, build)
    with cluster.wire("postgres") as wire:
        _create_roles(cluster, wire, build)
        at_first = _until_restart(cluster, wire)
    current = cluster.bindir
    for step in build.steps[len(_cacheable_steps(build)) :]:
        _restart_from(cluster, stage(build.with_files(step.released)) if step.released else current)
        run_step(step, Database.of(cluster), build)
    _restart_from(cluster, current)

    def needs_no_restart() -> bool:
        with cluster.wire("postgres") as wire:
            return _until_restart(cluster, wire) == at_first

    return needs_no_restart


def _start(cluster: Cluster, build: Build) -> None:
    cluster.init(build.settings, build.conf, starting_point(build))
    try:
        cluster.start()
    except ServerError as error:
        if build.settings or build.conf:
            raise ServerError(f"{error}\n  check [settings] in pgrig.toml, and any --temp-config") from error
        raise


def _until_restart(cluster: Cluster, wire: Wire) -> list[object]:
    """What a restart would drop, and what it would read."""
    settings = wire.value("select array_agg(it) from pg_show_all_file_settings() it")
    access = [it.read_bytes() for it in sorted(cluster.data.glob("pg_*.conf"))]
    return [wire.value(MEMORY_IN_USE), sorted(os.listdir(cluster.data / "pg_dynshmem")), settings, access]


def _restart_from(cluster: Cluster, bindir: Path) -> None:
    if cluster.bindir != bindir:
        cluster.stop(cleanly=True)
        cluster.bindir = bindir
        cluster.start()


def _cacheable_steps(build: Build) -> tuple[Step, ...]:
    """The first steps, whose effect may be cached.

    They run under the default settings, so there are none if the project sets the search path.
    """
    if "search_path" in f"{list(build.settings)} {build.conf}".lower():
        return ()
    return tuple(takewhile(lambda step: step.cacheable, build.steps))


def starting_point(build: Build) -> Path:
    """The archive of a cluster that has pgrig's database, and in it the steps that can be cached."""
    steps = _cacheable_steps(build)
    pgtap = {name: it for name, it in build.files.items() if steps and Path(name).name.startswith("pgtap")}
    base = Build("pgrig's own steps", build.installation, Path("/"), pgtap, steps, superuser=build.superuser)

    def fill(folder: Path) -> None:
        with Cluster(base.installation, stage(base), superuser=base.superuser) as cluster:
            cluster.init({})
            cluster.start()
            with cluster.wire("postgres") as wire:
                wire.values("vacuum full pg_database")  # so that each new row of it comes last
                if base.superuser != SUPERUSER:
                    wire.values(role_statement(SUPERUSER, "login"))
                wire.values(create_database(cluster))
            install(base, Database.of(cluster))
            # A clean stop saves the statistics. With none, autovacuum starts whenever its launcher is woken.
            cluster.stop(cleanly=True)
            remove_maps(cluster.data)
            pack(cluster.data, folder / ARCHIVE)

    return (
        cache.entry("templates", cache.key(base.key, Cluster.RECIPE, Path(__file__).read_bytes()), fill)
        / ARCHIVE
    )


def _create_roles(cluster: Cluster, wire: Wire, build: Build) -> None:
    installation = build.installation
    sharedir = wire.value("select setting from pg_config where name = 'SHAREDIR'")
    for name, options in build.roles.items():
        try:
            wire.values(role_statement(name, options))
        except ServerError as error:
            raise InstallError(f"could not create the role {name} of pgrig.toml: {error}") from error
    if Path(sharedir).resolve() != installation.beside(cluster.bindir, installation.sharedir).resolve():
        raise ServerError(
            f"the Postgres in {installation.bindir} cannot be run from a private copy, so it would not "
            "see this tree's files; set PGRIG_PINNED=1 to use pgrig's own build"
        )
