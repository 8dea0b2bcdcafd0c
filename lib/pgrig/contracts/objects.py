"""Assertions about tables, columns, constraints, indexes, policies, functions and their owners."""

from collections.abc import Iterator

from msgspec import UNSET

from pgrig.contracts import assertions
from pgrig.contracts.finding import Finding, Missing, compare
from pgrig.contracts.lookup import Lookup, Properties
from pgrig.contracts.names import find, folded, function_name, is_qualified, relation_name, split_list

_KINDS = {
    **dict.fromkeys("rp", "table"),
    **dict.fromkeys("iI", "index"),
    "v": "view",
    "m": "materialized view",
    "f": "foreign table",
    "S": "sequence",
    "c": "composite type",
}
_CONSTRAINT_NAMES = {code: name for name, code in reversed(assertions.CONSTRAINT_TYPES.items())}
_COMMAND_NAMES = {code: name for name, code in assertions.POLICY_COMMANDS.items()}


def check_objects(lookup: Lookup, wanted: assertions.Assertions) -> Iterator[Finding]:
    for table in wanted.tables:
        yield Finding.of("table", table.name, _table(lookup, table))
        for column in table.columns:
            yield Finding.of("column", f"{table.name}.{column.name}", _column(lookup, table, column))
    for rule in wanted.constraints:
        yield Finding.of("constraint", f"{rule.table}.{rule.name}", _constraint(lookup, rule))
    for index in wanted.indexes:
        yield Finding.of("index", f"{index.table}.{index.name}", _index(lookup, index))
    for policy in wanted.policies:
        yield Finding.of("policy", f"{policy.table}.{policy.name}", _policy(lookup, policy))
    for function in wanted.functions:
        yield Finding.of("function", function.name, _function(lookup, function))
    for owned in wanted.ownership:
        yield Finding.of("ownership", owned.object, _ownership(lookup, owned))


def search_path_entries(text: str) -> list[str]:
    return [folded(word) for word in split_list(text) if word not in ('""', "''")]


def _existence(found: object, want: assertions.Existing) -> Iterator[str]:
    if bool(found) != want.exists:
        yield "it does not exist" if want.exists else "it exists, and must not"


def _table(lookup: Lookup, want: assertions.Relation) -> Iterator[str]:
    have = lookup.relations.get(relation_name(want.name))
    if have and (kind := _KINDS.get(have["kind"])) != want.kind:
        yield from compare("kind", kind, want.kind if want.exists else None)
        return
    yield from _existence(have, want)
    if have:
        yield from compare("row-level security", have["rls"], want.rls)
        yield from compare("forced row-level security", have["force_rls"], want.force_rls)
        if want.policies is not None:
            names = {(find(it, have["policies"]) or {"name": it})["name"] for it in want.policies}
            yield from compare("policies", _listed(set(have["policies"])), _listed(names))


def _column(lookup: Lookup, table: assertions.Relation, want: assertions.TableColumn) -> Iterator[str]:
    relation = lookup.relation(table.name)
    if _KINDS.get(relation["kind"]) != table.kind:
        raise Missing(f"there is no {table.kind} {table.name}")
    have = find(want.name, relation["columns"])
    yield from _existence(have, want)
    if have:
        actual = (have["type_id"], have["modifier"])
        if want.type and want.type != have["type"] and lookup.type(want.type) != actual:
            yield from compare("type", have["type"], want.type)
        yield from compare("nullable", not have["not_null"], want.nullable)
        if have["unproven"] and want.nullable is False:
            yield "its NOT NULL constraint is NOT VALID, so it may hold nulls"


def _constraint(lookup: Lookup, want: assertions.Constraint) -> Iterator[str]:
    have = find(want.name, lookup.relation(want.table)["constraints"])
    yield from _existence(have, want)
    if have and want.exists:
        if want.type and assertions.CONSTRAINT_TYPES[want.type] != have["type"]:
            yield from compare("type", _CONSTRAINT_NAMES.get(have["type"]), want.type)
        if have["weakness"] != (None if want.valid else "NOT VALID"):
            yield f"it is not enforced: {have['weakness']}" if have["weakness"] else "it is valid"


def _index(lookup: Lookup, want: assertions.Index) -> Iterator[str]:
    have = find(want.name, lookup.relation(want.table)["indexes"])
    yield from _existence(have, want)
    if have and want.exists:
        for flag in ("unique", "primary", "valid"):
            yield from compare(flag, have[flag], getattr(want, flag))
        yield from _expression(lookup, want.table, "predicate", have["predicate"], want.predicate)


def _policy(lookup: Lookup, want: assertions.Policy) -> Iterator[str]:
    table = lookup.relation(want.table)
    have = find(want.name, table["policies"])
    yield from _existence(have, want)
    if have and want.exists:
        if not table["rls"]:
            yield f"it is not enforced: row-level security is off for {want.table}"
        yield from compare("command", _COMMAND_NAMES[have["command"]], want.command)
        yield from compare("permissive", have["permissive"], want.permissive)
        if want.roles is not None:
            yield from compare(
                "roles", _listed(set(have["roles"])), _listed(set(map(lookup.role, want.roles)))
            )
        yield from _expression(lookup, want.table, "using", have["using"], want.using)
        yield from _expression(lookup, want.table, "with check", have["with_check"], want.with_check)


def _expression(
    lookup: Lookup, table: str, what: str, have: str | None, want: assertions.Expression
) -> Iterator[str]:
    if want is UNSET or have == want:
        return
    if not (have and isinstance(want, str) and lookup.expressions.same_on(relation_name(table), have, want)):
        yield from compare(what, have or "(none)", want or "(none)")


def _function(lookup: Lookup, want: assertions.Function) -> Iterator[str]:
    if not want.exists:
        yield from _existence(lookup.overloads(want.name), want)
        return
    for have in (overloads := lookup.functions(want.name)):
        problems = list(compare("security definer", have["definer"], want.security_definer))
        path, wanted = have["search_path"], want.search_path
        if isinstance(wanted, str):
            if path is None or search_path_entries(path) != search_path_entries(wanted):
                problems += compare("search_path", path or "(not set)", wanted or '""')
        elif wanted is not UNSET and (path is not None) != bool(wanted):
            problems += compare("search_path", path or "(not set)", "(set)" if wanted else "(not set)")
        if problems and len(overloads) > 1:
            yield f"{have['signature']}:"
        yield from problems


def _ownership(lookup: Lookup, want: assertions.Ownership) -> Iterator[str]:
    objects: list[Properties]
    if not is_qualified(want.object):
        objects = [lookup.schema(want.object)]
    elif function_name(want.object)[1] is None:
        objects = [lookup.relation(want.object)]
    else:
        objects = lookup.functions(want.object)
    yield from compare("owner", objects[0]["owner"], lookup.role(want.owner))


def _listed(names: set[str]) -> str:
    return ", ".join(sorted(names)) or "(none)"
