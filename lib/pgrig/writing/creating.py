"""Creating and replacing objects: in the author's words where the install script has them."""

import tomllib
from functools import cache
from itertools import pairwise

from psycopg import RawCursor

from pgrig.files import packaged
from pgrig.snapshot.forms import FORMS, Secret
from pgrig.writing.change import MAY_FAIL, Finding
from pgrig.writing.dropping import rebuild
from pgrig.writing.guards import or_replace
from pgrig.writing.plan_state import RoundPlan
from pgrig.writing.provenance import Origin
from pgrig.writing.spelling import is_column, split_on, unquoted_name

SECRET = "it holds a secret, which pgrig never copies"
_UNREPORTED = ("pg_event_trigger", "pg_authid")  # no event trigger fires for these
_WITH_OPTIONS = ("pg_user_mapping", "pg_foreign_server", "pg_foreign_data_wrapper")


def create_all(plan: RoundPlan) -> None:
    """Create the new objects in the install script's order, so that each statement finds what it needs."""
    wanted = plan.wanted
    for name, cause in list(plan.to_create.items()):
        for part in wanted.dependencies.parts(name):
            if wanted.has(part) and (part in plan.gone or not plan.present.has(part)):
                plan.to_create.setdefault(part, cause)
    secret = {name for name in plan.to_create if _holds_a_secret(plan, name)}
    # Counting their statements as copied keeps them out, even if they make other objects too.
    plan.copied |= {
        it for name in secret for it in (wanted.origins.maker(name), *wanted.origins.of(name)) if it
    }
    without_text = []
    for name, cause in plan.to_create.items():
        if name in secret:
            plan.leave(cause, SECRET)
        elif origins := _own_statements(plan, name):
            for origin in origins:
                plan.copy(origin, cause, warning=_warning(plan, name))
        else:
            without_text.append(name)
    for name in sorted(without_text, key=lambda it: wanted.dependencies.oids.get(it, 0)):
        if (
            not (is_column(wanted.address(name)) or wanted.is_internal(name))
            and wanted.origins.maker(name) not in plan.copied
        ):
            _create_from_catalog(plan, name, plan.to_create[name])


def replace_definition(plan: RoundPlan, name: str, cause: Finding) -> None:
    """CREATE OR REPLACE keeps users' views and grants. Only if Postgres refuses it is the object dropped."""
    if cause in plan.refused:
        rebuild(plan, name, cause)
        return
    origins = plan.wanted.origins.of(name)
    last = max((number for number, it in enumerate(origins) if name in it.creates), default=None)
    if last is not None and not any(map(_renames, origins[last:])) and origins[last].statement:
        plan.copy(origins[last], cause, or_replace(origins[last].text), has_alternative=True)
        for later in origins[last + 1 :]:
            if later.words[:1] == ["alter"] and "owner" not in later.words:
                plan.copy(later, cause)
    elif definition := _server_definition(plan, name):
        plan.write(or_replace(definition), cause, has_alternative=True)
    else:
        rebuild(plan, name, cause)


def _own_statements(plan: RoundPlan, name: str) -> list[Origin]:
    """The install script's statements that make and alter an object, and touch nothing that users have."""
    origins, catalog = plan.wanted.origins, plan.wanted.address(name).catalog
    if catalog in _UNREPORTED and not origins.of(name):
        maker = origins.maker(name)
        makes_a_role = maker and maker.words[:1] == ["do"] and catalog == "pg_authid"
        is_usable = maker and (maker.words[:1] == ["create"] or makes_a_role)
        return [maker] if maker and is_usable and not maker.creates else []
    usable = [
        it
        for it in origins.of(name)
        if it.statement
        and all(other in plan.to_create for other in (it.creates | it.alters) - _families(it, name))
    ]
    if not any(name in it.creates for it in usable):
        return []
    # Its first name may be that of something which users have, and which the later statements would alter.
    if any(map(_renames, origins.of(name))) and _server_definition(plan, name):
        return []
    if plan.guarded and usable[0].words[1:4].count("on"):
        return []  # an index without a name would be made twice
    return usable


def _families(origin: Origin, name: str) -> set[str]:
    """CREATE OPERATOR CLASS makes its family only if there is none."""
    return {it for it in origin.creates if it.startswith("operator family ") and it != name}


def _renames(origin: Origin) -> bool:
    words = origin.words
    pairs = set(pairwise(words))
    return words[:1] == ["alter"] and bool({("rename", "to"), ("set", "schema")} & pairs)


def _create_from_catalog(plan: RoundPlan, name: str, cause: Finding) -> None:
    address = plan.wanted.address(name)
    sql = _server_definition(plan, name)
    if sql and address.type == "table constraint":
        own, table = split_on(address)
        if text := plan.wanted.origins.element(f"table {table}", unquoted_name(own), is_constraint=True):
            sql = f"ALTER TABLE {table} ADD {text}"
    if sql:
        place = plan.wanted.position(name), 3
        plan.write(plan.adding(sql.rstrip()), cause, warning=_warning(plan, name), place=place)
    else:
        plan.leave(cause, f"no statement of the install script makes just {name}")


def _warning(plan: RoundPlan, name: str) -> str:
    """The warning for a new constraint or unique index, which checks the rows that users have."""
    address, definition = plan.wanted.address(name), plan.wanted.value(name, "definition") or ""
    checks = address.catalog == "pg_constraint" and not definition.endswith("NOT VALID")
    if not (checks or (address.type == "index" and definition.startswith("CREATE UNIQUE"))):
        return ""
    table = address.parent
    while table and (is_column(table) or table.catalog == "pg_constraint"):
        table = table.parent
    return "" if table and table.name in plan.to_create else MAY_FAIL


def _holds_a_secret(plan: RoundPlan, name: str) -> bool:
    wanted = plan.wanted
    if wanted.address(name).catalog in _WITH_OPTIONS and (options := wanted.value(name, "options")):
        return any(isinstance(value, Secret) for _, value in FORMS["options"].read(options))
    return bool(wanted.value(name, "password") or wanted.value(name, "connection"))


def _server_definition(plan: RoundPlan, name: str) -> str | None:
    query, oid = (
        _definitions().get(plan.wanted.address(name).catalog),
        plan.wanted.dependencies.oids.get(name),
    )
    if not (query and oid):
        return None
    row = RawCursor(plan.wanted.connection).execute(query.replace("$1", "$1::oid"), [oid]).fetchone()
    return row[0] if row else None


@cache
def _definitions() -> dict[str, str]:
    return tomllib.loads(packaged(__file__, "definitions.toml"))
