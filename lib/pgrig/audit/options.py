"""The options of `audit`."""

from pathlib import Path

from pgrig.options import ServerOptions, option


class AuditOptions(ServerOptions):
    only: list[str] = option(
        "Use the rules whose id contains this, such as calls or hash (repeatable)", "RULE"
    )
    seed: int = option("Choose other random values (default: 1)", "N", default=1, least=0)
    time: float | None = option("Go on making calls for this many seconds more", "S", least=0)
    checked: bool = option("Run on a Postgres with assertions, AddressSanitizer and UBSan, built once")
    jobs: int | None = option("How many to run at a time (default: one per CPU)", "N", short="j", most=1024)
    verbose: bool = option("Print every finding in full, and all that could not be called", short="v")
    junit: Path | None = option("Write a JUnit XML report to this file", "FILE")
    json: Path | None = option("Write a JSON report to this file", "FILE")
