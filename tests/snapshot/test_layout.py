import pytest

from pgrig.errors import PgrigError
from pgrig.extension.build import Build
from pgrig.postgres.database import Database
from pgrig.postgres.fetch import PINNED
from pgrig.postgres.installation import locate_postgres
from pgrig.snapshot.catalog import CatalogSource
from pgrig.snapshot.layout import Column, catalog_columns, description, fit
from tests.clusters import new_cluster


@pytest.fixture(scope="module", params=sorted(PINNED))
def each_major(request, tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.delenv("PGBIN", raising=False)
        build = Build("empty", locate_postgres(request.param), tmp_path_factory.mktemp("root"), {})
    with new_cluster(build) as cluster, Database.of(cluster).connect() as connection:
        yield connection


def test_every_column_is_compared_or_left_out_with_a_reason(each_major):
    described = description()
    missing = [
        f"{catalog}.{column}"
        for catalog, columns in catalog_columns(each_major).items()
        if not described.unread.get(catalog)
        for column in columns
        if not any(part.catalog == catalog and column in part.accounts_for() for part in described.part)
    ]
    assert missing == []
    assert all(len(reason) > 10 for part in described.part for reason in part.ignored)


def test_every_query_runs_and_no_two_objects_share_a_name(each_major):
    for reader in fit(catalog_columns(each_major)).readers:
        names = [row[1] for row in each_major.execute(reader.query(built_in=True))]
        if reader.defines_objects and reader.part.catalog != "pg_collation":  # one for each encoding
            assert len(set(names)) == len(names), reader.part.catalog


def test_a_new_plain_column_is_compared(connection):
    catalogs = catalog_columns(connection)
    catalogs["pg_proc"]["pronew"] = Column("boolean", None)
    assert any("c.pronew" in reader.query() for reader in fit(catalogs).readers)


def test_a_new_column_that_cannot_be_compared_is_an_error(connection):
    catalogs = catalog_columns(connection)
    catalogs["pg_proc"]["pronew"] = Column("pg_node_tree", None)
    with pytest.raises(PgrigError, match=r"cannot compare pg_proc\.pronew"):
        fit(catalogs)


def test_objects_in_an_unknown_catalog_are_an_error(connection, template1, monkeypatch):
    monkeypatch.setattr(description(), "part", [p for p in description().part if p.catalog != "pg_policy"])
    source = CatalogSource()
    with connection.transaction(force_rollback=True):
        source.read(connection, template1)
        connection.execute("create table public.t(); create policy p on public.t")
        with pytest.raises(PgrigError, match="cannot compare the objects in pg_policy"):
            source.read(connection, template1)
