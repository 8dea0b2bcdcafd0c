"""Calling one Callee in many ways, and noting what came of it."""

from collections import Counter
from collections.abc import Generator, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice, product
from random import Random
from typing import NamedTuple

from pgrig.calls.caller import CANCELLED, USER, Answer, Caller, Died, Ending
from pgrig.calls.edges import GUESSES
from pgrig.calls.literals import spoilt
from pgrig.calls.members import Callee, DataType
from pgrig.calls.pools import Pools
from pgrig.calls.values import AS_BINARY, AS_TEXT, Constant, RoutineCall, Value, is_null, printed, quoted

CALL_SECONDS = 0.05
_FIRST_CALL_SECONDS = 1.0  # it may load a library, or compile
_GRACE_SECONDS = 0.4  # after which a call is a suspect, to be given the full grace in a replay
_MOST_SLOW_CALLS = 8
_MOST_DEATHS = 3
_MOST_VALUES = 48
_DENIED = "42501"
_AGGREGATE_FORMS = ("", "", "", "where false", "over ()", "over (rows between 1 preceding and current row)")
_WINDOW_FORMS = ("over ()", "over (order by 1)", "over (rows between 2 following and 3 following)")
_TRIGGER_FORMS = [
    f"{when} {event} on t for each {level}"
    for when, event, level in product(
        ("before", "after"), ("insert", "update", "delete"), ("row", "statement")
    )
] + ["after truncate on t"]


class Answered(NamedTuple):
    call: RoutineCall
    answer: Answer


class Death(NamedTuple):
    calls: list[RoutineCall]  # all of that session; the last did not return
    died: Died


@dataclass
class CallLog:
    callee: Callee
    role: str | None = USER  # None if it takes a superuser
    count: int = 0
    answered: list[Answered] = field(default_factory=list)
    deaths: list[Death] = field(default_factory=list)
    why_not: str | None = None  # no call of it succeeded

    @property
    def successes(self) -> list[Answered]:
        return [it for it in self.answered if not it.answer.error]

    def add(self, other: "CallLog", keep: int) -> None:
        self.count += other.count
        self.deaths += other.deaths
        self.answered = list({it.call: it for it in self.answered + other.answered}.values())[:keep]
        self.why_not = other.why_not and self.why_not


def attempt(caller: Caller, call: RoutineCall, seconds: float, grace: float = _GRACE_SECONDS) -> Answer:
    if call.form == AS_BINARY:
        return caller.receive(call.type.oid, call.data, f"select {printed('$1')}", seconds)
    return caller.ask(";".join(call.script(printing=True)), seconds, grace)


