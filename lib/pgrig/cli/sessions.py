"""The nox sessions. Each runs tasks, on the pinned Postgres builds."""

import sys
from collections.abc import Iterable, Mapping

import nox

from pgrig.errors import PgrigError
from pgrig.extension import find
from pgrig.extension.builds.systems import PGXS, build_file
from pgrig.extension.releases import Releases, is_placeholder
from pgrig.project import Project, control_files
from pgrig.scratch import Scratch

_ANY = "any"  # in the place of versions that only a build can tell


def register() -> None:
    """Add pgrig's sessions to nox. A project's noxfile.py calls this."""
    try:
        project = Project.find()
        _register_tests(project)
        _register_others(project)
    except PgrigError as error:
        print(f"pgrig: {error}", file=sys.stderr)
        sys.exit(2)


def run_pgrig(session: nox.Session, *arguments: str, env: Mapping[str, str] | None = None) -> None:
    """Sessions use the environment that nox itself runs in."""
    command = [sys.executable, "-P", "-m", "pgrig", *arguments]
    session.log(" ".join(["pgrig", *arguments]))
    session.run(*command, env={"PGRIG_PINNED": "1", **(env or {})}, external=True, log=False)


def _each(values: Iterable[object]) -> list["nox._parametrize.Param"]:
    return [nox.param(str(value), id=str(value)) for value in values]


def _register_tests(project: Project) -> None:
    config = project.config
    newest = str(max(config.majors))

    @nox.session(python=False)
    @nox.parametrize("pg", _each(config.majors))
    def test(session: nox.Session, pg: str) -> None:
        """Run the tests on a pinned Postgres."""
        run_pgrig(session, "test", "--pg", pg, *session.posargs)

    @nox.session(python=False, default=False)
    def cold(session: nox.Session) -> None:
        """Fetch, build, generate and install everything again, with no cache."""
        with Scratch(on_disk=True) as scratch:
            env = {"PGRIG_CACHE": str(scratch.path / "cache"), "PGRIG_STATE": str(scratch.path / "state")}
            run_pgrig(session, "test", "--pg", newest, *session.posargs, env=env)

    @nox.session(python=False, default=False)
    def checked(session: nox.Session) -> None:
        """Run the tests on a Postgres with assertions and sanitizers."""
        run_pgrig(session, "test", "--checked", "--pg", newest, *session.posargs)

    if impls := [name for name, it in config.designs.items() if it.impl]:

        @nox.session(python=False)
        @nox.parametrize("name", _each(impls))
        def design(session: nox.Session, name: str) -> None:
            """Run the tests of another implementation."""
            run_pgrig(session, "test", "--pg", newest, "--design", name, *session.posargs)

    if config.variants:

        @nox.session(python=False)
        @nox.parametrize("name", _each(config.variants))
        def variant(session: nox.Session, name: str) -> None:
            """Run the tests under other server settings."""
            run_pgrig(session, "test", "--pg", newest, "--variant", name, *session.posargs)


def _register_others(project: Project) -> None:
    majors = project.config.majors
    if (project.root / "bench").is_dir():

        @nox.session(python=False, default=False)
        @nox.parametrize("pg", _each(majors))
        def bench(session: nox.Session, pg: str) -> None:
            """Run the benchmark on a pinned Postgres."""
            run_pgrig(session, "bench", "--pg", pg, *session.posargs)

    if control_files(project.root) or project.supabase_folder:

        @nox.session(python=False, default=False)
        @nox.parametrize("pg", _each(majors))
        def audit(session: nox.Session, pg: str) -> None:
            """Look for defects that no test was written for."""
            run_pgrig(session, "audit", "--pg", pg, *session.posargs)

    if project.config.mutate.named:

        @nox.session(python=False)
        def mutants(session: nox.Session) -> None:
            """Prove that each named mutant fails a test."""
            run_pgrig(session, "mutate", "--named", "--pg", str(max(majors)), *session.posargs)

    if pairs := [nox.param(str(pg), it, id=f"{pg}-from-{it}") for it in _versions(project) for pg in majors]:

        @nox.session(python=False)
        @nox.parametrize("pg,version", pairs)
        def upgrade(session: nox.Session, pg: str, version: str) -> None:
            """Check an upgrade path, run the tests on its result, and dump and restore."""
            if version == _ANY:
                run_pgrig(session, "check-upgrade", "--pg", pg)
            else:
                run_pgrig(session, "check-upgrade", "--pg", pg, "--from", version)
                run_pgrig(session, "test", "--pg", pg, "--upgrade-from", version, *session.posargs)
                run_pgrig(session, "roundtrip", "--pg", pg, "--from", version)
            run_pgrig(session, "roundtrip", "--pg", pg)


def _versions(project: Project) -> list[str]:
    """The older versions, from tags and file names alone: listing sessions must need no Postgres or make."""
    if not control_files(project.root):
        file = build_file(project.root, project.root, project.config)
        # A build may generate the control file. Otherwise the project tests plain SQL files, or a module.
        return [_ANY] if file and file.system is not PGXS else []
    try:
        control = find.find_control(project.root, project.config.extension)
        extension = find.unbuilt_extension(project.root, control)
        if is_placeholder(extension.version):
            return [_ANY]
        older = Releases(project, extension.name).older_than(extension)
    except PgrigError:
        return [_ANY]  # check-upgrade will find them, or say what is wrong
    versions = [version for version, left_out in older.items() if not left_out]
    if any(control.parent.rglob(f"{extension.name}--*--*.sql.*")):  # make generates upgrade scripts
        versions.append(_ANY)
    return versions
