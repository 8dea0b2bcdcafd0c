import pytest

from pgrig.extension.build import Build
from pgrig.postgres.database import Database
from pgrig.postgres.installation import locate_postgres
from tests.clusters import new_cluster


@pytest.fixture(scope="module")
def database(tmp_path_factory):
    build = Build("empty", locate_postgres(), tmp_path_factory.mktemp("root"), {})
    with new_cluster(build) as cluster:
        yield Database.of(cluster)


@pytest.fixture(scope="module")
def connection(database):
    with database.connect() as connection:
        yield connection


@pytest.fixture(scope="module")
def template1(database):
    return database.named("template1").connect
