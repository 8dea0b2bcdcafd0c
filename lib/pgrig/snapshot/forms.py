"""Each form of attribute: how its text is read, compared and shown. Used only where two texts differ."""

import json
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from pgrig.snapshot.grants import Privileges

SameSql = Callable[[str, str], bool]

_SECRET = re.compile(r"pass|secret|token|key|credential", re.IGNORECASE)
_BOOLEANS = {"on": "true", "yes": "true", "true": "true", "off": "false", "no": "false", "false": "false"}
_SAME_AS_UNSET = {
    ("security_barrier", "false"),
    ("security_invoker", "false"),
    ("autovacuum_enabled", "true"),
}


@dataclass(frozen=True)
class Secret:
    """A value that is compared but never printed."""

    value: str = field(repr=False)

    def __str__(self) -> str:
        return "(hidden)"


class Default(NamedTuple):
    """A column's default or generation expression."""

    sql: str
    cast: str | None  # the built-in type that Postgres casts it to, which `sql` does not show
    overrides: bool  # the column's type has a default of its own

    def __str__(self) -> str:
        return self.sql


@dataclass(frozen=True)
class Form:
    """How an attribute is read and compared.

    `read` turns the text into a value. `same` is given values, with None for a side that has none.
    """

    read: Callable[[str], Any] = str
    show: Callable[[Any], str] = str
    same: Callable[[Any, Any, SameSql], bool] = lambda left, right, _: bool(left == right)


def _sql(statement: str) -> Form:
    """Text that Postgres printed. It becomes a whole statement in the place of the braces."""
    return Form(same=lambda a, b, same_sql: bool(a and b) and same_sql(*map(statement.format, (a, b))))


def _same_code(left: str | None, right: str | None, same_sql: SameSql) -> bool:
    from pgrig.sql.parsing import normal_form  # pglast is slow to import, and most bodies are equal as text

    if left is None or right is None:
        return False
    # Postgres prints a body in the SQL standard's form from its tree, as it does a view.
    printed = _sql("create function f() {}")
    return normal_form(left) == normal_form(right) or printed.same(left, right, same_sql)


def _same_default(left: Default | None, right: Default | None, same_sql: SameSql) -> bool:
    """DEFAULT NULL is the same as no default, unless it overrides the default of the column's type."""
    present = [it for it in (left, right) if it]
    if len(present) == 1 and present[0].overrides:
        return False
    cast = f"::{present[0].cast}" if present[0].cast else ""
    return same_sql(*(f"select ({it.sql if it else 'null'}){cast}" for it in (left, right)))


def _same_order(left: tuple[str, ...] | None, right: tuple[str, ...] | None, _: SameSql) -> bool:
    """An item that one side lacks is reported by itself, so only the order of the others counts."""
    ours, theirs = left or (), right or ()
    return [item for item in ours if item in theirs] == [item for item in theirs if item in ours]


def _options(text: str) -> tuple[tuple[str, str | Secret], ...]:
    pairs = sorted(option.partition("=") for option in json.loads(text))
    return tuple((key, Secret(value) if _SECRET.search(key) else value) for key, _, value in pairs)


def _show_options(options: tuple[tuple[str, object], ...]) -> str:
    return ", ".join(f"{key}={value}" for key, value in options)


def _settings(options: tuple[tuple[str, object], ...] | None) -> object:
    """Booleans get one spelling, except in a custom setting (its name has a dot), which may be text."""
    return {
        (key.lower(), value if "." in key else _BOOLEANS.get(str(value).lower(), value))
        for key, value in options or ()
    } - _SAME_AS_UNSET


FORMS = {
    "text": Form(),
    "secret": Form(Secret),
    "code": Form(same=_same_code),
    "statement": _sql("{}"),
    "expression": _sql("select {}"),
    "constraint": _sql("alter table t add {}"),
    "arguments": _sql("create function f({})"),
    "partition key": _sql("create table t () partition by {}"),
    "bound": _sql("create table t partition of p {}"),
    "dictionary": _sql("create text search dictionary d ({})"),
    "default": Form(lambda text: Default(*json.loads(text)), same=_same_default),
    "privileges": Form(
        Privileges.read, same=lambda left, right, _: bool(left and right and left.same(right))
    ),
    "set": Form(lambda text: tuple(sorted(set(json.loads(text)))), ", ".join),
    "order": Form(lambda text: tuple(json.loads(text)), ", ".join, _same_order),
    "options": Form(_options, _show_options, lambda left, right, _: (left or ()) == (right or ())),
    "settings": Form(_options, _show_options, lambda left, right, _: _settings(left) == _settings(right)),
}
