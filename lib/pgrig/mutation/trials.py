"""Trying mutants against the cases that can notice them."""

from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from enum import StrEnum
from functools import cached_property

from pgrig import cache
from pgrig.coverage.served import Served
from pgrig.coverage.sources import rewritten
from pgrig.coverage.trace import Tracer
from pgrig.mutation.journal import Entry, Journal
from pgrig.mutation.mutants import Mutant
from pgrig.mutation.swap import Compiler, Swap, Swapping, Unswappable
from pgrig.mutation.traced import Witness, patience
from pgrig.cases.base import Case, Context
from pgrig.errors import InstallError
from pgrig.postgres.database import Database
from pgrig.results import Result, Status
from pgrig.run.schedule import run_cases
from pgrig.servers.throwaway import Throwaway

_LENDING_SECONDS = 0.05
_KIN_ODDS = 20  # how much likelier a case is to catch a mutant once it has caught one like it


class Fate(StrEnum):
    CAUGHT = "caught"
    TIMED_OUT = "timed out"
    SURVIVED = "survived"
    UNREACHED = "unreached"
    INVALID = "does not install"


@dataclass(frozen=True)
class Verdict:
    mutant: Mutant
    fate: Fate
    tests: list[str]  # the one that caught it, or all that it got past
    resumed: bool = False


@dataclass(frozen=True)
class Court:
    tracer: Tracer
    witnesses: list[Witness]
    context: Context
    compiler: Compiler
    journal: Journal
    catches: set[tuple[str, Witness]] = field(default_factory=set)  # by a mutant's kin

    def cost(self, witness: Witness, mutant: Mutant) -> float:
        """The time that it takes, for each catch that it can be expected to make."""
        odds = _KIN_ODDS if (mutant.kin, witness) in self.catches else 1
        return (witness.seconds + _LENDING_SECONDS) / odds

    def verdicts(self, mutants: list[Mutant], jobs: int) -> Iterator[Verdict]:
        """In order."""
        hearings = [_Hearing(self, mutant) for mutant in mutants]
        for hearing, _ in zip(hearings, run_cases([*hearings], self.context, jobs=jobs), strict=True):
            yield hearing.verdict

    def judge(self, mutant: Mutant) -> Verdict:
        with ExitStack() as stack:
            try:
                return _Trial(self, mutant, stack).verdict()
            except InstallError:
                return Verdict(mutant, Fate.INVALID, [])


class _Hearing(Case):
    verdict: Verdict

    def __init__(self, court: Court, mutant: Mutant) -> None:
        super().__init__({f"{mutant.id} {mutant.edit.start}": None})
        self.court, self.mutant = court, mutant

    def run(self, context: Context) -> Iterator[Result]:
        self.verdict = self.court.judge(self.mutant)
        yield Result(self.name, Status.PASS)


class _Trial:
    def __init__(self, court: Court, mutant: Mutant, stack: ExitStack) -> None:
        self.court, self.mutant, self.stack = court, mutant, stack
        self.swap: Swap | None = None
        self.installed = False  # known to install

    def verdict(self) -> Verdict:
        court, mutant, body = self.court, self.mutant, self.mutant.in_body
        witnesses = [it for it in court.witnesses if it.ignored != it.case.members.keys()]
        if body:
            swap = Swap.of(body, court.tracer.live[body.unit])
            if (accepted := court.compiler.accepts(swap)) is False:
                return Verdict(mutant, Fate.INVALID, [])
            if body.probe not in court.tracer.survey.trace.hits:  # else it shapes every database
                witnesses = [it for it in witnesses if it.reach is None or body.probe in it.reach]
                self.swap, self.installed = (swap, True) if accepted else (None, False)
        keys = {
            witness: cache.key(court.context.subject.build.key, mutant.id, mutant.edit, witness.key)
            for witness in witnesses
        }
        known = {witness: entry for witness in witnesses if (entry := court.journal.get(keys[witness]))}
        entry = next((entry for entry in known.values() if entry.failed), None)
        pending = [] if entry else [witness for witness in witnesses if witness not in known]
        for witness in sorted(pending, key=lambda it: court.cost(it, mutant)):
            court.journal.add(entry := self._hear(witness, keys[witness]))
            if entry.failed:
                court.catches.add((mutant.kin, witness))
                break
        resumed = bool(known) and not pending
        if entry and entry.failed:
            return Verdict(
                mutant, Fate.TIMED_OUT if entry.timed_out else Fate.CAUGHT, [entry.failed], resumed
            )
        if not witnesses:
            self._require_install()
        names = [name for it in witnesses for name in it.case.members if name not in it.ignored]
        return Verdict(mutant, Fate.SURVIVED if witnesses else Fate.UNREACHED, names, resumed)

    @cached_property
    def _staged(self) -> Context:
        """With the mutant in the scripts, and a server that keeps nothing of it."""
        context = self.court.context
        subject = self.stack.enter_context(
            rewritten(context.subject, {self.mutant.source: [self.mutant.edit]})
        )
        return replace(context, subject=subject, server=self.stack.enter_context(Throwaway(save=False)))

    def _require_install(self) -> None:
        if not self.installed:
            limit = round(1000 * patience(self.court.tracer.survey.seconds))
            build = self._staged.subject.build.with_settings({"statement_timeout": limit})
            with self._staged.lend(build):
                self.installed = True

    def _hear(self, witness: Witness, key: str) -> Entry:
        if self.swap and not witness.installs:
            try:
                context = self.court.context
                return _run(witness, replace(context, server=Swapping(context.server, self.swap)), key)
            except Unswappable:
                pass
        if (body := self.mutant.in_body) and body.probe in self.court.tracer.survey.trace.hits:
            self._require_install()  # it may loop there
        entry = _run(witness, self._staged, key)
        if entry.failed and witness.installs:  # its own CREATE EXTENSION may be what failed
            self._require_install()
        return entry


def _run(witness: Witness, context: Context, key: str) -> Entry:
    def end_loops(result: Result, database: Database) -> None:
        """A backend goes on looping after its client is gone."""
        if result.was_stopped and database.cluster:
            database.cluster.stop()

    results = Served(witness.case).run(replace(context, timeout=witness.timeout, inspect=end_loops))
    failed = None
    for result in results:
        if not failed and result.failed and result.name not in witness.ignored:
            failed = result
            # Leaving a case before its end costs a new cluster, which only the rest of a long one outweighs.
            if len(witness.case.members) > 1:
                break
    return Entry(key, failed.name, failed.was_stopped) if failed else Entry(key, None)
