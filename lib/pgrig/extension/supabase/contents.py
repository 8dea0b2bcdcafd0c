"""A project's `supabase` folder, read as Supabase's CLI reads it."""

import os
import re
from dataclasses import dataclass
from functools import cached_property
from glob import glob
from pathlib import Path

import msgspec

from pgrig.config.decoding import convert, parse_toml
from pgrig.errors import SourceError
from pgrig.files import read_text

_MIGRATION = re.compile(r"[0-9]+_.*\.sql")
_OLD_DUMP = re.compile(r"([0-9]{14})_init\.sql")  # early CLIs saved the platform's own schema so
_LAST_OLD_DUMP = 20211209000000


class _SeedTable(msgspec.Struct):
    enabled: bool = True
    sql_paths: tuple[str, ...] = ("seed.sql",)


class _MigrationsTable(msgspec.Struct):
    enabled: bool = True


class _DbTable(msgspec.Struct):
    major_version: int | str | None = None  # text is an `env(NAME)`
    migrations: _MigrationsTable = msgspec.field(default_factory=_MigrationsTable)
    seed: _SeedTable = msgspec.field(default_factory=_SeedTable)


class _ApiTable(msgspec.Struct):
    auto_expose_new_tables: bool = True


class SupabaseConfig(msgspec.Struct):
    """The keys of config.toml that bear on the database."""

    api: _ApiTable = msgspec.field(default_factory=_ApiTable)
    db: _DbTable = msgspec.field(default_factory=_DbTable)


@dataclass(frozen=True)
class SupabaseFolder:
    path: Path

    @cached_property
    def config(self) -> SupabaseConfig:
        if not (file := self.path / "config.toml").exists():
            return SupabaseConfig()
        text = read_text(file)
        return convert(file, text, parse_toml(file, text), SupabaseConfig)

    @property
    def major(self) -> int | None:
        return major if isinstance(major := self.config.db.major_version, int) else None

    @property
    def roles(self) -> list[Path]:
        return [file] if (file := self.path / "roles.sql").exists() else []

    @cached_property
    def migrations(self) -> list[Path]:
        """The migration files in the order of their names as text, so 10_b.sql comes before 9_a.sql."""
        by_version: dict[str, Path] = {}
        for path in (it for it in self._files if it not in self.skipped):
            if (first := by_version.setdefault(path.name.partition("_")[0], path)) != path:
                raise SourceError(
                    path, None, f"it has the version of {first.name}, which Supabase refuses; rename one"
                )
        return list(by_version.values())

    @cached_property
    def skipped(self) -> dict[Path, str]:
        """The SQL files among the migrations that Supabase leaves out, with the reason."""
        reasons = {}
        for path in self._files:
            old = _OLD_DUMP.search(path.name)
            if not self.config.db.migrations.enabled:
                reasons[path] = "config.toml turns [db.migrations] off"
            elif not _MIGRATION.fullmatch(path.name):
                reasons[path] = "Supabase applies only the files that are named DIGITS_NAME.sql"
            elif old and path == self._files[0] and int(old[1]) < _LAST_OLD_DUMP:
                reasons[path] = "Supabase skips a first migration of this age that is named init"
        for folder in sorted((self.path / "migrations").glob("[!.]*/")):
            if folder.is_dir() and any(folder.glob("*.sql")):
                reasons[folder] = "Supabase does not look in the folders among its migrations"
        return reasons

    @cached_property
    def _files(self) -> list[Path]:
        found = (self.path / "migrations").glob("[!.]*")
        return sorted(path for path in found if path.suffix.lower() == ".sql" and not path.is_dir())

    @cached_property
    def seeds(self) -> list[Path]:
        """A pattern that matches nothing is no mistake: a new project names a seed.sql that it lacks."""
        found: list[Path] = []
        for pattern in filter(None, self.config.db.seed.sql_paths if self.config.db.seed.enabled else ()):
            # As in Go, ** is no more than *.
            names = glob(re.sub(r"\*+", "*", pattern), root_dir=self.path, include_hidden=True)
            found += [Path(os.path.normpath(self.path / name)) for name in sorted(names)]
        return list(dict.fromkeys(found))
