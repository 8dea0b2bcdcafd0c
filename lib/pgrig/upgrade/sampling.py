"""The seed of a project that has none: a table of values for each of the extension's own base types."""

import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from pgrig import processors
from pgrig.errors import InstallError
from pgrig.postgres import script
from pgrig.postgres.database import identifier
from pgrig.recorder import Recorder
from pgrig.results import Result, Status, count
from pgrig.servers.throwaway import Throwaway
from pgrig.upgrade.installs import Installs
from pgrig.upgrade.routes import Route, Routes

if TYPE_CHECKING:
    from pgrig.calls.caller import Caller

SCHEMA = "pgrig_samples"
# Most extensions have no base type, and are spared a server.
_INPUT_FUNCTION = re.compile(r"\binput\s*=", re.IGNORECASE)
_MOST_VALUES = 100
_SECONDS = 1.0


class _Samples(NamedTuple):
    table: str
    type: str
    values: list[str]
    indexes: list[str]  # the statements that make them

    def script(self) -> list[str]:
        rows = ",\n".join(f"  ({place}, {it})" for place, it in enumerate(self.values, 1))
        table = f"create table {self.table} (id int primary key, v {self.type})"
        return [table, f"insert into {self.table} values\n{rows}", *self.indexes]


def sample_seeds(
    installs: Installs, routes: Routes, start: Route | None, folder: Path, recorder: Recorder
) -> list[Path]:
    """One seed or none. It has only what the current version and that of `start` take and print alike."""
    if not any(_INPUT_FUNCTION.search(script.read(it)) for it in routes.builder.extension.install_path()):
        return []
    from pgrig.calls.caller import Caller
    from pgrig.upgrade.updater import Updater

    versions = [
        (routes.target, routes.tag_of(routes.target)),
        *([(start.version, start.tag)] if start else []),
    ]
    texts: dict[str, str] = {}
    try:
        path, tables = _candidates(routes, recorder)
        if not tables:
            return []
        for version, tag in versions:
            with installs.borrow() as install:
                Updater(routes, install, Result("", Status.PASS), seeded=True).create(version, tag)
                caller = Caller(install.database, [path])
                caller.run(f"create schema {SCHEMA}")
                tables = [kept for it in tables if (kept := _fitting(caller, it, texts)).values]
                caller.renew()
    except InstallError:  # the check itself says what that means
        return []
    if not tables:
        return []
    statements = [path, f"create schema {SCHEMA}", *(sql for it in tables for sql in it.script())]
    (seed := folder / f"{SCHEMA}.sql").write_text("".join(f"{it};\n" for it in statements), encoding="utf-8")
    values, kinds = count(sum(len(it.values) for it in tables), "value"), ", ".join(it.type for it in tables)
    where = f"version {start.version}" if start else "the database"
    recorder.say(f"note: with no seed, {where} gets {values} of {kinds}")
    return [seed]


def _candidates(routes: Routes, recorder: Recorder) -> tuple[str, list[_Samples]]:
    """The statement that sets their search path, and the values that `audit` would find."""
    from pgrig.calls.callers import Callers
    from pgrig.calls.samples import DEFAULT_SEED, find_samples

    builder = routes.builder
    with (
        Throwaway(recorder, confined=True) as server,
        Callers(server, builder.fresh(), processors.count(), recorder) as callers,
    ):
        members = callers.read_members(builder.project.config.audit.skip)
        pools = find_samples(callers, members, DEFAULT_SEED).pools
    tables = []
    for kind in members.base_types:
        table = f"{SCHEMA}.{identifier(kind.label)}"
        classes = [it for it in members.classes if it.type == kind.oid and it.method in ("btree", "hash")]
        indexes = [f"create index on {table} using {it.method} (v {it.sql})" for it in classes]
        tables.append(
            _Samples(table, kind.sql, [it.sql() for it in pools.short(kind, _MOST_VALUES)], indexes)
        )
    return f"set search_path = {members.search_path}", tables


def _fitting(caller: "Caller", samples: _Samples, texts: dict[str, str]) -> _Samples:
    """`texts` has how each value printed in the first version. An index broken as built is left out."""
    from pgrig.calls.caller import Died
    from pgrig.upgrade.indexes import broken_indexes

    def values() -> Iterator[str]:
        for value in samples.values:
            with suppress(Died):
                text = caller.ask(f"select format('%s', {value}::{samples.type})", _SECONDS).value
                if text is not None and texts.setdefault(value, text) == text:
                    yield value

    def is_sound(indexes: list[str]) -> bool:
        with suppress(Died):
            if not caller.run(";".join(kept._replace(indexes=indexes).script())).error:
                broken = indexes and broken_indexes(caller.database, Result("", Status.PASS))
                return not (caller.run(f"drop table {samples.table}").error or broken)
        return False

    kept = samples._replace(values=list(values()))
    if not (kept.values and is_sound([])):
        return samples._replace(values=[])
    return kept._replace(indexes=[it for it in samples.indexes if is_sound([it])])
