"""The copy of a project that a golden suite runs in, so that the working tree stays clean."""

import os
import shutil
from collections.abc import Iterable, Mapping
from pathlib import Path

from pgrig.cases.golden.invocation import Invocation, relative_name
from pgrig.extension.builds.place import STAND_INS, TREE_MARK
from pgrig.extension.builds.products import FOLDER_MARK
from pgrig.extension.builds.tree import has_windows_lines, save_as_on_unix
from pgrig.postgres.database import Database
from pgrig.scratch import give_to_server

_ALTERNATIVES = ("", *(f"_{number}" for number in range(10)))


def with_alternatives(expected: Path) -> list[Path]:
    """An expected file, and those that pg_regress takes in its place, as far as they exist."""
    paths = (expected.with_name(f"{expected.stem}{ending}{expected.suffix}") for ending in _ALTERNATIVES)
    return [path for path in paths if path.is_file()]


class Workspace:
    def __init__(self, tree: Path, sources: Mapping[str, Path], invocation: Invocation) -> None:
        self.tree, self.cwd, self.invocation = tree, tree / invocation.workdir, invocation
        self._origins: dict[Path, str] = {}  # of each copy of an expected file
        self._sources = sources

    def fill(self, tests: Iterable[str]) -> None:
        for name, source in self._sources.items():
            (copy := self.tree / name).parent.mkdir(parents=True, exist_ok=True)
            if copy.name != FOLDER_MARK:
                copy.write_bytes(source.read_bytes().replace(TREE_MARK, os.fsencode(self.tree)))
                copy.chmod(0o755 if os.access(source, os.X_OK) else 0o644)
        verbatim = {script for test in tests for script in self._prepare(test)}
        for copy in (self.tree / name for name in self._sources if name.endswith((".sql", ".spec", ".sh"))):
            if copy not in verbatim:
                save_as_on_unix(copy)
        for path in (self.tree, *self.tree.rglob("*")):  # tests have the server read and write files here
            give_to_server(path)

    def link_installation(self, database: Database) -> None:
        """Make what the Makefile knew as $(bindir), $(datadir) and $(pkglibdir) lead to this server's."""
        it = database.installation
        bindir = database.cluster.bindir if database.cluster else it.bindir
        (programs := self.tree / STAND_INS["bin"]).mkdir(exist_ok=True)
        for name in set(os.listdir(it.bindir)) - set(os.listdir(programs)):
            (programs / name).symlink_to(it.bindir / name)
        for name, folder in (("share", it.sharedir), ("lib", it.pkglibdir)):
            (self.tree / STAND_INS[name]).symlink_to(it.beside(bindir, folder))

    def placed(self, text: str) -> str:
        """Text from make, with this tree in the place of the one that make ran in."""
        return text.replace(TREE_MARK.decode(), str(self.tree))

    def _mapped(self, test: str) -> list[str]:
        """The expected files that `resultmap` names for a test. The driver knows which fits its platform."""
        if not (resultmap := self.cwd / self.invocation.inputdir / "resultmap").is_file():
            return []
        save_as_on_unix(resultmap)
        lines = resultmap.read_text(errors="replace").splitlines()
        return [line.partition("=")[2].strip() for line in lines if line.startswith(f"{test}:")]

    def _prepare(self, test: str) -> list[Path]:
        """Put its expected files where every driver looks first. Returns the scripts to leave as they are."""
        self.actual(test).parent.mkdir(parents=True, exist_ok=True)
        names = [f"{os.path.basename(test)}.out", *self._mapped(test)]
        known = (
            place
            for place in self.invocation.expected_of(test)
            if any(relative_name(place, "..", name) in self._sources for name in names)
        )
        place = next(known, None) or self._new_place(test)
        files = [it for name in names for it in with_alternatives((self.tree / place).parent / name)]
        files = [it for it in files if os.path.relpath(it, self.tree) in self._sources]
        for path in files:
            save_as_on_unix(path)
        for folder in {".", self.invocation.outputdir}:
            first = Path(relative_name(str(self.cwd), folder, "expected", f"{test}.out"))
            first.parent.mkdir(parents=True, exist_ok=True)
            self._origins[first] = place
            for path in files:
                self._origins[twin := first.with_name(path.name)] = os.path.relpath(path, self.tree)
                if not (twin.exists() and twin.samefile(path)):
                    shutil.copyfile(path, twin)
            if not first.exists():  # the driver would give up on the whole suite
                # It is so long that the driver finds any file from the resultmap closer.
                length = 1 + sum(3 * path.read_bytes().count(b"\n") for path in files)
                first.write_text("(no expected file)\n" * length)
        # Output that was recorded from a script with Windows lines echoes them.
        echoed = any(b"\r\n" in it and not has_windows_lines(it) for it in map(Path.read_bytes, files))
        return [self.tree / script for script in self.invocation.scripts_of(test)] if echoed else []

    def _new_place(self, test: str) -> str:
        """Where a test's first expected file goes: beside the others, or else beside its script."""
        it = self.invocation
        folders = {os.path.dirname(name) for name in self._sources if name.endswith(".out")}
        usual = it.inputdir if it.expecteddir == "." else it.expecteddir
        places = [relative_name(it.workdir, usual, "expected", f"{test}.out"), *it.expected_of(test)]
        return next((place for place in places if os.path.dirname(place) in folders), places[0])

    def origin(self, expected: Path) -> str:
        """The name, among the sources, of an expected file that the driver used."""
        return self._origins.get(Path(os.path.normpath(expected))) or os.path.relpath(expected, self.tree)

    def actual(self, test: str) -> Path:
        return self.cwd / self.invocation.outputdir / "results" / f"{test}.out"

    def matches(self, test: str) -> bool:
        """Whether a test's output is as expected, for when the driver was stopped before it could say."""
        actual = self.actual(test)
        return actual.exists() and any(
            it.stat().st_size == actual.stat().st_size and it.read_bytes() == actual.read_bytes()
            for it in with_alternatives(self.cwd / "expected" / f"{test}.out")
        )

    def environment(self, base: Mapping[str, str]) -> dict[str, str]:
        """What the Makefile exports, and a PATH with the programs that it installs."""
        exported = {k: self.placed(v) for k, v in self.invocation.env.items()}
        options = " ".join(filter(None, (base.get("PGOPTIONS"), exported.get("PGOPTIONS"))))
        return {
            "PATH": f"{self.tree / STAND_INS['bin']}{os.pathsep}{base['PATH']}",
            **exported,
            **({"PGOPTIONS": options} if options else {}),
        }
