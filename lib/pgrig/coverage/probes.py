"""Where probes go in the subject's scripts, and what each one stands for."""

from dataclasses import dataclass, field
from itertools import count

from pgrig.coverage.sources import Source
from pgrig.sql.edits import Edit, Tokens, insertion, replacement
from pgrig.sql.guard_faults import policy_conditions
from pgrig.sql.plpgsql import Arm, Node
from pgrig.sql.routines import Body, Routine

SCRIPT_RAN = 0  # the probe at the top of each script
READ_SOURCE, READ_FILES = 1, 2  # met through reads.sql
PROBE_CALL = "pg_catalog.pgrig_probe({})"
_ROW_PROBE = "pg_catalog.pgrig_count({}, 'count')"  # the other is met even by a plan that reads no row


@dataclass(frozen=True)
class ProbeAt:
    """A statement, or one way through a branch."""

    offset: int  # in the script
    probe: int


@dataclass(eq=False)
class Unit:
    """A routine with probes in it."""

    source: Source
    routine: Routine
    body: Body
    entry: int
    statements: list[ProbeAt] = field(default_factory=list)
    branches: list[list[ProbeAt]] = field(default_factory=list)
    probe_at: dict[int, int] = field(default_factory=dict)  # by a statement's offset in the body


@dataclass(frozen=True, eq=False)
class Condition:
    """The USING or WITH CHECK of a policy, with a probe for each answer that it gives about a row."""

    source: Source
    offset: int
    admits: int
    refuses: int
    is_constant: bool


class Probes:
    def __init__(self, sources: list[Source], *, policies: bool = False, rerunnable: bool = True) -> None:
        """`rerunnable` says that a test may run the scripts again, as by CREATE EXTENSION."""
        self.sources = sources
        self.units: list[Unit] = []
        self.conditions: list[Condition] = []
        self.changes: dict[Source, list[Edit]] = {}
        self._numbers = count(READ_FILES + 1)
        for source in sources:
            opening = f"do $$begin{_statement(SCRIPT_RAN)}end$$; "
            self.changes[source] = [
                insertion(first.start, opening) for first in source.statements[:1] if rerunnable
            ]
            for routine in source.routines:
                if routine.body:
                    self.units.append(unit := Unit(source, routine, routine.body, next(self._numbers)))
                    if routine.block:
                        self._plpgsql(unit, routine.block)
                    else:
                        self._sql(unit)
            if policies:
                for statement in source.statements:
                    for tokens in filter(None, policy_conditions(statement)):
                        self._condition(source, tokens)

    def _condition(self, source: Source, tokens: Tokens) -> None:
        is_constant = [token.word for token in tokens] in (["true"], ["false"])
        it = Condition(source, tokens[0].start, next(self._numbers), next(self._numbers), is_constant)
        self.conditions.append(it)
        answers = f") then not {_ROW_PROBE.format(it.admits)} else {_ROW_PROBE.format(it.refuses)} end"
        self.changes[source] += [insertion(it.offset, "case when ("), insertion(tokens[-1].end, answers)]

    def _add(self, unit: Unit, edit: Edit) -> None:
        self.changes[unit.source].append(unit.body.in_script(edit))

    def _probe(self, unit: Unit, offset: int, form: str = "{}") -> int:
        self._add(unit, insertion(offset, form.format(_statement(probe := next(self._numbers)))))
        return probe

    def _sql(self, unit: Unit) -> None:
        body, call = unit.body, f" select {PROBE_CALL.format(unit.entry)}; "
        unit.statements = [ProbeAt(body.offsets[it.start], unit.entry) for it in body.script.statements]
        self._add(unit, insertion(0, f"begin atomic{call}" if body.form == "return" else call))
        if body.form == "return":
            self._add(unit, insertion(len(body.script.text), "; end"))

    def _plpgsql(self, unit: Unit, block: Node) -> None:
        # A variable, because those of the routine's own may raise an error before any statement runs.
        declaration = f'declare "pgrig entry" pg_catalog.bool := {PROBE_CALL.format(unit.entry)}; '
        self._add(unit, insertion(block.tokens[block.head].start, declaration))
        unit.probe_at[block.tokens[0].start] = unit.entry
        self._within(unit, block)

    def _within(self, unit: Unit, node: Node) -> None:
        offsets = unit.body.offsets
        ways = [ProbeAt(offsets[arm.head.start], self._arm(unit, arm)) for arm in node.arms]
        here = offsets[node.tokens[node.head].start]
        if node.kind == "if" and node.arms[-1].head.word != "else":
            ways.append(ProbeAt(here, self._probe(unit, node.tokens[-3].start, " else{}")))
        elif node.kind in ("exit", "continue") and node.conditions:
            opening = node.tokens[: -len(node.conditions[0]) - 1]
            ways = [ProbeAt(here, next(self._numbers)) for _ in ("taken", "not taken")]
            taken, passed = (_statement(way.probe) for way in ways)
            jump = " ".join(token.text for token in opening[:-1])
            self._add(unit, replacement(opening, "if ("))
            self._add(unit, replacement(node.tokens[-1:], f") then{taken}{jump}; else{passed}end if;"))
        if len(ways) > 1:
            unit.branches.append(ways)

    def _arm(self, unit: Unit, arm: Arm) -> int:
        first = probe = self._probe(unit, arm.opener.end)
        for index, node in enumerate(arm.nodes):
            start = node.tokens[0].start
            # SET TRANSACTION must come before any query of its transaction, and a probe is one.
            if index and [token.word for token in node.tokens[:2]] != ["set", "transaction"]:
                probe = self._probe(unit, start)
            unit.probe_at[start] = probe
            if node.kind != "block":
                unit.statements.append(ProbeAt(unit.body.offsets[node.tokens[node.head].start], probe))
            self._within(unit, node)
        return first


def _statement(probe: int) -> str:
    """A PL/pgSQL statement that calls a probe. Unlike PERFORM, it leaves FOUND and ROW_COUNT alone."""
    return f" if {PROBE_CALL.format(probe)} then end if; "
