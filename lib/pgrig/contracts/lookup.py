"""What the catalog says about the objects that a contract names, read in a few queries."""

from collections import defaultdict
from collections.abc import Iterable
from functools import cached_property
from typing import TYPE_CHECKING, Any

from pgrig.contracts.assertions import Assertions
from pgrig.contracts.finding import Missing
from pgrig.contracts.names import Name, find, function_name, is_qualified, relation_name
from pgrig.files import packaged
from pgrig.postgres.database import literal
from pgrig.postgres.session import Session

if TYPE_CHECKING:
    from pgrig.sql.expression import Expressions

Properties = dict[str, Any]


class Lookup:
    """Finds objects by the names in a contract. Use it inside one of the session's transactions."""

    def __init__(self, session: Session, wanted: Assertions) -> None:
        self.session = session
        self._types: dict[str, tuple[int, int] | None] = {}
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
        self._functions: defaultdict[Name, list[Properties]] = defaultdict(list)
        for name, facts in self._read("functions", functions + either):
            self._functions[name].append(facts)
        self._prefetch(wanted)

    def relation(self, text: str) -> Properties:
        if not (found := self.relations.get(relation_name(text))):
            raise Missing(f"there is no relation {text}")
        return found

    def overloads(self, text: str) -> list[Properties]:
        name, arguments = function_name(text)
        found = self._functions[name]
        if arguments is None:
            return found
        return [it for it in found if it["type_names"] == arguments] or [
            it for it in found if it["types"] == [(self.type(word) or (0, 0))[0] for word in arguments]
        ]

    def functions(self, text: str) -> list[Properties]:
        if not (found := self.overloads(text)):
            others = ", ".join(it["signature"] for it in self._functions[function_name(text)[0]])
            raise Missing(f"there is no function {text}" + (f", only {others}" if others else ""))
        return found

    def schema(self, word: str) -> Properties:
        if not (found := find(word, self._schemas)):
            raise Missing(f"there is no schema {word}; name any other object with its schema")
        return found

    def role(self, word: str) -> str:
        if not (found := find(word, self.roles)):
            raise Missing(f"there is no role {word}")
        return found

    def type(self, text: str) -> tuple[int, int] | None:
        """The id and modifier of a type under any of its names."""
        self._read_types([text])
        return self._types[text]

    @cached_property
    def expressions(self) -> "Expressions":
        from pgrig.sql.expression import Expressions  # pglast is slow to import

        return Expressions(self.session.each)

    def _read_types(self, texts: Iterable[str]) -> None:
        new = [text for text in set(texts) if text not in self._types]
        self._types |= dict.fromkeys(new)
        query = "select oid, typtype from pg_type where oid = to_regtype({})"
        lookups = self.session.each([query.format(literal(text)) for text in new])
        known = {text: it for text, it in zip(new, lookups, strict=True) if it and it.ntuples}
        # Only text that to_regtype took for one type's name gets here.
        casts = self.session.each([f"select null::{text}\nlimit 0" for text in known])
        for (text, found), cast in zip(known.items(), casts, strict=True):
            if cast:
                is_domain = found.get_value(0, 1) == b"d"
                self._types[text] = int(found.get_value(0, 0) or 0), -1 if is_domain else cast.fmod(0)

    def _prefetch(self, wanted: Assertions) -> None:
        """Ask in a few exchanges what the checks would otherwise ask one by one."""
        self._read_types(column.type for table in wanted.tables for column in table.columns if column.type)
        asked = [(it.table, "indexes", it.name, "predicate", it.predicate) for it in wanted.indexes]
        for it in wanted.policies:
            asked += [
                (it.table, "policies", it.name, key, getattr(it, key)) for key in ("using", "with_check")
            ]
        expressions = []
        for table, kind, name, key, want in asked:
            facts = find(name, self.relations.get(relation_name(table), {}).get(kind, {}))
            if facts and facts[key] and isinstance(want, str) and want != facts[key]:
                expressions += [(relation_name(table), text) for text in (facts[key], want)]
        if expressions:
            self.expressions.prepare(expressions)

    @cached_property
    def roles(self) -> dict[str, str]:
        return {
            name: name for (name,) in self.session.rows("select rolname from pg_roles union select 'public'")
        }

    @cached_property
    def _schemas(self) -> dict[str, Properties]:
        rows = self.session.rows("select nspname, oid, pg_get_userbyid(nspowner) from pg_namespace")
        return {name: {"oid": oid, "owner": owner} for name, oid, owner in rows}

    def _read(self, kind: str, texts: Iterable[str]) -> list[tuple[Name, Properties]]:
        names = {function_name(text)[0] for text in set(texts) if is_qualified(text)}
        if not names:
            return []
        rows = self.session.rows(packaged(__file__, f"{kind}.sql"), *map(list, zip(*names, strict=True)))
        return [(Name(schema, name), facts) for schema, name, facts in rows]
