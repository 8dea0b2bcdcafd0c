"""Results as JSON."""

from collections import Counter
from pathlib import Path

import msgspec

from pgrig.files import write_atomically
from pgrig.results import Result, Status

FORMAT_VERSION = 1


def write_json(path: Path, results: list[Result], postgres: str) -> None:
    tally = Counter(result.status for result in results)
    document = {
        "version": FORMAT_VERSION,
        "postgres": postgres,
        "status": Status.FAIL if tally[Status.FAIL] else Status.PASS,
        "counts": {status.value: tally[status] for status in Status},
        "results": results,
    }
    write_atomically(path, msgspec.json.format(msgspec.json.encode(document)) + b"\n")
