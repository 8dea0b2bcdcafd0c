"""Running a case against another subject than the run's own."""

from collections.abc import Iterator
from dataclasses import replace

from pgrig.cases.base import Case, Context
from pgrig.results import Result


def run_served(case: Case, context: Context) -> Iterator[Result]:
    """A service with a database must hold this context's subject, so the case gets services of its own."""
    if not any(service.database for service in context.project.config.services.values()):
        yield from case.run(context)
        return
    from pgrig.run.services import serving

    with serving(list(case.members), context) as env:
        yield from case.run(replace(context, env=env))


class Served(Case):
    """The case, with services of its own if they need that."""

    def __init__(self, case: Case) -> None:
        super().__init__(case.members)
        self.case = case

    def run(self, context: Context) -> Iterator[Result]:
        return run_served(self.case, context)
