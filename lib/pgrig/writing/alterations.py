"""The alterations that take more than one form of statement. attributes.py says which serves what."""

import re
from collections.abc import Callable
from itertools import pairwise

from pgrig.postgres.cluster import SUPERUSER
from pgrig.snapshot.difference import Values
from pgrig.snapshot.forms import Secret
from pgrig.sql.parsing import Script
from pgrig.writing.change import MAY_FAIL, ScriptPart
from pgrig.writing.creating import SECRET, replace_definition
from pgrig.writing.dropping import rebuild
from pgrig.writing.guards import THIS_DATABASE, ignoring, in_this_database
from pgrig.writing.plan_state import RoundPlan, finding
from pgrig.writing.spelling import (
    altering,
    dollar_quoted,
    kind_of,
    quoted_name,
    quoted_text,
    reference,
    referred,
    role_name,
    split_last,
    split_on,
)

Writer = Callable[[RoundPlan, Values], None]

_STATES = {"O": "ENABLE", "D": "DISABLE", "R": "ENABLE REPLICA", "A": "ENABLE ALWAYS"}
_LIST_SETTINGS = ("search_path", "temp_tablespaces", "session_preload_libraries", "local_preload_libraries")
_INDEXED_TABLE = "select indrelid::regclass::text from pg_index where indexrelid = %s::regclass"


def replaced(plan: RoundPlan, difference: Values) -> None:
    replace_definition(plan, difference.object, finding(difference))


def rebuilt(plan: RoundPlan, difference: Values) -> None:
    address, cause = difference.address, finding(difference)
    choice = "make the new table under another name, copy the rows, and rename it"
    if address.type != "table" or plan.may_lose(cause, "only a new table can differ in this", choice):
        rebuild(plan, difference.object, cause)


def view_or_rule(plan: RoundPlan, difference: Values) -> None:
    if difference.address.type == "materialized view":
        rebuilt(plan, difference)
    else:
        replaced(plan, difference)


def operator_link(plan: RoundPlan, difference: Values) -> None:
    """Creating or dropping its partner sets the link by itself."""
    (new,), (old,) = difference.left, difference.right
    if not (new in plan.to_create or old in plan.gone):
        rebuilt(plan, difference)


def constraint_definition(plan: RoundPlan, difference: Values) -> None:
    (new,), (old,), (name, on) = difference.left, difference.right, split_on(difference.address)
    start = f"ALTER {'DOMAIN' if difference.address.type == 'domain constraint' else 'TABLE'} {on}"
    timing = re.compile(r"( DEFERRABLE( INITIALLY DEFERRED)?)?$")
    if old == f"{new} NOT VALID":
        plan.write(f"{start} VALIDATE CONSTRAINT {name}", finding(difference), warning=MAY_FAIL)
    elif new.startswith("FOREIGN KEY") and timing.sub("", new) == timing.sub("", old):
        words = new.removeprefix(timing.sub("", new)) or " NOT DEFERRABLE"
        plan.write(f"{start} ALTER CONSTRAINT {name}{words}", finding(difference))
    else:
        rebuilt(plan, difference)


def owner(plan: RoundPlan, difference: Values) -> None:
    if difference.left[0] and difference.right[0]:
        sql = f"{altering(difference.address)} OWNER TO {role_name(difference.left[0])}"
        plan.write(sql, finding(difference), ScriptPart.DESCRIBE, place=(-2,))


def comment(plan: RoundPlan, difference: Values) -> None:
    origins = plan.wanted.origins.of(difference.object)
    own = [it for it in origins if it.words[:1] == ["comment"] and it.words[2] != "column"]
    if own and finding(difference) not in plan.refused:
        plan.copy(own[-1], finding(difference), phase=ScriptPart.DESCRIBE, has_alternative=True)
        return
    is_here = difference.object == "this database"
    target = f"DATABASE {THIS_DATABASE}" if is_here else reference(difference.address)
    sql = f"COMMENT ON {target} IS {quoted_text(difference.left[0])}"
    sql = in_this_database(sql) if is_here else sql
    plan.write(sql, finding(difference), ScriptPart.DESCRIBE)


def security_label(plan: RoundPlan, difference: Values) -> None:
    new, old = (dict(it.split(": ", 1) for it in side if it) for side in (difference.left, difference.right))
    for provider in sorted(new.keys() | old.keys()):
        target = f"{quoted_name(provider)} ON {reference(difference.address)}"
        plan.write(f"SECURITY LABEL FOR {target} IS {quoted_text(new.get(provider))}", finding(difference))


