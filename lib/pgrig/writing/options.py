"""The options of `write-upgrade` and `bump`."""

from pgrig.options import CommandOptions, option
from pgrig.upgrade.options import ComparisonOptions


class WriteUpgradeOptions(ComparisonOptions):
    from_: str | None = option(
        "Write the script from this version (default: the latest older one)", "VERSION"
    )
    allow_loss: bool = option("Write the drops and casts that can lose users' data")
    check: bool = option("Change nothing; print the missing statements and fail if there are any")


class BumpOptions(CommandOptions):
    to: str | None = option("The new version; `pgrig bump VERSION` says the same", "VERSION")
