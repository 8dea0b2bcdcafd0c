"""What an extension has installed that can be called: routines, types, operators and operator classes."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import msgspec
from msgspec import Struct

from pgrig.files import packaged
from pgrig.postgres.database import Database
from pgrig.postgres.session import connected

_TIMEOUT = 300


class DataType(Struct, eq=False):
    """A type.

    In each of these structs, `sql` is the name to write, and `label` the name to show. A label leaves out the
    extension's own schema, so it is the same wherever the extension is installed.
    """

    oid: int
    sql: str
    identity: str
    builtin: str  # its name in pg_type, if it is Postgres's own
    kind: str  # typtype, or `a` for an array
    is_own: bool
    parts: list[int]  # the type of its elements, bounds or fields, or a domain's base
    labels: list[str]  # an enum's
    array: int
    input: int
    output: int
    receive: int
    send: int
    has_varying_length: bool
    label: str = ""


class Callee(Struct, eq=False):
    """A function, procedure or aggregate; or a table with triggers, which is called by inserting a row."""

    oid: int
    sql: str
    identity: str
    arguments: list[int]
    supports: list[int]  # the functions that an aggregate or a table calls
    label: str = ""
    is_own: bool = True
    kind: str = "r"  # prokind; aggkind for an ordered-set aggregate; `t` for a trigger's; `r` for a table
    columns: list[str] = []
    returns: int = 0
    outputs: list[int] = []  # the places of its OUT parameters
    direct: int = 0  # how many arguments stand before WITHIN GROUP
    is_variadic: bool = False
    is_strict: bool = False
    returns_set: bool = False
    volatility: str = "v"
    is_parallel_safe: bool = False
    is_definer: bool = False
    is_public: bool = False
    language: str = "sql"
    body: str = ""  # in C, its symbol
    binding: str = ""  # its library and its result
    combines: bool = False
    is_comparison: bool = False  # a btree's
    search_path: str | None = None
    owner: str = ""

    @property
    def qualified(self) -> str:
        """The name with its schema, and without arguments."""
        return self.identity if self.kind == "r" else self.identity[: self.identity.rindex("(")]

    @property
    def is_native(self) -> bool:
        return self.language in ("c", "internal")


class Operator(Struct, eq=False):
    oid: int
    sql: str
    label: str
    identity: str
    symbol: str
    is_own: bool
    left: int
    right: int
    function: int  # 0 if it was only named, as another's commutator or negator
    commutator: int
    negator: int
    is_boolean: bool
    hashes: bool
    is_volatile: bool


class Strategy(NamedTuple):
    operator: int
    number: int
    is_ordering: bool


class Support(NamedTuple):
    function: int
    number: int
    left: int
    right: int


class OperatorClass(Struct, eq=False):
    """An operator class, with all the operators and support functions of its family."""

    oid: int
    sql: str
    identity: str
    method: str
    is_own: bool
    family: int
    type: int
    strategies: list[Strategy]
    supports: list[Support]
    label: str = ""


Member = DataType | Callee | Operator | OperatorClass


class _Listing(Struct):
    types: list[DataType]
    callees: list[Callee]
    tables: list[Callee]
    operators: list[Operator]
    classes: list[OperatorClass]
    extension: str | None
    home: str | None
    search_path: str
    other_schemas: list[str]


@dataclass
class Members:
    """An extension's objects by OID, with those of others that they use.

    Names are quoted where SQL needs that.
    """

    types: dict[int, DataType]
    functions: dict[int, Callee]
    callees: list[Callee]  # its own
    operators: dict[int, Operator]
    classes: list[OperatorClass]
    extension: str | None
    home: str  # its schema
    search_path: str  # the default one, and then the schemas of the extension and of what it requires
    needs_path: bool  # that is not the default one
    skipped: set[int] = field(default_factory=set)  # the functions not to call

    @classmethod
    def read(cls, database: Database, extension: str | None, others: Sequence[str] = ()) -> "Members":
        """Read an extension's objects.

        With no `extension`, read those that belong to none, except the identities in `others`.
        """
        scope = {"extension": extension, "others": list(others)}
        with connected(database.connect, _TIMEOUT) as session, session.answering():
            [(text,)] = session.connection.execute(packaged(__file__, "members.sql"), scope)
        found = msgspec.json.decode(text, type=_Listing)
        schema = found.home or "public"
        home = re.compile(rf'(?<![\w."]){re.escape(schema)}\.')
        everything: list[Member] = [*found.types, *found.callees, *found.tables, *found.operators]
        for member in everything:
            member.label = home.sub("", member.label or member.sql)
        for table in found.tables:
            table.label = f"table {table.label}"
        for it in found.classes:
            it.label = f"{home.sub('', it.sql)} using {it.method}"
        return cls(
            {it.oid: it for it in found.types},
            {it.oid: it for it in found.callees},
            [it for it in found.callees if it.is_own] + found.tables,
            {it.oid: it for it in found.operators},
            found.classes,
            found.extension,
            schema,
            ", ".join([found.search_path or "''", *found.other_schemas]),
            bool(found.other_schemas),
        )

    @property
    def base_types(self) -> list[DataType]:
        """The extension's base types whose input and output functions may be called."""
        own = [it for it in self.types.values() if it.is_own and it.kind == "b"]
        return [it for it in own if self.may_call(it.input, it.output)]

    @property
    def spelling(self) -> dict[str, str]:
        """The SQL name for each label.

        With it, a call that was made up for another install can be written here.
        """
        named: list[DataType | Callee] = [*self.types.values(), *self.callees]
        return {it.label: it.sql for it in named}

    def builtin(self, name: str) -> DataType:
        return self._builtins[name]

    @cached_property
    def _builtins(self) -> dict[str, DataType]:
        return {it.builtin: it for it in self.types.values()}

    def may_call(self, *functions: int) -> bool:
        return self.skipped.isdisjoint(functions)
