"""The options of `test`."""

import re
from dataclasses import replace
from pathlib import Path

from pgrig.errors import PgrigError
from pgrig.options import option
from pgrig.run.options import Selection, SuiteOptions


class TestOptions(SuiteOptions):
    verbose: bool = option("Print every assertion", short="v")
    upgrade_from: str | None = option("Install this version and update it, then test", "VERSION")
    variant: str | None = option("Use this set of server settings from pgrig.toml")
    tle: bool = option("Install through pg_tle, as a non-superuser")
    external: bool = option("Use the running server that libpq's variables name")
    checked: bool = option("Run on a Postgres with assertions, AddressSanitizer and UBSan, built once")
    keep: bool = option("Leave the databases of failed files running, and say how to connect")
    fail_fast: bool = option("Start nothing new after a failure", short="x")
    list_: bool = option("Print the names of the tests, and run none")
    accept: bool = option("Rewrite expected output files with the actual output")
    junit: Path | None = option("Write a JUnit XML report to this file", "FILE")
    json: Path | None = option("Write a JSON report to this file", "FILE")
    shard: str | None = option("Run part I of N", "I/N")
    changed: bool = option("Run only what failed or what a change reaches")
    watch: bool = option("Stay, and rerun on each change")

    @property
    def selection(self) -> Selection:
        if self.shard is None:
            return super().selection
        found = re.fullmatch(r"(\d{1,4})/(\d{1,4})", self.shard)
        if not found or not 1 <= int(found[1]) <= int(found[2]):
            raise PgrigError(f"--shard takes I/N with I from 1 to N, such as 2/4, not '{self.shard}'")
        return replace(super().selection, shard=(int(found[1]), int(found[2])))
