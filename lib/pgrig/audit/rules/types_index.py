"""An index scan finds what a table scan finds."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial

from pgrig.audit.auditor import Auditor
from pgrig.audit.defects import Defect, Outcome, Trial, Untested, each_of
from pgrig.audit.replaying import Replayed, shortest
from pgrig.calls.caller import Answer, Caller
from pgrig.calls.members import DataType, Operator, OperatorClass
from pgrig.calls.values import Value

_CURE = "make the class's support functions agree with the operator, and set recheck where they cannot tell"
_VALUES = 150
_ALL_PROBES, _FEWEST_PROBES = 2000, 14  # for all operators together, and for each
_MANY_ROWS = 1500  # enough for pages to split
_INTERNAL_ERROR = "XX000"
_EXACT_ORDERING = ("gist", "spgist")  # other methods may find the nearest rows only roughly


@dataclass(frozen=True)
class _Table:
    opclass: OperatorClass
    kind: DataType
    values: list[Value]
    is_large: bool = False
    modifier: str = ""  # of the column's type, for an index that needs a dimension
    scan: str = "bitmapscan"  # the kind that is turned off

    def script(self) -> list[str]:
        """Statements that make the table and its index.

        A small index is built from its rows, and a large one gets them one by one.
        """
        opclass, rows = self.opclass, ", ".join(f"({it.sql()})" for it in self.values)
        index = f"create index i on t using {opclass.method} (v {opclass.sql})"
        if opclass.method == "brin":
            index += " with (pages_per_range = 1)"
        steps = [f"insert into t values {rows}", index] if rows else [index]
        if self.is_large:
            copies = _MANY_ROWS // len(self.values) + 1
            steps = [index, f"insert into t select v from (values {rows}) x(v), generate_series(1, {copies})"]
            if opclass.method == "brin":  # new rows are not summarised until then
                steps.append("reindex index i")
        table = f"create temp table t (v {self.kind.sql}{self.modifier})"
        return [table, *steps, "set enable_seqscan = off", f"set enable_{self.scan} = off"]


def trials(auditor: Auditor) -> list[Trial]:
    members = auditor.members
    classes = [it for it in members.classes if members.may_call(*(s.function for s in it.supports))]
    return each_of(classes, "no operator class", partial(_check, auditor))


def _check(auditor: Auditor, opclass: OperatorClass, caller: Caller) -> Iterator[Outcome]:
    [[kind], *_] = auditor.samples.pools.resolved([opclass.type])
    table = _Table(opclass, kind, [])
    values = auditor.values(caller, kind, _VALUES)
    queries = dict(_queries(auditor, caller, opclass))
    with caller.transaction():
        error = caller.do(*table.script()).error
        if error and not caller.do(*(sized := replace(table, modifier="(3)")).script()).error:
            table, error = sized, None
        values = [
            it for it in values if not (error or caller.ask(f"insert into t values ({it.sql()})").error)
        ]
    if not values:
        yield Untested(
            opclass.label, f"no index could be made: {error}" if error else "it took none of the values"
        )
        return
    if not _is_used(caller, replace(table, values=values), list(queries)):
        yield Untested(opclass.label, "Postgres used its index for none of the queries")
        return
    many = replace(table, values=values, is_large=True)
    few = replace(many, is_large=False)
    for table in (few, replace(few, scan="indexscan"), many, replace(many, scan="indexscan")):
        differing, error = _differing(caller, table, list(queries))
        if error:
            size = "large" if table.is_large else "small"
            yield Untested(opclass.label, f"a {size} index could not be made: {error}")
        for query in differing:
            if not (operator := queries.get(query)):
                continue

            def still_differs(fewer: list[Value]) -> bool:
                return bool(_differing(caller, replace(table, values=fewer), [query])[0])  # noqa: B023

            small = replace(table, values=shortest(values, still_differs, 60))
            if shown := auditor.show([*small.script(), query, "drop index i", query], _is_wrong):
                problem = f"finds other rows than a table scan for {operator.label}"
                yield Defect.of(opclass, problem, shown.lines(), _CURE)
                return


def _queries(
    auditor: Auditor, caller: Caller, opclass: OperatorClass
) -> Iterator[tuple[str, Operator | None]]:
    """Queries that use an index of this class.

    Each comes with its operator, or with None if it need only not crash.
    """
    members = auditor.members
    half = max(_ALL_PROBES // (sum(len(it.strategies) for it in members.classes) or 1), _FEWEST_PROBES) // 2
    for strategy in opclass.strategies:
        operator = members.operators[strategy.operator]
        is_its = operator.left == opclass.type or all(it.left != opclass.type for it in opclass.supports)
        if not (is_its and (operator.is_own or opclass.is_own) and members.may_call(operator.function)):
            continue
        [[_, kind], *_] = auditor.samples.pools.resolved([operator.left, operator.right])
        values = auditor.values(caller, kind, _VALUES)
        step = len(values) // half + 1
        for value in dict.fromkeys([*values[:half], *values[::-step]]):
            test = f"v {operator.sql} {value.sql()}"
            if strategy.is_ordering:
                query = f"select array(select ({test})::float4 from t order by {test} limit 5)"
                yield query, operator if opclass.method in _EXACT_ORDERING else None
            else:
                yield f"select count(*) from t where {test}", operator


def _is_used(caller: Caller, table: _Table, queries: list[str]) -> bool:
    """Whether a plan uses the index.

    An operator that is written in SQL may be inlined, and then matches none.
    """
    with caller.transaction():
        caller.do(*table.script(), "reset enable_bitmapscan")
        plans = (str(caller.ask(f"explain (format json) {it}").value) for it in queries)
        return any('"Index Name": "i"' in it for it in plans)


def _differing(caller: Caller, table: _Table, queries: list[str]) -> tuple[list[str], str | None]:
    """The queries that the index answers wrongly, and the error if it could not be made."""
    with caller.transaction():
        if error := caller.do(*table.script()).error:
            return [], error
        indexed = [caller.ask(it) for it in queries]
        caller.do("drop index i")
        return [it for it, have in zip(queries, indexed, strict=True) if _differ(have, caller.ask(it))], None


def _differ(have: Answer, want: Answer) -> bool:
    if want.error:
        return False
    return have.sqlstate == _INTERNAL_ERROR if have.error else have.value != want.value


def _is_wrong(replayed: Replayed) -> bool:
    return len(replayed.selected) == 2 and _differ(*replayed.selected)
