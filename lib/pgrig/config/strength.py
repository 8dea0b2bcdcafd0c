"""The `[mutate]` table."""

from pgrig.config.table import Table, Text


class MutateConfig(Table):
    equivalent: dict[str, Text] = {}  # the reason why no test can catch a mutant, by its id
    named: list[str] = []  # files of named mutants
