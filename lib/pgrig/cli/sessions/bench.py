"""The benchmark, on each major."""

import nox

from pgrig.bench.suite import FOLDER
from pgrig.cli.sessions import majors, run_pgrig
from pgrig.project import Project


def register(project: Project) -> None:
    if not (project.root / FOLDER).is_dir():
        return

    @nox.session(python=False, default=False)
    @nox.parametrize("pg", majors(project))
    def bench(session: nox.Session, pg: str) -> None:
        """Run the benchmark on a pinned Postgres."""
        run_pgrig(session, "bench", "--pg", pg, *session.posargs)
