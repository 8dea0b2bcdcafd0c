"""The sessions that run the suite: for each major, design and variant, and once with no cache."""

import nox

from pgrig.cli.sessions import majors, run_pgrig
from pgrig.project import Project


def register(project: Project) -> None:
    config = project.config
    newest = str(max(config.majors))

    @nox.session(python=False)
    @nox.parametrize("pg", majors(project))
    def test(session: nox.Session, pg: str) -> None:
        """Run the tests on a pinned Postgres."""
        run_pgrig(session, "test", "--pg", pg, *session.posargs)

    @nox.session(python=False, default=False)
    def cold(session: nox.Session) -> None:
        """Fetch, build, generate and install everything again, with no cache."""
        from pgrig.scratch import Scratch

        with Scratch(on_disk=True) as scratch:
            env = {"PGRIG_CACHE": str(scratch.path / "cache"), "PGRIG_STATE": str(scratch.path / "state")}
            run_pgrig(session, "test", "--pg", newest, *session.posargs, env=env)

    if impls := [nox.param(name, id=name) for name, it in config.designs.items() if it.impl]:

        @nox.session(python=False)
        @nox.parametrize("name", impls)
        def design(session: nox.Session, name: str) -> None:
            """Run the tests of another implementation."""
            run_pgrig(session, "test", "--pg", newest, "--design", name, *session.posargs)

    if config.variants:

        @nox.session(python=False)
        @nox.parametrize("name", [nox.param(name, id=name) for name in config.variants])
        def variant(session: nox.Session, name: str) -> None:
            """Run the tests under other server settings."""
            run_pgrig(session, "test", "--pg", newest, "--variant", name, *session.posargs)
