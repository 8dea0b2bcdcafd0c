"""The build systems: which one a source tree uses, and what each is asked for."""

import re
import shutil
from collections.abc import Iterator
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path

from pgrig.config import Recipe
from pgrig.errors import InstallError, PgrigError, locate
from pgrig.extension.builds.makefile import Makefile
from pgrig.extension.model import MAKEFILES, Extension
from pgrig.files import walk
from pgrig.postgres.installation import Installation
from pgrig.project import CONFIG_NAME


@dataclass(frozen=True, eq=False)
class BuildSystem:
    module: str  # in this package, with a function `build`. It is also the name in pgrig.toml.
    title: str
    names: tuple[str, ...]  # of its build files
    tools: dict[str, str]  # the programs that it needs, and how to get each

    @property
    def program(self) -> str:
        return next(iter(self.tools), self.title)

    def describes(self, name: str) -> bool:
        """Whether a file of this name says how to build."""
        return name.rpartition("/")[2] in self.names or (self is CMAKE and name.endswith(".cmake"))


PGXS = BuildSystem("pgxs", "PGXS", MAKEFILES, {"make": "install GNU make"})
PGRX = BuildSystem(
    "pgrx",
    "pgrx",
    ("Cargo.toml",),
    {"cargo": "install Rust, as with rustup", "rustfmt": "run `rustup component add rustfmt`"},
)
CMAKE = BuildSystem("cmake", "CMake", ("CMakeLists.txt",), {"cmake": "run `pip install cmake`"})
MESON = BuildSystem(
    "meson",
    "Meson",
    ("meson.build", "meson.options", "meson_options.txt"),
    {"meson": "run `pip install meson`", "ninja": "run `pip install ninja`"},
)
COMMAND = BuildSystem("custom", "the build command", (CONFIG_NAME,), {})

_USES_PGRX = re.compile(r"(?m)^\s*(\[.*dependencies\.)?\"?pgrx\"?\s*[=.\]]")
_INSTALLS_AN_EXTENSION = re.compile(r"(?i)\.control\b|pg_config")


@dataclass(frozen=True)
class BuildFile:
    system: BuildSystem
    path: Path

    def descriptions(self) -> list[Path]:
        """Every file that says how to build, in this one's folder and below."""
        return [it for it in walk(self.path.parent) if self.system.describes(it.name) and it.is_file()]

    def missing_tools(self) -> dict[str, str]:
        return {name: cure for name, cure in self.system.tools.items() if not shutil.which(name)}


@dataclass(frozen=True)
class BuildRequest:
    name: str | None  # of the extension; None leaves the choice to the build
    root: Path
    file: BuildFile
    installation: Installation
    recipe: Recipe
    suites: bool = False  # ask for the suites that the project declares too
    test_functions: bool = False  # compile in the tests that run inside the server
    keep: bool = True  # the tree is here to stay, so what is compiled may serve the next build
    flags: str = ""  # more for the C compiler and linker

    def run(self) -> Extension:
        """Build the extension. Nothing tells what a build reads, so its tool always runs."""
        if missing := list(self.file.missing_tools().items()):
            tool, cure = missing[0]
            raise PgrigError(f"{locate(self.file.path)} needs {tool}, which is not on PATH; {cure}")
        try:
            built: Extension = import_module(f"{__package__}.{self.file.system.module}").build(self)
        except BuildFailed as error:
            raise InstallError(f"{locate(self.file.path)}: {error}") from error
        return built


class BuildFailed(PgrigError):
    """A program of the build gave up."""


def build_file(folder: Path, root: Path, recipe: Recipe | None = None) -> BuildFile | None:
    """The build file for the control file in a folder. It lies there, or above it within the root."""
    upward = [it for it in (folder, *folder.parents) if it.is_relative_to(root)]
    if recipe and recipe.build:
        home = next((it for it in upward if (it / CONFIG_NAME).is_file()), root)
        return BuildFile(COMMAND, home / CONFIG_NAME)
    chosen = recipe.build_system if recipe else None
    for it in _candidates(upward):
        if chosen in (None, it.system.module) and _is_for_an_extension(it, root, is_chosen=bool(chosen)):
            return it
    return None


def _candidates(upward: list[Path]) -> Iterator[BuildFile]:
    """A pgrx project may have a Makefile that only calls cargo. CMake and Meson start from the top."""
    for system, folders in ((PGRX, upward[:1]), (PGXS, upward), (CMAKE, upward[::-1]), (MESON, upward[::-1])):
        names = system.names if system is PGXS else system.names[:1]
        paths = (folder / name for folder in folders for name in names)
        yield from (BuildFile(system, path) for path in paths if path.is_file())


def _is_for_an_extension(file: BuildFile, root: Path, *, is_chosen: bool) -> bool:
    if file.system is PGXS:
        return Makefile(file.path, root).uses_pgxs
    if is_chosen:
        return True
    if file.system is PGRX:
        return bool(_USES_PGRX.search(file.path.read_text(errors="replace")))
    return any(_INSTALLS_AN_EXTENSION.search(it.read_text(errors="replace")) for it in file.descriptions())
