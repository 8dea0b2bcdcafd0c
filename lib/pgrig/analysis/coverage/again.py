"""Running a case against another subject than the run's own, or more than once."""

from collections.abc import Iterator
from dataclasses import replace

from pgrig.cases.base import Case, Context
from pgrig.cases.generated import Generated, Output
from pgrig.results import Result
from pgrig.run.plan import Plan


def run_served(case: Case, context: Context) -> Iterator[Result]:
    """A service with a database must hold this context's subject, so the case gets services of its own."""
    if not any(service.database for service in context.project.config.services.values()):
        yield from case.run(context)
        return
    from pgrig.run.services import serving

    with serving(Plan(context.subject, [case]), context) as env:
        yield from case.run(replace(context, env=env))


class Again(Case):
    """A case that has run before. It does not add to its generator's tally of assertions a second time."""

    def __init__(self, case: Case) -> None:
        super().__init__(case.members)
        self.case = case

    def run(self, context: Context) -> Iterator[Result]:
        case = self.case
        if isinstance(case, Generated):
            case = Generated(Output(case.output.name, case.output.generator, case.output.project), case.stem)
        return run_served(case, context)
