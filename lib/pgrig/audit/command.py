"""`audit`: plan each rule's trials, run them, and yield a Result for each rule."""

import shlex
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

from pgrig import processors
from pgrig.audit import deaths
from pgrig.audit.auditor import Auditor
from pgrig.audit.defects import DoesNotApply, Outcome, Trial
from pgrig.audit.options import AuditOptions
from pgrig.audit.rules import Rule, chosen_rules
from pgrig.audit.verdicts import Inapplicable, Judge
from pgrig.calls.caller import Died
from pgrig.calls.callers import Callers
from pgrig.calls.samples import DEFAULT_SEED
from pgrig.errors import PgrigError
from pgrig.postgres.confinement import can_cut_network
from pgrig.project import Project
from pgrig.recorder import Recorder
from pgrig.results import Result, Status
from pgrig.run.options import Target
from pgrig.run.plan import subject_of
from pgrig.run.schedule import Job, run_jobs
from pgrig.servers.throwaway import Throwaway


def audit(options: AuditOptions, recorder: Recorder) -> Iterator[Result]:
    project, target = Project.find(options.root), Target(options.pg, checked=options.checked)
    rules = chosen_rules(options.only)
    with auditing(project, target, recorder, options.jobs, options.seed, options.time or 0) as auditor:
        auditor.may_take_minutes = bool(options.only or options.time)
        build = auditor.callers.build
        recorder.add_inputs([], build.contents)
        recorder.begin(build.name, build.installation.version, f"seed {options.seed}")
        if not can_cut_network():
            recorder.say("note: this system cannot take the network away from the server")
        recorder.add_names([it.id for it in rules])
        flags = [*target.flags(), *(["--seed", str(options.seed)] if options.seed != DEFAULT_SEED else [])]
        flags += ["--time", f"{options.time:g}"] if options.time else []
        judge = Judge(auditor)
        for result in apply_rules(rules, auditor, judge):
            result.rerun = shlex.join(["pgrig", "audit", result.name, *flags])
            yield result
        # Other values may not bring an accepted finding about.
        yield from judge.stale([it.id for it in rules] if options.seed == DEFAULT_SEED else [])


@contextmanager
def auditing(
    project: Project,
    target: Target,
    recorder: Recorder,
    jobs: int | None = None,
    seed: int = DEFAULT_SEED,
    seconds: float = 0,
) -> Iterator[Auditor]:
    subject = subject_of(project, target)
    if not (subject.build.subject or subject.build.migrations):
        raise PgrigError(f"{subject.build.name} is a module with no control file, so it has no SQL to audit")
    with (
        Throwaway(recorder, confined=True) as server,
        Callers(server, subject.build, jobs or processors.count(), recorder) as callers,
    ):
        yield Auditor(subject.builder, callers, seed, seconds)


def apply_rules(rules: list[Rule], auditor: Auditor, judge: Judge) -> Iterator[Result]:
    """Yield each rule's Result. The trials of all the rules share the workers."""
    plans: dict[Rule, list[Trial] | DoesNotApply] = {}
    seconds: dict[Rule, float] = {}
    auditor.members  # noqa: B018 - the install is no rule's time
    for rule in rules:
        started = time.monotonic()
        try:
            plans[rule] = rule.trials(auditor)
        except DoesNotApply as reason:
            plans[rule] = reason
        seconds[rule] = time.monotonic() - started
    outcomes: dict[str, list[Outcome]] = {}

    def run(name: str, trial: Trial) -> list[Result]:
        started, found = time.monotonic(), outcomes.setdefault(name, [])
        with auditor.callers.take() as caller:
            try:
                found += trial.run(caller)
            except Died as died:
                found.append(deaths.of_trial(auditor, trial, died))
        return [Result(name, Status.PASS, time.monotonic() - started)]

    trials = {rule: plan for rule, plan in plans.items() if isinstance(plan, list)}
    named = {f"{rule.id} {it.label}": it for rule, plan in trials.items() for it in plan}
    jobs = [Job([name], partial(run, name, it)) for name, it in named.items()]
    slow = {name: 1.0 for name, it in named.items() if isinstance(it.subject, str)}  # these build or install
    done = run_jobs(jobs, auditor.callers.workers, auditor.callers.recorder, durations=slow)
    for rule, plan in plans.items():
        if isinstance(plan, DoesNotApply):
            yield Inapplicable(rule.id, Status.SKIP, reason=str(plan))
            continue
        ended = [next(done) for _ in {it.label for it in plan}]
        result = judge.result(rule.id, [it for job in ended for it in outcomes[job.name]], plan)
        result.seconds = seconds[rule] + sum(it.seconds for it in ended)
        result.reason = result.reason or rule.scope(auditor, len(ended))
        yield result
    yield from done
