"""Running cases against a copy of the subject with probes in it, and reading which probes they met."""

import re
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

import msgspec

from pgrig import process
from pgrig.analysis.coverage.again import Again, run_served
from pgrig.analysis.coverage.code import rewritten, sources_of
from pgrig.analysis.coverage.probes import Probes, Unit
from pgrig.cases.base import Case, Context, Subject
from pgrig.cases.generated import Generated
from pgrig.errors import InstallError, PgrigError
from pgrig.extension.build import Build, Step
from pgrig.postgres.database import Database
from pgrig.results import Result
from pgrig.servers import Server
from pgrig.servers.template import new_cluster

_HIT = re.compile(rb"LOG:  pgrig:(reach|count):(\d+)$", re.MULTILINE)
_HERE = Path(__file__).parent


class Installed(msgspec.Struct):
    """A routine in the catalog."""

    signature: str
    name: str
    language: str
    entry: int | None  # its first probe
    ours: bool
    schema: str | None  # its extension's


@dataclass(frozen=True)
class Survey:
    """What installing the subject leaves, and the probes that it meets on the way."""

    routines: list[Installed]
    hits: Counter[int]
    seconds: float
    failure: InstallError | None = None  # then `routines` is only what the scripts say


@dataclass
class Trace:
    hits: Counter[int] = field(default_factory=Counter)
    results: list[Result] = field(default_factory=list)
    borrowed: bool = False  # whether it used a database at all
    disturbed: list[str] = field(default_factory=list)  # its members that pass only without probes


class Tracer:
    def __init__(self, subject: Subject, probes: Probes, probed: Subject) -> None:
        self.subject, self.probes, self.probed = subject, probes, probed
        self.traces: dict[str, Trace] = {}  # by the case's name
        self._equipped: dict[Build, Build] = {}

    def traced(self, cases: list[Case]) -> list[Case]:
        """The same cases with the same results, which also fill `traces`."""
        return [_Traced(case, self) for case in cases]

    def equipped(self, build: Build) -> Build:
        """The Build, with the functions that probes call."""
        if build not in self._equipped:
            self._equipped[build] = replace(build, steps=(Step(_HERE / "everywhere.sql"), *build.steps))
        return self._equipped[build]

    @cached_property
    def survey(self) -> Survey:
        extension = next((step.extension.name for step in self.probed.build.steps if step.extension), "")
        started = time.monotonic()
        try:
            with new_cluster(self.equipped(self.probed.build)) as cluster:
                database = cluster.database()
                command = database.psql("-v", f"extension={extension}", "-f", _HERE / "routines.sql")
                routines = msgspec.json.Decoder(Installed).decode_lines(
                    process.output(command, env=database.env)
                )
                return Survey(routines, read_hits(cluster.log_path, 0), time.monotonic() - started)
        except InstallError as error:
            failure = PgrigError(f"it installs as written, but not with pgrig's probes in it: {error}")
        try:
            with new_cluster(self.subject.build):
                raise failure
        except InstallError as error:  # a golden suite may still install it, once it has prepared the ground
            routines = [
                Installed(unit.routine.name, unit.routine.name, unit.routine.language, unit.entry, True, None)
                for unit in self.probes.units
            ]
            return Survey(routines, Counter(), 0, error)

    @cached_property
    def live(self) -> dict[Unit, Installed]:
        """The routines that no later statement replaces or drops."""
        installed = {it.entry: it for it in self.survey.routines}
        return {unit: installed[unit.entry] for unit in self.probes.units if unit.entry in installed}


@contextmanager
def tracing(subject: Subject) -> Iterator[Tracer]:
    probes = Probes(sources_of(subject))
    with rewritten(subject, probes.changes) as probed:
        yield Tracer(subject, probes, probed)


def read_hits(log: Path, start: int) -> Counter[int]:
    marks: Counter[tuple[bytes, bytes]] = Counter()
    with log.open("rb") as stream:
        stream.seek(start)
        while lines := stream.readlines(2**20):
            marks.update(_HIT.findall(b"".join(lines)))
    return Counter({int(probe): marks[b"count", probe] or 1 for _, probe in marks})


@dataclass(frozen=True)
class _Listener:
    """A Server that notes what each borrower's probes logged."""

    server: Server
    tracer: Tracer
    trace: Trace

    @contextmanager
    def lend(self, build: Build, *, alone: bool = False) -> Iterator[Database]:
        with self.server.lend(self.tracer.equipped(build), alone=alone) as database:
            assert database.cluster
            start = database.cluster.log_path.stat().st_size
            yield database
            self.trace.hits += read_hits(database.cluster.log_path, start)
            self.trace.borrowed = True

    def close(self) -> None:
        """The server is not its own."""


class _Traced(Case):
    def __init__(self, case: Case, tracer: Tracer) -> None:
        super().__init__(case.members)
        self.case, self.tracer = case, tracer

    def prepare(self) -> None:
        self.case.prepare()

    def run(self, context: Context) -> Iterator[Result]:
        trace = Trace()
        listener = _Listener(context.server, self.tracer, trace)
        try:
            trace.results = list(
                run_served(self.case, replace(context, subject=self.tracer.probed, server=listener))
            )
        except InstallError as error:  # its own error quotes the user's own text
            raise self.tracer.survey.failure or error from None
        # A test can see probes, in a routine's source or a plan. So only a run without them may fail it.
        if failed := [result for result in trace.results if result.failed]:
            if not (isinstance(self.case, Generated) and _about_the_tally(failed[0])):
                trace.results = list(Again(self.case).run(context))
            passed = {result.name for result in trace.results if not result.failed}
            trace.disturbed = [result.name for result in failed if result.name in passed]
        self.tracer.traces[self.name] = trace
        yield from trace.results


def _about_the_tally(result: Result) -> bool:
    """A generator's total is held against its last file, which would pass if it ran again alone."""
    return all(
        check.description.startswith(("the generator ", "no assertion matches")) for check in result.failures
    )
