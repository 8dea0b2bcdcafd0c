"""No script calls or binds an object that an ordinary user made beforehand in the extension's schema."""

import re
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

from pgrig.audit.auditor import Auditor
from pgrig.audit.defects import Defect, DoesNotApply, Outcome, Trial, Untested
from pgrig.audit.nodes import Use, uses_in
from pgrig.audit.places import first_line, says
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
from pgrig.calls.caller import Caller
from pgrig.calls.values import quoted
from pgrig.errors import PgrigError
from pgrig.files import packaged
from pgrig.postgres.database import identifier

_CURE = "qualify the name with its schema, as in pg_catalog.NAME, and cast each argument to the exact type"
_REQUIRED_CURE = "qualify the name; since Postgres 16, @extschema:NAME@ is the schema of what it requires"
# What depends on a planted object, and is neither planted itself nor part of one.
_BOUND = (
    f"select pg_describe_object(classid, objid, objsubid) from pg_depend, lateral (select array("
    f"select (classid, objid) from pg_shdepend where refobjid = '{PLANTER}'::regrole)) _(planted)"
    " where refclassid <> 'pg_namespace'::regclass and (refclassid, refobjid) = any(planted)"
    " and (classid, objid) <> all(planted) and classid <> 'pg_extension'::regclass"
    " and (classid, objid) not in (select classid, objid from pg_depend"
    " where deptype in ('i', 'a') and (refclassid, refobjid) = any(planted))"
)


class _Scene(NamedTuple):
    """An install, or an update."""

    name: str
    schema: str
    before: list[str]
    statement: str
    scripts: list[Path]


def trials(auditor: Auditor) -> list[Trial]:
    extension = auditor.extension
    fixed = extension.control_of(extension.version).get("schema")
    if fixed == "pg_catalog" or not (fixed or says(extension, "trusted")):
        raise DoesNotApply("only a superuser chooses its schema")
    schema = auditor.members.home if fixed else "planted"
    return [Trial(it.name, partial(_check, auditor, it)) for it in _scenes(auditor, schema)]


def _scenes(auditor: Auditor, schema: str) -> Iterator[_Scene]:
    """Installs and updates that between them run every script that can be run."""
    extension, name = auditor.extension, auditor.members.extension
    # What it requires stands in another schema, where the planted objects come before it.
    required = [f"create extension if not exists {identifier(it)} cascade" for it in extension.requires()]
    create = f"create extension {name} schema {schema}"
    seen = set(extension.install_path())
    yield _Scene(
        extension.name,
        schema,
        required,
        f"{create} version {quoted(extension.version)}",
        extension.install_path(),
    )
    for version in extension.versions:
        if (scripts := extension.upgrade_path(version)) and not seen.issuperset(scripts):
            try:
                extension.install_path(version)
            except PgrigError:
                continue
            seen.update(scripts)
            before = [*required, f"{create} version {quoted(version)} cascade"]
            update = f"alter extension {name} update to {quoted(extension.version)}"
            yield _Scene(f"the update from {version}", schema, before, update, scripts)


def _check(auditor: Auditor, scene: _Scene, _: Caller) -> Iterator[Outcome]:
    schema, seconds = scene.schema, auditor.empty.timeout or 300
    opening = [
        f"create role {PLANTER}",
        f"create schema if not exists {schema} authorization {PLANTER}",
        *([f"grant create on schema public to {PLANTER}"] if schema == "public" else []),
        *scene.before,
    ]
    with auditor.new_database(auditor.empty) as caller:
        if error := caller.run(";".join(opening), seconds).error:
            yield Untested(scene.name, f"it could not be set up: {error}")
            return
        with caller.transaction():
            with watching(caller) as uses:
                error = caller.do(
                    LOG_TREES, scene.statement, "reset debug_print_parse", seconds=seconds
                ).error
            plants = plants_for(caller, [*uses, *_stored_uses(caller)], schema)
            # A script's own objects cannot be made twice, and a script that fails gives nothing away.
            taken = [
                it
                for it in plants
                if caller.ask(";".join(it.statements)).sqlstate in ("42723", "42P07", "42710")
            ]
        if error:
            yield Untested(scene.name, f"it fails in a schema that another role owns: {error}")
            return

        def script(statements: list[str]) -> list[str]:
            return [f"set role {PLANTER}", *statements, "reset role", scene.statement]

        def is_disturbed(group: list[Plant]) -> bool:
            caller.renew()
            answer = caller.ask(";".join([*script(planting(group)), _BOUND]), seconds)
            return bool(answer.error or answer.values or ran_with_powers(answer))

        found = list(culprits([it for it in plants if it not in taken], is_disturbed))
    for plant in found:
        shown = auditor.replay([*opening, *script(list(plant.statements)), _BOUND], build=auditor.empty)
        if runs := any(map(ran_with_powers, shown.answers)):
            del shown.script[-1]
        if runs or (shown.last.values and not any(it.error for it in shown.answers)):
            call = r"\s*\(" if plant.kind == "function" else ""
            origin = first_line(
                scene.scripts, rf"(?<!pg_catalog\.)(?<!function )(?<!\w){re.escape(plant.name)}{call}"
            )
            problem = (
                f"can be planted by an ordinary user, and the script then {'runs' if runs else 'binds'} it"
            )
            cure = _CURE if plant.kind in ("function", "operator") else _REQUIRED_CURE
            yield Defect(plant.label, problem, shown.lines(), cure, origin, plant.name)


def _stored_uses(caller: Caller) -> Iterator[Use]:
    """What defaults, checks, views, aggregates and the like are bound to."""
    for row in filter(None, caller.read(packaged(__file__, "bound.sql"))):
        if row[0] in "{(":
            yield from uses_in(row)
        else:
            kind, oid, result, *types = row.split()
            yield Use(kind, int(oid), tuple(map(int, types)), int(result))
