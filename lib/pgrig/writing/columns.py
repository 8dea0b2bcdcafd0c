"""Adding a column, and changing its type, default or identity."""

import json
import re

from pgrig.snapshot.difference import Values
from pgrig.writing.change import MAY_FAIL, REWRITES
from pgrig.writing.dropping import clear_away, drop_statement, rebuild
from pgrig.writing.guards import ignoring
from pgrig.writing.plan_state import RoundPlan, finding
from pgrig.writing.sides import Side
from pgrig.writing.spelling import altering, kind_of, quoted_text, referred, split_last, unquoted_name

_IDENTITY = {"a": "ALWAYS", "d": "BY DEFAULT"}
_INTEGER_DIGITS = {"smallint": 5, "integer": 10, "bigint": 19}
# For each type, the types that hold every value of it exactly.
_WIDER = {
    "smallint": ("integer", "bigint", "real", "double precision"),
    "integer": ("bigint", "double precision"),
    "real": ("double precision",),
    "date": ("timestamp without time zone", "timestamp with time zone"),
    "character": ("character varying",),
    "bit": ("bit varying",),
    "cidr": ("inet",),
    "jsonb": ("json",),
}
_FOLLOW_A_NEW_TYPE = ("pg_constraint", "pg_statistic_ext")
_HAS_VOLATILE_DEFAULT = """
select exists (
  select from pg_attrdef d join pg_attribute a on (a.attrelid, a.attnum) = (d.adrelid, d.adnum),
    regexp_matches(d.adbin::text, ':funcid (\\d+)', 'g') m join pg_proc p on p.oid = m[1]::oid
  where d.adrelid = %s::regclass and a.attname = %s and p.provolatile = 'v')"""


def add_columns(plan: RoundPlan, names: list[str]) -> None:
    """Add the columns in order. One that the author must add by hand holds back those after it."""
    for table in {plan.wanted.snapshot.catalog.parents[name]: None for name in names}:
        waiting_for = None
        for name in (it for it in plan.wanted.columns(table) if it in names):
            if waiting_for:
                plan.reasons[name, "existence"] = (
                    f"it comes after {waiting_for}; run again once that is added"
                )
                continue
            _add_column(plan, name)
            waiting_for = name if name in plan.undecided else None


def _add_column(plan: RoundPlan, name: str) -> None:
    wanted, cause = plan.wanted, (name, "existence")
    address = wanted.address(name)
    assert address.parent
    (relation, column), kind = split_last(address.identity), kind_of(address)
    text = wanted.origins.element(address.parent.name, unquoted_name(column)) or _definition(
        plan, name, column
    )
    word = "ATTRIBUTE" if kind == "TYPE" else "COLUMN"
    computed = wanted.value(name, "identity") or wanted.value(name, "generated") == "s"
    if kind == "TABLE" and _needs_a_value(wanted, name):
        plan.undecided.add(name)
        plan.leave(
            cause,
            "it is NOT NULL with no default, so users' rows need a value",
            f"fill it: ALTER TABLE {relation} ADD COLUMN {column} {wanted.value(name, 'type')};"
            f" UPDATE {relation} SET {column} = ...;",
            "or give it a default in the install script",
        )
        return
    warnings = []
    if kind == "TABLE" and (computed or wanted.ask(_HAS_VOLATILE_DEFAULT, relation, unquoted_name(column))):
        warnings.append(REWRITES)
    if any(wanted.address(it).catalog == "pg_constraint" for it in wanted.dependencies.parts(name)):
        warnings.append(MAY_FAIL)
    sql = f"ALTER {kind} {relation} ADD {word} {plan.if_not_exists * (kind != 'TYPE')}{text}"
    place = wanted.position(name), 1, wanted.columns(address.parent.name).index(name)
    plan.write(plan.adding(sql) if kind == "TYPE" else sql, cause, warning=" ".join(warnings), place=place)


def change_type(plan: RoundPlan, difference: Values) -> None:
    """Give a column a new type, a new collation, or both."""
    name, address, cause = difference.object, difference.address, finding(difference)
    old, new = (side.value(name, "type") or "" for side in (plan.present, plan.wanted))
    sql = f"{altering(address)} TYPE {new}{_collation(plan.wanted, name)}"
    if kind_of(address) != "TABLE":
        plan.write(
            sql, cause, warning="Fails if a column has this type." if kind_of(address) == "TYPE" else ""
        )
        return
    base_old, base_new = _base_type(plan.present, old), _base_type(plan.wanted, new)
    if not keeps_every_value(base_old, base_new):
        sql += f" USING {split_last(address.identity)[1]}::{new}"
        if not plan.may_lose(cause, f"{old} to {new} can round, cut or refuse values", f"convert it: {sql};"):
            plan.undecided.add(name)
            return
        if plan.present.value(name, "default") and not plan.present.value(name, "generated"):
            sql = f"{altering(address)} DROP DEFAULT;\n{sql}"  # it may not cast; the next round sets it
    users = [
        it
        for it in plan.present.dependencies.direct_users(name)
        if plan.present.address(it).catalog not in _FOLLOW_A_NEW_TYPE
    ]
    if clear_away(plan, users, cause, name):
        warning = "May rewrite the table, and fails if a user's view reads the column."
        plan.write(sql, cause, warning=warning, place=(plan.wanted.position(name), 0.5))


