"""How long each test took last time. It only orders the work, so losing it loses nothing."""

from contextlib import suppress
from pathlib import Path

import msgspec

from pgrig import cache
from pgrig.errors import PgrigError
from pgrig.files import write_atomically
from pgrig.project import Project


def _path(project: Project) -> Path:
    return cache.entry("durations", cache.key(str(project.root)), lambda folder: None, keep=200) / "v1.json"


def load_durations(project: Project) -> dict[str, float]:
    with suppress(OSError, msgspec.DecodeError):
        return msgspec.json.decode(_path(project).read_bytes(), type=dict[str, float])
    return {}


def save_durations(project: Project, durations: dict[str, float]) -> None:
    with suppress(PgrigError):
        write_atomically(_path(project), msgspec.json.encode(durations))
