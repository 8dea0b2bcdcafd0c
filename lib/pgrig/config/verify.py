"""The `[services]` tables."""

from pgrig.config.table import Table


class Service(Table):
    pass
