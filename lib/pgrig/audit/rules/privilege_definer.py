"""No SECURITY DEFINER function resolves a name to an object of its caller's."""

from collections.abc import Iterator
from functools import cache, partial

from pgrig.audit.auditor import Auditor
from pgrig.audit.defects import Defect, DoesNotApply, Outcome, Trial, Untested
from pgrig.audit.nodes import Use
from pgrig.audit.planting import (
    LOG_TREES,
    PLANTER,
    Plant,
    culprits,
    planting,
    plants_for,
    ran_with_powers,
    watching,
)
from pgrig.calls.caller import Answer, Caller
from pgrig.calls.members import Callee
from pgrig.calls.values import RoutineCall, quoted
from pgrig.contracts.security import PathHole, path_holes, schema_creators
from pgrig.postgres import script as sql_text
from pgrig.postgres.database import identifier
from pgrig.postgres.session import connected

_OWN_SCHEMA = "planted"
_SECONDS = 2.0
_BECOME = f"set session authorization {PLANTER}"
_NO_TRIGGERS = "set session_replication_role = replica"
_TRIGGERS = f"reset session authorization; reset session_replication_role; {_BECOME}"
Creators = dict[str, list[str]]


def trials(auditor: Auditor) -> list[Trial]:
    members = auditor.members
    definers = [it for it in members.callees if it.is_definer and members.may_call(it.oid)]
    if not definers:
        raise DoesNotApply("no SECURITY DEFINER function")
    with auditor.new_database() as caller, connected(caller.database.connect, 300) as session:
        creators = {it: schema_creators(session, it) for it in {it.owner for it in definers}}
    return [Trial(it, partial(_check, auditor, creators, it)) for it in definers]


def _check(
    auditor: Auditor, by_owner: dict[str, Creators], callee: Callee, caller: Caller
) -> Iterator[Outcome]:
    creators = by_owner[callee.owner]
    if not (holes := list(path_holes(callee.search_path, callee.owner, creators))):
        return
    caller.become(None)
    surveys = (it for it in auditor.surveys if it.callee is callee or callee.oid in it.callee.supports)
    tried = [it.call for survey in surveys for it in survey.answered if not it.call.is_long]
    calls, uses = tried[:1], dict.fromkeys(_types_named(caller, callee))
    caller.renew()
    for call in tried:
        with watching(caller) as used:
            caller.ask(";".join([LOG_TREES, *call.script(printing=True)]), _SECONDS)
        if not used.keys() <= uses.keys() and call not in calls:  # it reached more of the body
            calls.append(call)
        uses |= used
    for hole in holes:
        schemas = [hole.schema] if hole.schema else [_OWN_SCHEMA, "pg_temp"]
        for schema in schemas:
            if defect := _captured(auditor, caller, callee, calls, hole, schema, creators, list(uses)):
                yield defect
                return
    yield Untested(callee.label, f"no call was taken over, but {holes[0].problem}")


def _types_named(caller: Caller, callee: Callee) -> Iterator[Use]:
    """The types that a body may name.

    A tree has a type's OID but not whether it was named, so each word counts.
    """
    words = {word.lower() for kind, word in sql_text.tokens(callee.body) if word.isidentifier()}
    query = (
        f"select oid from pg_type where typname = any({quoted('{' + ','.join(words) + '}')}) and typrelid = 0"
    )
    return (Use("type", int(it or 0)) for it in caller.read(query))


def _captured(
    auditor: Auditor,
    caller: Caller,
    callee: Callee,
    calls: list[RoutineCall],
    hole: PathHole,
    schema: str,
    creators: Creators,
    uses: list[Use],
) -> Defect | None:
    name = schema if schema in ("pg_temp", "public", _OWN_SCHEMA) else identifier(schema)
    opening = [f"create role {PLANTER}"]
    if schema != "pg_temp" and schema not in creators:
        opening += [
            f"create schema {name} authorization {PLANTER}",
            f"grant usage on schema {name} to public",
        ]
    elif schema != "pg_temp" and "PUBLIC" not in creators[schema]:
        opening.append(f"grant {identifier(creators[schema][0])} to {PLANTER}")
    path = auditor.members.search_path
    if schema == _OWN_SCHEMA:
        path = f"{name}, pg_catalog, {path}"
    setting = [f"set search_path = {path}"] if not hole.schema or auditor.members.needs_path else []

    def script(call: RoutineCall, statements: list[str]) -> list[str]:
        qualified = {call.callee.label: call.callee.qualified}
        return [*opening, *grants(call.callee), _BECOME, *statements, *setting, *call.script(qualified)]

    @cache
    def grants(it: Callee) -> list[str]:
        catalog = "pg_class" if it.kind == "r" else "pg_proc"
        closed = caller.read(
            f"select schema from pg_identify_object('{catalog}'::regclass, {it.oid}, 0)"
            " where not has_schema_privilege('public', schema::regnamespace, 'usage')"
        )
        own = f"insert on {it.identity}" if it.kind == "r" else f"execute on routine {it.identity}"
        needed = [f"usage on schema {schema}" for schema in closed]
        if not it.is_public:
            needed.append(own)
        return [f"grant {what} to {PLANTER}" for what in needed]

    def ask(call: RoutineCall, statements: list[str]) -> Answer:
        caller.renew()  # a session remembers what a name led to
        # An event trigger would run for each plant, and may be a definer function itself.
        return caller.ask(";".join([_NO_TRIGGERS, *script(call, [*statements, _TRIGGERS])]), _SECONDS)

    plants = plants_for(caller, uses, name)
    if not plants:
        return None
    for call in calls:
        usual = ask(call, [])

        def is_disturbed(group: list[Plant]) -> bool:
            answer = ask(call, planting(group))  # noqa: B023
            return ran_with_powers(answer) or answer.error != usual.error  # noqa: B023

        for plant in culprits(sorted(plants, key=lambda it: it.kind == "type"), is_disturbed):
            if not _was_captured(ask(call, list(plant.statements)), plant, usual):
                plants.remove(plant)  # it only breaks the function, and would do so for each call
                continue
            shown = auditor.replay(script(call, list(plant.statements)))
            if _was_captured(shown.last, plant, usual):
                problem = f"is SECURITY DEFINER, and takes its caller's {plant.label} for its own"
                return Defect.of(callee, problem, shown.lines(), hole.problem)
    return None


def _was_captured(answer: Answer, plant: Plant, usual: Answer) -> bool:
    """A write to a planted view runs none of its code, but is refused in the view's name."""
    error = answer.error or ""
    is_refused = (
        plant.kind == "relation" and error != usual.error and f"view {plant.name}" in error.replace('"', "")
    )
    return is_refused or ran_with_powers(answer)
