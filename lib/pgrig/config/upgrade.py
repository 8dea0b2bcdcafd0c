"""The `[upgrade]` table."""

from pgrig.config.table import Table


class UpgradeConfig(Table):
    seeds: list[str] = []
