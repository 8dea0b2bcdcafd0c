"""Dropping an object, after those that depend on it. Never with CASCADE, which would take users' objects."""

import re

from pgrig.snapshot.catalog import ObjectAddress
from pgrig.writing.change import MAY_BE_USED, Finding, ScriptPart
from pgrig.writing.guards import ignoring
from pgrig.writing.plan_state import RoundPlan
from pgrig.writing.spelling import (
    altering,
    is_column,
    kind_of,
    name_in_sql,
    quoted_name,
    split_last,
    split_on,
)

CONFIG_DUMP = "pg_extension_config_dump (extconfig)"
_NEVER_DROPPED = {
    "pg_authid": "a role serves all databases, so no update should drop it",
    "pg_extension": "a script cannot drop an extension",
    "pg_largeobject": "a large object has no name to drop it by",
    "pg_tablespace": "a script cannot drop a tablespace",
    "pg_subscription": "a script cannot drop a subscription",
    "": "it belongs to the cluster, not to the extension",
}
_NOTHING_DEPENDS = ("pg_trigger", "pg_policy", "pg_rewrite", "pg_amop", "pg_amproc", "pg_statistic_ext")


def holds_rows(address: ObjectAddress) -> bool:
    return address.type in ("table", "table column")


def rebuild(plan: RoundPlan, name: str, cause: Finding) -> None:
    """Drop it early, and have it made again if the new version has it. So too for what depends on it."""
    name = plan.present.dependencies.owner(name) if not holds_rows(plan.present.address(name)) else name
    if not (name in plan.present.dependencies.oids or is_column(plan.present.address(name))):
        plan.leave(cause, "it is one of Postgres's own objects")
    elif clear_away(plan, plan.present.dependencies.users(name), cause, name):
        _drop_early(plan, name, cause)


def clear_away(plan: RoundPlan, names: list[str], cause: Finding, needed: str) -> bool:
    """Rebuild these around a change to `needed`. False, with nothing written, if one of them holds rows."""
    ordered: dict[str, None] = {}
    seen = {needed}

    def visit(name: str) -> None:
        if name not in seen and name not in plan.gone:
            seen.add(name)
            for user in plan.present.dependencies.users(name):
                visit(user)
            ordered[name] = None

    for name in names:
        visit(name)
    if kept := [name for name in ordered if holds_rows(plan.present.address(name))]:
        choice = "move those rows to a new column or table by hand, then run write-upgrade again"
        plan.leave(cause, f"it must be dropped, but {', '.join(kept)} depends on it", choice)
        return False
    for name in ordered:
        _drop_early(plan, name, cause)
    return True


def remove(plan: RoundPlan, names: list[str]) -> None:
    """Drop what the new version lacks: early, to free its name, unless something that stays still uses it."""
    dependencies, removed = plan.present.dependencies, set(names)
    leaving = {part for name in names for part in dependencies.parts(name)}
    phases: dict[str, ScriptPart] = {}

    def visit(name: str) -> ScriptPart:
        if name in plan.gone or name in phases or name in plan.undecided:
            return phases.get(name, ScriptPart.CLEAR)
        cause = (name, "existence")
        phases[name] = ScriptPart.CLEAR
        if cause in plan.refused:
            rebuild(plan, name, cause)
            return ScriptPart.CLEAR
        for user in dependencies.users(name):
            if user in removed:
                phases[name] = max(phases[name], visit(user))
            elif user not in plan.gone and user not in leaving:
                phases[name] = ScriptPart.REMOVE
        if name not in plan.gone:
            _drop(plan, name, cause, phases[name], has_alternative=True)
        return phases[name]

    for name in names:
        if _is_base_type(plan, name):
            plan.leave((name, "existence"), "a base type and its functions can only be dropped with CASCADE")
            plan.undecided |= {name, *dependencies.users(name)}
    for name in names:
        visit(name)


