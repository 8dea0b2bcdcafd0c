"""Postgres's source: a pinned tarball that is fetched once, or what PGRIG_PG_SOURCE names."""

import os
import re
import shutil
import sys
from pathlib import Path

from pgrig import cache, process
from pgrig.errors import PgrigError
from pgrig.postgres.fetch import PINNED

VARIABLE = "PGRIG_PG_SOURCE"
_ADDRESS = "https://ftp.postgresql.org/pub/source/v{0}/postgresql-{0}.tar.bz2"
_DIGESTS = {
    "13.23": "6ec3c82726af92b7dec873fa1cdf881eca92a4219787dfad05acb6b10e041fd6",
    "14.23": "cc7216822b546330e29c2f91e123c8734a4c41795082145bb962aa712e8c94a5",
    "15.18": "11df0df97fe3ea4ba9a791faaf39cee1d2fe571e78885b5b55d8517d27c323b4",
    "16.14": "f6d077142737920858ce958ccdb75c6ee137a63b5b0853c70693d401ac7e3471",
    "17.10": "078a03516dcdbdb705fecaf415ea3d13a956c589e46f09fed68a06fb00598c90",
    "18.6": "555610c24d53e4316da5b7d3fc25c279d96856d5e0e23ee308c328c5fa881d9f",
}
_TARBALL = re.compile(r"postgresql-((\d+)[\w.]*)\.tar\.(?:bz2|gz|xz)")


def named_sources() -> dict[int, Path]:
    """What PGRIG_PG_SOURCE offers for each major: the newest tarball in that folder, or that source tree."""
    if not (named := os.environ.get(VARIABLE)):
        return {}
    folder = Path(named).resolve()
    if (configure := folder / "configure").is_file():
        version = re.search(rb"(?m)^PACKAGE_VERSION='(\d+)", configure.read_bytes())
        found = {int(version[1]): folder} if version else {}
    else:
        paths = sorted(folder.glob("*"), key=lambda it: [int(n) for n in re.findall(r"\d+", it.name)])
        found = {int(name[2]): path for path in paths if (name := _TARBALL.fullmatch(path.name))}
    if not found:
        raise PgrigError(
            f"{VARIABLE} is {folder}, which is no Postgres source tree and has no tarball of one"
        )
    return found


def source_of(major: int) -> Path:
    """A tarball or a tree."""
    if named := named_sources():
        if major not in named:
            raise PgrigError(
                f"{VARIABLE} has no source of Postgres {major}, only of {', '.join(map(str, named))}"
            )
        return named[major]
    if major not in PINNED:
        raise PgrigError(f"pgrig pins no source of Postgres {major}; name its tree or tarballs in {VARIABLE}")
    version = PINNED[major][0]
    name = f"postgresql-{version}.tar.bz2"

    def fill(folder: Path) -> None:
        from urllib.request import urlopen

        print(f"Fetching the source of Postgres {version}, once", file=sys.stderr, flush=True)
        try:
            with urlopen(_ADDRESS.format(version), timeout=30) as answer, (folder / name).open("wb") as file:
                shutil.copyfileobj(answer, file)
        except OSError as error:
            cure = f"put {name} in a folder, and name that in {VARIABLE}"
            raise PgrigError(f"could not fetch the source of Postgres {version} ({error}); {cure}") from error
        _verify(folder / name)

    return cache.entry("sources", version, fill) / name


def identity(source: Path) -> str:
    """A hash that changes with a tarball, or with any file of a source tree."""
    if source.is_file():
        return cache.digest(source)
    stats = {it: it.lstat() for it in sorted(source.rglob("*")) if ".git" not in it.parts}
    return cache.key([(path, stat.st_size, stat.st_mtime_ns) for path, stat in stats.items()])


def extract(source: Path, into: Path, folder: str = "") -> None:
    """Copy all of it, or only one `folder`, to the same place under `into`."""
    if source.is_dir():
        shutil.copytree(
            source / folder, into / folder, ignore=shutil.ignore_patterns(".git"), dirs_exist_ok=True
        )
        return
    _verify(source)
    members = [f"{source.name.rpartition('.tar')[0]}/{folder}"] if folder else []
    command: process.Argv = [
        "tar",
        "-xf",
        source,
        "--no-same-owner",
        "--strip-components=1",
        "-C",
        into,
        *members,
    ]
    process.output(command, env=process.environment(), failure=f"could not unpack {source}:")


def _verify(tarball: Path) -> None:
    name = _TARBALL.fullmatch(tarball.name)
    wanted = _DIGESTS.get(name[1]) if name and tarball.suffix == ".bz2" else None
    if wanted and cache.digest(tarball) != wanted:
        raise PgrigError(f"{tarball} is not that release: its SHA-256 should be {wanted}")