class Surveyor:
    """Calls one routine with many arguments, up to a few times `budget`.

    With `is_deep`, it also makes up values of its own.
    """

    def __init__(
        self, caller: Caller, pools: Pools, callee: Callee, seed: str, budget: int, *, is_deep: bool = False
    ) -> None:
        self._is_deep = is_deep
        self._caller, self._pools, self._callee, self._budget = caller, pools, callee, budget
        self._random = Random(f"{seed} {callee.label}")
        self._survey = CallLog(callee, USER if callee.is_public else None)
        self._session: list[RoutineCall] = []
        self._tried: set[object] = set()
        self._slow = 0
        self._banned: set[tuple[int, Value]] = set()  # arguments that take too long
        self._hints = pools.hints.of(callee)

    def run(self, keep: int, first: Sequence[RoutineCall] = ()) -> CallLog:
        survey = self._survey
        self._caller.renew()
        self._caller.become(survey.role)
        for call in self._calls(first):
            self._try(call)
            crashed = any(it.died.ending is Ending.CRASH for it in survey.deaths)
            if crashed or self._slow >= _MOST_SLOW_CALLS or len(survey.deaths) >= _MOST_DEATHS:
                break
        try:
            self._caller.close()
        except Died as died:
            survey.deaths.append(Death(self._session, died))
        if not (survey.why_not or survey.successes or survey.deaths):
            survey.why_not = _commonest_error(survey.answered)
        survey.answered = self._chosen(keep)
        return survey

    def _calls(self, first: Sequence[RoutineCall]) -> Iterator[RoutineCall]:
        yield from first
        yield from self._through_its_type()
        signatures = self._pools.signatures(self._callee)
        lacking = [[it for it in kinds if not self._pools.of(it)] for kinds in signatures]
        if all(lacking) and not self._survey.count:
            kind = lacking[0][0]
            self._survey.why_not = (
                f"only Postgres can pass {kind.label}" if kind.kind == "p" else f"no value of {kind.label}"
            )
        for kinds, missing in zip(signatures, lacking, strict=True):
            if not any(it.kind == "p" for it in missing):
                yield from self._with_types(kinds, self._budget // len(signatures))

    def _with_types(self, kinds: list[DataType], budget: int) -> Iterator[RoutineCall]:
        """Calls with these argument types.

        First comes one that works, then each value in each place, then several odd values at once.
        """
        callee, random = self._callee, self._random
        pools = [self._values(it) for it in kinds]
        result = self._pools.members.types.get(callee.returns) or kinds[0]
        base = RoutineCall(callee, tuple(it[0] for it in pools), result, is_edge=False)
        if callee.kind == "w":
            base = replace(base, form=_WINDOW_FORMS[0])
        base = yield from self._find_working(base, pools)
        if callee.kind == "t":
            yield from (replace(base, form=it) for it in _TRIGGER_FORMS)
        singles = [(place, value) for place, pool in enumerate(pools) for value in pool]
        random.shuffle(singles)
        singles.sort(key=lambda it: not (is_null(it[1]) or self._is_hint(it[1])))
        for place, value in singles[: 2 * budget]:
            slow = self._slow
            yield base.with_argument(place, value)
            if self._slow > slow:
                self._banned.add((place, value))
        for _ in range(budget if len(pools) > 1 or callee.kind in "aohw" else 0):
            call = replace(base, arguments=self._any_row(base, pools))
            if callee.kind in "aohw":
                rows = tuple(self._any_row(base, pools) for _ in range(random.choice((1, 2, 5))))
                forms = {"a": _AGGREGATE_FORMS, "w": _WINDOW_FORMS}.get(callee.kind, ("", "", "where false"))
                call = replace(call, rows=rows, form=random.choice(forms))
            yield call

    def _find_working(
        self, base: RoutineCall, pools: list[list[Value]]
    ) -> Generator[RoutineCall, None, RoutineCall]:
        survey, known = self._survey, len(self._survey.answered)
        usual = [[it for it in pool if not it.is_edge] or pool for pool in pools]
        singles = [base.with_argument(place, it) for place, pool in enumerate(usual) for it in pool[1:]]
        mixed = [replace(base, arguments=tuple(map(self._random.choice, usual))) for _ in range(24)]
        for call in (base, *mixed[:8], *singles[:60], *mixed[8:])[: self._budget + 2]:
            yield call
            if survey.role and survey.answered[known:] and survey.answered[-1].answer.sqlstate == _DENIED:
                survey.role, survey.answered, known = None, survey.answered[:known], known
                self._caller.become(None)
                self._tried.clear()
                yield call
            if survey.answered[known:] and not survey.answered[-1].answer.error:
                return call
        return base

    def _values(self, kind: DataType) -> list[Value]:
        pool = self._pools.of(kind)
        long = [it for it in pool if it.is_long][:6]
        values = self._pools.short(kind, _MOST_VALUES)
        if self._is_deep and values:
            values[1:1] = [*self._random.choices(pool, k=_MOST_VALUES), *self._made_up(kind, values)]
        values += long
        if kind.builtin in ("text", "varchar", "name"):
            values += [Constant(quoted(it), kind) for it in self._hints if not it.isdecimal()]
            values += [Constant(quoted(it), kind) for it in self._guesses_for_result()]
            sizes = [int(it) for it in self._hints if it.isdecimal() and 16 <= int(it) <= 2**16][:3]
            values += [Constant(f"repeat('a', {it})", kind, True, True) for it in sizes]
        elif kind.builtin in ("int4", "int8", "numeric"):
            near = (int(it) + step for it in self._hints if it.isdecimal() for step in (0, 1, -1))
            values += [Constant(f"'{it}'", kind) for it in near]
        takes_null = not (self._callee.is_strict and values) or self._callee.kind != "f"
        return [*values, Constant("null", kind, True)] if takes_null else values

    def _guesses_for_result(self) -> list[str]:
        """A function that makes an own type of a text may parse it. A project's literal is never a text."""
        values = self._pools.found.get(self._callee.returns, ())
        return [it.text for it in values if isinstance(it, Constant) and it.text in GUESSES and it.text][:8]

    def _made_up(self, kind: DataType, usual: list[Value]) -> Iterator[Value]:
        random = self._random
        texts = [
            it.text or it.source[1:-1] for it in usual if isinstance(it, Constant) and it.source[0] == "'"
        ]
        for _ in range(_MOST_VALUES if texts else 0):
            if kind.builtin in ("int2", "int4", "int8", "float4", "float8", "numeric"):
                size = 2 ** random.randrange({"int2": 15, "int4": 31}.get(kind.builtin, 63))
                number = random.choice((size, size - 1, random.randint(0, size))) * random.choice((1, 1, -1))
                yield Constant(f"'{number}'", kind, True)
            elif kind.builtin == "bytea":
                yield Constant(quoted(f"\\x{random.randbytes(random.randrange(40)).hex()}"), kind, True)
            else:
                source = spoilt(random.choice(texts), random)
                yield Constant(source, kind, True, source.startswith("concat"))

    def _is_hint(self, value: Value) -> bool:
        return isinstance(value, Constant) and value.source.strip("'") in self._hints

    def _any_row(self, base: RoutineCall, pools: list[list[Value]]) -> tuple[Value, ...]:
        random, row = self._random, list(base.arguments)
        for place, pool in enumerate(pools):
            dice = random.random()
            if dice < 0.1 and (same := [it for it in row[:place] if it.type is row[place].type]):
                value = same[-1]
            elif dice < 0.35:  # the widest numbers, the long values and NULL come last
                value = random.choice(pool[-5:])
            elif dice < 0.45:
                value = next((it for it in pool if it.is_edge), pool[0])  # zero, or empty
            else:
                value = random.choice(pool) if dice < 0.8 else row[place]
            row[place] = row[place] if (place, value) in self._banned else value
        return tuple(row)

    def _through_its_type(self) -> Iterator[RoutineCall]:
        """An input function gets spoilt literals, and a receive function spoilt messages."""
        callee, members, random = self._callee, self._pools.members, self._random
        kind = members.types.get(callee.returns)
        if not kind or callee.oid not in (kind.input, kind.receive):
            return
        values = self._pools.short(kind, _MOST_VALUES)
        if callee.oid == kind.input:
            texts = [it.text for it in values if isinstance(it, Constant) and it.text] or ["(1, a)"]
            cuts = (quoted(text[:end]) for text in texts for end in range(len(text)))
            others = (spoilt(random.choice(texts), random) for _ in range(3 * self._budget))
            for source in (*islice(cuts, self._budget), *others):
                yield RoutineCall(callee, (Constant(source, kind, True),), kind, form=AS_TEXT)
        elif (send := members.functions.get(kind.send)) and members.may_call(kind.send):
            sent = [RoutineCall(send, (it,), members.builtin("bytea")) for it in values[:12]]
            yield from sent
            forms = [it.answer.value for it in self._survey.successes if it.call in sent]
            whole = [bytes.fromhex(it[:-1].partition("x")[2]) for it in forms if it and it.endswith("'")] or [
                bytes(8)
            ]
            for data in (*whole, *(_spoilt_bytes(random.choice(whole), random) for _ in range(self._budget))):
                yield RoutineCall(callee, (), kind, form=AS_BINARY, data=data)

    def _try(self, call: RoutineCall) -> None:
        if call in self._tried:
            return
        self._tried.add(call)
        self._session.append(call)
        self._survey.count += 1
        try:
            answer = attempt(self._caller, call, CALL_SECONDS if self._session[1:] else _FIRST_CALL_SECONDS)
        except Died as died:
            self._survey.deaths.append(Death(self._session, died))
            self._session = []
            self._slow += 1
        else:
            self._slow += answer.sqlstate == CANCELLED or bool(answer.error and not answer.sqlstate)
            self._survey.answered.append(Answered(call, answer))

    def _chosen(self, keep: int) -> list[Answered]:
        """The first, some of each error, some with long values, and others with different results."""
        own = [it for it in self._survey.answered if it.call.callee is self._callee]
        own = [it for it in own if it.answer.sqlstate != CANCELLED and it.call.form != AS_BINARY]
        good = [it for it in own if not it.answer.error]
        errors = {(it.answer.sqlstate, it.answer.error[:12]): it for it in own[::-1] if it.answer.error}
        hinted = [it for it in good if any(map(self._is_hint, it.call.arguments))][:keep]
        long = [it for it in good if it.call.is_long][:3]
        varied = list({it.answer.value: it for it in good[::-1] if not it.call.is_long}.values())[::-1]
        others = self._random.sample(good, min(len(good), keep // 4))
        chosen = [
            *good[:1],
            *hinted,
            *varied[: keep // 2],
            *others,
            *long,
            *list(errors.values())[: keep // 4],
        ]
        return list({it.call: it for it in chosen}.values())


def _commonest_error(answered: list[Answered]) -> str:
    [(state, _)] = Counter(it.answer.sqlstate for it in answered).most_common(1)
    if state == CANCELLED:
        return "every call ran out of time"
    error = next(it.answer.error for it in answered if it.answer.sqlstate == state)
    return f"every call raised an error: {(error or '').splitlines()[0][:100]}"


def _spoilt_bytes(data: bytes, random: Random) -> bytes:
    start = random.randint(0, min(len(data), random.choice((8, 1000))))
    patch = random.choice(
        (b"\xff\xff\xff\xff", b"\x7f\xff\xff\xff", b"\x40\0\0\0", bytes(4), b"\xff", b"\x7f")
    )
    return random.choice((data[:start], data[:start] + patch + data[start + len(patch) :], data + patch))
