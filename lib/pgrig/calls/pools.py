"""The values to try for each type."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from pgrig.calls.compared import ComparedWords
from pgrig.calls.edges import BUILTIN
from pgrig.calls.members import Callee, DataType, Members
from pgrig.calls.values import Assembly, Constant, Value, quoted

_ELEMENTS = ("anyelement", "anynonarray", "anycompatible", "anycompatiblenonarray", "any")
_ARRAYS = ("anyarray", "anycompatiblearray")
_RANGES = {"anyrange": "int4range", "anymultirange": "int4multirange"}
_MOST_EDGES_INSIDE = 12


@dataclass
class Pools:
    """The values to try for each type, without any null.

    `found` has those of the types that pgrig has no list for, by OID.
    """

    members: Members
    found: Mapping[int, list[Value]]
    hints: ComparedWords
    _made: dict[int, list[Value]] = field(default_factory=dict)

    def of(self, kind: DataType) -> list[Value]:
        """A type's values, the everyday ones first. Any number from the start is a varied choice."""
        if kind.oid not in self._made:
            self._made[kind.oid] = [*self.found.get(kind.oid, ()), *self._make(kind)]
        return self._made[kind.oid]

    def short(self, kind: DataType, most: int) -> list[Value]:
        return [it for it in self.of(kind) if not it.is_long][:most]

    def signatures(self, callee: Callee) -> list[list[DataType]]:
        """A routine's argument types: one list, or one for each of a few choices if it is polymorphic."""
        found = self.resolved(callee.arguments)
        if callee.is_variadic and self.members.types[callee.arguments[-1]].builtin == "any":
            texts = self.members.builtin("_text")
            found += [[*it, it[-1]] for it in found] + [[*found[0][:-1], texts]]
        return found

    def resolved(self, oids: list[int]) -> list[list[DataType]]:
        members = self.members
        declared = [members.types[oid] for oid in oids]
        if not any(it.builtin.startswith("any") for it in declared):
            return [declared]
        own = [it for it in members.base_types if self.of(it)][:2]
        elements = [*map(members.builtin, ("int4", "text", "float8", "record")), *own]
        choices = ([self._concrete(it, element) for it in declared] for element in elements)
        return list({tuple(it): it for it in choices}.values())

    def _concrete(self, kind: DataType, element: DataType) -> DataType:
        if kind.builtin in _ELEMENTS:
            return element
        if kind.builtin in _ARRAYS:
            return self.members.types.get(element.array, kind)
        if kind.builtin == "anyenum":
            return next((it for it in self.members.types.values() if it.kind == "e"), kind)
        name = _RANGES.get(kind.builtin.replace("compatible", ""))
        return self.members.builtin(name) if name else kind

    def _make(self, kind: DataType) -> Iterator[Value]:
        if texts := BUILTIN.get(kind.builtin):
            yield from (Constant(quoted(it), kind) for it in texts.everyday)
            yield from (Constant(quoted(it), kind, True) for it in texts.edges)
            yield from (Constant(it, kind, True, kind.builtin != "record") for it in texts.long)
        elif kind.kind == "e":
            yield from (Constant(quoted(it), kind) for it in kind.labels)
        elif kind.kind in "dacrm":
            parts = [self.members.types[oid] for oid in kind.parts]
            pools = [self.of(it) or [Constant("null", it)] for it in parts]
            make = {"d": _domains, "a": _arrays, "c": _rows, "r": _ranges, "m": _multiranges}[kind.kind]
            yield from make(kind, pools) if pools else ()


def _domains(kind: DataType, pools: list[list[Value]]) -> Iterator[Value]:
    for it in pools[0]:
        if isinstance(it, Constant):
            yield it._replace(type=kind)
        else:
            yield Assembly("{}::{type}", (it,), kind, it.is_edge, it.is_long)


def _arrays(kind: DataType, pools: list[list[Value]]) -> Iterator[Value]:
    (pool,) = pools
    a, b, c = (pool * 3)[:3]

    def array(items: str, *parts: Value, is_edge: bool = True) -> Assembly:
        return Assembly(f"array[{items}]::{{type}}", parts, kind, is_edge, any(it.is_long for it in parts))

    yield array("{}, {}", a, b, is_edge=False)
    yield array("{}", a, is_edge=False)
    yield array("{}, {}, {}", c, a, b, is_edge=False)
    yield array("{}, {}", b, a, is_edge=False)
    yield array("{}", c, is_edge=False)
    yield Constant("'{}'", kind, True)
    yield array("null")
    yield array("{}, null, {}", a, b)
    yield array("{0}, {0}", a)
    yield array("[{0}, {1}], [{1}, {0}]", a, b)
    yield array("[{0}, null], [null, null]", a)
    yield Assembly("array_fill({}, array[2], array[-5])", (a,), kind, True)
    yield Assembly("array_fill({}, array[3000])", (a,), kind, True, True)
    yield Assembly("array_append(array_fill({}, array[3000]), null)", (a,), kind, True, True)
    edges = [it for it in pool if it.is_edge]
    ends = edges[: _MOST_EDGES_INSIDE // 2] + edges[_MOST_EDGES_INSIDE // 2 :][-_MOST_EDGES_INSIDE // 2 :]
    yield from (array("{}, {}", it, a) for it in ends)


def _rows(kind: DataType, pools: list[list[Value]]) -> Iterator[Value]:
    template = f"row({', '.join('{}' for _ in pools)})::{{type}}"
    first = [it[0] for it in pools]
    yield Assembly(template, tuple(first), kind)
    yield Assembly(template, tuple(Constant("null", it.type) for it in first), kind, True)
    for place, value in list(enumerate(first))[:_MOST_EDGES_INSIDE]:
        parts = (*first[:place], Constant("null", value.type), *first[place + 1 :])
        yield Assembly(template, parts, kind, True)
    for turn in range(1, _MOST_EDGES_INSIDE * 2):
        parts = tuple(it[turn * (place + 1) % len(it)] for place, it in enumerate(pools))
        yield Assembly(template, parts, kind, turn > 2, any(it.is_long for it in parts))


def _ranges(kind: DataType, pools: list[list[Value]]) -> Iterator[Value]:
    a, b = (pools[0] * 2)[:2]
    yield Assembly("{type}(least({0}, {1}), greatest({0}, {1}))", (a, b), kind)
    yield from (Assembly(it, (a,), kind, True) for it in ("{type}({}, null)", "{type}({0}, {0}, '[]')"))
    yield from (Constant(it, kind, True) for it in ("'empty'", "'(,)'"))


def _multiranges(kind: DataType, pools: list[list[Value]]) -> Iterator[Value]:
    yield from (Assembly("{type}({})", (it,), kind, it.is_edge) for it in pools[0])
