"""The `pgrig_database` fixture. pytest loads this in every project, so it imports pgrig only on first use."""

from collections.abc import Generator, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from pgrig.extension.build import Build
    from pgrig.postgres.database import Database
    from pgrig.servers.throwaway import Throwaway

_SPARE_DATABASES = 2  # made ready in the background while a test runs
_HELP = "Postgres major version for the pgrig_database fixture"
_LENT = pytest.StashKey["Database"]()


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.getgroup("pgrig").addoption("--pgrig-pg", type=int, metavar="MAJOR", help=_HELP)


@pytest.hookimpl(wrapper=True)
def pytest_load_initial_conftests(parser: pytest.Parser) -> Generator[None, None, None]:
    """Add `--pg` after the project's own options, and only if it is not one of them."""
    yield
    group = parser.getgroup("pgrig")
    try:
        is_free = "--pg=0" in parser.parse_known_and_unknown_args(["--pg=0"])[1]
    except pytest.UsageError:
        is_free = False
    if is_free:
        group.addoption("--pg", dest="pgrig_pg", type=int, metavar="MAJOR", help=_HELP)


@contextmanager
def _plain_errors() -> Iterator[None]:
    from pgrig.errors import PgrigError
    from pgrig.redact import redact

    try:
        yield
    except PgrigError as error:
        raise pytest.fail.Exception(redact(f"pgrig: {error}"), pytrace=False) from None


@pytest.fixture(scope="session")
def _pgrig_server(pytestconfig: pytest.Config) -> Iterator[tuple["Throwaway", "Build"]]:
    from pgrig.project import Project
    from pgrig.run.options import Target
    from pgrig.run.plan import subject_of
    from pgrig.servers.throwaway import Throwaway

    with _plain_errors(), Throwaway() as server:
        target = Target(pytestconfig.getoption("pgrig_pg"))
        yield server, subject_of(Project.find(pytestconfig.rootpath), target).build


@pytest.fixture
def pgrig_database(
    request: pytest.FixtureRequest, _pgrig_server: tuple["Throwaway", "Build"]
) -> Iterator["Database"]:
    """A database of this test's own, with the extension installed. It has `connect()`, `url` and `psql()`."""
    server, build = _pgrig_server
    with _plain_errors(), server.lend(build) as database:
        if request.node is not request.session.items[-1]:
            server.prepare(build, _SPARE_DATABASES)
        request.node.stash[_LENT] = database
        yield database.for_tests


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item: pytest.Item) -> Generator[None, None, None]:
    """A crash fails the test even if it went unnoticed, and a failure shows the server's log."""
    database = item.stash.get(_LENT, None)
    if not (database and (cluster := database.cluster)):
        return (yield)
    from pgrig.redact import redact

    passed = False
    try:
        yield
        passed = True
    finally:
        database.disconnect()
        crash = cluster.crash()
        if crash or not passed:
            item.add_report_section(
                "call", "Postgres log", redact("\n".join(crash.log if crash else cluster.take_log()))
            )
    if crash:
        pytest.fail("\n  ".join([f"the server crashed: {crash.cause}", *crash.stack]), pytrace=False)
    return None
