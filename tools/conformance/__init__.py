"""Runs pg_permissions against the public conformance data of OpenFGA and Cedar."""

from pathlib import Path

VENDORED = Path(".pgrig/vendor")
