"""What the rules share: the extension's members, their values, the calls made of them, and replays."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import count

from pgrig.audit.defects import DoesNotApply
from pgrig.audit.replaying import Replayed, play
from pgrig.calls.caller import STATEMENT_SECONDS, USER, Caller, Died
from pgrig.calls.callers import Callers
from pgrig.calls.members import Callee, DataType, Members
from pgrig.calls.samples import Samples, find_samples
from pgrig.calls.survey import CallLog, Surveyor
from pgrig.calls.values import Value, printed
from pgrig.extension.build import Build
from pgrig.extension.builder import Builder
from pgrig.extension.model import Extension
from pgrig.postgres.database import identifier, literal

# The default run's size. A count rather than a time, so that a seed always gives the same calls.
_ALL_CALLS, _FEWEST_CALLS, _MOST_CALLS = 40_000, 12, 600
_ALL_INTERPRETED_CALLS, _FEWEST_INTERPRETED_CALLS, _MOST_INTERPRETED_CALLS = 4000, 6, 60  # slower, and safer
_ALL_KEPT, _FEWEST_KEPT, _MOST_KEPT = 4000, 4, 24


@dataclass
class Auditor:
    """What the rules work with.

    `samples` and `surveys` take every worker to make, so they are made before any Trial runs.
    """

    builder: Builder
    callers: Callers
    seed: int
    seconds: float = 0  # for further calls
    may_take_minutes: bool = False
    _valid: dict[tuple[int, int], list[Value]] = field(default_factory=dict)

    @property
    def extension(self) -> Extension:
        if not (extension := self.callers.build.subject):
            raise DoesNotApply("migrations are no extension")
        return extension

    @cached_property
    def empty(self) -> Build:
        """The Build of all that comes before the extension."""
        return replace(self.callers.build, steps=self.callers.build.preparation)

    @cached_property
    def members(self) -> Members:
        others: list[str] = []
        if not self.callers.build.subject:
            with self.callers.server.lend(self.empty) as database:
                others = [it.identity for it in Members.read(database, None).callees]
        return self.callers.read_members(self.builder.project.config.audit.skip, others)

    @cached_property
    def samples(self) -> Samples:
        return find_samples(self.callers, self.members, self.seed)

    @cached_property
    def surveys(self) -> list[CallLog]:
        return self.survey([it for it in self.members.callees if self.members.may_call(it.oid)])

    def survey(self, callees: list[Callee]) -> list[CallLog]:
        samples, size = self.samples, len(callees) or 1
        budget = min(max(_ALL_CALLS // size, _FEWEST_CALLS), _MOST_CALLS)
        interpreted = min(
            max(_ALL_INTERPRETED_CALLS // size, _FEWEST_INTERPRETED_CALLS), _MOST_INTERPRETED_CALLS
        )
        keep = min(max(_ALL_KEPT // size, _FEWEST_KEPT), _MOST_KEPT)

        def first(caller: Caller, callee: Callee) -> CallLog:
            calls = budget if callee.is_native else interpreted
            surveyor = Surveyor(caller, samples.pools, callee, str(self.seed), calls)
            return surveyor.run(keep, samples.fatal.get(callee.oid, ()))

        surveys = list(self.callers.each("calling", {it.label: it for it in callees}, first).values())
        deadline = time.monotonic() + self.seconds

        def deeper(caller: Caller, survey: CallLog) -> None:
            if time.monotonic() < deadline:
                seed = f"{self.seed} {survey.count}"
                more = Surveyor(caller, samples.pools, survey.callee, seed, budget, is_deep=True).run(keep)
                survey.add(more, 4 * keep)

        for turn in count(2):
            left = {it.callee.label: it for it in surveys if it.count and not it.deaths}
            if time.monotonic() >= deadline or not any(it.callee.arguments for it in left.values()):
                break
            self.callers.each(f"round {turn}, calling", left, deeper)
        return surveys

    def values(self, caller: Caller, kind: DataType, most: int) -> list[Value]:
        """Values that are not long, and that are known to raise no error."""

        def is_valid(value: Value) -> bool:
            try:
                return not caller.ask(f"select {printed(value.sql())}").error
            except Died:  # calls/crash meets it too
                return False

        if (kind.oid, most) not in self._valid:
            pool = self.samples.pools.short(kind, most) if kind.kind != "p" else []
            self._valid[kind.oid, most] = list(filter(is_valid, pool))
        return self._valid[kind.oid, most]

    def creation(self, schema: str | None = None) -> list[str]:
        """CREATE EXTENSION as a user types it. `schema` is quoted, and by default that of pgrig.toml."""
        extension, configured = self.extension, self.callers.build.schema
        schema = schema or (configured and identifier(configured))
        words = [
            f"create extension {self.members.extension}",
            "" if "default_version" in extension.control else f"version {literal(extension.version)}",
            f"schema {schema}" if schema else "",
            "cascade" if extension.requires() else "",
        ]
        return [*([f"create schema if not exists {schema}"] if schema else []), " ".join(filter(None, words))]

    @contextmanager
    def new_database(self, build: Build | None = None) -> Iterator[Caller]:
        """A Caller on a database of its own, as the superuser and with the default search path."""
        with self.callers.server.lend(build or self.callers.build) as database:
            caller = Caller(database)
            try:
                yield caller
            finally:
                caller.renew()

    def replay(
        self,
        script: Sequence[str],
        role: str | None = None,
        build: Build | None = None,
        seconds: float | None = None,
    ) -> Replayed:
        with self.new_database(build) as caller:
            caller.become(role)
            return play(caller, script, seconds or self.callers.build.timeout or STATEMENT_SECONDS)

    def show(
        self,
        script: Sequence[str],
        is_wrong: Callable[[Replayed], object],
        role: str | None = USER,
        seconds: float = STATEMENT_SECONDS,
    ) -> Replayed | None:
        """The replay of a script that a pooled Caller ran, if it goes as wrong on a new database."""
        openings: list[list[str]] = [[]]
        if self.members.needs_path:
            openings.append([f"set search_path = {self.members.search_path}"])
        for opening in openings:
            if is_wrong(replayed := self.replay([*opening, *script], role, seconds=seconds)):
                return replayed
        return None
