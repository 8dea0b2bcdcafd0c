"""Finding values of an extension's own types: in the project's literals, and in its functions' results."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import chain, zip_longest
from random import Random
from typing import TypeVar

from pgrig.calls.caller import Caller, Died
from pgrig.calls.callers import Callers
from pgrig.calls.compared import ComparedWords
from pgrig.calls.edges import BUILTIN, GUESSES, LONG_GUESSES
from pgrig.calls.literals import Literals, respelt
from pgrig.calls.members import Callee, DataType, Members
from pgrig.calls.pools import Pools
from pgrig.calls.survey import Answered, CallLog, Surveyor
from pgrig.calls.values import AS_TEXT, LONGEST_RESULT, Constant, RoutineCall, Value, printed, quoted

T = TypeVar("T")

DEFAULT_SEED = 1
_MOST_CANDIDATES = 2500
_MOST_OF_A_SOURCE = 60
_MOST_MAKERS = 24  # functions to ask for values of one type
_MOST_DEATHS = 4
_EVERYDAY = 4
_SECONDS = 0.5
_NONSENSE = "no such thing"
# What may name a file or a host.
_PLACE = re.compile(r"[/~\\@]|\w\.[a-z]{2}|\d(\.\d+){3}|[0-9a-f]::|::\d|localhost|host *=", re.IGNORECASE)


@dataclass
class Samples:
    pools: Pools
    fatal: dict[int, list[RoutineCall]] = field(
        default_factory=dict
    )  # literals that an input function died of


def find_samples(callers: Callers, members: Members, seed: int) -> Samples:
    hints = ComparedWords(callers.build.root)
    samples = Samples(Pools(members, {}, hints))
    if not (wanted := {it.label: it for it in _unknown_types(members)}):
        return samples
    literals = Literals(callers.build.root)

    def read(caller: Caller, kind: DataType) -> list[Value]:
        reader = _Reader(caller, kind)
        values = reader.values(literals, Random(f"{seed} {kind.label}"))
        if callee := members.functions.get(kind.input):
            samples.fatal[callee.oid] = [
                RoutineCall(callee, (it,), kind, form=AS_TEXT) for it in reader.fatal
            ]
        return values

    found = {wanted[label].oid: it for label, it in callers.each("reading", wanted, read).items()}
    samples.pools = Pools(members, found, hints)
    makers = [it for kind in members.base_types for it in _makers(members, kind)]
    for _ in range(2):  # once more for those that needed the first round's values
        surveys = callers.each(
            "asking",
            {it.label: it for it in makers},
            lambda caller, callee: Surveyor(caller, samples.pools, callee, str(seed), 8).run(8),
        )
        for kind in members.base_types:
            made = _mixed(results_of(it) for it in surveys.values() if it.callee.returns == kind.oid)
            known = found[kind.oid]
            found[kind.oid] = _mixed([known[::3], known[1::3], known[2::3], made[:_MOST_OF_A_SOURCE]])
        samples.pools = Pools(members, found, hints)
        makers = [it.callee for it in surveys.values() if it.why_not and not it.successes]
    return samples


def results_of(survey: CallLog) -> list[Value]:
    """A result stands as its call where that gives the same each time, since its text may say less."""

    def value(it: Answered) -> Value | None:
        callee, text = it.call.callee, it.answer.value
        if not text or text == "NULL" or len(text) >= LONGEST_RESULT:
            return None
        if it.call.is_plain and callee.volatility == "i" and callee.is_public and not callee.returns_set:
            return it.call
        return Constant(text, it.call.type, True) if callee.volatility != "v" else None

    results = {it.answer.value: value(it) for it in survey.successes[::-1] if not it.call.form}
    return list(filter(None, results.values()))[::-1]


def _makers(members: Members, kind: DataType) -> list[Callee]:
    found = [it for it in members.callees if it.returns == kind.oid and it.kind == "f"]
    found = [it for it in found if it.oid not in (kind.input, kind.receive) and members.may_call(it.oid)]
    return sorted(found, key=lambda it: kind.oid in it.arguments)[:_MOST_MAKERS]


def _unknown_types(members: Members) -> Iterator[DataType]:
    """The types whose values must come from literals.

    Those are the base types that pgrig has no list for, and the extension's domains.
    """
    pending = [it.oid for it in members.base_types] + [oid for it in members.callees for oid in it.arguments]
    seen = {0}
    while pending:
        if (oid := pending.pop(0)) not in seen:
            seen.add(oid)
            pending += (kind := members.types[oid]).parts
            is_unknown = kind.kind == "b" and kind.builtin not in BUILTIN
            if (is_unknown or (kind.is_own and kind.kind == "d")) and members.may_call(
                kind.input, kind.output
            ):
                yield kind


class _Reader:
    """Finds values of one type by offering texts to its input function."""

    def __init__(self, caller: Caller, kind: DataType) -> None:
        self._caller, self._kind = caller, kind
        self._offered: set[str] = set()
        self.fatal: list[Constant] = []

    def values(self, literals: Literals, random: Random) -> list[Value]:
        kind = self._kind
        named = sorted(literals.cast_to.get(kind.label.rpartition(".")[2].strip('"').lower(), ()), key=len)
        named[_EVERYDAY:] = random.sample(named[_EVERYDAY:], len(named[_EVERYDAY:]))
        others = random.sample(list(literals.all), min(len(literals.all), _MOST_CANDIDATES))
        if not kind.is_own:
            named, others = [], []
        elif kind.kind == "d" or self._accepts(
            Constant(quoted(_NONSENSE), kind)
        ):  # it is text by another name
            named, others = ([it for it in texts if not _PLACE.search(it)] for texts in (named, others))
        most = _MOST_OF_A_SOURCE if kind.kind == "b" else _EVERYDAY
        texts = _mixed([self._accepted(it, most) for it in (named, GUESSES, others)])
        # A respelling stands next to its original, so that a short list of values has both.
        values = []
        for place, text in enumerate(texts):
            twins = self._accepted(respelt(text), 2) if place < 30 and place % 3 == 0 else []
            values += [Constant(quoted(it), kind, place >= _EVERYDAY, text=it) for it in (text, *twins)]
        long = [Constant(it, kind, True, True) for it in (*_stretched(texts[:12]), *LONG_GUESSES)]
        return [*values, *[it for it in long if self._accepts(it)][:4]]

    def _accepted(self, texts: Iterable[str], most: int) -> list[str]:
        found: list[str] = []
        for text in texts:
            if len(found) < most and text not in self._offered:
                self._offered.add(text)
                if self._accepts(Constant(quoted(text), self._kind, True, text=text)):
                    found.append(text)
        return found

    def _accepts(self, value: Constant) -> bool:
        try:
            sql = f"select {printed(value.sql())}"
            return len(self.fatal) < _MOST_DEATHS and not self._caller.ask(sql, _SECONDS, _SECONDS).error
        except Died:
            self.fatal.append(value)
            return False


def _stretched(texts: list[str]) -> Iterator[str]:
    """SQL for some of them, with an item of a list repeated many times."""
    items = ((text, it) for text in texts if (it := re.search(r'[\w"=>:-]+[,. ]', text)))
    for text, item in list(items)[:3]:
        before, after = quoted(text[: item.start()]), quoted(text[item.end() :])
        yield f"concat({before}, repeat({quoted(item[0])}, 1500), {after})"


def _mixed(lists: Iterable[list[T]]) -> list[T]:
    """The items of all the lists, taking one of each in turn."""
    return [it for it in chain.from_iterable(zip_longest(*lists)) if it is not None]
