"""One round of planning. What it cannot foresee, such as a grant on a rebuilt view, the next one sees."""

import re

from pgrig.postgres.cluster import SUPERUSER
from pgrig.snapshot.difference import Difference, Existence, Position, Rows, Values
from pgrig.snapshot.layout import Attribute
from pgrig.writing.alterations import Writer, advance, rebuilt, replaced, view_or_rule
from pgrig.writing.attributes import way_for
from pgrig.writing.change import ScriptPart
from pgrig.writing.columns import add_columns, change_type
from pgrig.writing.creating import create_all
from pgrig.writing.dropping import drop_statement, holds_rows, remove
from pgrig.writing.granting import change_standalone_privileges
from pgrig.writing.installed_rows import change_rows
from pgrig.writing.plan_state import RoundPlan, finding
from pgrig.writing.sides import Side
from pgrig.writing.spelling import is_column, kind_of, split_last, split_on

_MEMBERSHIP = re.compile(r"membership of role (.+) in role (.+)")
_VIEW_COLUMNS = ("view column", "materialized view column")
_SET_BY_THE_TYPE = ("collation", "storage", "compression")
_FROM_THE_QUERY = ("existence", "type", "collation", "column order")


def fill(plan: RoundPlan) -> None:
    """Give the plan its changes, in order, and its decisions."""
    existence = [it for it in plan.differences if isinstance(it, Existence) and _stands_alone(plan, it)]
    existence = [it for it in existence if not _is_granted(plan, it)]
    added, removed = [it.object for it in existence if it.left], [it.object for it in existence if it.right]
    removed = [
        name for name in removed if not _is_renamed(plan, name, added) and _may_drop(plan, name, added)
    ]
    added = [name for name in added if name not in plan.undecided]
    new_columns = [name for name in added if is_column(plan.wanted.address(name))]
    plan.to_create |= {name: (name, "existence") for name in added if name not in new_columns}
    remove(plan, removed)
    add_columns(plan, new_columns)
    _alter(plan)
    create_all(plan)
    # Rows wait until their tables have their final form, and sequences until the rows have used them.
    for kind in (Rows, Position):
        if all(it.sql in plan.tried for it in plan.changes):
            for difference in (it for it in plan.differences if isinstance(it, kind)):
                if isinstance(difference, Rows):
                    _change_rows(plan, difference)
                else:
                    _change_position(plan, difference)
    plan.changes.sort(key=lambda it: it.order)


def _stands_alone(plan: RoundPlan, difference: Difference) -> bool:
    """False for an object that comes and goes with another, such as an identity column's sequence."""
    side, other = (plan.wanted, plan.present) if difference.left else (plan.present, plan.wanted)
    address = difference.address
    if is_column(address):
        return bool(address.parent and other.has(address.parent.name) and address.type not in _VIEW_COLUMNS)
    return not side.is_internal(address.name)


def _is_granted(plan: RoundPlan, difference: Difference) -> bool:
    """Writes the objects that are made by GRANT, and says whether this is one."""
    if difference.address.catalog in ("pg_default_acl", "pg_parameter_acl"):
        change_standalone_privileges(plan, difference)
        return True
    if found := _MEMBERSHIP.fullmatch(difference.object):
        member, role = ("CURRENT_USER" if it == SUPERUSER else it for it in found.groups())
        sql = f"GRANT {role} TO {member}" if difference.left else f"REVOKE {role} FROM {member}"
        if plan.wanted.value(difference.object, "admin option") == "true":
            sql += " WITH ADMIN OPTION"
        plan.write(sql, finding(difference), ScriptPart.DESCRIBE)
    return bool(found)


def _is_renamed(plan: RoundPlan, name: str, added: list[str]) -> bool:
    """Renames a constraint that differs in nothing else, so that users' foreign keys can stay on it."""
    old = plan.present.address(name)
    if old.type != "table constraint" or plan.guarded:
        return False
    before, table = split_on(old)
    for new in (plan.wanted.address(it) for it in added if it not in plan.undecided):
        is_same = plan.wanted.value(new.name, "definition") == plan.present.value(name, "definition")
        if new.type == old.type and split_on(new)[1] == table and is_same:
            plan.undecided.add(new.name)
            sql = f"ALTER TABLE {table} RENAME CONSTRAINT {before} TO {split_on(new)[0]}"
            plan.write(sql, (name, "existence"), ScriptPart.CLEAR)
            return True
    return False