def state(plan: RoundPlan, difference: Values) -> None:
    words, address = _STATES[difference.left[0]], difference.address
    if address.catalog == "pg_event_trigger":
        sql = f"{altering(address)} {words}"
    else:
        name, table = split_on(address)
        sql = f"ALTER TABLE {table} {words} {kind_of(address)} {name}"
    plan.write(sql, finding(difference), ScriptPart.DESCRIBE)


def constraint_triggers(plan: RoundPlan, difference: Values) -> None:
    """Enable or disable a constraint's triggers. Their names hold OIDs, so the script must look them up."""
    name, table = split_on(difference.address)
    new, old = (dict(it.rsplit(": ", 1) for it in side if it) for side in (difference.left, difference.right))
    words = {
        "disabled": "DISABLE",
        "enabled on replicas": "ENABLE REPLICA",
        "always enabled": "ENABLE ALWAYS",
    }
    for trigger in sorted(new.keys() | old.keys()):
        state = words.get(new.get(trigger, ""), "ENABLE")
        body = (
            " DECLARE t record; BEGIN\n  FOR t IN SELECT g.* FROM pg_trigger g JOIN pg_constraint c"
            f" ON c.oid = g.tgconstraint\n    WHERE c.conrelid = {quoted_text(table)}::regclass"
            f" AND quote_ident(c.conname) = {quoted_text(name)}"
            f" AND g.tgfoid = {quoted_text(trigger.partition(' on ')[0])}::regproc\n  LOOP\n"
            f"    EXECUTE format('ALTER TABLE %s {state} TRIGGER %I', t.tgrelid::regclass, t.tgname);"
            "\n  END LOOP;\nEND "
        )
        plan.write(
            f"DO {dollar_quoted(plan.wanted.placeholders.restore(body))}",
            finding(difference),
            ScriptPart.DESCRIBE,
        )


def storage_options(plan: RoundPlan, difference: Values) -> None:
    prefix = "toast." if difference.attribute == "toast options" else ""
    start = altering(difference.address)
    new, old = dict(difference.left[0] or ()), dict(difference.right[0] or ())
    if any(isinstance(it, Secret) and old.get(key) != it for key, it in new.items()):
        plan.leave(finding(difference), SECRET)
    elif changed := [
        f"{prefix}{key} = {quoted_text(str(it))}" for key, it in new.items() if old.get(key) != it
    ]:
        plan.write(f"{start} SET ({', '.join(changed)})", finding(difference))
    if removed := [prefix + key for key in old if key not in new]:
        plan.write(f"{start} RESET ({', '.join(removed)})", finding(difference))


def foreign_options(plan: RoundPlan, difference: Values) -> None:
    new, old = dict(difference.left[0] or ()), dict(difference.right[0] or ())
    changed = {key: value for key, value in new.items() if old.get(key) != value}
    if any(isinstance(value, Secret) for value in changed.values()):
        plan.leave(finding(difference), SECRET)
        return
    actions = [
        f"{'SET' if key in old else 'ADD'} {quoted_name(key)} {quoted_text(it)}"
        for key, it in changed.items()
    ]
    actions += [f"DROP {quoted_name(key)}" for key in old if key not in new]
    sql = f"{altering(difference.address)} OPTIONS ({', '.join(actions)});"
    plan.write(
        ignoring("duplicate_object OR undefined_object", sql) if plan.guarded else sql, finding(difference)
    )


def role_settings(plan: RoundPlan, difference: Values) -> None:
    new, old = dict(difference.left[0] or ()), dict(difference.right[0] or ())
    role = difference.object.removesuffix("this database").removesuffix(" in ")
    for key in sorted(key for key in new.keys() | old.keys() if new.get(key) != old.get(key)):
        if isinstance(value := new.get(key), Secret):
            plan.leave(finding(difference), SECRET)
            continue
        setting = ".".join(map(quoted_name, key.split(".")))
        spelled = value if key in _LIST_SETTINGS else quoted_text(value)
        action = f"RESET {setting}" if value is None else f"SET {setting} = {spelled}"
        start = "ALTER ROLE ALL" if role == "all roles" else f"ALTER ROLE {role.removeprefix('role ')}"
        if difference.object.endswith("this database"):
            start = f"{start} IN DATABASE " if role else "ALTER DATABASE "
            plan.write(
                in_this_database(f"{start}{THIS_DATABASE} {action}"), finding(difference), ScriptPart.DESCRIBE
            )
        else:
            plan.write(f"{start} {action}", finding(difference), ScriptPart.DESCRIBE)


