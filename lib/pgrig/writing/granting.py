"""GRANT and REVOKE, for the difference between two access control lists."""

import re
from collections.abc import Iterator

from pgrig.snapshot.catalog import ObjectAddress
from pgrig.snapshot.difference import Difference, Values
from pgrig.snapshot.grants import Privileges
from pgrig.writing.change import ScriptPart
from pgrig.writing.guards import THIS_DATABASE, in_this_database
from pgrig.writing.plan_state import RoundPlan, finding
from pgrig.writing.spelling import is_column, kind_of, name_in_sql, role_name, split_last, unquoted_name

_Held = set[tuple[str | None, str, bool]]  # grantee, privilege, and whether with the grant option
_GRANTED_AS = {
    "VIEW": "TABLE",
    "MATERIALIZED VIEW": "TABLE",
    "FOREIGN TABLE": "TABLE",
    "AGGREGATE": "FUNCTION",
    "SERVER": "FOREIGN SERVER",
    "PARAMETER ACL": "PARAMETER",
}
_DEFAULT_ACL = re.compile(r"for role (.+?)(?: in schema (.+))? on ([a-z ]+)")
_BUILT_IN_DEFAULTS = """
select json_build_array(%(owner)s::text, '[]'::json,
  acldefault(%(kind)s::"char", quote_ident(%(owner)s)::regrole))::text"""
_DEFAULT_KINDS = {
    "tables": "r",
    "sequences": "s",
    "functions": "f",
    "types": "T",
    "schemas": "n",
    "large objects": "L",
}


def change_privileges(plan: RoundPlan, difference: Values) -> None:
    _write(plan, difference, difference.left[0], difference.right[0])


def change_standalone_privileges(plan: RoundPlan, difference: Difference) -> None:
    """Default privileges, and those on a parameter, have a catalog row only while they are unusual."""
    texts = [side.value(difference.object, "privileges") for side in (plan.wanted, plan.present)]
    usual = None
    if (found := _DEFAULT_ACL.fullmatch(difference.address.identity)) and not found[2]:
        asked = {"owner": unquoted_name(found[1]), "kind": _DEFAULT_KINDS[found[3]]}
        (usual,) = plan.wanted.connection.execute(_BUILT_IN_DEFAULTS, asked).fetchall()[0]
    _write(plan, difference, *(Privileges.read(it) if (it := text or usual) else None for text in texts))


def _write(plan: RoundPlan, difference: Difference, new: Privileges | None, old: Privileges | None) -> None:
    known = new or old
    assert known
    wanted, present = (_held(it, known) for it in (new, old))
    start, target, column = _target(difference.address)
    had, has = ({it[:2] for it in side} for side in (present, wanted))
    steps = [
        ("REVOKE {} ON {} FROM {}", had - has),
        ("REVOKE GRANT OPTION FOR {} ON {} FROM {}", {it[:2] for it in present - wanted if it[2]} & has),
        ("GRANT {} ON {} TO {}", {it[:2] for it in wanted if not it[2]} - had),
        ("GRANT {} ON {} TO {} WITH GRANT OPTION", {it[:2] for it in wanted - present if it[2]}),
    ]
    for form, pairs in steps:
        for grantee, privileges in _by_grantee(pairs):
            sql = start + form.format(", ".join(it + column for it in privileges), target, role_name(grantee))
            sql = in_this_database(sql) if difference.object == "this database" else sql
            plan.write(sql, finding(difference), ScriptPart.DESCRIBE)


def _held(privileges: Privileges | None, known: Privileges) -> _Held:
    """The owner is changed first, and takes the old owner's privileges along."""
    owner, grants, _ = privileges or (known.owner, known.defaults, ())
    return {(known.owner if it.grantee == owner else it.grantee, it.privilege, it.grantable) for it in grants}


def _by_grantee(pairs: set[tuple[str | None, str]]) -> Iterator[tuple[str | None, list[str]]]:
    for grantee in sorted({it[0] for it in pairs}, key=str):
        yield grantee, sorted(privilege for holder, privilege in pairs if holder == grantee)


def _target(address: ObjectAddress) -> tuple[str, str, str]:
    """What comes before GRANT, after ON, and after each privilege."""
    if address.catalog == "pg_default_acl" and (found := _DEFAULT_ACL.fullmatch(address.identity)):
        role = role_name(unquoted_name(found[1]))
        scope = "" if role == "CURRENT_USER" else f"FOR ROLE {role} "
        if schema := found[2]:
            scope += f"IN SCHEMA {schema} "
        return f"ALTER DEFAULT PRIVILEGES {scope}", found[3].upper(), ""
    if address.name == "this database":
        return "", f"DATABASE {THIS_DATABASE}", ""
    if is_column(address):
        relation, column = split_last(address.identity)
        return "", f"TABLE {relation}", f" ({column})"
    kind = kind_of(address)
    return "", f"{_GRANTED_AS.get(kind, kind)} {name_in_sql(address).replace('(*)', '()')}", ""
