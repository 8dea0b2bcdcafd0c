"""`test`: plan, run, and yield a Result for each file."""

from collections.abc import Iterator

from pgrig.project import Project
from pgrig.recorder import Recorder
from pgrig.results import Result
from pgrig.servers.standby import Standby
from pgrig.testing.options import TestOptions


def run_tests(options: TestOptions, recorder: Recorder) -> Iterator[Result]:
    project = Project.find(options.root)
    if options.list_:
        from pgrig.run.plan import make_plan

        recorder.say(*make_plan(project, options.target, options.selection).names)
    elif options.changed or options.watch:
        from pgrig.testing.changed import Rounds

        yield from Rounds(project.root, options, recorder).results()
    else:
        with Standby(project.root, options.target.flags()) as standby:
            from pgrig.run.suite import context_for  # these load while the server starts
            from pgrig.testing.testrun import plan_tests, run_plan

            plan = plan_tests(project, options, recorder)
            with context_for(plan, options, recorder, once=True, standby=standby) as context:
                yield from run_plan(plan, context, options)
