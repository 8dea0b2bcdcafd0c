"""The user's repository: its root and its configuration."""

import os
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from pgrig import git
from pgrig.config import Config
from pgrig.config.decoding import load_toml
from pgrig.errors import PgrigError, SourceError, locate
from pgrig.files import walk

CONFIG_NAME = "pgrig.toml"
SEARCH_DEPTH = 3
SIDE_FOLDERS = {"examples", "vendor", "debian"}  # their control files count only if there is no other
TEST_FOLDERS = {"t", "test", "tests", "spec", "specs", "expected", "fixtures"}


@dataclass(frozen=True)
class Project:
    root: Path
    config: Config

    @classmethod
    def find(cls, start: Path | None = None) -> "Project":
        return cls.at(_root(Path(start or ".").resolve()))

    @classmethod
    def at(cls, root: Path) -> "Project":
        names = [path for path in root.iterdir() if path.name.lower() == CONFIG_NAME]
        return cls(root, load_toml(max(names), Config) if names else Config())

    def error(self, message: str) -> SourceError:
        """A mistake in the configuration."""
        return SourceError(self.root / CONFIG_NAME, None, message)

    def matching(self, patterns: list[str]) -> list[Path]:
        """The files that configured names or globs stand for, in order. Matching nothing is a mistake."""
        found: dict[Path, None] = {}
        for pattern in patterns:
            exact = self.root / pattern
            paths = [exact] if exact.is_file() else []
            if pattern and not paths and not Path(pattern).is_absolute():
                paths = sorted(filter(Path.is_file, self.root.glob(pattern)))
            if not paths:
                raise self.error(f"no file matches '{pattern}'")
            found |= dict.fromkeys(paths)
        return list(found)

    @cached_property
    def supabase_folder(self) -> Path | None:
        """The folder that holds `migrations`, if those are under test and not an extension."""
        if chosen := self.config.migrations:
            folder = Path(os.path.normpath(self.root / chosen))
            if folder.name != "migrations" or not folder.is_dir():
                raise self.error(f"migrations: '{chosen}' is not a folder such as supabase/migrations")
            return folder.parent
        if self.config.extension or any(self.root.glob("*.control")):  # the usual case needs no search
            return None
        found = list(filter(self.ships, _supabase_folders(self.root)))
        if not found or any(map(self.ships, control_files(self.root))):
            return None
        if found[1:] and len(found[0].parts) == len(found[1].parts):
            names = [f"{os.path.relpath(it, self.root)}/migrations" for it in found]
            raise PgrigError(
                f"found several Supabase projects ({', '.join(names)}); run pgrig in the folder of one, "
                f'or choose one in pgrig.toml, for example migrations = "{names[0]}"'
            )
        return found[0]

    def require_extension(self) -> None:
        if self.supabase_folder:
            raise PgrigError(
                "this works on an extension and its versions, but the project is the migrations in "
                f"{locate(self.supabase_folder / 'migrations')}, which have neither"
            )

    def ships(self, path: Path) -> bool:
        """Whether a file is part of the product, and not of an example or of what that requires."""
        required = ((self.root / it.path).resolve() for it in self.config.requires.values() if it.path)
        is_aside = SIDE_FOLDERS.intersection(path.relative_to(self.root).parts)
        return not is_aside and not any(map(path.resolve().is_relative_to, required))

    def state_folder(self, name: str) -> Path:
        """A folder under `.pgrig`, which git ignores, for what pgrig keeps about this project."""
        state = Path(os.environ.get("PGRIG_STATE") or self.root / ".pgrig")
        (state / name).mkdir(parents=True, exist_ok=True)
        if not (ignore := state / ".gitignore").exists():
            ignore.write_text("*\n")
        return state / name


def is_for_tests(name: str) -> bool:
    """Whether a file, named from the project's root, lies under a folder of tests."""
    return not TEST_FOLDERS.isdisjoint(name.split("/")[:-1])


def candidates(folder: Path) -> list[Path]:
    """The files that may be control files or scripts, nearest first: no tests, and none that git ignores."""
    names = [
        str(path.relative_to(folder))
        for path in walk(folder)
        if _is_control(path) or ("--" in path.name and path.suffix in (".sql", ".control"))
    ]
    names = [name for name in names if not is_for_tests(name)]
    if names and (kept := git.not_ignored(folder)) is not None:
        names = sorted(set(names).intersection(kept))
    return [folder / name for name in sorted(names, key=lambda name: name.count("/"))]


def control_files(folder: Path, among: list[Path] | None = None) -> list[Path]:
    """The primary control files under a folder, or their templates, nearest first.

    `among` is the folder's `candidates`, for a caller that has them already.
    """
    paths = candidates(folder) if among is None else among
    return [it for it in paths if _is_control(it)]


def _is_control(path: Path) -> bool:
    return path.name.endswith((".control", ".control.in")) and "--" not in path.name


def _supabase_folders(root: Path) -> list[Path]:
    """The Supabase folders under a root, nearest first."""
    if _is_supabase_folder(root / "supabase"):
        return [root / "supabase"]
    parents = {
        parent
        for path in walk(root, SEARCH_DEPTH + 3)
        if "supabase" in path.parts
        for parent in path.parents[:2]
    }
    found = [
        it for it in parents if it.name == "supabase" and it.is_relative_to(root) and _is_supabase_folder(it)
    ]
    return sorted(found, key=lambda it: (len(it.parts), it))


def _is_supabase_folder(folder: Path) -> bool:
    return (folder / "migrations").is_dir() or (folder / "config.toml").is_file()


def _root(start: Path) -> Path:
    upward = []
    for folder in (start, *start.parents):
        upward.append(folder)
        if (folder / ".git").exists():
            break
    for folder in upward:
        if (folder / CONFIG_NAME).exists():
            return folder
    if (start / "spec").is_dir() or any(map(_is_control, walk(start, SEARCH_DEPTH))):
        return start
    return next(filter(_is_root, upward), start)


def _is_root(folder: Path) -> bool:
    has_subject = any(folder.glob("*.control")) or _is_supabase_folder(folder / "supabase")
    return has_subject or (folder / ".git").exists()
