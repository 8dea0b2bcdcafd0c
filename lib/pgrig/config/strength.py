"""The `[mutate]` table."""

from pgrig.config.table import Table


class MutateConfig(Table):
    pass
