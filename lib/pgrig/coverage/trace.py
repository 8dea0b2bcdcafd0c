"""Running cases against a copy of the subject with probes in it, and reading which probes they met.

Probes change plans and what a routine's source says. So such a run only measures; it never gives a verdict.
"""

import re
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

import msgspec

from pgrig.cases.base import Case, Context, Subject
from pgrig.coverage.probes import Probes, Unit
from pgrig.coverage.served import run_served
from pgrig.coverage.sources import rewritten, sources_of
from pgrig.errors import InstallError, PgrigError
from pgrig.extension.build import Build, Step
from pgrig.postgres.database import Database
from pgrig.results import Result
from pgrig.run.schedule import run_cases
from pgrig.servers import Server
from pgrig.servers.throwaway import installed

_HIT = re.compile(rb"LOG:  pgrig:(reach|count|plan):(\d+)$", re.MULTILINE)
_HERE = Path(__file__).parent


class Installed(msgspec.Struct):
    """A routine in the catalog, or a condition of a policy."""

    signature: str
    name: str
    language: str
    entry: int | None  # its first probe
    ours: bool
    schema: str | None  # its extension's
    needs: list[str] = []  # the objects that it depends on


@dataclass(frozen=True)
class Survey:
    """What installing the subject leaves, and the probes that it meets on the way."""

    routines: list[Installed]
    trace: "Trace"
    seconds: float
    failure: InstallError | None = None  # then `routines` is only what the scripts say


@dataclass
class Trace:
    hits: Counter[int] = field(default_factory=Counter)
    planned: set[int] = field(default_factory=set)  # the first probes of routines whose calls were planned
    borrowed: bool = False  # whether it used a database at all
    failed: list[str] = field(default_factory=list)  # its members that failed, and may have stopped early

    def read(self, log: Path, start: int) -> None:
        marks: Counter[tuple[bytes, bytes]] = Counter()
        with log.open("rb") as stream:
            stream.seek(start)
            while lines := stream.readlines(2**20):
                marks.update(_HIT.findall(b"".join(lines)))
        self.planned |= {int(probe) for mark, probe in marks if mark == b"plan"}
        self.hits += Counter(
            {int(probe): marks[b"count", probe] or 1 for mark, probe in marks if mark != b"plan"}
        )


class Tracer:
    """Records which probes each case reaches.

    With `reads`, it also sees what a case plans, and whether it reads source or files.
    """

    def __init__(self, subject: Subject, probes: Probes, probed: Subject, *, reads: bool) -> None:
        self.subject, self.probes, self.probed = subject, probes, probed
        self._equipped: dict[Build, Build] = {}
        self._equipment = Step(_HERE / ("with_reads.sql" if reads else "everywhere.sql"), cacheable=True)

    def trace(self, cases: list[Case], context: Context) -> dict[str, Trace]:
        """Run the cases, and return each one's Trace by its name.

        Cases of the repository's other extensions are left out.
        """
        traced = [_Traced(case, self) for case in cases if case.tests_the_subject]
        for _ in run_cases([*traced], context):
            pass
        return {case.name: case.trace for case in traced}

    def equipped(self, build: Build) -> Build:
        """The Build, with the functions that probes call."""
        if build not in self._equipped:
            self._equipped[build] = replace(build, steps=(self._equipment, *build.steps))
        return self._equipped[build]

    @cached_property
    def survey(self) -> Survey:
        build, started = self.equipped(self.probed.build), time.monotonic()
        extension = build.subject.name if build.subject else ""
        try:
            with installed(build) as database:
                assert database.cluster
                rows = database.psql("-v", f"extension={extension}", "-f", _HERE / "routines.sql")
                (trace := Trace()).read(database.cluster.log_path, 0)
                return Survey(
                    msgspec.json.Decoder(Installed).decode_lines(rows), trace, time.monotonic() - started
                )
        except InstallError as error:
            failure = PgrigError(f"it installs as written, but not with pgrig's probes in it: {error}")
        try:
            with installed(self.subject.build):
                raise failure
        except InstallError as error:  # a golden suite may still install it, once it has prepared the ground
            routines = [
                Installed(unit.routine.name, unit.routine.name, unit.routine.language, unit.entry, True, None)
                for unit in self.probes.units
            ]
            return Survey(routines, Trace(), 0, error)

    @cached_property
    def live(self) -> dict[Unit, Installed]:
        """The routines that no later statement replaces or drops."""
        found = {it.entry: it for it in self.survey.routines}
        return {unit: found[unit.entry] for unit in self.probes.units if unit.entry in found}


@contextmanager
def tracing(subject: Subject, *, reads: bool = False, policies: bool = False) -> Iterator[Tracer]:
    probes = Probes(sources_of(subject), policies=policies, rerunnable=not subject.build.migrations)
    with rewritten(subject, probes.changes) as probed:
        yield Tracer(subject, probes, probed, reads=reads)


@dataclass(frozen=True)
class _Listener:
    """A Server that notes what each borrower's probes logged."""

    server: Server
    tracer: Tracer
    trace: Trace

    @contextmanager
    def lend(self, build: Build, *, to_psql: bool = False) -> Iterator[Database]:
        with self.server.lend(self.tracer.equipped(build)) as database:
            assert database.cluster
            start = database.cluster.log_path.stat().st_size
            yield database
            self.trace.read(database.cluster.log_path, start)
            self.trace.borrowed = True

    def close(self) -> None:
        """Leave the server open, since it belongs to the caller."""


class _Traced(Case):
    def __init__(self, case: Case, tracer: Tracer) -> None:
        super().__init__(case.members)
        self.case, self.tracer, self.trace = case, tracer, Trace()

    def prepare(self) -> None:
        self.case.prepare()

    def run(self, context: Context) -> Iterator[Result]:
        listener = _Listener(context.server, self.tracer, self.trace)
        try:
            for result in run_served(
                self.case, replace(context, subject=self.tracer.probed, server=listener)
            ):
                if result.failed:
                    self.trace.failed.append(result.name)
                yield result
        except InstallError as error:  # its own error quotes the user's own text
            raise self.tracer.survey.failure or error from None