def drop_statement(plan: RoundPlan, address: ObjectAddress) -> str:
    guard, identity = plan.if_exists, address.identity
    if is_column(address):
        relation, column = split_last(identity)
        word = "ATTRIBUTE" if kind_of(address) == "TYPE" else "COLUMN"
        return f"ALTER {kind_of(address)} {relation} DROP {word} {guard}{column};"
    if address.catalog == "pg_constraint":
        name, on = split_on(address)
        kind = "DOMAIN" if address.type == "domain constraint" else "TABLE"
        return f"ALTER {kind} {on} DROP CONSTRAINT {guard}{name};"
    if address.catalog in ("pg_amop", "pg_amproc"):
        member, _, family = identity.partition(") of ")
        sql = f"ALTER OPERATOR FAMILY {family} DROP {re.sub('^[a-z]+', lambda it: it[0].upper(), member)});"
    elif address.catalog in ("pg_publication_rel", "pg_publication_namespace"):
        member, _, publication = identity.rpartition(" in publication ")
        kind = "TABLE" if address.catalog == "pg_publication_rel" else "TABLES IN SCHEMA"
        sql = f"ALTER PUBLICATION {publication} DROP {kind} {member};"
    else:
        return f"DROP {kind_of(address)} {guard}{name_in_sql(address)};"
    return ignoring("undefined_object", sql) if plan.guarded else sql


def _is_base_type(plan: RoundPlan, name: str) -> bool:
    return plan.present.address(name).catalog == "pg_type" and plan.present.value(name, "kind") == "b"


def _with_its_family(plan: RoundPlan, name: str) -> str:
    """An operator class leaves members behind in its family, and they would clash with its new ones."""
    family = plan.present.value(name, "family")
    if not (family and plan.wanted.has(name)):
        return name
    classes = [it for it in plan.present.dependencies.parts(family) if plan.present.value(it, "family")]
    return family if classes == [name] else name


def _drop_early(plan: RoundPlan, name: str, cause: Finding) -> None:
    if name in plan.gone:
        return
    if column := plan.present.dependencies.defaults.get(name):
        plan.gone.add(name)  # the next round sets the default again
        plan.write(f"{altering(plan.present.address(column))} DROP DEFAULT", cause, ScriptPart.CLEAR)
        return
    name = _with_its_family(plan, name)
    _drop(plan, name, cause, ScriptPart.CLEAR)
    for part in plan.present.dependencies.parts(name):
        if plan.wanted.has(part):
            plan.to_create.setdefault(part, cause)


def _drop(
    plan: RoundPlan, name: str, cause: Finding, phase: ScriptPart, *, has_alternative: bool = False
) -> None:
    address = plan.present.address(name)
    if reason := _NEVER_DROPPED.get(address.catalog):
        plan.leave(cause, reason)
        return
    parts = plan.present.dependencies.parts(name)
    plan.gone |= parts.keys()
    sql = drop_statement(plan, address)
    for part in parts:
        if plan.present.value(part, CONFIG_DUMP):  # or its OID would stay in extconfig
            it = plan.present.address(part)
            leave = f"ALTER EXTENSION {quoted_name(plan.wanted.extension)} DROP {kind_of(it)} {it.identity};"
            sql = f"{ignoring('undefined_table', leave) if plan.guarded else leave}\n{sql}"
    if holds_rows(address):
        warning = "Loses the data in it."
    elif address.catalog == "pg_constraint" or address.type == "index":
        is_key = (plan.present.value(name, "definition") or "").startswith(
            ("PRIMARY", "UNIQUE", "CREATE UNIQUE")
        )
        warning = "Fails if a user's foreign key depends on it." if is_key else ""
    elif address.catalog in _NOTHING_DEPENDS:
        warning = ""
    elif plan.wanted.has(name):
        warning = f"{MAY_BE_USED} Users' own grants on it are lost."
    else:
        warning = MAY_BE_USED
    plan.write(sql, cause, phase, warning=warning, has_alternative=has_alternative)