def index_use(plan: RoundPlan, difference: Values) -> None:
    """Whether its table is clustered on it, or has it as the replica identity."""
    index = difference.address.identity
    start = f"ALTER TABLE {plan.wanted.ask(_INDEXED_TABLE, index)}"
    if difference.left == ("true",):
        words = "CLUSTER ON" if difference.attribute == "clustered" else "REPLICA IDENTITY USING INDEX"
        plan.write(f"{start} {words} {split_last(index)[1]}", finding(difference), ScriptPart.DESCRIBE)
    elif difference.attribute == "clustered":
        plan.write(f"{start} SET WITHOUT CLUSTER", finding(difference))


def index_statistics(plan: RoundPlan, difference: Values) -> None:
    new, old = (
        dict(re.findall(r"column (\d+): (\d+)", it[0] or "")) for it in (difference.left, difference.right)
    )
    for column in sorted(new.keys() | old.keys()):
        sql = f"{altering(difference.address)} ALTER COLUMN {column} SET STATISTICS {new.get(column, -1)}"
        plan.write(sql, finding(difference))


def parents(plan: RoundPlan, difference: Values) -> None:
    """Both for inheritance and for partitions, whose bounds change by detaching and attaching."""
    name, address, cause = difference.object, difference.address, finding(difference)
    new, old = (side.values(name, "parents") for side in (plan.wanted, plan.present))
    bound, had_bound = (side.value(name, "partition bound") for side in (plan.wanted, plan.present))
    if difference.attribute == "partition bound" and new != old:
        return
    if address.type == "index":
        for parent in new:
            plan.write(f"ALTER INDEX {parent} ATTACH PARTITION {address.identity}", cause, ScriptPart.REMOVE)
        return
    kept = 0
    while not bound and not had_bound and kept < min(len(new), len(old)) and new[kept] == old[kept]:
        kept += 1
    steps = [
        f"ALTER TABLE {it} DETACH PARTITION {address.identity};"
        if had_bound
        else f"{altering(address)} NO INHERIT {it};"
        for it in old[kept:]
    ] + [
        f"ALTER TABLE {it} ATTACH PARTITION {address.identity} {bound};"
        if bound
        else f"{altering(address)} INHERIT {it};"
        for it in new[kept:]
    ]
    place = max(plan.wanted.position(it) for it in (name, *(f"table {parent}" for parent in new))), 5
    plan.write("\n".join(steps), cause, warning=MAY_FAIL if bound else "", place=place)


def enum_labels(plan: RoundPlan, difference: Values) -> None:
    new, old = ([it for it in side if it] for side in (difference.left, difference.right))
    start, cause = altering(difference.address), finding(difference)
    if [label for label in new if label in old] != old:
        pairs = zip((it for it in old if it not in new), (it for it in new if it not in old), strict=False)
        renames = [f"if it was renamed: {start} RENAME VALUE {before} TO {after};" for before, after in pairs]
        if plan.may_lose(cause, "Postgres cannot remove or reorder the labels of an enum", *renames):
            rebuild(plan, difference.object, cause)
        return
    for place, label in enumerate(new):
        if label not in old:
            following = next((f" BEFORE {it}" for it in new[place:] if it in old), "")
            plan.write(f"{start} ADD VALUE {plan.if_not_exists}{label}{following}", cause)


def column_order(plan: RoundPlan, difference: Values) -> None:
    order = ", ".join(map(quoted_name, difference.right[0]))
    plan.leave(
        finding(difference),
        "Postgres only adds a column at the end, and cannot move one",
        f"list them in the install script as users will have them: {order}",
        "or declare the order under [[upgrade.intended]] in pgrig.toml",
    )


def membership(plan: RoundPlan, difference: Values) -> None:
    for verb, side in (("DROP", difference.right), ("ADD", difference.left)):
        for extension in filter(None, side):
            name = quoted_name(referred(extension, "extension"))
            sql = f"ALTER EXTENSION {name} {verb} {reference(difference.address)};"
            guarded = ignoring("object_not_in_prerequisite_state", sql) if plan.guarded else sql
            plan.write(
                guarded,
                finding(difference),
                ScriptPart.DESCRIBE,
                place=(plan.wanted.position(difference.object), 9),
            )


def extension_dependency(plan: RoundPlan, difference: Values) -> None:
    if difference.address.catalog == "pg_extension":
        return  # it follows `requires` in the control file
    for words, these, others in (
        ("NO ", difference.right, difference.left),
        ("", difference.left, difference.right),
    ):
        for extension in (it for it in these if it and it not in others):
            name = quoted_name(referred(extension, "extension"))
            plan.write(
                f"{altering(difference.address)} {words}DEPENDS ON EXTENSION {name}", finding(difference)
            )


