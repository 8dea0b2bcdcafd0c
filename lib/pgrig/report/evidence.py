"""The evidence of `verify`, in the shape of pg-runtime-verifier's."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from pgrig.contracts.finding import Finding
from pgrig.report.json import write_document

FORMAT_VERSION = 1


def write_evidence(
    path: Path,
    findings: Sequence[Finding] = (),
    database: Mapping[str, str] | None = None,
    error: str | None = None,
) -> None:
    failed = any(finding.problems for finding in findings)
    checks = [
        {"kind": kind, "target": target, "status": "FAIL" if problems else "PASS"}
        | ({"details": problems} if problems else {})
        for kind, target, problems in findings
    ]
    document = {
        "schemaVersion": FORMAT_VERSION,
        "tool": "pgrig",
        "status": "ERROR" if error is not None else "FAIL" if failed else "PASS",
        "database": database or None,
        "checks": checks,
    }
    write_document(path, document if error is None else document | {"error": error})
