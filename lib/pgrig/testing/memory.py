"""Which cases need not run again: they passed, and nothing that they read or reach has changed since."""

from contextlib import suppress
from functools import cached_property
from pathlib import Path

import msgspec

from pgrig import cache
from pgrig.cases.base import Case
from pgrig.coverage.inputs import Inputs
from pgrig.coverage.probes import READ_FILES, READ_SOURCE
from pgrig.coverage.trace import Trace, Tracer
from pgrig.errors import PgrigError
from pgrig.files import write_atomically
from pgrig.postgres import script
from pgrig.servers.throwaway import installed


class Code:
    """The subject as digests: one for the body of each routine, and one for all else in its Build."""

    def __init__(self, tracer: Tracer) -> None:
        self.tracer = tracer
        units, build = tracer.probes.units, tracer.subject.build
        self.bodies = [cache.key(unit.body.script.text) for unit in units]
        spans = {(unit.source, unit.routine.statement.end): unit.body.offsets for unit in units}
        frames = []
        for source in tracer.probes.sources:
            text = source.script.text
            for statement in source.script.statements:
                body = spans.get((source, statement.end), [statement.end])
                frames.append(text[statement.start : body[0]] + text[body[-1] : statement.end])
        scripts = {source.script.path for source in tracer.probes.sources}
        own_texts = {script.read(path) for path in scripts}
        self.copies_files = any(map(script.copies_on_the_server, own_texts))
        self.frame = cache.key(
            frames,
            *(cache.key(name, it) for name, it in build.contents.items() if build.files[name] not in scripts),
            [text for text in build.step_texts if text not in own_texts],
            (dict(build.roles), dict(build.settings), build.conf),
        )

    @cached_property
    def files(self) -> set[Path]:
        """The files of the working tree that the traced statements come from."""
        sources = self.tracer.probes.sources
        return {source.place(it.start).path for source in sources for it in source.statements}

    def reach(self, trace: Trace) -> list[int] | None:
        """The indexes of the routines that the run depended on. None if that may be any."""
        met = trace.planned.union(trace.hits)
        if trace.failed or READ_SOURCE in met:
            return None
        units = self.tracer.probes.units
        # Without its probe it might have been inlined, and with it whatever it calls.
        if any(not it.routine.block and it.entry in met and it.entry not in trace.hits for it in units):
            return None
        # A CALL is not planned, and a SQL body can fail in analysis before its probe runs.
        unseen = {it for it in units if it.routine.is_procedure and not it.routine.block}
        return [index for index, unit in enumerate(units) if unit.entry in met or unit in unseen]


class _Pass(msgspec.Struct):
    key: str
    reach: list[int] | None  # None: it may depend on any routine


class _State(msgspec.Struct):
    passes: dict[str, _Pass] = {}
    surveyed: str = ""  # the key of the last Build that was seen to install
    frame: str = ""  # of that Build
    installers: list[int] | None = None  # the routines that its install depended on
    needs: str = ""  # a digest of what its routines depend on in the catalog
    reads_files: bool = False


class Memory:
    """What passed in earlier runs.

    Losing it only runs everything again. `scope` keeps apart the runs that cannot stand for each other.
    """

    def __init__(self, root: Path, scope: list[str]) -> None:
        self._path = (
            cache.entry("changed", cache.key(str(root), scope), lambda folder: None, keep=200) / "v2.json"
        )
        self._state = _State()
        self._inputs: dict[str, str] = {}
        with suppress(OSError, msgspec.DecodeError):
            self._state = msgspec.json.decode(self._path.read_bytes(), type=_State)

    def has_frame_of(self, code: Code) -> bool:
        """Whether at most the bodies of routines have changed. Otherwise every case has to run."""
        return self._state.frame == code.frame

    def survey(self, code: Code) -> bool:
        """Whether the subject installs, with probes and without. If not, an old trace proves nothing."""
        state, build = self._state, code.tracer.subject.build
        if state.surveyed != (key := build.key):
            with suppress(PgrigError), installed(build):  # the tests will tell, if it matters
                if not (survey := code.tracer.survey).failure:
                    state.installers, state.surveyed = code.reach(survey.trace), key
                    state.needs = cache.key([it.needs for it in survey.routines])
                    state.reads_files = READ_FILES in survey.trace.planned
        state.frame = code.frame
        return state.surveyed == key

    def take_stale(self, cases: list[Case], code: Code, inputs: Inputs, *, probing: bool) -> list[Case]:
        """The cases to run. They count as not passed until `note` says otherwise."""
        stale = []
        for case in cases:
            case.prepare()
            self._inputs[case.name] = inputs.key(case)
            last = self._state.passes.get(case.name)
            if (
                not last
                or code.copies_files
                or last.key != self._key(case, code, last.reach if probing else None)
            ):
                self._state.passes.pop(case.name, None)
                stale.append(case)
        self.save()
        return stale

    def note(self, case: Case, trace: Trace | None, code: Code, inputs: Inputs) -> None:
        """A pass, unless the case was edited while it ran, or the server read a file for it."""
        reads_files = self._state.reads_files or (trace and READ_FILES in trace.planned)
        if inputs.key(case) != self._inputs[case.name] or reads_files:
            return
        reach = code.reach(trace) if trace and trace.borrowed else None
        self._state.passes[case.name] = _Pass(self._key(case, code, reach), reach)

    def save(self) -> None:
        with suppress(PgrigError):
            write_atomically(self._path, msgspec.json.encode(self._state))

    def _key(self, case: Case, code: Code, reach: list[int] | None) -> str:
        state = self._state
        if reach is None or state.installers is None:
            return cache.key(self._inputs[case.name], code.tracer.subject.build.key)
        bodies = [code.bodies[n : n + 1] for n in sorted({*reach, *state.installers})]
        return cache.key(self._inputs[case.name], code.frame, state.needs, bodies)