def config_dump(plan: RoundPlan, difference: Values) -> None:
    address, extension = difference.address, plan.wanted.extension
    if marked := difference.left[0]:
        condition = marked.removeprefix(f"dumped with {extension}").strip()
        table = plan.wanted.placeholders.restore(address.identity)
        spelled = quoted_text(table).replace("\\100", "@")  # here the placeholder is meant
        sql = f"SELECT pg_catalog.pg_extension_config_dump({spelled}, {quoted_text(condition)})"
    else:  # leaving the extension is the only way out of extconfig
        sql = "\n".join(
            f"ALTER EXTENSION {quoted_name(extension)} {it} {reference(address)};" for it in ("DROP", "ADD")
        )
    plan.write(sql, finding(difference), ScriptPart.DESCRIBE)


def owned_by(plan: RoundPlan, difference: Values) -> None:
    column = difference.left[0]
    target = plan.wanted.address(column).identity if column else "NONE"
    plan.write(f"{altering(difference.address)} OWNED BY {target}", finding(difference), ScriptPart.DESCRIBE)


def sequence_options(plan: RoundPlan, difference: Values) -> None:
    """Change a sequence's options in one statement, since each limit must agree with the others."""
    words = {
        "type": "AS",
        "start": "START",
        "increment": "INCREMENT",
        "minimum": "MINVALUE",
        "maximum": "MAXVALUE",
    }
    values = {
        it.attribute: it.left[0] for it in plan.differences_of(difference.object) if it.attribute in words
    }
    if difference.attribute != next(iter(values)):
        return
    clauses = [f"{words[key]} {referred(value, 'type')}" for key, value in values.items()]
    sql, warning = f"{altering(difference.address)} {' '.join(clauses)};", ""
    if values.keys() & {"minimum", "maximum"}:
        warning = "Fails if the sequence has gone beyond a new limit."
    first = plan.wanted.snapshot.data.next_values[difference.object]
    if int(values.get("minimum", 0)) > plan.present.snapshot.data.next_values[difference.object]:
        sql = f"{advance(difference.address.identity, first, True)}\n{sql}"
    plan.write(sql, finding(difference), warning=warning)


def advance(sequence: str, value: int, ascends: bool) -> str:
    """Move a sequence on, but never backwards, which would hand out numbers that users have had."""
    behind = f"last_value {'<' if ascends else '>'} {value}"
    call = f"pg_catalog.setval({quoted_text(sequence)}::regclass, {value}, false)"
    return f"SELECT {call} FROM {sequence} WHERE {behind};"


def policy_clause(plan: RoundPlan, difference: Values) -> None:
    (value,) = difference.left
    if value is None:
        rebuilt(plan, difference)
    elif difference.attribute == "roles":
        roles = ", ".join("CURRENT_USER" if it == SUPERUSER else it for it in value)
        plan.write(f"{altering(difference.address)} TO {roles}", finding(difference))
    else:
        plan.write(
            f"{altering(difference.address)} {difference.attribute.upper()} ({value})", finding(difference)
        )


def text_search_mappings(plan: RoundPlan, difference: Values) -> None:
    new: dict[str, list[str]] = {}
    old: dict[str, list[str]] = {}
    for mappings, side in ((new, difference.left), (old, difference.right)):
        for token, _, dictionary in (it.partition(" with ") for it in side if it):
            mappings.setdefault(token, []).append(dictionary)
    for token in sorted(it for it in new.keys() | old.keys() if new.get(it) != old.get(it)):
        action = f"DROP MAPPING IF EXISTS FOR {token}"
        if token in new:
            action = f"ALTER MAPPING FOR {token} WITH {', '.join(new[token])}"
        plan.write(
            f"{altering(difference.address)} {action}",
            finding(difference),
            ScriptPart.DEFINE,
            place=(float("inf"),),
        )


def dictionary_options(plan: RoundPlan, difference: Values) -> None:
    new, old = (it[0] or "" for it in (difference.left, difference.right))
    kept, had = ([a.text for a, b in pairwise(Script(it).tokens) if b.text == "="] for it in (new, old))
    options = ", ".join(filter(None, [*(key for key in had if key not in kept), new]))
    plan.write(f"{altering(difference.address)} ({options})", finding(difference))


def published_actions(plan: RoundPlan, difference: Values) -> None:
    actions = ("insert", "update", "delete", "truncate")
    chosen = ", ".join(
        it for it in actions if plan.wanted.value(difference.object, f"publishes {it}") == "true"
    )
    plan.write(f"{altering(difference.address)} SET (publish = '{chosen}')", finding(difference))
