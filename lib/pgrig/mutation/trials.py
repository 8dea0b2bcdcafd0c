"""Trying mutants against the cases that can notice them."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from enum import StrEnum
from functools import cached_property
from typing import Self

from pgrig import cache
from pgrig.cases.base import Context
from pgrig.coverage.served import Served
from pgrig.coverage.sources import rewritten
from pgrig.coverage.trace import Tracer
from pgrig.errors import InstallError, locate
from pgrig.mutation.effects import Effects
from pgrig.mutation.journal import Entry, Journal
from pgrig.mutation.mutants import Mutant
from pgrig.mutation.swap import Compiler, Swap, Swapping, Unswappable
from pgrig.mutation.traced import TracedCase, patience
from pgrig.postgres.database import Database
from pgrig.results import Check, Result, Status
from pgrig.servers.throwaway import Throwaway

_LENDING_SECONDS = 0.05
_COMPARING_SECONDS = 1  # once the tests have cost that much, it pays to ask if they can notice anything
_FAMILY_ODDS = 20  # how much likelier a case is to catch a mutant once it has caught one like it


class Verdict(StrEnum):
    CAUGHT = "caught"
    TIMED_OUT = "timed out"
    SURVIVED = "survived"
    UNREACHED = "unreached"
    INVALID = "does not install"
    NO_EFFECT = "no effect"
    UNTRIED = "not tried"


_STATUSES = {
    **dict.fromkeys([Verdict.CAUGHT, Verdict.TIMED_OUT], Status.PASS),
    **dict.fromkeys([Verdict.SURVIVED, Verdict.UNREACHED], Status.FAIL),
    **dict.fromkeys([Verdict.INVALID, Verdict.NO_EFFECT], Status.SKIP),
    Verdict.UNTRIED: Status.NOT_RUN,
}


class MutantResult(Result, kw_only=True):
    mutant: Mutant
    verdict: Verdict
    tests: Sequence[str]  # the one that caught it, or all that it got past
    resumed: bool

    @classmethod
    def of(
        cls, mutant: Mutant, verdict: Verdict, tests: Sequence[str] = (), *, resumed: bool = False
    ) -> Self:
        (old, new), status, path = mutant.diff, _STATUSES[verdict], locate(mutant.place.path)
        details = [*(f"- {it}" for it in old), *(f"+ {it}" for it in new), *(f"test: {it}" for it in tests)]
        checks = [Check(f"{mutant.kind}: {verdict}", status, path, mutant.place.line, details)]
        common = (mutant.name, status, 0, path, verdict.upper(), verdict.value, 0, checks)
        return cls(*common, mutant=mutant, verdict=verdict, tests=tests, resumed=resumed)

    def tolerated(self) -> Self:
        """Under a threshold, only the score can fail."""
        if self.failed:
            self.status = self.checks[0].status = Status.XFAIL
        return self


@dataclass(frozen=True)
class Trials:
    """What all the mutants of a run share."""

    tracer: Tracer
    cases: list[TracedCase]
    context: Context
    compiler: Compiler
    journal: Journal
    effects: Effects | None
    catches: set[tuple[str, TracedCase]] = field(default_factory=set)  # by a mutant's family

    def cost(self, traced: TracedCase, mutant: Mutant) -> float:
        """The time that it takes, for each catch that it can be expected to make."""
        odds = _FAMILY_ODDS if (mutant.family, traced) in self.catches else 1
        return (traced.seconds + _LENDING_SECONDS) / odds

    def run(self, mutant: Mutant) -> list[Result]:
        with ExitStack() as stack:
            try:
                return [_Trial(self, mutant, stack).result()]
            except InstallError:
                return [MutantResult.of(mutant, Verdict.INVALID)]


class _Trial:
    def __init__(self, trials: Trials, mutant: Mutant, stack: ExitStack) -> None:
        self.trials, self.mutant, self.stack = trials, mutant, stack
        self.swap: Swap | None = None
        self.installed = False  # known to install

    def result(self) -> MutantResult:
        trials, mutant, body = self.trials, self.mutant, self.mutant.in_body
        cases = [it for it in trials.cases if it.ignored != it.case.members.keys()]
        if body:
            swap = Swap.of(body, trials.tracer.live[body.unit])
            if (accepted := trials.compiler.accepts(swap)) is False:
                return MutantResult.of(mutant, Verdict.INVALID)
            if body.probe not in trials.tracer.survey.trace.hits:  # else it shapes every database
                cases = [it for it in cases if it.reach is None or body.probe in it.reach]
                if accepted:
                    self.swap, self.installed = swap, True
        keys = {
            it: cache.key(trials.context.subject.build.key, mutant.id, mutant.edit, it.key) for it in cases
        }
        known = {it: entry for it in cases if (entry := trials.journal.get(keys[it]))}
        entry = next((entry for entry in known.values() if entry.failed), None)
        pending = [] if entry else [it for it in cases if it not in known]
        spent = 0.0
        for traced in sorted(pending, key=lambda it: trials.cost(it, mutant)):
            if spent > _COMPARING_SECONDS and self._has_no_effect:
                break
            spent += traced.seconds + _LENDING_SECONDS
            trials.journal.add(entry := self._try(traced, keys[traced]))
            if entry.failed:
                trials.catches.add((mutant.family, traced))
                break
        resumed = bool(known) and not pending
        if entry and entry.failed:
            verdict = Verdict.TIMED_OUT if entry.timed_out else Verdict.CAUGHT
            return MutantResult.of(mutant, verdict, [entry.failed], resumed=resumed)
        if self._has_no_effect:
            return MutantResult.of(mutant, Verdict.NO_EFFECT)
        if not cases:
            self._require_install()
        names = [name for it in cases for name in it.case.members if name not in it.ignored]
        return MutantResult.of(
            mutant, Verdict.SURVIVED if cases else Verdict.UNREACHED, names, resumed=resumed
        )

    @cached_property
    def _has_no_effect(self) -> bool:
        effects = None if self.mutant.in_body else self.trials.effects
        return bool(effects and effects.are_none(self._staged))

    @cached_property
    def _staged(self) -> Context:
        """A Context with the mutant in the scripts, on a server that caches nothing of it."""
        context = self.trials.context
        subject = self.stack.enter_context(
            rewritten(context.subject, {self.mutant.source: [self.mutant.edit]})
        )
        return replace(
            context, subject=subject, server=self.stack.enter_context(Throwaway(private_stages=True))
        )

    def _require_install(self) -> None:
        if not self.installed:
            limit = round(1000 * patience(self.trials.tracer.survey.seconds))
            build = self._staged.subject.build.with_settings({"statement_timeout": limit})
            with self._staged.lend(build):
                self.installed = True

    def _try(self, traced: TracedCase, key: str) -> Entry:
        if self.swap and not traced.installs:
            try:
                context = self.trials.context
                return _run(traced, replace(context, server=Swapping(context.server, self.swap)), key)
            except Unswappable:
                pass
        if (body := self.mutant.in_body) and body.probe in self.trials.tracer.survey.trace.hits:
            self._require_install()  # it may loop there
        entry = _run(traced, self._staged, key)
        if entry.failed and traced.installs:  # its own CREATE EXTENSION may be what failed
            self._require_install()
        return entry


def _run(traced: TracedCase, context: Context, key: str) -> Entry:
    def end_loops(result: Result, database: Database) -> None:
        """End a backend that goes on looping after its client is gone."""
        if result.was_stopped and database.cluster:
            database.cluster.stop()

    results = Served(traced.case).run(replace(context, timeout=traced.timeout, inspect=end_loops))
    failed = None
    for result in results:
        if not failed and result.failed and result.name not in traced.ignored:
            failed = result
            # Leaving a case before its end costs a new cluster, which only the rest of a long one outweighs.
            if len(traced.case.members) > 1:
                break
    return Entry(key, failed.name, failed.was_stopped) if failed else Entry(key, None)
