"""Applying migrations as Supabase's CLI does: in one session of `postgres`, each file as one transaction."""

import re
from pathlib import Path

from pgrig.errors import ServerError, SourceError
from pgrig.extension.build import Build, Migrations
from pgrig.files import read_text
from pgrig.postgres.cluster import SUPERUSER, Cluster
from pgrig.postgres.database import literal
from pgrig.postgres.psql import Message
from pgrig.postgres.wire import QueryError, Wire

_AS_SUPERUSER = "pg_catalog.pgrig_as_superuser"  # it is there only while the files are applied
_BEFORE = f"""create function {_AS_SUPERUSER}(statement text) returns void
    language plpgsql security definer as 'begin execute statement; end'"""
# Supabase's database is named postgres, so that is the one whose settings a migration changes.
_AFTER = f"""drop function {_AS_SUPERUSER};
    insert into pg_db_role_setting select ours.oid, setrole, setconfig
    from pg_db_role_setting it, pg_database ours, pg_database theirs
    where setdatabase = theirs.oid and theirs.datname = 'postgres' and ours.datname = current_database()
      and not exists (select from pg_db_role_setting where setdatabase = ours.oid and setrole = it.setrole)"""
_IN_TRANSACTION = "25001"
# What the platform lets `postgres` do, though Postgres alone would not.
_PERMITTED = r"""
    (?: (?:create|alter|drop|comment\s+on) \s+ (?:event\s+trigger|foreign\s+data\s+wrapper)
      | (?:alter|drop|comment\s+on) \s+ extension \s
      | create \s+ extension \s+ (?:if\s+not\s+exists\s+)? "?pgtap\b
      | create \s+ publication \s+ \S+ \s+ for \s+ (?:all\s+tables|tables\s+in)
      | (?:(?:create|alter|drop)\s+policy|drop\s+trigger) \s+ (?:if\s+exists\s+)? (?:"[^"]*"|\w+)
        \s+ on \s+ "?auth"?\.
      | alter \s+ (?:role|user) \s+ \S+ \s+ (?:in\s+database\s+\S+\s+)? (?:re)?set \s+ "?pgrst\b
    )"""
_ROLE_BEFORE_16 = (
    r"| (?:create|alter) \s+ (?:role|user) \s (?![^;]*\bsuperuser\b) [^;]* (?:bypassrls|replication)\b"
)


def apply(step: Migrations, cluster: Cluster, build: Build) -> Message | None:
    """Apply the migrations, and return the first error if there is one."""
    with cluster.wire() as wire:
        wire.values(_BEFORE)
    if failure := _apply_all(step, cluster, build):
        return failure
    with cluster.wire() as wire:
        wire.values(_AFTER)
    return None


def _apply_all(step: Migrations, cluster: Cluster, build: Build) -> Message | None:
    with cluster.wire(user=SUPERUSER, patience=build.timeout) as wire:
        for name, path in step.files.items():
            text = _permitted(_text(build.contents[name], path), path, build.installation.major)
            try:
                if failure := _apply_file(wire, text, path):
                    return failure
            except ServerError as error:
                return Message(str(error), str(path))
    return None


def _text(content: bytes, path: Path) -> str:
    try:
        text = content.decode("utf-8-sig")
    except UnicodeDecodeError:
        return read_text(path)  # it raises, with the line
    if "\0" in text:
        raise SourceError(path, None, "this is not UTF-8 text; save the file as UTF-8")
    return text


def _permitted(text: str, path: Path, major: int) -> str:
    """A migration in which the superuser runs the statements that the platform would run as one.

    Lines stay in place.
    """
    pattern = re.compile(_PERMITTED + (_ROLE_BEFORE_16 if major < 16 else ""), re.IGNORECASE | re.VERBOSE)
    if not pattern.search(text):
        return text
    from pgrig.sql.edits import Edit, applied
    from pgrig.sql.parsing import Script

    edits = []
    for it in Script(text, path).statements:
        if pattern.match(it.text):
            on_one_line = literal(it.text).replace("\n", "\\n")  # `applied` puts the line ends after it
            edits.append(Edit(it.start, it.end, f"select {_AS_SUPERUSER}({on_one_line});"))
    return applied(text, edits)


def _apply_file(wire: Wire, text: str, path: Path) -> Message | None:
    wire.values("reset all")
    try:
        wire.values(text)
    except QueryError as error:
        from pgrig.sql.parsing import Script

        script = Script(text, path)
        if "P" in error.fields:
            line = script.line_at(int(error.fields["P"]) - 1)
        else:
            # A deferred constraint fails at the commit, which follows the last statement.
            *before, failed = script.statements[: error.completed + 1]
            if error.fields["C"] == _IN_TRANSACTION and not before and len(script.statements) > 1:
                # Such as CREATE INDEX CONCURRENTLY, which Postgres takes as the first of the CLI's batch.
                rest = "\n" * text.count("\n", 0, failed.end) + text[failed.end :]
                return _apply_file(wire, text[: failed.end], path) or _apply_file(wire, rest, path)
            line = failed.line
        return Message(f"ERROR: {error}", str(path), line, error.fields["C"], _details(error))
    if wire.in_transaction:
        return Message("it begins a transaction and never ends it; add a COMMIT", str(path))
    return None


def _details(error: QueryError) -> list[str]:
    labels = {"D": "DETAIL", "H": "HINT", "W": "CONTEXT"}
    lines = [f"{it}: {error.fields[key]}" for key, it in labels.items() if key in error.fields]
    lines = [line for line in lines if "pgrig_as_superuser" not in line]
    if str(error).endswith('at or near "\\"'):
        lines.append("Supabase runs no psql, so a migration or seed can hold no backslash command.")
    if error.fields["C"] == _IN_TRANSACTION:
        lines.append("A migration is one transaction; give this statement a file of its own.")
    if error.fields["C"] == "42501":
        lines.append("On Supabase, migrations run as the role postgres, which is no superuser.")
    return "\n".join(lines).splitlines()
