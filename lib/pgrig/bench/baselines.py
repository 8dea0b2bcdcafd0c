"""Stored runs: `bench/baselines/data/NAME.json`, one for each combination of settings."""

import re
from pathlib import Path

import msgspec

from pgrig.bench.record import FORMAT, Run
from pgrig.errors import SourceError
from pgrig.files import read_text, write_atomically

_HISTORY = 50


class _Versioned(msgspec.Struct):
    format: int


def load(path: Path) -> Run:
    cure = "restore the file, or delete it and run its benchmark again"
    try:
        text = read_text(path)
        version = msgspec.json.decode(text, type=_Versioned).format
        if version != FORMAT:
            raise SourceError(path, None, f"has format {version}, and this pgrig reads {FORMAT}; {cure}")
        run = msgspec.json.decode(text, type=Run)
    except msgspec.DecodeError as error:
        raise SourceError(path, None, f"is not a stored run ({error}); {cure}") from None
    if not re.fullmatch(r"[\w.+-]+", run.name):
        raise SourceError(path, None, f"has the impossible name '{run.name}'; {cure}")
    return run


def load_all(folder: Path) -> list[Run]:
    return [load(path) for path in sorted(folder.glob("*.json"))]


def write(run: Run, path: Path) -> None:
    write_atomically(path, msgspec.json.format(msgspec.json.encode(run), indent=1) + b"\n")


def save(run: Run, folder: Path) -> Path:
    """Replaces the run of the same name, which joins the history. Plans are too bulky to commit."""
    path = folder / f"{run.name}.json"
    baseline = msgspec.json.decode(msgspec.json.encode(run), type=Run)
    for workload in baseline.workloads:
        workload.plans = []
    if path.exists():
        last = load(path)
        baseline.history = [*last.history, last.summary][-_HISTORY:]
    write(baseline, path)
    return path
