"""`mutate`: choose mutants, trace a green run, and yield a Result for each mutant and for the score."""

from collections import Counter
from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace
from functools import partial

from pgrig.cases.base import Context
from pgrig.config.decoding import load_toml
from pgrig.coverage.counts import Share
from pgrig.coverage.inputs import Inputs, tree_digests
from pgrig.coverage.sources import sources_of
from pgrig.coverage.trace import tracing
from pgrig.errors import PgrigError
from pgrig.mutation.effects import Effects
from pgrig.mutation.journal import Journal
from pgrig.mutation.mutants import Choice, mutants_of
from pgrig.mutation.named import MutantsFile, change_of, try_named
from pgrig.mutation.options import MutateOptions
from pgrig.mutation.swap import compiler
from pgrig.mutation.traced import traced_cases
from pgrig.mutation.trials import MutantResult, Trials, Verdict
from pgrig.project import Project
from pgrig.recorder import Recorder
from pgrig.results import Cause, Result, Status, count
from pgrig.run.plan import Plan, make_plan
from pgrig.run.schedule import Job, run_jobs
from pgrig.run.suite import context_for, verdicts


class Score(Result, kw_only=True):
    caught: Share  # one that does not install, or has no effect, says nothing about the tests
    tally: Counter[Verdict]
    resumed: int
    excused: int


def mutate(options: MutateOptions, recorder: Recorder) -> Iterator[Result]:
    project = Project.find(options.root)
    choice = Choice(options.function, options.except_, options.since, options.sample, options.seed)
    if options.named:
        others = (options.impl, options.design, options.fresh, options.list_, options.fail_under != 100)
        if choice != Choice() or any(others):
            raise PgrigError(
                "--named tries every named mutant on its own script; it takes no choice of either"
            )
        return _named(project, options, recorder)
    return _generated(make_plan(project, options.target, options.selection), choice, options, recorder)


def _generated(plan: Plan, choice: Choice, options: MutateOptions, recorder: Recorder) -> Iterator[Result]:
    project = plan.subject.project
    excuses = project.config.mutate.equivalent
    with tracing(plan.subject) as tracer:
        if tracer.survey.failure:
            raise tracer.survey.failure
        every = mutants_of(tracer)
        chosen = choice.among(every, project.root)
        if options.list_:
            yield from (MutantResult.of(mutant, Verdict.UNTRIED) for mutant in chosen)
            return
        if not chosen and choice.since:
            recorder.say(f"No mutant lies in a line that changed since {choice.since}.")
            return
        if not chosen:
            raise PgrigError(f"found nothing to mutate in {plan.subject.build.name}")
        inputs = Inputs(
            plan.subject, tree_digests(project.root, [options.report] if options.report else []), []
        )
        with context_for(plan, options, recorder) as context:
            green: list[Result] = []
            yield from _require_green(plan, context, green)
            cases = traced_cases(plan.cases, green, tracer, inputs, context)
            if ignored := sorted(name for case in cases for name in case.ignored):
                recorder.say(
                    f"Not counted, as any change to a routine's text fails them: {', '.join(ignored)}"
                )
            journal = Journal(project.root, resume=not options.fresh)
            with compiler(context.server, plan.subject.build) as compiling, closing(journal):
                effects = Effects(context) if plan.subject.build.migrations else None
                trials = Trials(tracer, cases, context, compiling, journal, effects)
                jobs = [Job([it.name], partial(trials.run, it)) for it in chosen if it.id not in excuses]
                tried = []
                for result in run_jobs(jobs, context.workers, recorder):
                    assert isinstance(result, MutantResult)
                    tried.append(result)
                    yield result if options.fail_under == 100 else result.tolerated()
    if not options.impl:
        for name in sorted(excuses.keys() - {it.id for it in every}):
            recorder.say(
                f"pgrig.toml excuses {name}, which is no mutant now; remove it from [mutate.equivalent]"
            )
    score = _score(tried, len(chosen) - len(tried), options.fail_under)
    untouched = Counter(it.language for it in tracer.survey.routines if it.ours and it.entry is None)
    score.notices = [
        f"not mutated: {count(n, 'function')} in language {it}" for it, n in sorted(untouched.items())
    ]
    yield score
    if tried and not score.caught.whole:
        raise PgrigError("no mutant installs and has an effect, so the tests were not tried")


def _require_green(plan: Plan, context: Context, results: list[Result]) -> Iterator[Result]:
    """Fills `results`, and yields only the failures."""
    results += verdicts(plan, context)
    if failed := [result for result in results if result.failed]:
        yield from failed
        raise PgrigError(
            f"mutation needs a green suite, but {count(len(failed), 'file')} failed with no mutant"
        )


def _score(tried: list[MutantResult], excused: int, fail_under: float) -> Score:
    caught = Share.of(it.status is Status.PASS for it in tried if it.status is not Status.SKIP)
    score = Score(
        "mutation score",
        Status.PASS,
        reason=f"caught {caught}",
        caught=caught,
        tally=Counter(it.verdict for it in tried),
        resumed=sum(it.resumed for it in tried),
        excused=excused,
    )
    if caught.below(fail_under):
        cure = "Add tests, or excuse a mutant in [mutate.equivalent]."
        score.fail(f"under {fail_under:g}%. {cure}", [f"caught {caught}"], cause=Cause.THRESHOLD)
    return score


def _named(project: Project, options: MutateOptions, recorder: Recorder) -> Iterator[Result]:
    if not (files := project.matching(project.config.mutate.named)):
        raise project.error('no named mutants; list their files, as in [mutate] named = ["mutants.toml"]')
    for file in files:
        data = load_toml(file, MutantsFile)
        target = replace(options.target, impl=project.root / data.impl if data.impl else None)
        plan = make_plan(project, target, options.selection)
        sources = sources_of(plan.subject)
        changes = [change_of(mutant, sources, file) for mutant in data.mutants]
        with context_for(plan, options, recorder) as context:
            yield from _require_green(plan, context, [])
            for mutant, change in zip(data.mutants, changes, strict=True):
                yield try_named(mutant.name, change, plan.cases, context)
