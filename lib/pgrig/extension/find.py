"""Finding an extension in a folder, and those that it requires."""

import re
from pathlib import Path

from pgrig import cache, git
from pgrig.config import Recipe, Requirement
from pgrig.errors import InstallError, PgrigError, locate
from pgrig.extension.builds.makefile import Makefile
from pgrig.extension.builds.systems import PGXS, BuildFile, BuildRequest, build_file
from pgrig.extension.control import Control, read_control, script_folder
from pgrig.extension.model import MAKEFILES, Extension
from pgrig.postgres.installation import Installation, local_installations
from pgrig.project import SIDE_FOLDERS, Project, candidates, control_files

_PGTAP_SOURCE = (
    'git = "https://github.com/theory/pgtap"\n'
    '  commit = "968eb53a33114e83042b3bdb0c664b5b80cf8bdf"    # 1.3.4'
)


def name_of(control: Path) -> str:
    return control.name.removesuffix(".in").removesuffix(".control")


def find_control(root: Path, name: str | None = None) -> Path:
    """The control file nearest to the root, or the one of the named extension."""
    return _chosen_control(root, name, control_files(root))


def has_control(root: Path, name: str) -> bool:
    """Whether the tree holds that extension's control file, or its template."""
    return any(name_of(it) == name for it in control_files(root))


def _without_side_folders(root: Path, controls: list[Path]) -> list[Path]:
    return [it for it in controls if SIDE_FOLDERS.isdisjoint(it.relative_to(root).parts)] or controls


def _chosen_control(root: Path, name: str | None, controls: list[Path]) -> Path:
    controls = _without_side_folders(root, [path for path in controls if name in (None, name_of(path))])
    if not controls:
        raise PgrigError(
            f"found no {name or 'NAME'}.control in or under {root}, outside its tests and what git ignores; "
            "run pgrig in the extension's repository. If a build makes that file, set "
            'build = "COMMAND" in pgrig.toml; to load a plain SQL file, pass --impl FILE'
        )
    nearest = [path for path in controls if len(path.parts) == len(controls[0].parts)]
    if len({name_of(path) for path in nearest}) > 1:
        nearest = [p for p in nearest if name_of(p) == root.name] or _first_in_makefile(nearest) or nearest
    if len(names := sorted({name_of(path) for path in nearest})) > 1:
        raise PgrigError(
            f"found several extensions ({', '.join(names)}); "
            f'choose one in pgrig.toml, for example extension = "{names[0]}"'
        )
    first, *others = (path for path in controls if name_of(path) == names[0])
    file = build_file(first.parent, root) if others else None
    for other in others:
        # A build says which one is installed, unless another that is as near says otherwise.
        settled = file and (other not in nearest or build_file(other.parent, root) == file)
        if not settled and other.name != f"{first.name}.in":
            _refuse_both(first, other)
    return first


class TwoCandidates(PgrigError):
    """Two files could be the same script or control file."""


def _refuse_both(first: Path, second: Path) -> None:
    if first.resolve() != second.resolve():
        raise TwoCandidates(
            f"found both {locate(first)} and {locate(second)}, and only one can be installed; "
            "remove the other, or have git ignore it"
        )


def _first_in_makefile(controls: list[Path]) -> list[Path]:
    makefile = pgxs_makefile(controls[0].parent, controls[0].parent)
    first = makefile and re.search(r"(?m)^EXTENSION\s*[:?]?=\s*(\S+)", makefile.read_text(errors="replace"))
    return [path for path in controls if first and name_of(path) == first[1]]


def pgxs_makefile(folder: Path, root: Path) -> Path | None:
    """The PGXS Makefile in a folder, or above it within the root."""
    return found.path if (found := build_file(folder, root, Recipe(build_system="pgxs"))) else None


def find_extension(
    root: Path,
    installation: Installation,
    name: str | None = None,
    recipe: Recipe | None = None,
    *,
    suites: bool = True,
    test_functions: bool = False,
) -> Extension:
    """The extension under a folder, built for an installation if it has a build system."""
    tree, recipe = candidates(root), recipe or Recipe()
    control, file = _source(root, name, recipe, tree)
    if not file:
        assert control
        return _with_its_library(_unbuilt(root, control, tree))
    name = name_of(control) if control else name
    return _with_its_library(
        BuildRequest(name, root, file, installation, recipe, suites, test_functions).run()
    )


def find_build_file(project: Project) -> BuildFile | None:
    """The project's build file. None for scripts that need no build."""
    return _source(project.root, project.config.extension, project.config, candidates(project.root))[1]


