import pytest

from pgrig.extension.build import Build
from pgrig.postgres.installation import locate_postgres
from pgrig.servers.template import new_cluster


@pytest.fixture(scope="module")
def database(tmp_path_factory):
    build = Build("empty", locate_postgres(), tmp_path_factory.mktemp("root"), {})
    with new_cluster(build) as cluster:
        yield cluster.database()


@pytest.fixture(scope="module")
def connection(database):
    with database.connect() as connection:
        yield connection


@pytest.fixture(scope="module")
def template1(database):
    return database.named("template1").connect
