"""Takes the conformance data at pinned commits, from its repositories or from a local folder."""

import hashlib
import re
import shutil
import tarfile
import tempfile
import urllib.request
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from pgrig.errors import PgrigError
from tools.conformance import VENDORED

ARCHIVES = "https://codeload.github.com"

Files = dict[str, bytes]


@dataclass(frozen=True)
class Pin:
    folder: str
    repository: str
    commit: str
    sha256: str
    patterns: tuple[str, ...]

    def __post_init__(self) -> None:
        if not re.fullmatch(r"[0-9a-f]{40}", self.commit):
            raise PgrigError(
                f"{self.repository}: {self.commit!r} is not a full commit hash;"
                " a tag or a short revision can come to mean other files"
            )

    def wants(self, path: str) -> bool:
        return any(PurePosixPath("/", path).match(f"/{pattern}") for pattern in self.patterns)


PINS = (
    Pin(
        "openfga",
        "openfga/openfga",
        "da9354f7e6704cef47e620ffa2e08212c08d5ad3",
        "91078919facb4da5d2e9264d467bb8468ffeabfaad31d35ef8cf7be878c820d9",
        ("LICENSE", "assets/tests/abac_tests.yaml", "assets/tests/consolidated_1_1_tests.yaml"),
    ),
    Pin(
        "openfga-language",
        "openfga/language",
        "db371bf4d738a21c33c99d3fe12fd017b1f1c3a3",
        "3c792575459813d9a177d4578254e196582d09af89bb40b44a28308bdddc437d",
        (
            "LICENSE",
            "NOTICE.txt",
            "tests/data/dsl-semantic-validation-cases.yaml",
            "tests/data/transformer/*/authorization-model.fga",
            "tests/data/transformer/*/authorization-model.json",
        ),
    ),
    Pin(
        "cedar-integration-tests",
        "cedar-policy/cedar-integration-tests",
        "f161e9f858a05134aeb74d5e13c91d85bc8c320d",
        "7a95cb5ecfbf539f9f6573a9fdf4b1d1fab8798963277e0be2bc940add5f7034",
        (
            "LICENSE",
            "NOTICE",
            "sample-data/*/*.json",
            "sample-data/*/*.cedarschema",
            "tests/*/*.json",
            "tests/*/*.cedar",
        ),
    ),
)


def digest(files: Files) -> str:
    """The SHA-256 of the files' `sha256sum` listing: unlike an archive's, it is the same from any source."""
    listing = "".join(f"{hashlib.sha256(files[path]).hexdigest()}  {path}\n" for path in sorted(files))
    return hashlib.sha256(listing.encode()).hexdigest()


def _read_folder(pin: Pin, folder: Path) -> Files:
    return {
        path.relative_to(folder).as_posix(): path.read_bytes()
        for pattern in pin.patterns
        for path in folder.glob(pattern)
    }


def _download(pin: Pin, url: str) -> Files:
    files = {}
    with (
        urllib.request.urlopen(url, timeout=60) as response,
        tarfile.open(fileobj=response, mode="r|gz") as archive,
    ):
        for member in archive:
            path = member.name.partition("/")[2]
            if member.isfile() and pin.wants(path) and (content := archive.extractfile(member)):
                files[path] = content.read()
    return files


def _verified(pin: Pin, source: Path | None, archives: str) -> Files:
    origin = source / pin.folder if source else f"{archives}/{pin.repository}/tar.gz/{pin.commit}"
    try:
        files = _read_folder(pin, origin) if isinstance(origin, Path) else _download(pin, origin)
    except (OSError, tarfile.TarError) as error:
        raise PgrigError(f"cannot read {origin}: {error}") from error
    if not files:
        raise PgrigError(f"{origin} has none of the files of {pin.repository}")
    if digest(files) != pin.sha256:
        raise PgrigError(
            f"{origin} is not {pin.repository} at {pin.commit}:"
            f" its SHA-256 is {digest(files)}, not {pin.sha256}"
        )
    return files


def vendor(
    source: Path | None = None, target: Path = VENDORED, pins: Iterable[Pin] = PINS, archives: str = ARCHIVES
) -> None:
    """Fills `target` with a folder for each pin. Nothing is replaced until its successor is verified."""
    target.mkdir(parents=True, exist_ok=True)
    for pin in pins:
        folder = target / pin.folder
        current = digest(_read_folder(pin, folder)) == pin.sha256
        # A folder that was named is always checked, but what is already here is not downloaded again.
        if current and source is None:
            continue
        files = _verified(pin, source, archives)
        if not current:
            _replace(folder, files)


def _replace(folder: Path, files: Files) -> None:
    with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
        staged = Path(scratch, folder.name)
        for path, content in files.items():
            (staged / path).parent.mkdir(parents=True, exist_ok=True)
            (staged / path).write_bytes(content)
        if folder.exists():
            shutil.rmtree(folder)
        staged.rename(folder)
