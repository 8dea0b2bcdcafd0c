"""The `upgrade` sessions: one for each major and each version that the scripts upgrade from."""

import nox

from pgrig.cli.sessions import run_pgrig
from pgrig.errors import PgrigError
from pgrig.extension import find
from pgrig.extension.model import version_key
from pgrig.extension.releases import older_versions
from pgrig.project import Project


def register(project: Project) -> None:
    pairs = [
        nox.param(str(major), version, id=f"{major}-from-{version}")
        for version in _versions(project)
        for major in project.config.majors
    ]
    if not pairs:
        return

    @nox.session(python=False)
    @nox.parametrize("pg,version", pairs)
    def upgrade(session: nox.Session, pg: str, version: str) -> None:
        """Check an upgrade path, run the tests on its result, and dump and restore."""
        run_pgrig(session, "check-upgrade", "--pg", pg, "--from", version)
        run_pgrig(session, "test", "--pg", pg, "--upgrade-from", version, *session.posargs)
        run_pgrig(session, "roundtrip", "--pg", pg)


def _versions(project: Project) -> list[str]:
    """From the names of the files alone, so that listing sessions needs no Postgres and no make."""
    config = project.config.upgrade
    try:
        control = find.find_control(project.root, project.config.extension)
    except PgrigError:
        return []  # the project tests plain SQL files
    extension = find.unbuilt_extension(project.root, control)
    if "default_version" not in extension.control:
        return []
    return [
        version
        for version in older_versions(extension, [])
        if version not in config.skip and version_key(version) >= version_key(config.oldest or version)
    ]