def change_default(plan: RoundPlan, difference: Values) -> None:
    name, (default,) = difference.object, difference.left
    generated = [side.value(name, "generated") for side in (plan.wanted, plan.present)]
    if all(generated):
        _add_again(plan, difference)
    elif not generated[0]:
        action = f"SET DEFAULT {default}" if default else "DROP DEFAULT"
        place = plan.wanted.position(name), 4 if default else 1.5
        is_numbered = default and default.sql.startswith("nextval(") and not difference.right[0]
        warning = "The sequence does not know the numbers that rows have already." if is_numbered else ""
        if default or not generated[1]:
            plan.write(
                f"{altering(difference.address)} {action}", finding(difference), warning=warning, place=place
            )


def change_generated(plan: RoundPlan, difference: Values) -> None:
    if difference.left == ("",) and difference.right == ("s",):
        plan.write(
            f"{altering(difference.address)} DROP EXPRESSION {plan.if_exists}".strip(), finding(difference)
        )
    elif difference.right != ("",) or plan.may_lose(
        finding(difference),
        "only a new column can be generated, and users' values would go",
        f"replace it: {drop_statement(plan, difference.address)}",
    ):
        _add_again(plan, difference)


def change_identity(plan: RoundPlan, difference: Values) -> None:
    (new,), (old,), start = difference.left, difference.right, altering(difference.address)
    cause, place = finding(difference), (plan.wanted.position(difference.object), 4)
    if not new:
        plan.write(f"{start} DROP IDENTITY {plan.if_exists}".strip(), cause)
    elif old:
        plan.write(f"{start} SET GENERATED {_IDENTITY[new]}", cause)
    else:
        table, column = split_last(difference.address.identity)
        own = quoted_text(unquoted_name(column))
        sequence = f"pg_get_serial_sequence({quoted_text(table)}::regclass::text, {own})"
        sql = (
            f"{start} ADD GENERATED {_IDENTITY[new]} AS IDENTITY;\n"
            f"PERFORM setval({sequence}, max({column})) FROM {table} HAVING max({column}) > 0;"
        )
        sql = (
            ignoring("object_not_in_prerequisite_state", sql)
            if plan.guarded
            else sql.replace("\nPERFORM", "\nSELECT")
        )
        plan.write(sql, cause, warning="Numbering goes on after the rows that are there.", place=place)


def keeps_every_value(old: str, new: str) -> bool:
    """Whether a cast between two types, as format_type prints them, loses nothing.

    Whatever is not known to be exact counts as a loss.
    """
    if old == new or new in ("text", "character varying"):
        return True
    if old.endswith("[]") or new.endswith("[]"):
        return old.endswith("[]") and new.endswith("[]") and keeps_every_value(old[:-2], new[:-2])
    (before, had), (after, has) = _modifiers(old), _modifiers(new)
    if after == "numeric" and before in _INTEGER_DIGITS:
        before, had = after, [_INTEGER_DIGITS[before], 0]
    if before != after and after not in _WIDER.get(before, ()):
        return False
    if not (has and had):
        return not has
    if after == "numeric":
        return has[1] >= had[1] and has[0] - has[1] >= had[0] - had[1]
    return after != "bit" and has[0] >= had[0]


def _add_again(plan: RoundPlan, difference: Values) -> None:
    """Drop a generated column and add it again.

    It holds nothing of its own, but can only come back as the last one.
    """
    name, table = difference.object, difference.address.parent
    assert table
    if name in plan.gone:
        return
    if [it for it in plan.wanted.columns(table.name) if plan.present.has(it)][-1] != name:
        choice = f"on Postgres 17 or later: {altering(difference.address)} SET EXPRESSION AS (...);"
        plan.leave(finding(difference), "adding the column again would change the column order", choice)
        return
    rebuild(plan, name, finding(difference))
    if name in plan.gone:
        _add_column(plan, name)


def _modifiers(spelled: str) -> tuple[str, list[int]]:
    found = re.search(r"\((\d+(?:,-?\d+)?)\)", spelled)
    return (spelled.replace(found[0], ""), list(map(int, found[1].split(",")))) if found else (spelled, [])


def _base_type(side: Side, spelled: str) -> str:
    while base := side.value(f"type {spelled}", "base type"):
        spelled = base
    return spelled


def _needs_a_value(side: Side, name: str) -> bool:
    domain = f"type {side.value(name, 'type')}"
    is_required = "true" in (side.value(name, "not null"), side.value(domain, "not null"))
    return is_required and not any(
        side.value(it, key) for it in (name, domain) for key in ("default", "identity")
    )


def _collation(side: Side, name: str) -> str:
    collation = side.value(name, "collation")
    return (
        f" COLLATE {referred(collation, 'collation')}"
        if collation not in (None, 'collation "default"')
        else ""
    )


def _definition(plan: RoundPlan, name: str, column: str) -> str:
    wanted = plan.wanted
    text = f"{column} {wanted.value(name, 'type')}{_collation(wanted, name)}"
    if default := wanted.value(name, "default"):
        expression, generated = json.loads(default)[0], wanted.value(name, "generated")
        stored = "STORED" if generated == "s" else "VIRTUAL"
        text += f" GENERATED ALWAYS AS ({expression}) {stored}" if generated else f" DEFAULT {expression}"
    if identity := wanted.value(name, "identity"):
        text += f" GENERATED {_IDENTITY[identity]} AS IDENTITY"
    return f"{text} NOT NULL" if wanted.value(name, "not null") == "true" else text
