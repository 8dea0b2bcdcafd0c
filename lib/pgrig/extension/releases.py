"""Older versions of an extension: which there are, and their scripts as git tags released them."""

import os
import re
import shutil
import tempfile
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import cached_property
from pathlib import Path

from msgspec import structs

from pgrig import cache, git, process
from pgrig.errors import InstallError, PgrigError
from pgrig.extension import find
from pgrig.extension.builds.systems import COMMAND, PGXS, BuildFile, BuildRequest, build_file
from pgrig.extension.control import Control, as_text
from pgrig.extension.model import MAKEFILES, Extension, version_key
from pgrig.extension.order import in_order, reachable
from pgrig.files import walk
from pgrig.postgres.installation import Installation, locate_postgres
from pgrig.project import CONFIG_NAME, Project, is_for_tests
from pgrig.scratch import Scratch

_DEFAULT_VERSION = re.compile(r"\s*default_version\s*=?\s*'?([^\s'#]+)")
_INCLUDE = re.compile(r"(?im)^\W*include")
_VERSION_IN_NAME = re.compile(r"\d+(?:[._]\d+)*(?:-?[a-z]+\.?\d*)?$")
_KEPT_RELEASES = 500
_SCRIPTS_ONLY = ["MODULES=", "MODULE_big=", "OBJS=", "PROGRAM=", "HEADERS=", "HEADER_alldirs="]
# A release cannot be mended, so one that lists a file twice, or a missing document, still gives its scripts.
_LENIENT = "INSTALL=sh -c 'install \"$$@\" || true' install"


@dataclass(frozen=True)
class Tag:
    name: str
    commit: str
    control: str  # its path in the repository, or that of the build file which generates it


def is_placeholder(version: str) -> bool:
    """Whether it is no real version, but a variable in a template that make fills in."""
    return bool(re.search(r"[@$%{]|VERSION", version))


def files_for(extension: Extension, scripts: list[Path]) -> dict[str, Path]:
    """The given scripts and the extension's control files, by the names under which they are installed."""
    wanted = set(scripts)
    return {
        name: path
        for name, path in extension.files.items()
        if is_own(extension, name) and (name.endswith(".control") or path in wanted)
    }


def is_own(extension: Extension, name: str) -> bool:
    """Whether an installed file is one of this extension's scripts or control files."""
    return name.rpartition("/")[2].startswith((f"{extension.name}--", f"{extension.name}.control"))


