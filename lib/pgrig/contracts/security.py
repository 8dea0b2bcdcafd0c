"""The built-in contract that suits any extension."""

from collections.abc import Iterator, Mapping
from functools import cache, partial
from typing import NamedTuple

from pgrig.contracts.assertions import BuiltinSecurity, Security
from pgrig.contracts.finding import Finding, Missing
from pgrig.contracts.lookup import Lookup
from pgrig.contracts.names import find
from pgrig.contracts.objects import search_path_entries
from pgrig.files import packaged
from pgrig.postgres.session import Session


def check_security(lookup: Lookup, want: Security, subject: str | None) -> Iterator[Finding]:
    """Check the contract's extension and schemas.

    If it names none, check the `subject`, or else all that belongs to no extension.
    """
    session = lookup.session
    name = want.extension or (None if want.schemas else subject)  # a subject may be loaded as plain SQL
    try:
        extension = name and find(name, dict(session.rows("select extname, oid from pg_extension")))
        if want.extension and not extension:
            raise Missing(f"the extension {name} is not installed")
        rows = session.rows(
            packaged(__file__, "security.sql"), extension, [lookup.schema(it)["oid"] for it in want.schemas]
        )
        if not rows and not extension:
            raise Missing("there is no function or table to check; name an `extension` or `schemas`")
    except Missing as missing:
        yield Finding("security", "scope", [str(missing)])
        return
    functions = [(oid, name, facts) for kind, oid, name, facts in rows if kind == "function"]

    creators = cache(partial(schema_creators, session))
    unsafe = [
        f"{name}: {hole.problem}"
        for _, name, facts in functions
        if facts["definer"]
        for hole in path_holes(facts["search_path"], facts["owner"], creators(facts["owner"]))
    ]
    yield Finding("security", "definer functions have a safe search_path", unsafe)
    writable = [f"{name}: {', '.join(held)}" for kind, _, name, held in rows if kind == "table" and held]
    yield Finding("security", "PUBLIC can write no table", writable)
    listed = {text: lookup.overloads(text) for text in want.public_execute}
    allowed = {it["oid"] for overloads in listed.values() for it in overloads}
    stale = [f"{text} is listed, but does not exist" for text, overloads in listed.items() if not overloads]
    only_definers = isinstance(want, BuiltinSecurity)
    unlisted = [
        f"{name}: revoke EXECUTE from PUBLIC, or list it in public-execute"
        for oid, name, facts in functions
        if facts["public"] and oid not in allowed and (facts["definer"] or not only_definers)
    ]
    target = f"PUBLIC executes only the listed {'definer functions' if only_definers else 'functions'}"
    yield Finding("security", target, unlisted + stale)


class PathHole(NamedTuple):
    """A place where another role can put an object that a definer function then finds."""

    schema: str | None  # None: the caller chooses the path
    problem: str


def path_holes(path: str | None, owner: str, creators: Mapping[str, list[str]]) -> Iterator[PathHole]:
    """The unsafe places on a search path. `creators` is what creators.sql gives for the function's owner."""
    if path is None:
        yield PathHole(None, "it runs with its caller's search_path; set one, such as `pg_catalog, pg_temp`")
        return
    entries = search_path_entries(path)
    if "pg_temp" not in entries or entries.index("pg_temp") < len(entries) - 1:
        problem = f"its search_path ({path}) lets temporary tables and types come first; end it in pg_temp"
        yield PathHole("pg_temp", problem)
    for entry in entries:
        schema, start = owner if entry == "$user" else entry, f"its search_path names {entry}"
        if schema not in creators and schema != "pg_temp":
            yield PathHole(schema, f"{start}, which does not exist, so another role could make it")
        elif others := creators.get(schema):
            yield PathHole(schema, f"{start}, where {', '.join(others)} can create objects")


def schema_creators(session: Session, owner: str) -> dict[str, list[str]]:
    return dict(session.rows(packaged(__file__, "creators.sql"), owner))
