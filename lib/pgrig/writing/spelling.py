"""How statements name objects and values, and how they stay free of the schema that was used to plan them."""

import re
from dataclasses import dataclass

from pglast.keywords import COL_NAME_KEYWORDS, RESERVED_KEYWORDS, TYPE_FUNC_NAME_KEYWORDS

from pgrig.postgres.cluster import SUPERUSER
from pgrig.postgres.database import identifier
from pgrig.snapshot.catalog import ObjectAddress
from pgrig.sql.parsing import Script

# No script names this schema, so wherever the server prints it, it stands for the user's choice.
PLANNING_SCHEMA = "pgrig_open_schema"

_NAME = r'(?:"(?:[^"]|"")*"|[^ ."]+)'
_KEYWORDS = RESERVED_KEYWORDS | COL_NAME_KEYWORDS | TYPE_FUNC_NAME_KEYWORDS
_KINDS = {
    "statistics object": "STATISTICS",
    "foreign-data wrapper": "FOREIGN DATA WRAPPER",
    "composite type": "TYPE",
    "table constraint": "CONSTRAINT",
    "domain constraint": "CONSTRAINT",
}


def quoted_name(name: str) -> str:
    return name if re.fullmatch(r"[a-z_][a-z0-9_]*", name) and name not in _KEYWORDS else identifier(name)


def unquoted_name(name: str) -> str:
    return name[1:-1].replace('""', '"') if name.startswith('"') else name


def quoted_text(text: str | None) -> str:
    """A string constant.

    It is safe whatever standard_conforming_strings is, and from what Postgres replaces in a script.
    """
    if text is None:
        return "NULL"
    escaped = (
        text.replace("\\", "\\\\").replace("\r", "\\r").replace("MODULE_PATHNAME", r"MODULE\137PATHNAME")
    )
    escaped = re.sub(r"@(?=extschema|extowner)", r"\\100", escaped)
    return ("'" if escaped == text else "E'") + escaped.replace("'", "''") + "'"


def dollar_quoted(text: str, tag: str = "") -> str:
    while f"${tag}$" in f"{text}$":
        tag += "x"
    return f"${tag}${text}${tag}$"


def role_name(name: str | None) -> str:
    """Whoever runs the update takes the place of the superuser who ran the trial."""
    if name is None:
        return "PUBLIC"
    return "CURRENT_USER" if name == SUPERUSER else quoted_name(name)


def is_column(address: ObjectAddress) -> bool:
    return address.type.endswith(" column")


def kind_of(address: ObjectAddress) -> str:
    """An object's kind as ALTER, DROP and COMMENT spell it. A column has that of its relation."""
    kind = address.type.removesuffix(" column")
    return _KINDS.get(kind, kind.upper())


def split_last(identity: str) -> tuple[str, str]:
    """A column's relation and its own name, or a relation's schema and its own name."""
    found = re.fullmatch(rf"((?:{_NAME}\.)*)({_NAME})", identity)
    return (found[1][:-1], found[2]) if found else ("", identity)


def split_on(address: ObjectAddress) -> tuple[str, str]:
    """The own name of a constraint, trigger, rule or policy, and what it is on."""
    found = re.fullmatch(rf"({_NAME}) on (.*)", address.identity, re.DOTALL)
    assert found, address
    return found[1], found[2]


def name_in_sql(address: ObjectAddress) -> str:
    identity = address.identity
    if address.catalog in ("pg_constraint", "pg_trigger", "pg_rewrite", "pg_policy"):
        name, on = split_on(address)
        return f"{name} ON DOMAIN {on}" if address.type == "domain constraint" else f"{name} ON {on}"
    if address.catalog == "pg_user_mapping":
        user, _, server = identity.rpartition(" on server ")
        return f"FOR {'CURRENT_USER' if user == SUPERUSER else user} SERVER {server}"
    if address.catalog == "pg_transform":
        return identity.replace(" on language ", " language ")
    if address.type == "aggregate" and identity.endswith("()"):
        return identity[:-1] + "*)"
    return re.sub(r"(?<=[(, ])pg_catalog\.", "", identity)


def reference(address: ObjectAddress) -> str:
    """An object's kind and name, such as `FUNCTION f(integer)` or `COLUMN t.a`."""
    return f"{'COLUMN' if is_column(address) else kind_of(address)} {name_in_sql(address)}"


def altering(address: ObjectAddress) -> str:
    """The start of a statement that alters it."""
    if not is_column(address):
        return f"ALTER {reference(address)}"
    relation, column = split_last(address.identity)
    word = "ATTRIBUTE" if kind_of(address) == "TYPE" else "COLUMN"
    return f"ALTER {kind_of(address)} {relation} ALTER {word} {column}"


def referred(description: str | None, kind: str) -> str:
    """The name in a description such as `function f(internal)`, without any arguments."""
    if description is None:
        return "NONE"
    name = description.removeprefix(f"{kind} ")
    return re.sub(r'\((?:"[^"]*"|[^"()])*\)$', "", name) if kind == "function" else name


@dataclass(frozen=True)
class Placeholders:
    """Turns SQL that the server printed into SQL for an extension script."""

    schema: str | None  # where the extension was installed, unless its control file says
    is_relocatable: bool  # then Postgres does not replace @extschema@
    qualifies: bool  # the author writes @extschema@ before names
    built_in: set[str]  # names that pg_catalog has too, and would take
    library: str | None

    def restore(self, sql: str) -> str:
        if self.library:
            sql = sql.replace(f"AS {quoted_text(self.library)}", "AS 'MODULE_PATHNAME'")
        if not self.schema or self.schema not in sql:
            return sql
        tokens, pieces, end = Script(sql).tokens, [], 0
        for number, token in enumerate(tokens):
            if self.schema not in token.text:
                continue
            pieces.append(sql[end : token.start])
            end, following = token.end, [it.word for it in tokens[number + 1 : number + 3]]
            if token.text != quoted_name(self.schema) or following[:1] != ["."]:
                pieces.append(self._within(token.text, following))
            elif not self.is_relocatable and (self.qualifies or unquoted_name(following[1]) in self.built_in):
                pieces.append("@extschema@")
            else:
                end = tokens[number + 1].end  # a script's search_path starts with the extension's schema
        return "".join(pieces) + sql[end:]

    def _within(self, text: str, following: list[str]) -> str:
        is_name = [word[:3] for word in following] == ["::", "reg"]
        if is_name and (not self.qualifies or self.schema != PLANNING_SCHEMA):
            text = text.replace(f"'{quoted_name(self.schema or '')}.", "'", 1)
        if self.is_relocatable:
            text = text.replace(f"{PLANNING_SCHEMA}.", "")
        return text.replace(PLANNING_SCHEMA, "@extschema@")
