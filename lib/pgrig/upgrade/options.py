"""The options of `check-upgrade`, `roundtrip` and `sync-upgrade`."""

from pathlib import Path

from pgrig.options import CommandOptions, ServerOptions, option


class ComparisonOptions(ServerOptions):
    seed: list[Path] = option(
        "Load this SQL file as the user's data (repeatable; default: [upgrade] seeds)", "FILE"
    )
    json: Path | None = option("Write a JSON report to this file", "FILE")
    verbose: bool = option("Print every difference in full", short="v")


class CheckUpgradeOptions(ComparisonOptions):
    from_: str | None = option("Check only this old version", "VERSION")
    to: str | None = option("Check the paths to this version (default: the current one)", "VERSION")


class RoundtripOptions(ComparisonOptions):
    from_: str | None = option("Start from this old version, seeded and then updated", "VERSION")
    to_pg: int | None = option(
        "Go through pg_upgrade to this major version, instead of through pg_dump", "MAJOR"
    )


class SyncOptions(CommandOptions):
    check: bool = option("Change nothing; print the diff and fail if a section is out of step")
