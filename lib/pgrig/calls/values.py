"""Values and calls, and how each is written in SQL."""

import re
from base64 import b64encode
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from pgrig.calls.members import Callee, DataType
from pgrig.postgres.database import literal

Spelling = Mapping[str, str]  # from labels to names, in another install than the one that they were read in
_AS_READ: Spelling = {}
LONGEST_RESULT = 2000  # characters
MOST_ROWS = 50
# The forms in which Postgres itself calls a type's input and receive functions.
AS_TEXT, AS_BINARY = "as text", "as binary"
_COPY_START = b"PGCOPY\n\xff\r\n\0" + bytes(8) + b"\0\1"  # up to the first field of a row
_ESCAPED = re.compile(r"[\x00-\x1f\x7f]")
_BARE = {"int4": r"'(-?\d{1,9}|2147483647|-2147483648)'", "bool": "'(true|false)'"}


def quoted(text: str) -> str:
    """A string constant on one line, and with no E unless it needs one."""
    if "\\" in text or _ESCAPED.search(text):
        return _ESCAPED.sub(lambda it: f"\\x{ord(it[0]):02x}", literal(text))
    return literal(text).removeprefix("E")


def printed(expression: str) -> str:
    """SQL that prints an expression's value as a constant, cut short if it is long."""
    return f"pg_catalog.left(pg_catalog.format('%L', {expression}), {LONGEST_RESULT})"


class Constant(NamedTuple):
    """A value. `source` is a string constant, `null`, or an expression of Postgres's own functions."""

    source: str
    type: DataType
    is_edge: bool = False  # rather than an everyday value
    is_long: bool = False
    text: str = ""  # what the string constant holds, if it is a literal of an extension's type

    def sql(self, spelling: Spelling = _AS_READ) -> str:
        if (bare := _BARE.get(self.type.builtin)) and (found := re.fullmatch(bare, self.source)):
            return found[1]
        if self.type.builtin == "record" and self.source != "null":
            return self.source
        return f"{self.source}::{spelling.get(self.type.label, self.type.sql)}"


class Assembly(NamedTuple):
    """An array, row, range or domain value: a template with a `{}` for each part, and `{type}`."""

    template: str
    parts: tuple["Value", ...]
    type: DataType
    is_edge: bool = False
    is_long: bool = False

    def sql(self, spelling: Spelling = _AS_READ) -> str:
        name = spelling.get(self.type.label, self.type.sql)
        return self.template.format(*(it.sql(spelling) for it in self.parts), type=name)


@dataclass(frozen=True)
class RoutineCall:
    """One use of a Callee. That of a plain function is also a Value."""

    callee: Callee
    arguments: tuple["Value", ...]
    type: DataType  # of its result
    rows: tuple[tuple["Value", ...], ...] = ()  # further rows, for an aggregate
    form: str = ""  # AS_TEXT, AS_BINARY, a clause after an aggregate's call, or when a trigger fires
    data: bytes = b""  # for AS_BINARY
    is_edge: bool = True

    @property
    def is_long(self) -> bool:
        return any(it.is_long for it in self.arguments)

    @property
    def is_plain(self) -> bool:
        return self.callee.kind == "f" and not self.form

    def with_argument(self, place: int, value: "Value") -> "RoutineCall":
        return replace(self, arguments=(*self.arguments[:place], value, *self.arguments[place + 1 :]))

    def sql(self, spelling: Spelling = _AS_READ) -> str:
        return self.applied_to([it.sql(spelling) for it in self.arguments], spelling)

    def applied_to(self, arguments: Sequence[str], spelling: Spelling = _AS_READ) -> str:
        """The call, with other expressions in the place of its arguments."""
        callee, words = self.callee, list(arguments)
        name = spelling.get(callee.label, callee.sql)
        if callee.kind in "oh":
            direct, ordered = ", ".join(words[: callee.direct]), ", ".join(words[callee.direct :])
            return f"{name}({direct}) within group (order by {ordered})"
        if callee.is_variadic and self.arguments[-1].type.kind == "a":
            words[-1] = f"variadic {words[-1]}"
        if callee.kind == "p":
            for place in callee.outputs:
                words.insert(place, "null")
        if callee.kind == "a" and not words:
            words = ["*"]
        call = f"{name}({', '.join(words)})"
        # Only a comparison's sign counts, and the size of memcmp's result depends on where the values lie.
        return f"sign({call})" if callee.is_comparison else call

    def script(self, spelling: Spelling = _AS_READ, *, printing: bool = False) -> list[str]:
        """The statements that make the call. With `printing`, its result cannot flood the client."""
        callee, name = self.callee, spelling.get(self.callee.label, self.callee.sql)
        words = [it.sql(spelling) for it in self.arguments]
        if self.form == AS_TEXT:
            return [f"select {printed(words[0]) if printing else words[0]}"]
        if self.form == AS_BINARY:
            row = b64encode(_COPY_START + len(self.data).to_bytes(4) + self.data).decode()
            return [
                f"create temp table t (v {spelling.get(self.type.label, self.type.sql)})",
                f"copy t from program 'echo {row} | base64 -d' binary",
                "select v from t",
            ]
        if callee.kind == "p":
            return [f"call {self.sql(spelling)}"]
        if callee.kind == "r":
            return [f"insert into {name} ({', '.join(callee.columns)}) values ({', '.join(words)})"]
        if callee.kind == "t" and self.form:
            return [
                "create temp table t (id int, name text)",
                "insert into t values (1, 'a'), (2, null)",
                f"create trigger t {self.form} execute function {name}()",
                *(it for it in _EVENTS if it.split()[0] in self.form),
            ]
        source = ""
        if callee.kind in "aohw":
            columns = [f"c{n + 1}" for n in range(len(words) - callee.direct)] or ["c1"]
            rows = [
                ", ".join(it.sql(spelling) for it in row[callee.direct :]) or "1"
                for row in (self.arguments, *self.rows)
            ]
            words[callee.direct :] = columns[: len(words) - callee.direct]
            source = f" from (values ({'), ('.join(rows)})) t({', '.join(columns)})"
        expression = self.applied_to(words, spelling)
        if self.form.startswith("over"):
            expression += f" {self.form}"
        elif self.form:
            source += f" {self.form}"
        if printing:
            return [f"select {printed(expression)}{source} limit {MOST_ROWS}"]
        return [f"select {expression}{source}"]


Value = Constant | Assembly | RoutineCall
_EVENTS = ("insert into t values (3, null)", "update t set name = 'b'", "delete from t", "truncate t")


def is_constant(value: Value) -> bool:
    """Whether it calls none of the extension's functions, but for input functions."""
    return isinstance(value, Constant) or (isinstance(value, Assembly) and all(map(is_constant, value.parts)))


def is_null(value: Value) -> bool:
    return isinstance(value, Constant) and value.source == "null"
