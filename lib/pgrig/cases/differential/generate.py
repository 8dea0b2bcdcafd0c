"""Drawing a run from a declaration and a seed."""

from collections.abc import Iterator
from itertools import count
from random import Random

from pgrig.cases.differential.declaration import Declaration, Kind, Null, Value, WrittenTable, fill
from pgrig.cases.differential.steps import (
    Action,
    Call,
    Cells,
    Compare,
    Transaction,
    Write,
    quoted,
    well_formed,
)

# Rows are added more often than removed, so that tables fill and joins between them find rows.
_WEIGHTS: dict[Kind, int] = {
    "insert": 4,
    "upsert": 5,
    "merge": 4,
    "copy": 3,
    "update": 8,
    "delete": 4,
    "truncate": 1,
}
_CALL_WEIGHT = 2
_TRANSACTION_CHANCE = 0.12
_SAVEPOINT_CHANCE = 0.4


def generate(declaration: Declaration, seed: int) -> list[Action]:
    """Every invariant is compared first, and again after each statement."""
    comparisons = [Compare(invariant) for invariant in declaration.invariants]
    steps: list[Action] = [*comparisons]
    for statement in _Generator(declaration, seed).statements():
        # A query right after BEGIN would take the transaction's snapshot away from its first write.
        steps += [statement] if statement == Transaction("begin") else [statement, *comparisons]
    return well_formed(steps)


class _Generator:
    def __init__(self, declaration: Declaration, seed: int) -> None:
        self.declaration = declaration
        self.random = Random(seed)
        self.pending: list[tuple[WrittenTable, Kind] | str] = []
        self.savepoints = (f"s{n}" for n in count(1))

    def statements(self) -> Iterator[Action]:
        left = self.declaration.writes
        while left:
            if self.random.random() < _TRANSACTION_CHANCE:
                size = min(left, self.random.randint(1, 5))
                yield Transaction("begin")
                yield from self._block(size)
                yield Transaction(self.random.choice(["commit", "commit", "commit", "rollback"]))
            else:
                size = 1
                yield self._write()
            left -= size

    def _block(self, writes: int) -> Iterator[Action]:
        while writes:
            if self.random.random() < _SAVEPOINT_CHANCE:
                size, name = self.random.randint(1, writes), next(self.savepoints)
                yield Transaction("savepoint", name)
                yield from self._block(size)
                yield Transaction(self.random.choice(["rollback to", "release"]), name)
            else:
                size = 1
                yield self._write()
            writes -= size

    def _write(self) -> Action:
        """Taken from a shuffled list of all kinds of write, so that no seed leaves one out for long."""
        if not self.pending:
            self.pending += self.declaration.calls * _CALL_WEIGHT
            for table in self.declaration.tables:
                self.pending += [(table, k) for k, n in _WEIGHTS.items() if table.allows(k) for _ in range(n)]
            self.random.shuffle(self.pending)
        choice = self.pending.pop()
        return (
            Call(choice, fill(choice, self._argument))
            if isinstance(choice, str)
            else self._table_write(*choice)
        )

    def _table_write(self, table: WrittenTable, kind: Kind) -> Write:
        columns = list(table.columns)
        key = table.key or columns
        if kind == "truncate":
            return Write(table, kind, ())
        if kind in ("update", "delete"):
            # Few conditions, as each may match many rows: more would empty the table or break its key.
            rows = [self._row(table, self._some(key)) for _ in range(self.random.choice([1, 1, 1, 2]))]
        else:
            drawn = (self._row(table, columns) for _ in range(self.random.randint(1, 3)))
            rows = list({tuple(row[column] for column in key): row for row in drawn}.values())
        changes = kind == "update" or self.random.random() < 0.5
        return Write(table, kind, tuple(rows), self._row(table, self._some(columns)) if changes else None)

    def _some(self, columns: list[str]) -> list[str]:
        chosen = self.random.sample(columns, self.random.randint(1, len(columns)))
        return [column for column in columns if column in chosen]

    def _row(self, table: WrittenTable, columns: list[str]) -> Cells:
        return {column: _text(self._value(table.columns[column])) for column in columns}

    def _value(self, pool: str | list[Value]) -> Value:
        return self.random.choice(self.declaration.values[pool] if isinstance(pool, str) else pool)

    def _argument(self, name: str) -> str:
        """Numbers and booleans go without quotes, which lets Postgres choose among overloads."""
        value = self._value(name)
        if isinstance(value, str | Null):
            return quoted(_text(value))
        return f"({value})" if value < 0 else str(value).lower()


def _text(value: Value) -> str | None:
    if isinstance(value, Null):
        return None
    return value if isinstance(value, str) else str(value).lower()
