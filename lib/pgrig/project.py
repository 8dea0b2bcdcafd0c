"""The user's repository: its root and its configuration."""

import os
from dataclasses import dataclass
from pathlib import Path

from pgrig.config import Config
from pgrig.config.table import load_toml
from pgrig.errors import SourceError
from pgrig.files import walk

CONFIG_NAME = "pgrig.toml"
SEARCH_DEPTH = 3


@dataclass(frozen=True)
class Project:
    root: Path
    config: Config

    @classmethod
    def find(cls, start: Path | None = None) -> "Project":
        return cls.at(_root(start or Path.cwd()))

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
            globbed = (
                []
                if exact.is_file() or Path(pattern).is_absolute() or not pattern
                else self.root.glob(pattern)
            )
            paths = [path for path in (exact, *sorted(globbed)) if path.is_file()]
            if not paths:
                raise self.error(f"no file matches '{pattern}'")
            found |= dict.fromkeys(paths)
        return list(found)

    def state_folder(self, name: str) -> Path:
        """A folder under `.pgrig`, which git ignores, for what pgrig keeps about this project."""
        state = Path(os.environ.get("PGRIG_STATE") or self.root / ".pgrig")
        (state / name).mkdir(parents=True, exist_ok=True)
        if not (ignore := state / ".gitignore").exists():
            ignore.write_text("*\n")
        return state / name


def control_files(folder: Path, depth: int = SEARCH_DEPTH) -> list[Path]:
    """The primary control files under a folder, or their templates, nearest first."""
    found = [
        p for p in walk(folder, depth) if p.name.endswith((".control", ".control.in")) and "--" not in p.name
    ]
    return sorted(found, key=lambda path: len(path.parts))


def _root(start: Path) -> Path:
    upward = []
    for folder in (start, *start.parents):
        upward.append(folder)
        if (folder / ".git").exists():
            break
    for folder in upward:
        if (folder / CONFIG_NAME).exists():
            return folder
    if (start / "spec").is_dir() or control_files(start):
        return start
    return next((f for f in upward if (f / ".git").exists() or any(f.glob("*.control"))), start)
