"""The user's repository: its root and its configuration."""

import os
from dataclasses import dataclass
from pathlib import Path

from pgrig import git
from pgrig.config import Config
from pgrig.config.decoding import load_toml
from pgrig.errors import SourceError
from pgrig.files import walk

CONFIG_NAME = "pgrig.toml"
SEARCH_DEPTH = 3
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
    return next((f for f in upward if (f / ".git").exists() or any(f.glob("*.control"))), start)
