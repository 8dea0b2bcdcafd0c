"""What the catalog says about the objects that a contract names, read in a few queries."""

from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from functools import cache, cached_property
from importlib import resources
from typing import Any

from psycopg.sql import Identifier

from pgrig.contracts.finding import Missing
from pgrig.contracts.model import Assertions
from pgrig.contracts.names import Name, find, function_name, is_qualified, relation_name
from pgrig.postgres.session import Refused, Session

Facts = dict[str, Any]


@cache
def query(name: str) -> str:
    return (resources.files("pgrig.contracts") / f"{name}.sql").read_text(encoding="utf-8")


class Catalog:
    """Use it inside one of the session's transactions."""

    def __init__(self, session: Session, wanted: Assertions) -> None:
        self.session = session
        self._types: dict[str, tuple[int, int] | None] = {}
        self._plans: dict[tuple[Name, str], list[Any] | None] = {}
        session.rows(
            "select pg_catalog.set_config('search_path', pg_catalog.concat_ws(',', 'pg_catalog',"
            " nullif(pg_catalog.current_setting('search_path'), '')), true);"
            "set local row_security = off; set local jit = off"
        )
        tables = [it.name for it in wanted.tables] + [it.table for it in wanted.constraints]
        tables += [it.table for it in wanted.indexes] + [it.table for it in wanted.policies]
        functions = [it.name for it in wanted.functions]
        functions += wanted.security.public_execute if wanted.security else []
        either = [it.object for it in wanted.ownership] + [it.object for it in wanted.privileges]
        self.relations = dict(self._read("relations", tables + either))
        self._functions: defaultdict[Name, list[Facts]] = defaultdict(list)
        for name, facts in self._read("functions", functions + either):
            self._functions[name].append(facts)

    def relation(self, text: str) -> Facts:
        if not (found := self.relations.get(relation_name(text))):
            raise Missing(f"there is no relation {text}")
        return found

    def overloads(self, text: str) -> list[Facts]:
        name, arguments = function_name(text)
        found = self._functions[name]
        if arguments is None:
            return found
        return [it for it in found if it["type_names"] == arguments] or [
            it for it in found if it["types"] == [(self.type(word) or (0, 0))[0] for word in arguments]
        ]

    def functions(self, text: str) -> list[Facts]:
        if not (found := self.overloads(text)):
            others = ", ".join(it["signature"] for it in self._functions[function_name(text)[0]])
            raise Missing(f"there is no function {text}" + (f", only {others}" if others else ""))
        return found

    def schema(self, word: str) -> Facts:
        if not (found := find(word, self._schemas)):
            raise Missing(f"there is no schema {word}; name any other object with its schema")
        return found

    def role(self, word: str) -> str:
        if not (found := find(word, self.roles)):
            raise Missing(f"there is no role {word}")
        return found

    def type(self, text: str) -> tuple[int, int] | None:
        """The id and modifier of a type under any of its names."""
        if text not in self._types:
            self._types[text] = None
            with suppress(Refused), self.session.tentatively():
                lookup = "select oid, typtype = 'd' from pg_type where oid = to_regtype(%s)"
                for oid, is_domain in self.session.rows(lookup, text):  # so the text is one type name
                    with self.session.answering():
                        result = self.session.connection.execute(f"select null::{text}\nlimit 0").pgresult
                    self._types[text] = oid, result.fmod(0) if result and not is_domain else -1
        return self._types[text]

    def same_expression(self, table: str, have: str, want: str) -> bool:
        """By parse tree; else by the planner's, which has the casts that Postgres adds when it stores one."""
        from pgrig.sql.expression import collations, expression_tree

        if have == want or expression_tree(have) == expression_tree(want):
            return True
        name = relation_name(table)
        plan = self._plan(name, want)
        return bool(plan) and plan == self._plan(name, have) and collations(have) == collations(want)

    def _plan(self, table: Name, expression: str) -> list[Any] | None:
        if (table, expression) not in self._plans:
            # Rows of the table's type, which need no privilege on the table.
            rows = f"unnest(null::{Identifier(*table).as_string()}[]) {Identifier(table.name).as_string()}"
            self._plans[table, expression] = None
            with suppress(Refused), self.session.tentatively():
                explain = f"explain (verbose, costs off) select (\n{expression}\n) from {rows}"
                lines = self.session.rows(explain)
                self._plans[table, expression] = [it for it in lines if not it[0].startswith("Query Id")]
        return self._plans[table, expression]

    @cached_property
    def roles(self) -> dict[str, str]:
        return {
            name: name for (name,) in self.session.rows("select rolname from pg_roles union select 'public'")
        }

    @cached_property
    def _schemas(self) -> dict[str, Facts]:
        rows = self.session.rows("select nspname, oid, pg_get_userbyid(nspowner) from pg_namespace")
        return {name: {"oid": oid, "owner": owner} for name, oid, owner in rows}

    def _read(self, kind: str, texts: Iterable[str]) -> list[tuple[Name, Facts]]:
        names = {function_name(text)[0] for text in set(texts) if is_qualified(text)}
        rows = self.session.rows(query(kind), *map(list, zip(*names, strict=True))) if names else []
        return [(Name(schema, name), facts) for schema, name, facts in rows]
