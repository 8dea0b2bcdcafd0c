"""The rows that the install script puts in tables. Each statement names one installed row, never a user's."""

import re
from collections import Counter
from functools import cache
from typing import NamedTuple

from pgrig.snapshot.difference import Difference
from pgrig.snapshot.rows import StoredRows
from pgrig.sql.parsing import Script, normal_form
from pgrig.writing.change import ScriptPart
from pgrig.writing.plan_state import RoundPlan, finding
from pgrig.writing.provenance import Origin
from pgrig.writing.spelling import quoted_name, quoted_text, split_last, unquoted_name

_Row = dict[str, str | None]

_INSTALL_TIME = "(time of install)"
_ESCAPES = {"b": "\b", "f": "\f", "n": "\n", "r": "\r", "t": "\t", "v": "\v"}
_COLUMNS = """
select a.attname, a.attgenerated <> '', a.attidentity = 'a', a.atthasdef,
  t.typcategory in ('N', 'S', 'B', 'D', 'E') or t.oid = 'uuid'::regtype, t.typcategory = 'N',
  pg_describe_object('pg_class'::regclass,
    pg_get_serial_sequence(a.attrelid::regclass::text, a.attname)::regclass, 0)
from pg_attribute a join pg_type t on t.oid = a.atttypid
where a.attrelid = %s::regclass and a.attnum > 0 and not a.attisdropped order by a.attnum"""
_KEY = """
select (select array_agg(attname::text) from pg_attribute where attrelid = indrelid and attnum = any(indkey))
from pg_index where indrelid = %s::regclass and indisunique and indpred is null and indexprs is null
order by indisprimary desc, indexrelid"""
# The tables with a foreign key to it, by their action on delete: a and r refuse, and c, n and d follow.
_REFERRING = """
select string_agg(conrelid::regclass::text, ', ') from pg_constraint
where confrelid = %s::regclass and confdeltype::text = any(%s)"""


class _TableColumn(NamedTuple):
    name: str
    is_generated: bool
    is_always_identity: bool
    has_default: bool
    has_equality: bool
    is_number: bool
    sequence: str | None


def change_rows(plan: RoundPlan, difference: Difference) -> None:
    cause = finding(difference)
    if difference.address.type == "materialized view":
        sql = f"REFRESH MATERIALIZED VIEW {difference.address.identity}"
        plan.write(sql, cause, ScriptPart.DESCRIBE)
    elif not plan.guarded and cause not in plan.refused and (inserts := _new_inserts(plan, difference)):
        for origin in inserts:
            plan.copy(origin, cause, phase=ScriptPart.FILL, has_alternative=True)
    else:
        _RowWriter(plan, difference).write()


def _new_inserts(plan: RoundPlan, difference: Difference) -> list[Origin]:
    """The author's plain INSERTs into the table that the older scripts lack. A trial will judge them."""
    table, found = unquoted_name(split_last(difference.address.identity)[1]), []
    for origin in plan.wanted.origins.all:
        if origin.statement and not origin.is_dynamic and origin.words[0] == "insert":
            _, tree = plan.wanted.origins.script.parse(origin.statement)
            if tree["relation"]["relname"] == table and "update" not in origin.words:
                found.append(origin)
    if found and difference.right.total:
        found = [
            it for it in found if not any(normal_form(it.text) in _inserts(old) for old in plan.old_scripts)
        ]
    return found


@cache
def _inserts(script: str) -> set[tuple[str, ...]]:
    return {normal_form(it.text) for it in Script(script).statements if it.tokens[0].word == "insert"}