def _source(
    root: Path, name: str | None, recipe: Recipe, tree: list[Path]
) -> tuple[Path | None, BuildFile | None]:
    """The control file and the build file. At least one of them is there."""
    try:
        control = _chosen_control(root, name, control_files(root, among=tree))
    except TwoCandidates:
        raise
    except PgrigError:
        # The build may generate its control file, or know which of several comes first.
        if not (file := build_file(root, root, recipe)):
            raise
        return None, file
    file = build_file(control.parent, root, recipe)
    if not file and recipe.build_system not in (None, "none"):
        raise PgrigError(
            f'pgrig.toml says build-system = "{recipe.build_system}", '
            f"but there is no such build file beside {locate(control)} or above it"
        )
    if file and file.system is PGXS and "REGRESS" not in Makefile(file.path, root).text:
        tops = (Makefile(root / it, root) for it in MAKEFILES)  # its tests may be in a folder beside it
        file = next((BuildFile(PGXS, top.path) for top in tops if top.delegates), file)
    return control, file


def _with_its_library(extension: Extension) -> Extension:
    """Refuse a tree whose tests would run an installed copy's C code in place of its own."""
    if extension.has_library:
        return extension
    library = extension.name
    if any(
        Path(extension.control_of(version).get("module_pathname", "")).name == library
        and b"'MODULE_PATHNAME'" in path.read_bytes()
        for version, path in extension.install_scripts.items()
    ):
        raise InstallError(
            f"{locate(extension.control_path)}: its scripts need the library {library}, "
            "but no build installs it. List it in a PGXS Makefile's MODULES or MODULE_big, "
            'install it with CMake or Meson, or set build = "COMMAND" in pgrig.toml'
        )
    return extension


def unbuilt_extension(root: Path, control: Path) -> Extension:
    """The control files and scripts just as they lie in the tree, with no build."""
    return _unbuilt(root, control, candidates(root))


def _unbuilt(root: Path, control: Path, tree: list[Path]) -> Extension:
    name = name_of(control)
    controls = [path for path in control_files(root, among=tree) if path.suffix == ".control"]
    members = {
        name_of(path): _without_side_folders(root, [it for it in controls if it.name == path.name])
        for path in controls
    }
    tree = sorted(tree, key=lambda path: not path.is_relative_to(control.parent))
    is_built = build_file(control.parent, root)  # a build says what is installed
    files: dict[str, Path] = {}

    def add(found: dict[str, Path]) -> None:
        for installed, path in found.items():
            if files.setdefault(installed, path) != path and not is_built:
                _refuse_both(files[installed], path)

    for member, paths in (members | {name: [control]}).items():
        installed = f"share/extension/{member}.control"
        try:
            primary = Control().read(paths[0], installed)
            folder = script_folder(paths[0], primary.settings)
        except PgrigError:
            if member == name or paths[0].parent == control.parent:
                raise
            continue  # another tool's file, such as a Debian package's
        for path in paths:
            add({installed: path, **primary.included})
        for path in (it for it in tree if it.name.startswith(f"{member}--")):
            add({f"{folder}/{path.name}": path})
            if path.suffix == ".control":
                add(Control().read(path, f"{folder}/{path.name}").included)
    return Extension(name, control.parent, files)


def required_extension(
    project: Project, name: str, wanted: Requirement, installation: Installation
) -> Extension:
    folder = (project.root / Path(wanted.path).expanduser()).resolve() if wanted.path else _checkout(wanted)
    if not folder.is_dir():
        raise project.error(f"requires.{name}: there is no folder {folder}")
    return find_extension(folder, installation, name, wanted, suites=False)


def _checkout(wanted: Requirement) -> Path:
    def fill(folder: Path) -> None:
        failure = f"could not get commit {wanted.commit} of a required extension:"
        git.run(folder, "init", "-q", ".", failure=failure)
        git.run(
            folder, "fetch", "-q", "--depth=1", "--", str(wanted.git), str(wanted.commit), failure=failure
        )
        git.run(folder, "checkout", "-q", "FETCH_HEAD", failure=failure)
        (folder / ".git" / "FETCH_HEAD").unlink()  # it holds the URL, which may hold a token

    return cache.entry("sources", cache.key(wanted.git, wanted.commit), fill)


def borrowed_pgtap() -> dict[str, Path]:
    """pgTAP is plain SQL, so the copy in any local installation serves every server."""
    for other in local_installations():
        if other.has_extension("pgtap"):
            folder = other.sharedir / "extension"
            version = read_control(folder / "pgtap.control")["default_version"]
            return {
                f"share/extension/{name}": folder / name
                for name in ("pgtap.control", f"pgtap--{version}.sql")
            }
    return {}


def missing_extension(name: str, installation: Installation) -> PgrigError:
    usual = f'path = "../{name}"    # or: git = "URL" and commit = "FULL HASH"'
    return PgrigError(
        f"the extension '{name}' is needed, but is not in this project or Postgres {installation.major}.\n"
        "Install it there, or say in pgrig.toml where its source is:\n"
        f"  [requires.{name}]\n  {_PGTAP_SOURCE if name == 'pgtap' else usual}"
    )
