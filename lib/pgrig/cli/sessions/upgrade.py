"""The `upgrade` sessions: one for each major and each older version that a script or a tag has."""

import re
from typing import cast

import nox

from pgrig.cli.sessions import run_pgrig
from pgrig.errors import PgrigError
from pgrig.extension import find
from pgrig.extension.model import version_key
from pgrig.extension.releases import Releases, older_versions
from pgrig.postgres.installation import Installation
from pgrig.project import Project, control_files

_ANY = "any"  # in the place of versions that only a build can tell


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
        if version == _ANY:
            run_pgrig(session, "check-upgrade", "--pg", pg)
        else:
            run_pgrig(session, "check-upgrade", "--pg", pg, "--from", version)
            run_pgrig(session, "test", "--pg", pg, "--upgrade-from", version, *session.posargs)
        run_pgrig(session, "roundtrip", "--pg", pg)


def _versions(project: Project) -> list[str]:
    """From tags and the names of files alone, so that listing sessions needs no Postgres and no make."""
    if not control_files(project.root):
        return []  # the project tests plain SQL files, or a module
    config = project.config.upgrade
    try:
        control = find.find_control(project.root, project.config.extension)
        extension = find.unbuilt_extension(project.root, control)
        # Only a tag's scripts need an installation.
        tags = Releases(project, cast(Installation, None), extension.name).tags
        if re.search(r"[@$%{]|VERSION", extension.version):
            return [_ANY]
    except PgrigError:
        return [_ANY]  # check-upgrade will find them, or say what is wrong
    first = extension.versions[0] if extension.upgrade_scripts else None
    versions = []
    for version in older_versions(extension, list(tags)):
        oldest = config.oldest or (first if version.startswith("0.") else None) or version
        if version not in config.skip and version_key(version) >= version_key(oldest):
            versions.append(version)
    if any(control.parent.rglob(f"{extension.name}--*--*.sql.*")):  # make generates upgrade scripts
        versions.append(_ANY)
    return versions
