"""Running pg_upgrade, between two builds of Postgres that can do so."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path

from pgrig import process
from pgrig.errors import PgrigError
from pgrig.postgres.cluster import SUPERUSER, Cluster
from pgrig.postgres.database import Database
from pgrig.postgres.fetch import PINNED, fetch
from pgrig.postgres.installation import Installation, describe, local_installations
from pgrig.scratch import server_account
from pgrig.upgrade.installs import Install
from pgrig.upgrade.restore import MoveError


class UnfitBuildsError(PgrigError):
    """pg_upgrade fails between these two builds even with no extension."""


def pairs_of_builds(source: Installation, major: int) -> Iterator[tuple[Installation, Installation]]:
    """The user's own first. A local minor release can be too new for the pinned build of a later major."""
    if major not in PINNED and not any(it.major == major for it in local_installations()):
        raise PgrigError(
            f"--to-pg: Postgres {major} is not available; choose one of {min(PINNED)} to {max(PINNED)}"
        )
    is_pinned = os.environ.get("PGRIG_PINNED", "") not in ("", "0")
    local = None if is_pinned else next((it for it in local_installations() if it.major == major), None)
    yield (first := (source, local or _pinned(major)))
    if {source.major, major} <= PINNED.keys() and (
        pinned := (_pinned(source.major), _pinned(major))
    ) != first:
        yield pinned


def _pinned(major: int) -> Installation:
    return describe(fetch(major) / "bin")


@contextmanager
def moved_by_pg_upgrade(old: Install, new: Install) -> Iterator[Install]:
    """`old`'s database, in a new cluster that has `new`'s files. Raises MoveError or UnfitBuildsError."""
    assert old.database.cluster and new.database.cluster
    with Cluster(new.build.installation, new.database.cluster.bindir) as cluster:
        cluster.init(new.build.settings, new.build.conf)
        try:
            _pg_upgrade(old.database.cluster, cluster, old.build.timeout)
        except MoveError:
            _require_fit(old.build.installation, new.build.installation, old.build.timeout)
            raise
        cluster.start()
        yield replace(new, database=Database.of(cluster))


def _require_fit(source: Installation, target: Installation, timeout: float | None) -> None:
    """The extension is to blame only if a plain table gets through."""
    with Cluster(source) as old, Cluster(target) as new:
        for cluster in (old, new):
            cluster.init({})
        old.start()
        Database.of(old, "postgres").query("create table plain(id serial primary key, memo text)")
        try:
            _pg_upgrade(old, new, timeout)
        except MoveError as error:
            raise UnfitBuildsError(
                f"Postgres {target.version} cannot take over from {source.version}, "
                f"whatever the extension\n{error}"
            ) from error


def _pg_upgrade(old: Cluster, new: Cluster, timeout: float | None) -> None:
    old.stop(cleanly=True)
    work = new.scratch.server_folder("upgrade")

    def run(cluster: Cluster, program: str, *arguments: str | Path) -> None:
        options = {"cwd": work, "env": process.environment(), "timeout": timeout, **server_account()}
        process.output(
            [cluster.installation.program(program), *arguments], failure=f"{program} failed:", **options
        )

    for cluster in (old, new):  # initdb turns checksums on since 18, and the two must agree
        with suppress(PgrigError):
            run(cluster, "pg_checksums", "--disable", "--no-sync", cluster.data)
    try:
        places = ("-b", old.bindir, "-B", new.bindir, "-d", old.data, "-D", new.data, "-s", new.socket)
        run(new, "pg_upgrade", *places, "-U", SUPERUSER, "--no-sync")
    except PgrigError as error:
        raise MoveError(_pg_upgrade_report(new, str(error))) from error
    finally:
        for cluster in (old, new):  # pg_ctl's servers are no children of ours
            if (cluster.data / "postmaster.pid").exists():
                with suppress(PgrigError):
                    run(cluster, "pg_ctl", "stop", "-m", "immediate", "-D", cluster.data)


def _pg_upgrade_report(new: Cluster, output: str) -> str:
    """Why pg_upgrade failed. It gives its reasons in files, which are removed with the cluster."""

    def lines(pattern: str) -> list[str]:
        paths = new.data.glob(f"pg_upgrade_output.d/*/{pattern}")
        return [line for path in paths for line in path.read_text(errors="replace").splitlines()]

    errors = [line for line in lines("log/pg_upgrade_dump_*.log") if "error: " in line]
    said = [
        line for line in output.splitlines()[1:] if line.strip(" -") and not line.rstrip().endswith(" ok")
    ]
    return "\n".join(["pg_upgrade failed:", *(errors or said + lines("*.txt")[:20])])
