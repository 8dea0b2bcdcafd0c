"""Which cases need not run again: they passed, and nothing that they read or reach has changed since."""

import re
from collections.abc import Iterable
from contextlib import suppress
from functools import cached_property
from pathlib import Path

import msgspec

from pgrig import cache
from pgrig.analysis.coverage.trace import Trace, Tracer
from pgrig.analysis.inputs import Inputs
from pgrig.cases.base import Case
from pgrig.errors import PgrigError
from pgrig.files import write_atomically
from pgrig.postgres import script

_READS_SOURCE = re.compile(
    r"prosrc|prosqlbody|pg_get_function|routine_definition|plpgsql_check|pg_dump|\\(sf|df\w*\+)",
    re.IGNORECASE,
)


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
        self.frame = cache.key(
            frames,
            *(cache.key(name, it) for name, it in build.contents.items() if build.files[name] not in scripts),
            [text for text in build.step_texts if text not in own_texts],
            (dict(build.roles), dict(build.settings), build.conf),
        )

    @cached_property
    def files(self) -> set[Path]:
        """In the working tree."""
        sources = self.tracer.probes.sources
        return {source.place(it.start).path for source in sources for it in source.statements}

    def entered(self, hits: Iterable[int]) -> list[int]:
        """The indexes of the routines that these probes show to have run."""
        met = set(hits)
        return [index for index, unit in enumerate(self.tracer.probes.units) if unit.entry in met]


class _Pass(msgspec.Struct):
    key: str
    reach: list[int] | None  # None: it may depend on any routine


class _State(msgspec.Struct):
    passes: dict[str, _Pass] = {}
    surveyed: str = ""  # the key of the last Build that was seen to install
    installers: list[int] = []  # the routines that ran as it did


class Memory:
    """Losing it only runs everything again. `scope` keeps apart the runs that cannot stand for each other."""

    def __init__(self, root: Path, scope: list[str]) -> None:
        self._path = (
            cache.entry("changed", cache.key(str(root), scope), lambda folder: None, keep=200) / "v1.json"
        )
        self._state = _State()
        self._inputs: dict[str, str] = {}
        with suppress(OSError, msgspec.DecodeError):
            self._state = msgspec.json.decode(self._path.read_bytes(), type=_State)

    def survey(self, code: Code) -> bool:
        """Whether the subject installs with probes. If not, what a case reached before proves nothing."""
        state = self._state
        if state.surveyed != (key := code.tracer.subject.build.key):
            with suppress(PgrigError):  # the tests will tell, if it matters
                if not (survey := code.tracer.survey).failure:
                    state.installers, state.surveyed = code.entered(survey.hits), key
        return state.surveyed == key

    def take_stale(self, cases: list[Case], code: Code, inputs: Inputs, *, probing: bool) -> list[Case]:
        """The cases to run. They count as not passed until `note` says otherwise."""
        stale = []
        for case in cases:
            case.prepare()
            self._inputs[case.name] = inputs.key(case)
            last = self._state.passes.get(case.name)
            if not last or last.key != self._key(case, code, last.reach if probing else None):
                self._state.passes.pop(case.name, None)
                stale.append(case)
        self.save()
        return stale

    def note(self, case: Case, trace: Trace | None, code: Code, inputs: Inputs) -> None:
        """A pass, unless the case was edited while it ran."""
        if inputs.key(case) == self._inputs[case.name]:
            reach = None
            if (
                trace
                and trace.borrowed
                and not trace.disturbed
                and not _READS_SOURCE.search(inputs.text(case))
            ):
                reach = sorted({*code.entered(trace.hits), *self._state.installers})
            self._state.passes[case.name] = _Pass(self._key(case, code, reach), reach)

    def save(self) -> None:
        with suppress(PgrigError):
            write_atomically(self._path, msgspec.json.encode(self._state))

    def _key(self, case: Case, code: Code, reach: list[int] | None) -> str:
        if reach is None:
            return cache.key(self._inputs[case.name], code.tracer.subject.build.key)
        return cache.key(self._inputs[case.name], code.frame, [code.bodies[n : n + 1] for n in reach])
