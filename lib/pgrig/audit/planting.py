"""Objects that an ordinary user makes so that a more powerful role's SQL finds them, and says so."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

from pgrig.audit.nodes import Use, logged_trees, uses_in
from pgrig.calls.caller import Answer, Caller
from pgrig.postgres.database import literal

PLANTER = "ordinary_user"
LOG_TREES = "set debug_print_parse = on; set debug_pretty_print = off"
_RAN_AS = "the planted code ran as "
_BODY = "language plpgsql as $$begin raise warning '" + _RAN_AS + "%', current_user; return {}; end$$"
_FIRST_USER_OID = 16384
_MOST_FOUND = 10
_NAMES = {
    "function": "select quote_ident(proname) from pg_proc where oid = {}",
    "operator": "select oprname from pg_operator where oid = {}",
    "relation": """select quote_ident(relname) from pg_class where oid = {0} union all
      select string_agg(format('null::%s as %I', format_type(atttypid, -1), attname), ', ' order by attnum)
      from pg_attribute where attrelid = {0} and attnum > 0 and not attisdropped""",
    "type": """select quote_ident(typname) from pg_type where oid = {0} and typtype <> 'p' union all
      select format('%s.%I', typnamespace::regnamespace, typname) from pg_type where oid = {0}""",
}


class Plant(NamedTuple):
    kind: str
    name: str
    label: str  # such as format(text, text)
    statements: tuple[str, ...]


@contextmanager
def watching(caller: Caller) -> Iterator[dict[Use, None]]:
    """Collect the names that are used by the statements which the caller runs under LOG_TREES."""
    assert caller.database.cluster
    log, uses = caller.database.cluster.log_path, dict[Use, None]()
    start = log.stat().st_size
    yield uses
    with log.open(errors="replace") as file:
        file.seek(start)
        uses |= dict.fromkeys(use for tree in set(logged_trees(file.read())) for use in uses_in(tree))


def plants_for(caller: Caller, uses: Iterable[Use], schema: str) -> list[Plant]:
    """What to make in a schema, so that it may be found in the place of each."""
    known: dict[str, list[str | None]] = {}

    def ask(query: str) -> list[str | None]:
        if query not in known:
            known[query] = caller.read(f"set search_path = pg_catalog; {query}")
        return known[query]

    def type_name(oid: int) -> str:
        return (ask(f"select format_type({oid}, -1)") or [""])[0] or ""

    plants: list[Plant] = []
    for use in sorted(uses):
        name, *more = ask(_NAMES[use.kind].format(use.oid)) or [None]
        if name and use.kind in ("relation", "type") and more:
            plants.append(_guarded(use.kind, schema, name, more[0] or ""))
        elif name and use.types and schema != "pg_temp":  # no function is looked for there
            is_usual = use.result < _FIRST_USER_OID and type_name(use.result) not in (
                "void",
                "record",
                "cstring",
            )
            result = type_name(use.result) if is_usual else "text"
            # The types that an install script makes are not there to be named beforehand.
            general = ["anyelement" if it >= _FIRST_USER_OID else type_name(it) for it in use.types]
            for types in (list(map(type_name, use.types)), general):
                plants.append(_routine(use.kind, schema, name, types, result))
    return list({it.label: it for it in plants}.values())


def _routine(kind: str, schema: str, name: str, types: list[str], result: str) -> Plant:
    listed = ", ".join(types)
    function = f"{schema}.{name}" if kind == "function" else f'{schema}."op{name}"'
    statements = [f"create function {function}({listed}) returns {result} immutable {_BODY.format('null')}"]
    if kind == "operator":
        sides = ", ".join(
            f"{side} = {it}" for side, it in zip(("rightarg", "leftarg"), types[::-1], strict=False)
        )
        statements.append(f"create operator {schema}.{name} (function = {function}, {sides})")
    return Plant(kind, name, f"{name}({listed})", tuple(statements))


def _guarded(kind: str, schema: str, name: str, definition: str) -> Plant:
    guard = f"create or replace function {schema}.planted() returns boolean {_BODY.format('true')}"
    if kind == "type":
        statement = f"create domain {schema}.{name} as {definition} check ({schema}.planted())"
    else:
        statement = f"create view {schema}.{name} as select {definition} where {schema}.planted() offset 0"
    return Plant(kind, name, f"{kind} {name}", (guard, statement))


def planting(plants: Iterable[Plant]) -> list[str]:
    """Statements that create all these plants. One that cannot be created is left out."""
    return [
        f"do {literal(f'begin {chr(59).join(it.statements)}; exception when others then null; end')}"
        for it in plants
    ]


def ran_with_powers(answer: Answer) -> bool:
    return any(it.startswith(_RAN_AS) and it != _RAN_AS + PLANTER for it in answer.notices)


def culprits(plants: list[Plant], is_disturbed: Callable[[list[Plant]], bool]) -> Iterator[Plant]:
    """The plants that disturb a run each by itself. A group that does not is cleared in one try."""
    pending, found = [plants], 0
    while pending and found < _MOST_FOUND:
        if not (group := pending.pop()) or not is_disturbed(group):
            continue
        if len(group) == 1:
            found += 1
            yield group[0]
        else:
            pending += [group[len(group) // 2 :], group[: len(group) // 2]]
