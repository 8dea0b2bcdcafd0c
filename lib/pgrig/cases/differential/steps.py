"""The steps of a run, and the SQL of each."""

import re
import shlex
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from textwrap import indent

from pgrig.cases.differential.declaration import Invariant, Kind, WrittenTable
from pgrig.postgres.database import literal

BROKEN = "RIG01"  # the SQLSTATE of an invariant that ran and did not hold
MAX_SHOWN_ROWS = 10

Cells = dict[str, str | None]

_UNPRINTABLE = re.compile(r"[\x01-\x1f\x7f-\x9f\u2028\u2029]")
_CHECK = """\
do {tag} #variable_conflict use_column
declare difference text;
begin
  with pgrig_have as (
{have}
  ), pgrig_want as (
{want}
  )
  select string_agg(line, E'\\n') into difference from (
    select 'extra:   ' || row(r.*) from (table pgrig_have except all table pgrig_want) r union all
    select 'missing: ' || row(r.*) from (table pgrig_want except all table pgrig_have) r
    order by 1 limit {limit}) lines (line);
  if difference is not null then
    raise sqlstate '{state}' using message = {message}, detail = difference;
  end if;
end {tag};"""


@dataclass(frozen=True)
class Write:
    """A statement on one table. `rows` are those that it adds, or patterns for those that it changes."""

    table: WrittenTable
    kind: Kind
    rows: tuple[Cells, ...]
    change: Cells | None = None  # what a row that it finds is set to

    @property
    def source(self) -> str:
        return self.table.name

    @cached_property
    def sql(self) -> str:
        name, columns = self.table.name, ", ".join(self.table.columns)
        values = [", ".join(map(quoted, row.values())) for row in self.rows]
        insert = f"insert into {name} ({columns}) values {', '.join(f'({row})' for row in values)}"
        update = ", ".join(f"{column} = {quoted(value)}" for column, value in (self.change or {}).items())
        match self.kind:
            case "insert":
                return f"{insert};"
            case "upsert" if self.change and self.table.key:
                return f"{insert} on conflict ({', '.join(self.table.key)}) do update set {update};"
            case "upsert":
                return f"{insert} on conflict do nothing;"
            case "update":
                return f"update {name} set {update} where {_matching(self.rows)};"
            case "delete":
                return f"delete from {name} where {_matching(self.rows)};"
            case "truncate":
                return f"truncate {name} cascade;"
            case "copy":
                # Data after `from stdin` would not survive the indentation of a report, nor a refused COPY.
                lines = [",".join(map(_copy_field, row.values())) for row in self.rows]
                program = shlex.join(["printf", r"%s\n", *lines]).replace("'", "''")
                return f"\\copy {name} ({columns}) from program '{program}' (delimiter ',')"
            case "merge":
                # The empty first branch gives the literals the types of the columns.
                source = " union all select ".join([f"{columns} from {name} where false", *values])
                same = " and ".join(f"t.{key} = s.{key}" for key in self.table.key or self.table.columns)
                new = ", ".join(f"s.{column}" for column in self.table.columns)
                return (
                    f"merge into {name} t\n  using (select {source}) s\n  on {same}\n"
                    f"  when matched then {f'update set {update}' if self.change else 'delete'}\n"
                    f"  when not matched then insert ({columns}) values ({new});"
                )

    def simpler(self) -> Iterator["Write"]:
        if self.kind in ("merge", "upsert", "copy") and self.table.allows("insert"):
            yield replace(self, kind="insert")
        if len(self.rows) > 1:
            yield from (replace(self, rows=self.rows[:n] + self.rows[n + 1 :]) for n in range(len(self.rows)))


@dataclass(frozen=True)
class Call:
    source: str
    filled: str

    @cached_property
    def sql(self) -> str:
        return terminated(self.filled)


@dataclass(frozen=True)
class Transaction:
    """BEGIN, COMMIT, ROLLBACK, or one of the three savepoint commands."""

    source: str
    savepoint: str = ""

    @cached_property
    def sql(self) -> str:
        return f"{self.source} {self.savepoint}".rstrip() + ";"


@dataclass(frozen=True)
class Compare:
    invariant: Invariant

    @property
    def source(self) -> str:
        return self.invariant.name

    @cached_property
    def sql(self) -> str:
        tag = "$check$"
        while tag in self.invariant.have + self.invariant.want + self.source:
            tag = f"{tag[:-1]}_$"
        have, want = (_indented(query) for query in (self.invariant.have, self.invariant.want))
        message = quoted(f"invariant broken: {self.source}")
        return _CHECK.format(
            tag=tag, have=have, want=want, limit=MAX_SHOWN_ROWS, state=BROKEN, message=message
        )


Action = Write | Call | Transaction | Compare


def well_formed(steps: Iterable[Action]) -> list[Action]:
    """The steps without those that make no sense where they stand, such as a COMMIT that lost its BEGIN."""
    kept: list[Action] = []
    inside = False
    savepoints: list[str] = []
    for step in steps:
        match step:
            case Transaction("begin") if not inside:
                inside = True
            case Transaction("commit" | "rollback") if inside:
                inside, savepoints = False, []
            case Transaction("savepoint", name) if inside:
                savepoints.append(name)
            case Transaction("rollback to" | "release" as verb, name) if name in savepoints:
                del savepoints[savepoints.index(name) :]
                if verb == "rollback to":
                    savepoints.append(name)
            case Transaction():
                continue
            case Compare(invariant) if inside and invariant.deferred:
                continue
        kept.append(step)
    return kept


def terminated(sql: str) -> str:
    """The statement with a closing semicolon that no comment hides."""
    return f"{sql}\n;" if "--" in sql.rpartition("\n")[2] else f"{sql.removesuffix(';')};"


def quoted(text: str | None) -> str:
    """A literal on one printable line."""
    if text is None:
        return "null"
    escaped = _UNPRINTABLE.sub(lambda found: f"\\u{ord(found[0]):04x}", literal(text))
    return escaped if "\\" in escaped else escaped.removeprefix("E")


def _copy_field(text: str | None) -> str:
    if text is None:
        return r"\N"
    escaped = re.sub(r"[\\,]", r"\\\g<0>", text)
    return _UNPRINTABLE.sub(lambda found: "".join(f"\\{byte:03o}" for byte in found[0].encode()), escaped)


def _matching(patterns: Iterable[Cells]) -> str:
    def test(column: str, value: str | None) -> str:
        return f"{column} is null" if value is None else f"{column} = {quoted(value)}"

    return " or ".join(" and ".join(test(*pair) for pair in pattern.items()) for pattern in patterns)


def _indented(query: str) -> str:
    """The query, indented. Only its first line is, if indenting the others could change a string."""
    spans_lines = "$" in query or "\\" in query or any(line.count("'") % 2 for line in query.split("\n"))
    return f"    {query}" if spans_lines else indent(query, "    ")
