"""The `bench/` folder: `bench.toml`, and which file serves which design."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal

from msgspec import Meta, field

from pgrig import cache
from pgrig.bench.options import MAX_CLIENTS
from pgrig.config.decoding import Settings, Table, load_toml, shaped
from pgrig.errors import PgrigError, SourceError, locate
from pgrig.files import read_text
from pgrig.postgres import script

FOLDER = "bench"
NAME = r"^\w[\w.+-]{0,59}\Z"  # such names become parts of file names

Name = Annotated[str, shaped(NAME, "a name of up to 60 letters, digits and _.+-")]
Clients = Annotated[int, Meta(ge=1, le=MAX_CLIENTS)]
Variables = dict[Annotated[str, shaped(r"^[^\W\d]\w*\Z", "a variable's name")], int | float | str]


class Equivalence(Table):
    """SQL that shows what each of some users can see."""

    rows: str
    users: str | None = None
    become: str | None = None  # runs with the user as $1

    def __post_init__(self) -> None:
        if (self.users is None) != (self.become is None):
            raise ValueError("give both `users` and `become`, or neither")


class PhaseConfig(Table):
    name: str
    seed: str | None = None
    before_seed: list[str] = []
    workloads: list[str] = []
    rows: str | None = None
    users: str | None = None
    same_as: str | None = None
    invariant: str | None = None  # makes it a concurrency phase, whose writes commit
    clients: Clients | None = None
    tries: Annotated[int, Meta(ge=1, le=10**6)] = 1
    may_fail: Annotated[float, Meta(ge=0, lt=1)] = 0
    settings: Settings = {}

    @property
    def all_workloads(self) -> list[str]:
        return self.before_seed + self.workloads


class BenchConfig(Table):
    role: str | None = None
    protocol: Literal["simple", "extended", "prepared"] = "simple"
    clients: Clients = 1
    pin: bool = True
    duration: Annotated[float, Meta(gt=0, le=86400)] = 2
    repeats: Annotated[int, Meta(ge=1, le=100)] = 5
    tolerance: Annotated[float, Meta(ge=0, le=1000)] = 10
    timeout: Annotated[float, Meta(gt=0)] = 3600
    setup: list[str] = []
    schemas: list[str] = []
    titles: dict[str, str] = {}  # of designs, for the page
    settings: Settings = {}
    scales: Annotated[dict[Name, Variables], Meta(min_length=1)] = field(
        default_factory=lambda: {
            "small": {"rows": 10**4},
            "medium": {"rows": 10**5},
            "large": {"rows": 10**6},
        }
    )
    shapes: Annotated[dict[Name, Variables], Meta(min_length=1)] = field(
        default_factory=lambda: {"default": {}}
    )
    equivalence: Equivalence | None = None
    phase: list[PhaseConfig] = []


@dataclass(frozen=True)
class BenchFolder:
    folder: Path
    config: BenchConfig

    @classmethod
    def load(cls, root: Path) -> "BenchFolder":
        folder = root / FOLDER
        path = _find(folder, "bench.toml")
        suite = cls(folder, load_toml(path, BenchConfig) if path else BenchConfig())
        if not suite.config.phase:
            seed = "seed.sql" if suite._exists("seed.sql") else None
            suite.config.phase.append(PhaseConfig("main", seed, workloads=sorted(suite._workload_files())))
        if not suite.workloads:
            raise PgrigError(
                f"found no workload; write a pgbench script as {locate(folder / 'workloads' / 'NAME.sql')}, "
                f"and the SQL that loads its data as {locate(folder / 'seed.sql')}"
            )
        suite._check_files()
        suite._check_phases()
        return suite

    def error(self, message: str, value: str | None = None) -> SourceError:
        """A mistake in bench.toml, at the last line that quotes `value`."""
        path = _find(self.folder, "bench.toml")
        lines = read_text(path).splitlines() if path and value else []
        quoting = [at for at, line in enumerate(lines, 1) if f'"{value}"' in line.replace("'", '"')]
        return SourceError(path or self.folder, max(quoting, default=None), message)

    @property
    def baselines(self) -> Path:
        return self.folder / "baselines" / "data"

    @property
    def results(self) -> Path:
        return self.folder / "results"

    @property
    def page(self) -> Path:
        return self.results / "index.html"

    @property
    def designs(self) -> list[str]:
        return sorted(path.name for path in (self.folder / "designs").glob("[!.]*") if path.is_dir())

    @property
    def workloads(self) -> list[str]:
        return [name for phase in self.config.phase for name in phase.all_workloads]

    def file(self, design: str, name: str) -> Path | None:
        """A design's file replaces the shared one of the same name."""
        return _find(self.folder / "designs" / design, name) or _find(self.folder, name)

    def workload(self, design: str, name: str) -> Path | None:
        return self.file(design, f"workloads/{name}.sql")

    def variables(self, scale: str, shape: str) -> dict[str, str]:
        for kind, name, known in (("scale", scale, self.config.scales), ("shape", shape, self.config.shapes)):
            if name not in known:
                raise PgrigError(f"there is no {kind} '{name}'; choose from: {', '.join(known)}")
        return {name: str(it) for name, it in (self.config.scales[scale] | self.config.shapes[shape]).items()}

    def budget_key(self, scale: str, shape: str) -> str:
        return scale if shape == next(iter(self.config.shapes)) else f"{scale}-{shape}"

    def data_digest(self, scale: str, shape: str) -> str:
        """Covers the data that designs share and the questions about it, but no seed: seeds are on trial."""
        paths = filter(None, (_find(self.folder, name) for name in self.config.setup))
        texts = [text.split() for path in paths for text in script.sources(path, self.folder.parent).values()]
        questions = [
            (phase.name, phase.rows, phase.users) for phase in self.config.phase if phase.rows or phase.users
        ]
        shared = self.config.equivalence
        asked = (shared.rows, shared.users, shared.become) if shared else ()
        return cache.key(texts, sorted(self.variables(scale, shape).items()), asked, questions)

    def select(self, words: list[str]) -> set[str]:
        """The workloads that the words choose.

        A word is a phase, a workload, or a part of workloads' names.
        """
        phases = {phase.name: phase.all_workloads for phase in self.config.phase}
        chosen: set[str] = set()
        for word in words:
            exact = phases.get(word) or [name for name in self.workloads if name == word]
            if not (found := exact or [name for name in self.workloads if word in name]):
                raise PgrigError(
                    f"no phase or workload matches '{word}'; there are: {', '.join(self.workloads)}"
                )
            chosen.update(found)
        return chosen or set(self.workloads)

    def _exists(self, name: str) -> bool:
        return bool(_find(self.folder, name)) or any(self.file(design, name) for design in self.designs)

    def _workload_files(self) -> dict[str, Path]:
        paths = [*self.folder.glob("designs/*/workloads/[!.]*"), *self.folder.glob("workloads/[!.]*")]
        return {path.stem: path for path in paths if path.suffix.lower() == ".sql"}

    def _check_files(self) -> None:
        """A file that no design has is a misspelling, never a reason to skip."""
        named = [name for phase in self.config.phase for name in (phase.seed, phase.invariant) if name]
        for name in (*self.config.setup, *named):
            if not self._exists(name):
                raise self.error(f"there is no file '{name}', shared or of any design", name)
        files, listed = self._workload_files(), self.workloads
        for name in listed:
            if name not in files:
                raise self.error(f"there is no workloads/{name}.sql, shared or of any design", name)
            if listed.count(name) > 1:
                raise self.error(f"workload '{name}' is listed twice; list it once", name)
        for name, path in files.items():
            if name not in listed:
                raise SourceError(path, None, "is in no phase; add it to a phase's workloads in bench.toml")

    def _check_phases(self) -> None:
        earlier: dict[str, PhaseConfig] = {}
        shared = self.config.equivalence
        for phase in self.config.phase:
            problem = None
            if phase.name in earlier:
                problem = "is defined twice"
            elif phase.same_as and phase.same_as not in earlier:
                problem = f"is the same as '{phase.same_as}', which is no earlier phase"
            elif not shared and (phase.rows or phase.users or phase.same_as):
                problem = "asks what users see, so it needs an [equivalence] table"
            elif shared and phase.users and not shared.become:
                problem = "has `users`, so [equivalence] needs `users` and `become`"
            elif not phase.invariant and any(it.invariant for it in earlier.values()):
                problem = "follows a phase whose writes commit; move the phases with an invariant to the end"
            elif phase.invariant and phase.before_seed:
                problem = "would commit writes before its seed; list them under `workloads`"
            if problem:
                raise self.error(f"phase '{phase.name}' {problem}", phase.name)
            earlier[phase.name] = phase


def checked_name(source: str, name: str) -> str:
    if not re.match(NAME, name):
        raise PgrigError(
            f"{source} '{name}' becomes part of a file name; use up to 60 letters, digits and _.+-"
        )
    return name


def _find(folder: Path, name: str) -> Path | None:
    """The file of that name, in whatever letter case it was saved."""
    path = folder / name
    twins = (it for it in path.parent.glob("*") if it.name.lower() == path.name.lower() and it.is_file())
    return path if path.is_file() else min(twins, default=None)
