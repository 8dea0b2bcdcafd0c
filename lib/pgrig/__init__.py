"""The test rig for PostgreSQL extensions. docs/reference/python.md describes these names."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pgrig.api import (
        benchmark,
        bump,
        check_upgrade,
        measure_coverage,
        mutate,
        roundtrip,
        run_audit,
        run_tests,
        temporary_database,
        verify_contract,
        write_upgrade,
    )
    from pgrig.errors import PgrigError
    from pgrig.postgres.database import Database
    from pgrig.results import Cause, Check, Result, Status

__all__ = [
    "Cause",
    "Check",
    "Database",
    "PgrigError",
    "Result",
    "Status",
    "benchmark",
    "bump",
    "check_upgrade",
    "measure_coverage",
    "mutate",
    "roundtrip",
    "run_audit",
    "run_tests",
    "temporary_database",
    "verify_contract",
    "write_upgrade",
]

if not TYPE_CHECKING:  # or a type checker would accept any misspelt name

    def __getattr__(name):
        """Nothing is imported until it is used: pytest loads this package in every project."""
        if name not in __all__:
            raise AttributeError(f"module 'pgrig' has no attribute '{name}'")
        return getattr(import_module("pgrig.api"), name)

    def __dir__():
        return __all__
