"""An extension's scripts as plain SQL, with what `execute_extension_script` in extension.c does to them."""

import re
from dataclasses import dataclass
from pathlib import Path

from pgrig.errors import InstallError, locate
from pgrig.extension.build import Build, Step
from pgrig.postgres.database import Database, identifier
from pgrig.postgres.session import Refused, Session, connected

_UNQUOTABLE = "\"$'\\"  # no one way to quote these is right both inside and outside a string
_SCHEMA_OF = "select nspname from pg_extension join pg_namespace n on n.oid = extnamespace where extname = %s"
# Both work only inside CREATE EXTENSION, and mean nothing without an extension.
_DUMP_CALL = re.compile(r"(?i)(pg_catalog\.)?pg_extension_config_dump(?=\s*\()")
_MEMBERSHIP = re.compile(r"(?im)^alter\s+extension\s+\S+\s+(add|drop)\b[^;]*;")


@dataclass(frozen=True)
class PlainScript:
    preparation: str  # to run first, in the same transaction
    text: str  # line for line as the file


def plain_scripts(step: Step, database: Database, build: Build) -> list[PlainScript]:
    """A step's scripts as plain text for psql.

    The server says which names go into them, in a transaction that is rolled back.
    """
    with connected(database.connect, build.timeout or 300) as session, session.rolled_back(writing=True):
        try:
            return [_plain(step, path, session, build.schema) for path in step.scripts]
        except Refused as error:
            raise InstallError(f"{locate(step.scripts[0])}: {error}") from None


def _plain(step: Step, path: Path, session: Session, chosen: str | None) -> PlainScript:
    extension = step.extension
    assert extension
    installed_as = next(name for name, file in extension.files.items() if file == path)
    version = installed_as.removesuffix(".sql").rpartition("--")[2]
    control, requires = extension.control_of(version), extension.requires(version)
    schema = control.get("schema") or chosen
    schema = schema or session.rows("select current_schema()")[0][0] or "public"

    preparation = [f"create schema if not exists {identifier(schema)}"] if schema != "pg_catalog" else []
    place = ""
    if chosen:
        preparation.append(f"create schema if not exists {identifier(chosen)}")
        place = f" schema {identifier(chosen)}"
    preparation += [f"create extension if not exists {identifier(it)} cascade{place}" for it in requires]
    session.rows(";".join(preparation))
    required = {name: session.rows(_SCHEMA_OF, name)[0][0] for name in requires}
    search_path = [schema, *(it for it in required.values() if it != "pg_catalog"), "pg_temp"]
    preparation += [
        f"set local search_path = {', '.join(map(identifier, search_path))}",
        "set local check_function_bodies = off",
        "set local client_min_messages = warning",
    ]

    names = {"@extowner@": session.rows("select current_user")[0][0]}
    if not session.rows("select %s::bool", control.get("relocatable", "false"))[0][0]:
        names["@extschema@"] = schema
    if session.major >= 16:
        names |= {f"@extschema:{name}@": it for name, it in required.items()}
    decode = "select convert_from(%s, coalesce(%s::name, getdatabaseencoding()))"
    [(text,)] = session.rows(decode, path.read_bytes(), control.get("encoding"))
    text = re.sub(r"(?m)^\\echo.*", "", text)
    for mark, name in names.items():
        if mark in text and any(it in name for it in _UNQUOTABLE):
            raise InstallError(
                f"{locate(path)}: Postgres refuses {name!r} for {mark}: it holds one of {_UNQUOTABLE}"
            )
        text = text.replace(mark, session.rows("select quote_ident(%s)", name)[0][0])
    text = text.replace("MODULE_PATHNAME", control.get("module_pathname", "MODULE_PATHNAME"))
    text = _MEMBERSHIP.sub(lambda found: "\n" * found[0].count("\n"), text)
    return PlainScript("; ".join(preparation), _DUMP_CALL.sub("pg_catalog.concat", text))
