"""The options of `coverage`."""

from pathlib import Path

from pgrig.options import option
from pgrig.run.options import SuiteOptions


class CoverageOptions(SuiteOptions):
    lcov: Path | None = option("Write an LCOV tracefile here", "FILE")
    html: Path | None = option("Write a page of annotated source into this folder", "DIR")
    fail_under: float = option(
        "Exit 1 if less than this share of the lines ran", "PERCENT", default=0, least=0, most=100
    )
