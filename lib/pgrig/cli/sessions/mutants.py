"""The session that tries the project's named mutants."""

import nox

from pgrig.cli.sessions import run_pgrig
from pgrig.project import Project


def register(project: Project) -> None:
    if project.config.mutate.named:

        @nox.session(python=False)
        def mutants(session: nox.Session) -> None:
            """Prove that each named mutant fails a test."""
            run_pgrig(session, "mutate", "--named", "--pg", str(max(project.config.majors)), *session.posargs)
