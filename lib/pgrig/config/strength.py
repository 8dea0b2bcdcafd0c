"""The `[mutate]` table."""

from typing import Annotated

from msgspec import Meta

from pgrig.config.table import Table

Text = Annotated[str, Meta(pattern=r"\S")]


class MutateConfig(Table):
    equivalent: dict[str, Text] = {}  # the reason why no test can catch a mutant, by its id
    named: list[str] = []  # files of named mutants
