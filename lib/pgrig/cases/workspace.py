"""The copy of a project that a golden suite runs in, so that the working tree stays clean."""

import os
import shutil
from collections.abc import Iterable, Mapping
from pathlib import Path

from pgrig.cases.invocation import Invocation, relative_name
from pgrig.extension.make import PROGRAMS_FOLDER, TREE_MARK, has_windows_lines, save_as_on_unix
from pgrig.scratch import give_to_server

_ALTERNATIVES = ("", *(f"_{number}" for number in range(10)))


def with_alternatives(expected: Path) -> list[Path]:
    """An expected file, and those that pg_regress takes in its place, as far as they exist."""
    paths = (expected.with_name(f"{expected.stem}{ending}.out") for ending in _ALTERNATIVES)
    return [path for path in paths if path.is_file()]


class Workspace:
    def __init__(self, tree: Path, sources: Mapping[str, Path], invocation: Invocation) -> None:
        self.tree, self.cwd, self.invocation = tree, tree / invocation.workdir, invocation
        self._origins: dict[Path, str] = {}  # of each copy of an expected file
        self._sources = sources

    def fill(self, tests: Iterable[str]) -> None:
        for name, source in self._sources.items():
            (copy := self.tree / name).parent.mkdir(parents=True, exist_ok=True)
            content = source.read_bytes()
            copy.write_bytes(content.replace(TREE_MARK, os.fsencode(self.tree)))
            copy.chmod(0o755 if os.access(source, os.X_OK) else 0o644)
        verbatim = {script for test in tests for script in self._prepare(test)}
        for copy in (self.tree / name for name in self._sources if name.endswith((".sql", ".spec", ".sh"))):
            if copy not in verbatim:
                save_as_on_unix(copy)
        for path in (self.tree, *self.tree.rglob("*")):  # tests have the server read and write files here
            give_to_server(path)

    def _prepare(self, test: str) -> list[Path]:
        """Put its expected files where every driver looks first. Returns the scripts to leave as they are."""
        self.actual(test).parent.mkdir(parents=True, exist_ok=True)
        known = (it for it in self.invocation.expected_of(test) if it in self._sources)
        place = next(known, None) or self._new_place(test)
        files = with_alternatives(self.tree / place)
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
                first.write_text("(no expected file)\n")
        # Output that was recorded from a script with Windows lines echoes them.
        echoed = any(b"\r\n" in it and not has_windows_lines(it) for it in map(Path.read_bytes, files))
        return [self.tree / script for script in self.invocation.scripts_of(test)] if echoed else []

    def _new_place(self, test: str) -> str:
        """For a test with no expected file yet: beside the others, or else beside its script."""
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
        exported = {k: v.replace(TREE_MARK.decode(), str(self.tree)) for k, v in self.invocation.env.items()}
        options = " ".join(filter(None, (base.get("PGOPTIONS"), exported.get("PGOPTIONS"))))
        return {
            **exported,
            **({"PGOPTIONS": options} if options else {}),
            "PATH": f"{self.tree / PROGRAMS_FOLDER}{os.pathsep}{base['PATH']}",
        }