class _RowWriter:
    def __init__(self, plan: RoundPlan, difference: Difference) -> None:
        self._plan, self._cause, self._table = plan, finding(difference), difference.address.identity
        wanted, name = plan.wanted, difference.object
        described = (_TableColumn(*it) for it in wanted.connection.execute(_COLUMNS, [self._table]))
        self._columns = {it.name: it for it in described if not it.is_generated}
        self._new, self._old = (_read(it.snapshot.data.tables.get(name)) for it in (wanted, plan.present))
        again = _read(wanted.repeat.data.tables.get(name)) if wanted.repeat else self._new
        self._random = {
            it
            for it in self._columns
            if Counter(row[it] for row in self._new) != Counter(row[it] for row in again)
        }
        self._steady = [it for it in self._columns if it not in self._random]
        key = wanted.ask(_KEY, self._table) or []
        self._key: list[str] = key if set(key) <= set(self._steady) else []

    def write(self) -> None:
        missing, extra = self._surplus(self._new, self._old), self._surplus(self._old, self._new)
        by_key = {self._cells(row, self._key): row for row in extra} if self._key else {}
        pairs = [(row, by_key.pop(self._cells(row, self._key), None)) for row in missing]
        if not self._may_renumber(missing, [old for _, old in pairs if old]):
            return
        unpaired = by_key.values() if self._key else extra
        for row in unpaired:
            self._delete(row)
        for row, old in pairs:
            if old:
                changed = [it for it in self._steady if row[it] != old[it]]
                values = ", ".join(f"{quoted_name(it)} = {self._value(it, row[it])}" for it in changed)
                # A value that a user has changed stays theirs.
                self._write(
                    f"UPDATE {self._table} SET {values} WHERE {self._matches(old, self._key + changed)}"
                )
        self._insert([row for row, old in pairs if not old])

    def _may_renumber(self, missing: list[_Row], updated: list[_Row]) -> bool:
        """If an installed row has moved to another key, users' rows with the old key would change meaning."""
        content = [it for it in self._steady if it not in self._key]
        if not {self._cells(it, content) for it in missing} & {self._cells(it, content) for it in updated}:
            return True
        if not (referring := self._plan.wanted.ask(_REFERRING, self._table, list("arcnd"))):
            return True
        problem = f"installed rows have changed keys, to which users' rows in {referring} may refer"
        return self._plan.may_lose(self._cause, problem, "keep the old keys in the install script")

    def _delete(self, row: _Row) -> None:
        matches = self._matches(row, self._steady)
        if not self._key:  # users may have an equal row of their own
            matches = f"ctid = (SELECT ctid FROM ONLY {self._table} WHERE {matches} LIMIT 1)"
        sql = f"DELETE FROM ONLY {self._table} WHERE {matches};"
        problem = None
        if followers := self._plan.wanted.ask(_REFERRING, self._table, list("cnd")):
            problem = f"deleting an installed row would delete or change users' rows in {followers}"
        elif self._plan.guarded:
            problem = "only some users have this row from a script; for the others it could be their own"
        if not problem or self._plan.may_lose(self._cause, problem, f"delete it: {sql}"):
            self._write(sql, backwards=True)

    def _insert(self, rows: list[_Row]) -> None:
        numbered = {name for name in self._columns if self._takes_next_numbers(name, rows)}
        for row in rows:
            names = [
                name
                for name, column in self._columns.items()
                if name not in numbered
                and not (column.has_default and (name in self._random or row[name] == _INSTALL_TIME))
            ]
            sql = f"INSERT INTO {self._table}"
            if names:
                sql += f" ({', '.join(map(quoted_name, names))})"
            if any(self._columns[it].is_always_identity for it in names):
                sql += " OVERRIDING SYSTEM VALUE"
            values = ", ".join(self._value(it, row[it]) for it in names)
            if self._plan.guarded:
                known = (
                    self._key if self._key and not numbered else [it for it in self._steady if it in names]
                )
                same = f"SELECT FROM {self._table} WHERE {self._matches(row, known)}"
                sql += f" SELECT {values} WHERE NOT EXISTS ({same})"
            else:
                sql += f" VALUES ({values})" if names else " DEFAULT VALUES"
            may_clash = self._key and not numbered and not self._plan.guarded
            self._write(sql, warning="Fails if a user's row has the same key." if may_clash else "")

    def _takes_next_numbers(self, column: str, rows: list[_Row]) -> bool:
        """Then the sequence must choose, since users' own rows may have taken these numbers."""
        sequence = self._columns[column].sequence
        if (start := self._plan.present.snapshot.data.next_values.get(sequence or "")) is None:
            return False
        step = int(self._plan.wanted.value(sequence or "", "increment") or 1)
        return [row[column] for row in rows] == [str(start + step * it) for it in range(len(rows))]

    def _write(self, sql: str, *, warning: str = "", backwards: bool = False) -> None:
        position = self._plan.wanted.position(self._cause[0])
        self._plan.write(
            sql, self._cause, ScriptPart.FILL, warning=warning, place=(-position if backwards else position,)
        )

    def _surplus(self, rows: list[_Row], others: list[_Row]) -> list[_Row]:
        left, found = Counter(self._cells(row, self._steady) for row in others), []
        for row in rows:
            left[cells := self._cells(row, self._steady)] -= 1
            if left[cells] < 0:
                found.append(row)
        return found

    def _cells(self, row: _Row, names: list[str]) -> tuple[str | None, ...]:
        return tuple(row[name] for name in names)

    def _value(self, column: str, cell: str | None) -> str:
        if cell and self._columns[column].is_number and re.fullmatch(r"-?\d+", cell):
            return cell
        return "now()" if cell == _INSTALL_TIME else quoted_text(cell)

    def _matches(self, row: _Row, names: list[str]) -> str:
        terms = []
        for name in (it for it in names if row[it] != _INSTALL_TIME):
            if row[name] is None:
                terms.append(f"{quoted_name(name)} IS NULL")
            else:
                cast = "" if self._columns[name].has_equality else "::text"
                terms.append(f"{quoted_name(name)}{cast} = {self._value(name, row[name])}")
        return " AND ".join(terms) or "false"


def _read(stored: StoredRows | None) -> list[_Row]:
    lines = (line[:-1].decode().split("\t") for line in stored.lines(stored.columns)) if stored else ()
    return [dict(zip(stored.columns, map(_cell, cells), strict=False)) for cells in lines if stored]


def _cell(copied: str) -> str | None:
    return None if copied == "\\N" else re.sub(r"\\(.)", lambda it: _ESCAPES.get(it[1], it[1]), copied)
