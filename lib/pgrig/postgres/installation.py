"""Finding a Postgres installation, and the facts about one."""

import os
import re
import shutil
from collections.abc import Iterator
from dataclasses import dataclass, fields
from functools import cache, cached_property
from glob import glob
from pathlib import Path
from typing import ClassVar

from pgrig import process, scratch
from pgrig.errors import PgrigError, ServerError
from pgrig.postgres.fetch import PINNED, fetch

_USUAL_PLACES = (
    "/usr/lib/postgresql/*/bin",
    "/usr/pgsql-*/bin",
    "/opt/homebrew/opt/postgresql*/bin",
    "/usr/local/opt/postgresql*/bin",
    "/Applications/Postgres.app/Contents/Versions/*/bin",
    "/usr/local/pgsql/bin",
)
_ESSENTIALS = ("postgres", "initdb", "psql", "pg_config")
_MAJORS = f"{min(PINNED)} to {max(PINNED)}"


@dataclass(frozen=True)
class Installation:
    bindir: Path
    sharedir: Path
    libdir: Path
    pkglibdir: Path
    pgxs: Path
    includedir: Path
    pkgincludedir: Path
    includedir_server: Path
    compiler: str
    flags: str
    version: str

    is_external: ClassVar[bool] = False  # it only builds for a server that runs elsewhere

    @property
    def major(self) -> int:
        return int(re.split(r"\D", self.version)[0])

    @property
    def is_from_conda(self) -> bool:
        return (self.bindir.parent / "conda-meta").is_dir()

    @property
    def is_sanitized(self) -> bool:
        """Whether it was built with AddressSanitizer.

        Its programs then reserve terabytes of address space, and print their own stack at a crash.
        """
        return "-fsanitize=address" in self.flags

    @cached_property
    def identity(self) -> tuple[object, ...]:
        """A key that changes when the server, or any extension installed in it, does."""
        entries = [*os.scandir(self.sharedir / "extension"), *os.scandir(self.pkglibdir)]
        stats = [os.stat(self.bindir / "postgres"), *(entry.stat() for entry in entries if entry.is_file())]
        return str(self.bindir), self.version, len(stats), sum(s.st_mtime_ns + s.st_size for s in stats)

    @property
    def driver_folders(self) -> list[Path]:
        """Where PGXS keeps pg_regress and pg_isolation_regress."""
        return [self.pgxs.parents[1] / "test" / name for name in ("regress", "isolation")]

    def program(self, name: str) -> Path:
        for folder in (self.bindir, *self.driver_folders):
            if (folder / name).is_file():
                return folder / name
        raise PgrigError(
            f"the Postgres in {self.bindir} has no {name}; install its development package, "
            "or set PGRIG_PINNED=1 to use pgrig's own build"
        )

    def beside(self, bindir: Path, folder: Path) -> Path:
        """Where a server that runs from `bindir` looks for one of the installation's folders."""
        return Path(os.path.normpath(bindir / os.path.relpath(folder, self.bindir)))

    def has_extension(self, name: str) -> bool:
        return (self.sharedir / "extension" / f"{name}.control").is_file()


@cache
def describe(bindir: Path) -> Installation:
    answer = process.output([bindir / "pg_config"], env=process.environment())
    facts = dict(line.partition(" = ")[::2] for line in answer.splitlines())
    names = (it.name for it in fields(Installation) if it.type is Path)
    folders = {name: Path(facts[name.upper().replace("_", "-")]) for name in names}
    return Installation(
        **folders, compiler=facts["CC"], flags=facts["CFLAGS"], version=facts["VERSION"].split()[1]
    )


def local_installations() -> Iterator[Installation]:
    """Usable installations: the one on PATH, then the usual places, newest first."""
    on_path = [
        Path(found).resolve().parent for name in ("postgres", "pg_ctl") if (found := shutil.which(name))
    ]
    usual = [Path(folder) for pattern in _USUAL_PLACES for folder in glob(pattern)]
    usual.sort(key=lambda folder: [int(number) for number in re.findall(r"\d+", str(folder))], reverse=True)
    for bindir in dict.fromkeys(on_path + usual):
        if all((bindir / name).is_file() for name in _ESSENTIALS) and scratch.server_can_reach(bindir):
            installation = describe(bindir)
            if installation.major >= min(PINNED):
                yield installation


def locate_postgres(major: int | None = None) -> Installation:
    """PGBIN, else a local installation, else the pinned build. PGRIG_PINNED=1 goes straight to the last."""
    if os.environ.get("PGRIG_PINNED", "") in ("", "0"):
        if chosen := os.environ.get("PGBIN"):
            return _from_pgbin(Path(chosen).resolve(), major)
        for installation in local_installations():
            if major in (None, installation.major):
                return installation
    if major is not None and major not in PINNED:
        raise ServerError(f"Postgres {major} is not available; choose one of {_MAJORS}")
    return describe(fetch(major or max(PINNED)) / "bin")


def usual_major() -> int:
    """The major that `locate_postgres()` would give, without fetching anything."""
    is_pinned = os.environ.get("PGRIG_PINNED", "") not in ("", "0")
    has_local = not is_pinned and (os.environ.get("PGBIN") or any(local_installations()))
    return locate_postgres().major if has_local else max(PINNED)


def _from_pgbin(bindir: Path, major: int | None) -> Installation:
    if missing := [name for name in _ESSENTIALS if not (bindir / name).is_file()]:
        raise ServerError(
            f"PGBIN is {bindir}, which has no {missing[0]}; name a Postgres bin folder, or unset it"
        )
    if not scratch.server_can_reach(bindir):
        raise ServerError(f"as root, pgrig runs Postgres as 'nobody', who cannot enter PGBIN ({bindir})")
    installation = describe(bindir)
    with (server := bindir / "postgres").open("rb") as program:
        if program.read(2) == b"#!" or not server.samefile(installation.bindir / "postgres"):
            raise ServerError(
                f"{server} is not the server that its pg_config describes. pgrig runs a private copy, "
                "so it cannot go through a wrapper; for memory checks, use --checked"
            )
    if installation.major < min(PINNED):
        raise ServerError(f"PGBIN holds Postgres {installation.version}; pgrig supports {_MAJORS}")
    if major not in (None, installation.major):
        raise ServerError(
            f"PGBIN holds Postgres {installation.version}, not {major}; unset PGBIN to get that one"
        )
    return installation
