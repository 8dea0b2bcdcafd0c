"""Telling the mutants of migrations that leave the schema as it was, as when a later one undoes them."""

from pgrig.cases.base import Context
from pgrig.snapshot.catalog import Catalog, CatalogSource
from pgrig.snapshot.diff import compare_catalogs, reading


class Effects:
    def __init__(self, context: Context) -> None:
        self._source = CatalogSource()
        self._original = self._catalog(context)

    def are_none(self, mutated: Context) -> bool:
        return not compare_catalogs(self._original, self._catalog(mutated))

    def _catalog(self, context: Context) -> Catalog:
        with context.lend(context.subject.build) as database, reading(database) as connection:
            return self._source.read(connection, database.named("template1").connect)