@dataclass(frozen=True)
class Releases:
    project: Project
    name: str
    chosen: Installation | None = None  # to build a tag with

    @cached_property
    def installation(self) -> Installation:
        return self.chosen or locate_postgres()

    def ordered(self, extension: Extension) -> list[str]:
        """The versions in the scripts and the tags, oldest first."""
        # "unpackaged" stood for loose objects, in a form of CREATE EXTENSION that Postgres 13 removed.
        known = {*extension.versions, *self.tags} - {"unpackaged"} | {extension.version}
        return in_order(known, extension, self._released_before(extension.version))

    def older_than(self, extension: Extension, target: str | None = None) -> dict[str, str | None]:
        """The versions before `target`, by default the current one.

        Each maps to why it is given up, or to None.
        """
        ordered = self.ordered(extension)
        older = ordered[: ordered.index(target or extension.version)]
        return {version: self._why_given_up(version, extension, ordered) for version in older}

    def _why_given_up(self, version: str, extension: Extension, ordered: list[str]) -> str | None:
        config, so_far = self.project.config.upgrade, ordered[: ordered.index(version) + 1]
        if oldest := config.oldest:
            if oldest not in so_far if oldest in ordered else version_key(version) < version_key(oldest):
                return f"older than {oldest}, the oldest that pgrig.toml supports"
        elif version.startswith("0.") and extension.upgrade_scripts:
            scripted = set(extension.versions)
            if (first := next(it for it in ordered if it in scripted)) not in so_far:
                return f"a release before 1.0 that predates the upgrade scripts, which begin at {first}"
        return config.skip.get(version)

    def _released_before(self, current: str) -> dict[str, set[str]]:
        """For each tagged version, the versions in its history.

        A current version without a tag stands at HEAD.
        """
        commits = {version: tag.commit for version, tag in self.tags.items()}
        if not commits:
            return {}
        head, parents = self._history
        history = {it: reachable(parents, commit) for it, commit in ({current: head} | commits).items()}
        if current not in commits:
            history[current].add(head)
            commits[current] = head
        return {
            version: {it for it, commit in commits.items() if commit in before and it != version}
            for version, before in history.items()
        }

    @cached_property
    def _history(self) -> tuple[str, list[tuple[str, str]]]:
        """HEAD, and each named commit with each of its nearest named ancestors."""
        assert self._repository
        head = git.ask(self._repository, "rev-parse", "--verify", "--quiet", "HEAD")
        listing = ("rev-list", "--parents", "--simplify-by-decoration", "--tags", *head.split())
        lines = map(str.split, git.run(self._repository, *listing).splitlines())
        return head, [(commit, parent) for commit, *parents in lines for parent in parents]

    @cached_property
    def _repository(self) -> Path | None:
        return git.repository(self.project.root)

    @cached_property
    def tags(self) -> dict[str, Tag]:
        """The tag that released each version: the one named after it, or else the first to have it."""
        patterns = self.project.config.upgrade.tags
        if not (self._repository and patterns):
            return {}
        commit = "%(if)%(*objectname)%(then)%(*objectname)%(else)%(objectname)%(end)"
        shape = f"%(refname:strip=2) {commit} %(objecttype)%(*objecttype)"
        failure = "git could not read the tags; to go without them, set [upgrade] tags = [] in pgrig.toml:"
        said = git.run(self._repository, "tag", "--sort=creatordate", f"--format={shape}", failure=failure)
        listed = map(str.split, said.splitlines())
        commits = {
            name: commit
            for name, commit, kind in listed
            if kind.endswith("commit") and any(fnmatchcase(name, pattern) for pattern in patterns)
        }
        controls = (
            self._generating(list(commits.values())) | self._controls(list(commits.values()))
            if commits
            else {}
        )
        found: dict[str, Tag] = {}
        for name in sorted(commits, key=lambda name: "/" in name):
            if commits[name] in controls:
                control, version = controls[commits[name]]
                version = version or self._read_version(Tag(name, commits[name], control))
                version = _version_in(name) if is_placeholder(version) else version
                first = found.get(version)
                if version and (not first or _version_in(first.name) != version == _version_in(name)):
                    found[version] = Tag(name, commits[name], control)
        return found

    def scripts(self, version: str) -> Extension:
        """The tag's control files, and the scripts that install that version or lead straight to it."""
        tag = self.tags[version]
        recipe = (
            self.name,
            self.installation.version,
            self.project.config.recipe,
            Path(__file__).read_bytes(),
        )

        def fill(folder: Path) -> None:
            with Scratch(on_disk=True) as scratch:
                whole = self._released(tag, version, scratch.path)
                arriving = [path for (_, new), path in whole.upgrade_scripts.items() if new == version]
                for name, path in files_for(whole, whole.install_path(version) + arriving).items():
                    (copy := folder / name).parent.mkdir(parents=True, exist_ok=True)
                    shutil.copyfile(path, copy)
                    if name.endswith(".control") and (it := Control(whole.files).read(path, name)).included:
                        # It will be staged beside the files that the working tree's control file includes.
                        copy.write_text(as_text(it.settings), encoding="utf-8")

        folder = self._entry("releases", cache.key(tag.commit, version, *recipe), fill)
        return Extension(self.name, folder, {str(path.relative_to(folder)): path for path in walk(folder)})

    def libraries(self, version: str) -> dict[str, Path]:
        """The tag's C libraries. Raises InstallError if they do not build."""
        tag, it = self.tags[version], self.installation
        server = (it.bindir, it.version, (it.bindir / "postgres").stat().st_mtime_ns, _compiling())
        key = cache.key(
            tag.commit, self.name, server, self.project.config.recipe, Path(__file__).read_bytes()
        )

        def fill(folder: Path) -> None:
            with Scratch(on_disk=True) as scratch:
                built = self._built(tag, scratch.path, [])
                for name in (name for name in built.files if name.startswith("lib/")):
                    (folder / name).parent.mkdir(parents=True, exist_ok=True)
                    shutil.copyfile(built.files[name], folder / name)

        folder = self._entry("libraries", key, fill)
        return {str(path.relative_to(folder)): path for path in (folder / "lib").rglob("*") if path.is_file()}

    def _entry(self, kind: str, key: str, fill: Callable[[Path], None]) -> Path:
        """A cache entry for a tag.

        One that does not build is tried once in a run, however many paths need it.
        """

        def fill_once(folder: Path) -> None:
            if key not in self._failures:
                try:
                    fill(folder)
                    return
                except PgrigError as error:
                    self._failures[key] = str(error)
            raise InstallError(self._failures[key])

        return cache.entry(kind, key, fill_once, _KEPT_RELEASES)

    @cached_property
    def _failures(self) -> dict[str, str]:
        return {}

    def _controls(self, commits: list[str]) -> dict[str, tuple[str, str]]:
        """For each commit that has the extension: its topmost control file, and any version in its text."""
        files = [f":(glob)**/{self.name}.control", f":(glob)**/{self.name}.control.in"]
        lines: list[str] = []
        command = ["git", "grep", "--no-color", "--no-line-number", "--no-column", "-az", "-e", ""]
        command += [*commits, "--", *files]
        if (
            process.stream(
                command, lines.append, process.ignore, cwd=self._repository, env=process.environment()
            )
            > 1
        ):
            raise PgrigError("git could not read the tags; `git fetch --tags` may mend them")
        assert self._repository
        empty = git.ask(self._repository, "grep", "--no-color", "-Lz", "-e", "", *commits, "--", *files)
        lines += filter(None, empty.split("\0"))
        texts: dict[tuple[str, str], list[str]] = {}
        for place, _, text in (line.partition("\0") for line in lines):
            commit, _, path = place.partition(":")
            texts.setdefault((commit, path), []).append(text.lstrip("\ufeff"))
        inside = self.project.root.relative_to(self._repository).as_posix() + "/"
        controls: dict[str, tuple[str, str]] = {}
        for commit, path in sorted(texts, key=lambda it: it[1].count("/")):
            if not is_for_tests(path.removeprefix(inside)):
                versions = [found[1] for found in map(_DEFAULT_VERSION.match, texts[commit, path]) if found]
                is_plain = versions and not any(map(_INCLUDE.match, texts[commit, path]))
                controls.setdefault(commit, (path, versions[-1] if is_plain else ""))
        return controls

    @cached_property
    def _build_file(self) -> BuildFile | None:
        """The working tree's build file, or None if it has none or cannot be read."""
        with suppress(PgrigError):
            return find.find_build_file(self.project)
        return None

    def _generating(self, commits: list[str]) -> dict[str, tuple[str, str]]:
        """Where the build makes the control file: for each commit, its build file and a placeholder."""
        assert self._repository
        if find.has_control(self.project.root, self.name) or not self._build_file:
            return {}
        path = self._build_file.path.relative_to(self._repository).as_posix()
        listed = git.ask(
            self._repository, "grep", "--no-color", "-lz", "-e", "", *commits, "--", f":(literal){path}"
        )
        return {it.partition(":")[0]: (path, "@VERSION@") for it in listed.split("\0") if it}

    def _read_version(self, tag: Tag) -> str:
        """A tag's version, if its control file includes others or has no default.

        Failing that, the tag's name tells.
        """
        with Scratch(on_disk=True) as scratch, suppress(PgrigError):
            return self._as_committed(tag, scratch.path / "scripts").version
        return _version_in(tag.name)

    def _as_committed(self, tag: Tag, tree: Path) -> Extension:
        """A tag's scripts as they were committed.

        Only if a control file includes another file does make run, to tell where that is installed.
        """
        self._check_out(tag, tree, f":(glob)**/{self.name}[-.]*")
        if any(_INCLUDE.search(it.read_text("latin-1")) for it in tree.rglob("*.control") if it.is_file()):
            tree = self._check_out(tag, tree.with_name("whole"), ".")
            if find.pgxs_makefile((tree / tag.control).parent, tree):
                return self._built(tag, tree.parent, _SCRIPTS_ONLY)
        return find.unbuilt_extension(self._root_in(tag, tree), tree / tag.control)

    def _root_in(self, tag: Tag, tree: Path) -> Path:
        """The project's folder in a tag, if it was there already: the folders above it are not its own."""
        assert self._repository
        root = tree / self.project.root.relative_to(self._repository)
        return root if (tree / tag.control).is_relative_to(root) else tree

    def _released(self, tag: Tag, version: str, scratch: Path) -> Extension:
        """A tag's extension as it was installed. make may rewrite a committed script as it installs it.

        If make fails, that script must do.
        """
        assert self._repository
        if not (committed := self._unbuilt(tag, version, scratch)):
            return self._built(tag, scratch, _SCRIPTS_ONLY)
        rules = (r"DATA_built|\.sql *:", tag.commit, "--", ":(glob)**/*[Mm]akefile", ":(glob)**/*.mk")
        if git.ask(self._repository, "grep", "-lE", *rules):
            with suppress(PgrigError):
                if (built := self._built(tag, scratch, _SCRIPTS_ONLY)).install_path(version):
                    return built
        return committed

    def _unbuilt(self, tag: Tag, version: str, scratch: Path) -> Extension | None:
        """The scripts as they were committed, unless a build has to generate or choose some."""
        if not tag.control.endswith(".control") or (self._build_file and self._build_file.system is not PGXS):
            return None
        tree = scratch / "scripts"
        try:
            extension = self._as_committed(tag, tree)
            generated = any(path.name.startswith(f"{self.name}--{version}.sql.") for path in walk(tree))
            return None if generated or not extension.install_path(version) else extension
        except PgrigError:
            return None

    def _built(self, tag: Tag, scratch: Path, arguments: list[str]) -> Extension:
        tree = self._check_out(tag, Path(tempfile.mkdtemp(dir=scratch), "tree"), ".")
        config = self.project.config
        file = build_file((tree / tag.control).parent, tree, config)
        if config.build:  # the tag may be older than pgrig.toml
            file = BuildFile(COMMAND, self._root_in(tag, tree) / CONFIG_NAME)
        try:
            if not file:
                return self._plainly_built(tag, tree)
            recipe = structs.replace(config, make=[*config.make, _LENIENT, *arguments])
            return BuildRequest(self.name, tree, file, self.installation, recipe, keep=False).run()
        except PgrigError as error:
            raise InstallError(str(error).replace(f"{tree}/", f"{tag.name}:")) from error

    def _plainly_built(self, tag: Tag, tree: Path) -> Extension:
        """A Makefile without PGXS leaves its scripts in the tree."""
        control = tree / tag.control
        folders = (folder for folder in control.parents if folder.is_relative_to(tree))
        folder = next((it for it in folders if any((it / name).is_file() for name in MAKEFILES)), None)
        if not folder:
            find.unbuilt_extension(self._root_in(tag, tree), control)  # it may have a better reason to give
            raise InstallError(f"tag {tag.name} has no install script, and no Makefile to build one")
        from pgrig.extension.builds.place import BUILD_TIMEOUT

        command = ["make", f"PG_CONFIG={self.installation.bindir / 'pg_config'}", *self.project.config.make]
        failure = f"make failed in tag {tag.name}:"
        process.output(command, cwd=folder, env=process.environment(), timeout=BUILD_TIMEOUT, failure=failure)
        root = self._root_in(tag, tree)
        return find.unbuilt_extension(root, find.find_control(root, self.name))

    def _check_out(self, tag: Tag, tree: Path, paths: str) -> Path:
        assert self._repository
        return git.check_out(self._repository, tag.commit, tree, paths)


def _compiling() -> list[object]:
    """What else shapes a library. With -march=native, that includes the processor."""
    variables = ("CC", "CXX", "CFLAGS", "CXXFLAGS", "CPPFLAGS", "LDFLAGS", "COPT", "PG_CFLAGS", "PG_CPPFLAGS")
    features = []
    with suppress(OSError):
        features = re.findall(r"(?m)^(?:flags|Features).*", Path("/proc/cpuinfo").read_text())[:1]
    return [*map(os.environ.get, variables), *features]


def _version_in(tag: str) -> str:
    found = _VERSION_IN_NAME.search(tag)
    return found[0].replace("_", ".") if found else ""