def _may_drop(plan: RoundPlan, name: str, added: list[str]) -> bool:
    old = plan.present.address(name)
    is_data = holds_rows(old) or old.type == "composite type column"
    if not (is_data or old.type == "sequence"):
        return True
    alike = [
        new
        for new in map(plan.wanted.address, added)
        if new.type == old.type and _shape(plan.wanted, new.name) == _shape(plan.present, name)
    ]
    if not (is_data or alike):
        return True
    choices = []
    for new in alike:
        (above, before), (target, after) = split_last(old.identity), split_last(new.identity)
        if is_column(old):
            word = "ATTRIBUTE" if kind_of(old) == "TYPE" else "COLUMN"
            sql = f"ALTER {kind_of(old)} {above} RENAME {word} {before} TO {after};"
        else:
            action = f"SET SCHEMA {target}" if before == after else f"RENAME TO {after}"
            sql = f"ALTER {kind_of(old)} {old.identity} {action};"
        choices.append(f"if it was renamed: {sql}")
    problem = "the new version lacks it, and users' data in it would be lost"
    if plan.may_lose((name, "existence"), problem, *choices, f"remove it: {drop_statement(plan, old)}"):
        return True
    plan.undecided |= {name, *(new.name for new in alike)}
    return False


def _shape(side: Side, name: str) -> object:
    """What a renamed column, table or sequence still has in common with its old self."""
    if is_column(address := side.address(name)):
        return address.parent and address.parent.name, side.value(name, "type")
    return [side.value(column, "type") for column in side.columns(name)]


def _alter(plan: RoundPlan) -> None:
    catalogs = {
        id(attribute): reader.part.catalog
        for reader in plan.wanted.snapshot.catalog.facts
        for attribute in reader.attributes.values()
    }
    ways: list[tuple[Values, Writer]] = []
    for difference in plan.differences:
        address = difference.address
        view = address.parent if address.type in _VIEW_COLUMNS else address
        if view and view.type.endswith("view") and difference.attribute in _FROM_THE_QUERY:
            if plan.wanted.has(view.name) and plan.present.has(view.name):
                ways.append((Values(view, "definition", (), (), Attribute()), view_or_rule))
        elif isinstance(difference, Values):
            way = way_for(catalogs[id(difference.definition)], difference.attribute)
            if callable(way):
                ways.append((difference, way))
            else:
                plan.reasons[finding(difference)] = way or "pgrig has no statement for it on this Postgres"
    # First whatever may drop an object, so that nothing else is written for that object.
    ranks: dict[Writer, int] = {rebuilt: 0, change_type: 1, replaced: 2, view_or_rule: 2}
    redefined, written = set(), []
    for difference, way in sorted(ways, key=lambda it: ranks.get(it[1], 3)):
        name = difference.object
        if name in plan.gone or name in plan.undecided or (name in redefined and ranks.get(way, 3) < 3):
            continue
        if difference.attribute in _SET_BY_THE_TYPE and any(
            it.attribute == "type" for it in plan.differences_of(name)
        ):
            continue
        if way in (rebuilt, replaced, view_or_rule):
            redefined.add(name)
        count = len(plan.changes)
        way(plan, difference)
        written.append((name, [it for it in plan.changes[count:] if it.order[0] != ScriptPart.CLEAR]))
    # An object may have been dropped for another's sake after its own statements were written.
    void = {
        id(it)
        for name, changes in written
        if name in plan.gone and name in plan.to_create
        for it in changes
        if it.cause[1] != "existence"
    }
    plan.changes[:] = [it for it in plan.changes if id(it) not in void]
    plan.copied.clear()


def _change_rows(plan: RoundPlan, difference: Difference) -> None:
    sides = plan.wanted, plan.present
    types = [{it: side.value(it, "type") for it in side.columns(difference.object)} for side in sides]
    if types[0].items() <= types[1].items():
        change_rows(plan, difference)


def _change_position(plan: RoundPlan, difference: Difference) -> None:
    ascends = int(plan.wanted.value(difference.object, "increment") or 1) > 0
    if (difference.left > difference.right) == ascends:
        sql = advance(difference.address.identity, difference.left, ascends)
        plan.write(sql, finding(difference), ScriptPart.DESCRIBE)
    else:
        plan.reasons[finding(difference)] = "setting a sequence back would repeat numbers that users have had"
