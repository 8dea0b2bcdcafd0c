"""The setting that cures an error about something missing. A hint is only ever added to a failure."""

import os
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path
from typing import Literal, NamedTuple

from pgrig.errors import PgrigError, locate
from pgrig.extension.build import Build
from pgrig.extension.supabase.platform import absence_hints
from pgrig.files import packaged, walk
from pgrig.postgres import script
from pgrig.postgres.database import Database, literal

_SQLSTATES = {
    "role": ("42704", "22023", "28000"),  # in DDL, in SET ROLE, and on connecting
    "schema": ("3F000",),
    "relation": ("42P01",),
    "type": ("42704",),
    "function": ("42883",),
}
_MISSING = re.compile(
    r"\b(?:ERROR|FATAL|([0-9A-Z]{5})): +"
    r'(?:(role|schema|relation|type) "([^"]+)"|(?:function|procedure) ([^(\n]+)\(.*\)) does not exist'
)
_NAME = r'(?:"[^"\n]{1,63}"|[\w@]{1,63})'
_CREATES = re.compile(
    r"\bcreate\s+(?:or\s+replace\s+|unlogged\s+|materialized\s+|foreign\s+)?"
    r"(role|user|schema|table|view|sequence|type|domain|function|procedure|aggregate)\s+"
    rf"(?:if\s+not\s+exists\s+)?(?:({_NAME})\.)?({_NAME})",
    re.IGNORECASE,
)
_KINDS = {"user": "role", "domain": "type", "procedure": "function", "aggregate": "function"}
_KINDS |= dict.fromkeys(["table", "view", "sequence"], "relation")
_PLAN = re.compile(r"plan\s*\(", re.IGNORECASE)
_OF_SUPABASE = {"role": ("anon", "authenticated", "service_role"), "schema": ("auth", "extensions")}
_MAX_FILE_BYTES = 4 * 2**20  # a larger script is data
_QUERY_SECONDS = 5
# Only a library defines such a setting.
_UNKNOWN_SETTING = re.compile(r'unrecognized configuration parameter "\w+\.')
_ASKED_FOR = {"shared_preload_libraries": "NAME", "wal_level": "logical", "max_prepared_transactions": "2"}


def setting_hints(lines: list[str]) -> list[str]:
    """The cure for errors that ask for a server setting, which a README often leaves to its reader."""
    said = "\n".join(lines)
    return [
        f'if the server needs it, set it in pgrig.toml: [settings] with {name} = "{value}"'
        for name, value in _ASKED_FOR.items()
        if name in said or (name == "shared_preload_libraries" and _UNKNOWN_SETTING.search(said))
    ]


class _Named(NamedTuple):
    kind: str  # a key of _SQLSTATES
    name: str
    schema: str | None = None


