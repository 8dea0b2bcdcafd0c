"""An aggregate gives the same when it is computed in parts, as it is in parallel."""

import re
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from math import isclose

from pgrig.audit.auditor import Auditor
from pgrig.audit.defects import Defect, Outcome, Trial, Untested, each_of
from pgrig.audit.replaying import Replayed
from pgrig.calls.caller import Answer, Caller
from pgrig.calls.survey import CallLog
from pgrig.calls.values import Constant, RoutineCall, Value

_CURE = "make COMBINEFUNC merge two states, INITCOND change nothing, and SERIALFUNC keep the whole state"
# Each partition is aggregated alone and the states are combined, in a fixed order and with no worker.
_IN_PARTS = ["set enable_partitionwise_aggregate = on", "set cpu_tuple_cost = 10"]
_IN_WORKERS = [
    *_IN_PARTS,
    *(
        f"set {it} = 0"
        for it in ("parallel_setup_cost", "parallel_tuple_cost", "min_parallel_table_scan_size")
    ),
    "set parallel_leader_participation = off",
    "set max_parallel_workers_per_gather = 2",
]
_WORD = re.compile(r"(-?\d+\.?\d*(?:e[-+]?\d+)?)|\w+")
_VALUES = 6


def trials(auditor: Auditor) -> list[Trial]:
    surveys = [it for it in auditor.surveys if it.callee.combines and it.callee.kind == "a"]
    return each_of(surveys, "no aggregate has a combine function", partial(_check, auditor))


def _check(auditor: Auditor, survey: CallLog, caller: Caller) -> Iterator[Outcome]:
    caller.become(survey.role)
    ways = [_IN_PARTS, _IN_WORKERS] if survey.callee.is_parallel_safe else [_IN_PARTS]
    was_tested = False
    for call, parts in _inputs(auditor, caller, survey):
        columns = [f"c{n + 1}" for n in range(len(call.arguments))]
        table, query = _table(call, columns, parts), f"select {call.applied_to(columns)} from"
        with caller.transaction():
            if caller.do(*table).error:
                continue
            orders = ("t", "t", "(table t2 union all table t1) t")
            whole, again, reverse = (caller.ask(f"{query} {it}") for it in orders)
            if whole.error or reverse.error or whole != again:
                continue
            for settings in ways:
                caller.do(*settings)
                was_tested |= "Partial" in str(caller.ask(f"explain {query} t").values)
                if _agrees(caller.ask(f"{query} t"), whole, reverse):
                    continue
                script = [*table, f"{query} t", *settings, f"{query} t"]
                if shown := auditor.show(script, partial(_is_wrong, whole, reverse), survey.role):
                    yield Defect.of(survey.callee, "gives another result in parallel", shown.lines(), _CURE)
                    return
    if not was_tested:
        yield Untested(survey.callee.label, "it could not be computed in parts on any of the values")


def _inputs(
    auditor: Auditor, caller: Caller, survey: CallLog
) -> Iterator[tuple[RoutineCall, list[list[RoutineCall]]]]:
    """The rows of two partitions. The first argument varies alone, and then with each of the others."""
    working = {
        tuple(it.type for it in call.arguments): call for call, _ in survey.successes[::-1] if not call.form
    }
    for call in (it for it in working.values() if all(value.type.kind != "p" for value in it.arguments)):
        yield call, [[call], [call, call]]
        pools = [(auditor.values(caller, it.type, _VALUES) or [it]) * _VALUES for it in call.arguments]
        for place, pool in enumerate(pools):
            rows = [call.with_argument(0, pools[0][n]).with_argument(place, pool[n]) for n in range(_VALUES)]
            if place and _is_parameter(caller, rows[0], rows[1], place):
                continue
            a, b, c, d, e, f = rows
            null = call.with_argument(place, Constant("null", pool[0].type))
            for parts in ([a], [b]), ([b], [a]), ([c], [a, b]), ([a, b, b], [d, a]), ([null], [b, a]):
                yield call, list(parts)
            yield call, [[e, f], [f, c, null]]


def _is_parameter(caller: Caller, one: RoutineCall, other: RoutineCall, place: int) -> bool:
    """Whether only the first row's value counts, as for a precision. Users pass the same in each row."""

    def result(first: Value, second: Value) -> Answer:
        rows = (other.with_argument(place, second).arguments,)
        return caller.ask(replace(one.with_argument(place, first), rows=rows).script(printing=True)[0])

    x, y = one.arguments[place], other.arguments[place]
    return result(x, y) == result(x, x) and result(y, x) == result(y, y)


def _table(call: RoutineCall, columns: list[str], parts: list[list[RoutineCall]]) -> list[str]:
    listed = "".join(f", {name} {it.type.sql}" for name, it in zip(columns, call.arguments, strict=True))
    rows = (
        ", ".join([str(number), *(value.sql() for value in it.arguments)])
        for number, part in enumerate(parts, 1)
        for it in part
    )
    return [
        "set max_parallel_workers_per_gather = 0",
        f"create table t (part int{listed}) partition by list (part)",
        *(f"create table t{n} partition of t for values in ({n})" for n in (1, 2, 3)),
        f"insert into t values ({'), ('.join(rows)})",
    ]


def _is_wrong(whole: Answer, reverse: Answer, replayed: Replayed) -> bool:
    return replayed.selected[:1] == [whole] and not _agrees(replayed.last, whole, reverse)


def _agrees(have: Answer, whole: Answer, reverse: Answer) -> bool:
    """Numbers may differ by rounding. Where the order of the rows shows in a result, any order will do."""
    if have.error or None in (have.value, whole.value):
        return not have.error and have.value in (whole.value, reverse.value)
    for want in (whole, reverse):
        ours, theirs = (list(_WORD.finditer(it.value or "")) for it in (have, want))
        if whole != reverse:
            ours, theirs = (sorted(it, key=lambda word: word[0]) for it in (ours, theirs))
        if len(ours) == len(theirs) and all(map(_is_alike, ours, theirs)):
            return True
    return False


def _is_alike(one: re.Match[str], other: re.Match[str]) -> bool:
    if one[1] and other[1] and not (one[1] + other[1]).replace("-", "").isdecimal():
        return isclose(float(one[1]), float(other[1]), rel_tol=1e-5, abs_tol=1e-9)
    return one[0] == other[0]
