"""The `mutate` pipeline: choose mutants, trace a green run, try each, report."""

import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace

from pgrig import report
from pgrig.analysis.coverage.code import sources_of
from pgrig.analysis.coverage.trace import Tracer, tracing
from pgrig.analysis.inputs import Inputs, tree_digests
from pgrig.analysis.mutation.journal import Journal
from pgrig.analysis.mutation.mutants import Choice, Mutant, mutants_of
from pgrig.analysis.mutation.named import MutantsFile, change_of, try_named
from pgrig.analysis.mutation.swap import compiler
from pgrig.analysis.mutation.trial import Court, Fate, Verdict
from pgrig.analysis.mutation.witnesses import witnesses
from pgrig.cases.base import Case, Context
from pgrig.cases.generated import with_totals
from pgrig.cli.testing import Running, open_server
from pgrig.config.table import load_toml
from pgrig.errors import PgrigError
from pgrig.project import Project
from pgrig.report.findings import of_mutants
from pgrig.report.mutation import described, heading, score, summary
from pgrig.report.terminal import Terminal, count
from pgrig.results import Result, exit_status
from pgrig.run.history import load_durations
from pgrig.run.plan import Plan, Selection, Target, make_plan
from pgrig.run.schedule import default_jobs, run_cases
from pgrig.run.services import serving


@dataclass(frozen=True)
class Mutating:
    choice: Choice
    fail_under: float = 100
    resume: bool = True
    only_list: bool = False


def run_mutate(
    project: Project, target: Target, selection: Selection, running: Running, how: Mutating
) -> int:
    terminal, started = Terminal(), time.monotonic()
    plan = make_plan(project, target, selection)
    excuses = project.config.mutate.equivalent
    with tracing(plan.subject) as tracer:
        if tracer.survey.failure:
            raise tracer.survey.failure
        every = mutants_of(tracer)
        chosen = how.choice.among(every, project.root)
        if how.only_list:
            terminal.say(*map(heading, chosen))
            return 0
        if not chosen and how.choice.since:
            terminal.say(f"No mutant lies in a line that changed since {how.choice.since}.")
            return 0
        if not chosen:
            raise PgrigError(f"found nothing to mutate in {plan.subject.build.name}")
        with _court(plan, tracer, running, terminal, how.resume) as court:
            verdicts = _tried([it for it in chosen if it.id not in excuses], court, running, terminal)
    for name in sorted(excuses.keys() - {it.id for it in every}) if not target.impl else ():
        terminal.say(f"pgrig.toml excuses {name}, which is no mutant now; remove it from [mutate.equivalent]")
    terminal.say(*summary(verdicts, len(chosen) - len(verdicts), time.monotonic() - started))
    report.record(*of_mutants(verdicts, how.fail_under))
    if verdicts and not score(verdicts).whole:
        raise PgrigError("no mutant installs, so the tests were not tried")
    if score(verdicts).below(how.fail_under):
        terminal.say(
            f"FAIL  under {how.fail_under:g}%. Add tests, or excuse a mutant in [mutate.equivalent]."
        )
        return 1
    return 0


def _require_green(cases: list[Case], context: Context, jobs: int, terminal: Terminal) -> list[Result]:
    with terminal.tracking(sum(len(case.members) for case in cases)) as progress:
        outcomes = run_cases(
            cases,
            context,
            jobs=jobs,
            durations=load_durations(context.project),
            on_start=progress.started,
            on_result=progress.finished,
        )
        results = list(with_totals(outcomes, cases))
    if failed := [result for result in results if result.failed]:
        for result in failed:
            terminal.result(result)
        raise PgrigError(
            f"mutation needs a green suite, but {count(len(failed), 'file')} failed with no mutant"
        )
    return results


@contextmanager
def _context(plan: Plan, running: Running, terminal: Terminal) -> Iterator[Context]:
    with closing(open_server(plan, running, terminal, once=False)) as server:
        context = Context(plan.subject, server, running.timeout or plan.subject.project.config.timeout)
        with serving(plan, context) as env:
            yield replace(context, env=env)


@contextmanager
def _court(plan: Plan, tracer: Tracer, running: Running, terminal: Terminal, resume: bool) -> Iterator[Court]:
    subject, project, jobs = plan.subject, plan.subject.project, running.jobs or default_jobs()
    inputs = Inputs(
        subject, tree_digests(project.root, [report.open_folder.path] if report.open_folder else []), []
    )
    with _context(plan, running, terminal) as context:
        green = _require_green(plan.cases, context, jobs, terminal)
        heard = witnesses(plan.cases, green, tracer, inputs, context, jobs)
        if ignored := sorted(name for witness in heard for name in witness.ignored):
            terminal.say(f"Not counted, as any change to a routine's text fails them: {', '.join(ignored)}")
        journal = Journal(project.root, resume=resume)
        with compiler(context.server, subject.build) as compiling, closing(journal):
            yield Court(tracer, heard, context, compiling, journal)


def _tried(mutants: list[Mutant], court: Court, running: Running, terminal: Terminal) -> list[Verdict]:
    verdicts: list[Verdict] = []
    alive = 0
    try:
        for verdict in court.verdicts(mutants, running.jobs or default_jobs()):
            verdicts.append(verdict)
            survived = verdict.fate in (Fate.SURVIVED, Fate.UNREACHED)
            alive += survived
            if survived or running.verbose:
                terminal.say("", *described(verdict))
            terminal.progress(f"[{len(verdicts)}/{len(mutants)}, {alive} survived] {verdict.mutant.place}")
    finally:
        terminal.progress("")
    return verdicts


def run_named(project: Project, target: Target, selection: Selection, running: Running) -> int:
    if not (files := project.matching(project.config.mutate.named)):
        raise project.error('no named mutants; list their files, as in [mutate] named = ["mutants.toml"]')
    terminal, jobs = Terminal(), running.jobs or default_jobs()
    results = []
    for file in files:
        data = load_toml(file, MutantsFile)
        plan = make_plan(
            project, replace(target, impl=project.root / data.impl if data.impl else None), selection
        )
        sources = sources_of(plan.subject)
        changes = [change_of(mutant, sources, file) for mutant in data.mutants]
        with _context(plan, running, terminal) as context:
            _require_green(plan.cases, context, jobs, terminal)
            for mutant, change in zip(data.mutants, changes, strict=True):
                results.append(try_named(mutant.name, change, plan.cases, context, jobs))
                terminal.result(results[-1])
    terminal.summary(results, "mutant")
    return exit_status(results)