@dataclass(frozen=True)
class Circumstances:
    """Where an error happened."""

    build: Build
    database: Database | None = None  # to ask, unless another test may be running in it
    ran: Sequence[Path] = ()  # the failing script, and those that it includes
    # The key of pgrig.toml whose scripts are the last to run before the failing one. None if none do.
    key: Literal["setup", "before-install"] | None = "setup"
    is_installing: bool = False  # rather than running a test

    def hints(
        self, lines: Sequence[str], sqlstate: str | None = None, kinds: Sequence[str] | None = None
    ) -> list[str]:
        """Advice on the first object that the lines say is missing.

        Golden output has no SQLSTATE to go by.
        """
        if self.build.has_platform and (absent := absence_hints(lines)):
            return absent
        for found in filter(None, map(_MISSING.search, lines)):
            kind, name = found[2] or "function", (found[3] or found[4]).replace('"', "")
            state = found[1] or sqlstate
            if (not state or state in _SQLSTATES[kind]) and kind in (kinds or _SQLSTATES):
                schema, _, name = ("", "", name) if kind in ("role", "schema") else name.rpartition(".")
                return list(self._cures(_Named(kind, name.removesuffix("[]"), schema or None), lines))
        return []

    def _cures(self, missing: _Named, lines: Sequence[str]) -> Iterator[str]:
        kind, name, schema = missing
        if kind == "schema":
            used = re.findall(rf'\b{re.escape(name)}"?\."?(\w+)', "\n".join(lines))
            elsewhere = self._misplaced(used, "any", name)
        else:
            elsewhere = [] if kind == "role" else self._misplaced([name], kind, schema)
        if elsewhere is None:  # it is there, so the error is one of types or of the test's own making
            return
        if elsewhere:
            yield from elsewhere
        elif creator := self._creator(missing):
            yield creator
        elif kind == "role":
            yield f'to have pgrig create it, write in pgrig.toml: roles = ["{name}"]'
        elif kind == "schema" and self.key:
            yield "to have it created, name a script that does so in pgrig.toml: before-install = [...]"
            if (subject := self.build.subject) and not (self.build.schema or "schema" in subject.control):
                yield f'or, if {subject.name} belongs in that schema: schema = "{name}"'
        elif provider := self._provider(missing):
            if self.is_installing:
                yield f"the extension {provider} has it: list that under `requires` in the control file"
            else:
                yield f"the extension {provider} has it: create that first"
        if self.key and name in _OF_SUPABASE.get(kind, ()) and not self.build.has_platform:
            yield 'for all of Supabase\'s roles and schemas, write in pgrig.toml: platform = "supabase"'

    def _misplaced(self, names: list[str], kind: str, wanted: str | None) -> list[str] | None:
        """The cure, if the database has the object in another schema. None if it is where it was sought."""
        if not (names and self.database):
            return []
        values = {"name": literal(names[0]), "kind": literal(kind)}
        query = script.substitute(packaged(__file__, "whereabouts.sql"), values.__getitem__)
        rows = []
        with suppress(PgrigError):
            rows = [
                it.split("|", 2) for it in self.database.query(query, timeout=_QUERY_SECONDS).splitlines()
            ]
        if any(row[2:] == [wanted] if wanted else row[0] == "t" for row in rows):
            return None
        subject = self.build.subject
        for _, extension, schema in (row for row in rows if len(row) == 3):
            found = f"{names[0]} is in the schema {schema}"
            if not wanted and not self.build.has_platform:
                path = f'settings.search_path = "{schema}, public"'
                return [f"{found}; if that is off the search path, write in pgrig.toml: {path}"]
            if wanted and subject and extension == subject.name and "schema" not in subject.control:
                return [
                    f'{found}; to create {extension} in {wanted}, write in pgrig.toml: schema = "{wanted}"'
                ]
        return []

    def _creator(self, missing: _Named) -> str | None:
        """A script of the project that would have made it."""
        build = self.build
        paths = [
            path
            for path, schema in _project_scripts(build).get(missing[:2], ())
            if schema == missing.schema or not (schema and missing.schema)
        ]
        steps = {"setup": build.steps, "before-install": build.preparation, None: ()}[self.key]
        loaded = {*self.ran, *replace(build, steps=steps).step_files, *build.files.values()}
        if not paths or loaded.intersection(paths) or missing[:2] in _staged_scripts(build):
            return None  # the last: they are the sources of the extension's script
        if not (fixtures := [it for it in paths if not _PLAN.search(script.read(it))]):
            cure = "to share one, list them in pgrig.toml under [[suites]] with ordered = true"
            isolated = f"the test {locate(paths[0])} creates it, but each test has its own database; {cure}"
            return isolated if self.key and not self.is_installing else None
        path = min(fixtures, key=lambda it: it not in build.step_files)
        start, name = f"{locate(path)} creates it, but", os.path.relpath(path, build.root)
        if not self.key:
            return f"{start} a golden suite starts from an empty database; in its first test, add \\i {name}"
        if path in build.step_files:
            cure = "list it under `before-install`" + ("" if self.is_installing else f", or add \\i {name}")
            return f"{start} a `setup` script runs only once pgrig has created the extension; {cure}"
        return f'{start} did not run; to load it, write in pgrig.toml: {self.key} = ["{name}"]'

    def _provider(self, missing: _Named) -> str | None:
        """Another extension that the server has, and that would make it."""
        own = self.build.subject.name if self.build.subject else None
        staged = _staged_scripts(self.build).get(missing[:2])
        found = staged or _installed_scripts(self.build.installation.sharedir).get(missing[:2])
        return None if found == own else found


def _created(text: str) -> Iterator[_Named]:
    def folded(name: str) -> str:
        return name.strip('"') if name.startswith('"') else name.lower()

    for kind, schema, name in _CREATES.findall(text):
        yield _Named(_KINDS.get(kind.lower(), kind.lower()), folded(name), folded(schema) or None)


@lru_cache(maxsize=4)
def _project_scripts(build: Build) -> Mapping[tuple[str, str], list[tuple[Path, str | None]]]:
    """What each creates, and in which schema. Extension scripts and golden tests are no fixtures."""
    index = defaultdict(list)
    for path in walk(build.root):
        is_golden = (path.parent.parent / "expected" / f"{path.stem}.out").exists()
        is_script = path.suffix.lower() == ".sql" and "--" not in path.name and path.is_file()
        if is_script and not is_golden and path.stat().st_size <= _MAX_FILE_BYTES:
            for kind, name, schema in _created(script.read(path)):
                index[kind, name].append((path, schema))
    return index


@lru_cache(maxsize=4)
def _staged_scripts(build: Build) -> Mapping[tuple[str, str], str]:
    scripts = {name: it for name, it in build.contents.items() if name.endswith(".sql")}
    return _by_extension((Path(name), it.decode(errors="replace")) for name, it in scripts.items())


@lru_cache(maxsize=4)
def _installed_scripts(sharedir: Path) -> Mapping[tuple[str, str], str]:
    paths = sorted(sharedir.glob("extension/*--*.sql"))
    return _by_extension((it, script.read(it)) for it in paths if it.stat().st_size <= _MAX_FILE_BYTES)


def _by_extension(scripts: Iterable[tuple[Path, str]]) -> Mapping[tuple[str, str], str]:
    return {it[:2]: path.name.partition("--")[0] for path, text in scripts for it in _created(text)}
