"""What pgrig supplies of Supabase's platform, and what to say when a project needs the rest."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from pgrig import cache
from pgrig.extension.model import Extension
from pgrig.postgres.database import literal
from pgrig.postgres.installation import Installation

SCRIPT = Path(__file__).with_name("platform.sql")
ADMIN = "supabase_admin"  # the superuser; `postgres` is none
FIRST_WITH_ADMIN = 15  # the first Postgres that can let another role set session_replication_role
API_ROLES = ("anon", "authenticated", "service_role")
SCHEMA = "extensions"
UNEXPOSE = "; ".join(
    f"alter default privileges for role postgres in schema public revoke {it} from {', '.join(API_ROLES)}"
    for it in (
        "select, insert, update, delete on tables",
        "usage, select on sequences",
        "execute on functions",
    )
)
# `supabase db pull` writes a CREATE EXTENSION for these, whether or not the project uses them.
_EMPTY = ("pg_graphql", "supabase_vault", "pgsodium", "pgjwt", "pg_net")
# Those of Postgres's own that Supabase lets nobody create.
_BARRED = re.compile(
    r"adminpack|amcheck|file_fdw|intagg|lo|old_snapshot|pageinspect|pg_freespacemap|pg_surgery|pg_visibility"
    r"|xml2|.*pl(perl|python\d|tcl)u"
)
_FOR_ANYONE = re.compile(rb"(?m)^(trusted = true|superuser = false)")
_ABSENT = {
    "storage": "Storage",
    "realtime": "Realtime",
    "vault": "Vault",
    "pgsodium": "pgsodium",
    "graphql": "GraphQL",
    "graphql_public": "GraphQL",
    "net": "pg_net",
    "cron": "pg_cron",
    "supabase_functions": "database webhooks",
    "supabase_migrations": "migration history",
    "pgtle": "pg_tle",
    "dbdev": "dbdev",
}
_MISSING = re.compile(r'\b(?:schema|relation|function|procedure|type) "?(\w+)(?:"|\.(\w+)).* does not exist')
_NO_EXTENSION = re.compile(r'extension ".+" is not available')
_CURE = "Define what your tests need of it in a script, and name that in pgrig.toml: before-install = [FILE]"


def empty_extensions(installation: Installation, files: Mapping[str, object]) -> dict[str, bytes]:
    """Files of empty stand-ins for the platform's extensions that are not installed.

    They can be created and hold nothing, so any use of one fails.
    """
    made: dict[str, bytes] = {}
    for name in _EMPTY:
        if not installation.has_extension(name) and f"share/extension/{name}.control" not in files:
            control = (
                "default_version = '0'\nsuperuser = false\ncomment = 'empty: it stands in for the real one'\n"
            )
            made |= {
                f"share/extension/{name}.control": control.encode(),
                f"share/extension/{name}--0.sql": b"",
            }
    return made


def trusted_controls(installation: Installation, files: Mapping[str, Path | bytes]) -> dict[str, bytes]:
    """Control files that let `postgres` create what needs a superuser, as the platform does."""
    installed = {f"share/extension/{it.name}": it for it in installation.sharedir.glob("extension/*.control")}
    controls = {
        name: path.read_bytes()
        for name, path in {**installed, **files}.items()
        if name.endswith(".control") and isinstance(path, Path) and not _BARRED.fullmatch(Path(name).stem)
    }
    return {name: it + b"\ntrusted = true\n" for name, it in controls.items() if not _FOR_ANYONE.search(it)}


def as_dbdev_installs(extension: Extension, name: str) -> Extension:
    """The extension under another name, with a control file for Postgres: dbdev takes a bare 0.0.1."""
    settings = {**extension.control, "superuser": "false"}
    text = "".join(f"{key} = {literal(value)[1:]}\n" for key, value in settings.items()).encode()
    folder = cache.entry("controls", cache.key(text), lambda it: (it / "control").write_bytes(text))
    files = {it.replace(f"/{extension.name}--", f"/{name}--"): path for it, path in extension.files.items()}
    del files[f"share/extension/{extension.name}.control"]
    return replace(
        extension, name=name, files=files | {f"share/extension/{name}.control": folder / "control"}
    )


def absence_hints(lines: Sequence[str]) -> list[str]:
    """Advice for errors that come of a part of the platform that is not here."""
    if any(map(_NO_EXTENSION.search, lines)):
        return [
            "Of Supabase's extensions, pgrig supplies only those that this Postgres has.",
            "For another, such as one from dbdev, give its source in pgrig.toml, under [requires.NAME].",
        ]
    for found in filter(None, map(_MISSING.search, lines)):
        if found[1] in _ABSENT:
            return [f"pgrig does not supply Supabase's {_ABSENT[found[1]]} (schema {found[1]}).", _CURE]
        if found[1] == "auth":
            supplied = "users, identities, sessions, mfa_factors, uid(), role(), email() and jwt()"
            return [f"Of Supabase's schema auth, pgrig supplies only {supplied}.", _CURE]
    return []
