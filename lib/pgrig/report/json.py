"""Results as JSON."""

import json
from collections import Counter
from pathlib import Path

import msgspec

from pgrig.files import write_report
from pgrig.redact import redacted
from pgrig.results import Result, Status

FORMAT_VERSION = 1


def write_json(path: Path, results: list[Result], postgres: str, **more: object) -> None:
    tally = Counter(result.status for result in results)
    document = {
        "version": FORMAT_VERSION,
        "postgres": postgres,
        "status": Status.FAIL if tally[Status.FAIL] else Status.PASS,
        "counts": {status.value: tally[status] for status in Status},
        "results": [_common_fields(result) for result in results],
    }
    write_document(path, document | more)


def _common_fields(result: Result) -> Result:
    """A Result without the fields that a command's own kind adds for its own report."""
    return Result(**{name: getattr(result, name) for name in Result.__struct_fields__})


def write_document(path: Path, document: object) -> None:
    """Any JSON report: redacted, and replaced in one step."""
    text = json.dumps(redacted(msgspec.to_builtins(document)), indent=2, ensure_ascii=False)
    write_report(path, f"{text}\n".encode(errors="replace"))
