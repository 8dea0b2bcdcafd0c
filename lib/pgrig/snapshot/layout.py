"""How each system catalog is read: the descriptions in catalogs/*.toml, fitted to one server's columns.

A `[[part]]` reads some rows of one catalog, aliased `c`, and gives each a name that holds no OID. Each
column is part of that name (`identity`), is compared (`attributes`), or is `ignored` for a reason. A column
that a newer Postgres adds is compared under its own name; a catalog that it adds must be empty.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
from psycopg import Connection

from pgrig.errors import PgrigError
from pgrig.files import packaged

FIRST_USER_OID = 16384
_PLAIN_TYPES = {
    *("boolean", '"char"', "name", "text", "smallint", "integer", "bigint", "real", "pg_lsn"),
    "timestamp with time zone",
}

# The number of rows, and the last transaction to write one. initdb's frozen rows all have age 2147483647.
_STAMP = (
    "concat(count(*) filter (where {0}), ' ',"
    " age('3'::xid) - nullif(min(age(xmin)) filter (where {0}), 2147483647))"
)

_Address = tuple[str, str, str]


class Attribute(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """A column `of` the catalog, or `sql` that shows several. `form` names its entry in forms.py."""

    of: str | tuple[str, ...] = ()
    sql: str | None = None
    older: str | None = None  # in the place of `sql`, where the catalog lacks one of the columns
    form: str = "text"
    values: dict[str, str] = {}
    # For privileges: SQL for the owner, and for the kind of object as acldefault() takes it.
    owner: str | None = None
    acl: str | None = None

    @property
    def form_name(self) -> str:
        return "privileges" if self.acl else self.form

    @property
    def columns(self) -> tuple[str, ...]:
        return (self.of,) if isinstance(self.of, str) else self.of


class Part(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    catalog: str
    key: str = "oid"  # below FIRST_USER_OID in the rows that initdb made
    whole: bool = False  # small or shared, so initdb's rows are always read too
    join: str = ""
    where: str = "true"
    # A row is the object at its own OID, or at `object`, or is called `name`. With `describes` or `adds` it
    # is no object, and only adds attributes to one.
    object: _Address | None = None
    name: str | None = None
    describes: _Address | None = None
    adds: bool = False
    alone: bool = False  # it may describe something that no part defines, such as a system column
    parent: _Address | None = None
    order: str | None = None  # where an object has several rows, and their order counts
    identity: tuple[str, ...] = ()
    attributes: dict[str, str | Attribute] = {}
    ignored: dict[str, tuple[str, ...]] = {}

    def each_attribute(self) -> Iterator[tuple[str, Attribute]]:
        for name, attribute in self.attributes.items():
            yield name, Attribute(attribute) if isinstance(attribute, str) else attribute

    def accounts_for(self) -> set[str]:
        compared = (column for _, attribute in self.each_attribute() for column in attribute.columns)
        return {*self.identity, *compared, *(column for group in self.ignored.values() for column in group)}


class Description(msgspec.Struct, forbid_unknown_fields=True):
    part: list[Part] = []
    unread: dict[str, str] = {}


class Column(NamedTuple):
    type: str
    refers_to: str | None


@dataclass(frozen=True, eq=False)
class Reader:
    """A part as a query. Each row is an address, a name, its parent's name, and each attribute's text."""

    part: Part
    attributes: dict[str, Attribute]
    select: str
    address: str

    @property
    def defines_objects(self) -> bool:
        return not (self.part.describes or self.part.adds)

    def query(self, *, built_in: bool = False) -> str:
        part = self.part
        scope = "true" if part.whole else f"c.{part.key} {'<' if built_in else '>='} {FIRST_USER_OID}"
        order = f" order by {part.order}" if part.order else ""
        # An address is slow to make, so only the part that defines an object gives it, if there is one.
        address = self.address if self.defines_objects or built_in or part.whole or part.alone else "null"
        rows = f"{part.catalog} c {part.join} where {scope} and ({part.where}){order}"
        return f"select {address}, {self.select} from {rows}"


@dataclass(frozen=True)
class Layout:
    readers: list[Reader]
    unknown_catalogs: list[str]

    @property
    def census(self) -> str:
        """A query about each catalog.

        It tells whether that has rows to read, and gives a stamp that changes with initdb's rows.
        """
        keys = {r.part.catalog: None if r.part.whole else r.part.key for r in self.readers}
        return " union all ".join(
            f"select '{catalog}', bool_or({key} >= {FIRST_USER_OID}), "
            f"{_STAMP.format(f'{key} < {FIRST_USER_OID}')} from {catalog}"
            if key
            else f"select '{catalog}', exists (select from {catalog}), null"
            for catalog, key in (keys | dict.fromkeys(self.unknown_catalogs)).items()
        )


@cache
def description() -> Description:
    merged = Description()
    for file in sorted(Path(__file__).with_name("catalogs").iterdir()):
        one = msgspec.toml.decode(file.read_bytes(), type=Description)
        merged.part += one.part
        merged.unread |= one.unread
    return merged


def catalog_columns(connection: Connection[Any]) -> dict[str, dict[str, Column]]:
    catalogs: dict[str, dict[str, Column]] = {}
    query = packaged(__file__, "columns.sql")
    if connection.info.server_version < 140000:
        query = query.replace("pg_get_catalog_foreign_keys()", "\n" + packaged(__file__, "foreign_keys.sql"))
    for catalog, name, *column in connection.execute(query):
        catalogs.setdefault(catalog, {})[name] = Column(*column)
    return catalogs


def fit(catalogs: dict[str, dict[str, Column]]) -> Layout:
    """The layout for a server that has these catalogs."""
    parts = [part for part in description().part if part.catalog in catalogs]
    unlisted = {catalog: set(columns) for catalog, columns in catalogs.items()}
    for part in parts:
        unlisted[part.catalog] -= part.accounts_for()
    readers = [_reader(part, catalogs[part.catalog], unlisted.pop(part.catalog, set())) for part in parts]
    return Layout(readers, sorted(unlisted.keys() - description().unread.keys()))


def name_of(catalog: str, oid: str, subid: str = "0") -> str:
    """SQL for an object's name. For a domain's constraint, pg_describe_object leaves out the domain."""
    described = f"pg_describe_object({catalog}, {oid}, {subid})"
    constraint = f"'constraint ' || (pg_identify_object({catalog}, {oid}, 0)).identity"
    return f"case {catalog} when 'pg_constraint'::regclass then {constraint} else {described} end"


def _reader(part: Part, columns: dict[str, Column], unlisted: set[str]) -> Reader:
    attributes = {
        name: attribute
        for name, attribute in part.each_attribute()
        if not attribute.columns or attribute.columns[0] in columns
    } | {column: Attribute(column) for column in sorted(unlisted)}
    own = (f"'{part.catalog}'::regclass", "c.oid", "0")
    catalog, oid, subid = part.describes or part.object or own
    name = part.name or name_of(catalog, oid, subid)
    address = "null"
    if part.describes or part.object or "oid" in columns:
        address = f"concat((select {catalog}::regclass::text), pg_identify_object({catalog}, {oid}, {subid}))"
    parent = name_of(*part.parent) if part.parent else "null"
    if not (part.parent or part.name or part.describes):
        parent = (
            f"(select min({name_of('d.refclassid', 'd.refobjid', 'd.refobjsubid')}) from pg_depend d "
            f"where d.classid = {own[0]} and d.objid = c.oid and d.deptype in ('a', 'i'))"
        )
    values = [f"({_value(part, attribute, columns)})::text" for attribute in attributes.values()]
    return Reader(part, attributes, ", ".join([name, parent, *values]), address)


def _value(part: Part, attribute: Attribute, columns: dict[str, Column]) -> str:
    if attribute.older and not columns.keys() >= set(attribute.columns):
        return attribute.older
    if attribute.sql:
        return attribute.sql
    (name,) = attribute.columns
    column, (kind, catalog) = f"c.{name}", columns[name]
    if attribute.acl:
        default = f'acldefault(({attribute.acl})::"char", {attribute.owner})'
        return f"json_build_array(pg_get_userbyid({attribute.owner}), {default}, {column})"
    if kind in _PLAIN_TYPES:
        return column
    if kind in ("text[]", '"char"[]'):
        return f"to_json({column})"
    if catalog == "pg_authid" and kind == "oid":
        return f"pg_get_userbyid({column})"
    if catalog and kind in ("oid", "regproc"):
        return name_of(f"'{catalog}'::regclass", f"nullif({column}::oid, 0)")
    if catalog and kind in ("oid[]", "oidvector"):
        name = f"pg_describe_object('{catalog}'::regclass, o, 0)"
        return f"(select string_agg({name}, ', ') from unnest({column}) o)"
    raise PgrigError(f"cannot compare {part.catalog}.{name}, of type {kind}: update pgrig for this Postgres")
