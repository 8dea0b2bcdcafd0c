"""The two steps of `test`, which --changed takes too."""

from collections.abc import Iterator
from dataclasses import replace

from pgrig.cases.base import Context
from pgrig.project import Project
from pgrig.recorder import Recorder
from pgrig.results import Result
from pgrig.run.options import Selection
from pgrig.run.plan import Plan, make_plan
from pgrig.run.suite import verdicts
from pgrig.testing.options import TestOptions


def plan_tests(project: Project, options: TestOptions, recorder: Recorder) -> Plan:
    """Make the plan.

    A complete run must find as many tests as `expected-tests` says, so that none is lost.
    """
    plan = make_plan(project, options.target, options.selection)
    expected, found = project.config.expected_tests, len(plan.names)
    is_complete = options.selection == Selection() and not options.impl and not options.design
    if is_complete and expected not in (None, found):
        recorder.add_names(plan.names)
        raise project.error(
            f"expected-tests is {expected}, but the suite has {found}; "
            "compare with `pgrig test --list`, and change the number if the difference is meant"
        )
    return plan


def run_plan(plan: Plan, context: Context, options: TestOptions) -> Iterator[Result]:
    context = replace(context, verbose=options.verbose, accept=options.accept)
    if options.keep and plan.cases:
        from pgrig.testing.keep import Keep

        context = replace(context, inspect=Keep(context.project, plan.names[-1]))
    return verdicts(plan, context, fail_fast=options.fail_fast)
