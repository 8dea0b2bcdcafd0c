"""The projects that are timed. Those with several files have one fault, which both sides must find."""

from collections.abc import Callable
from dataclasses import dataclass

Files = dict[str, str]
FAULTY = 7


@dataclass(frozen=True)
class Workload:
    name: str
    title: str
    against: str
    target: float
    files: Callable[[int], Files]  # of a size factor
    peer: str  # a script in peers/
    peer_failures: str  # a pattern whose group is the number of each file or version that failed
    command: str = "pgrig test"
    failures: frozenset[int] = frozenset({FAULTY})
    tuned: bool = True  # the peer's data goes on the same file system as pgrig's, not in its default place
    edited: bool = False  # the install script changes before each run


def _extension() -> Files:
    return {
        "probe.control": "default_version = '1'\n",
        "probe--1.sql": "create table ledger(entry int primary key, amount int not null);\n"
        "create function double_it(int) returns int language sql as 'select $1 * 2';\n",
    }


def pgtap_files(count: int, *, commit: bool = False) -> Files:
    files = _extension()
    for number in range(count):
        checks = [
            f"select is(double_it({n}), {2 * n + (number == FAULTY)}, 'doubles {n}');" for n in range(10)
        ]
        body = ["select plan(10);", *checks, "select * from finish();"]
        lines = body if commit else ["begin;", *body, "rollback;"]
        files[f"t/{number:04}.sql"] = "\n".join(lines) + "\n"
    return files


def _preceded(files: Files, statement: str) -> Files:
    return {name: text.replace("select plan(", f"{statement};\nselect plan(") for name, text in files.items()}


def _pytest_files(count: int) -> Files:
    tests = f"""
@pytest.mark.parametrize("number", range({count}))
def test_commits(connection, number):
    connection.execute("insert into ledger values (1, double_it(%s))", [number])
    connection.commit()
    (total,) = connection.execute("select sum(amount) from ledger").fetchone()
    assert total == 2 * number + (number == {FAULTY})
"""
    ours = """import pytest

@pytest.fixture
def connection(pgrig_database):
    return pgrig_database.connect(autocommit=False)
"""
    peer = """import os, pathlib, pytest
from pytest_postgresql import factories

host, user = os.environ["PGHOST"], os.environ["PGUSER"]
server = factories.postgresql_noproc(host=host, user=user, load=[pathlib.Path("create")])
connection = factories.postgresql("server")
"""
    return _extension() | {
        "test_ours.py": ours + tests,
        "test_peer.py": peer + tests,
        "create": "create extension probe;",
    }


def _golden(count: int) -> Files:
    names = [f"{number:04}" for number in range(count)]
    files = _extension()
    files["Makefile"] = (
        f"EXTENSION = probe\nDATA = probe--1.sql\nREGRESS = {' '.join(names)}\n"
        "PG_CONFIG ?= pg_config\nPGXS := $(shell $(PG_CONFIG) --pgxs)\ninclude $(PGXS)\n"
    )
    for number, name in enumerate(names):
        script = expected = "" if number else "create extension probe;\n"
        for n in range(10):
            script += (query := f"select double_it({n});\n")
            expected += f"{query} double_it \n-----------\n{2 * n + (number == FAULTY):>10}\n(1 row)\n\n"
        files |= {f"sql/{name}.sql": script, f"expected/{name}.out": expected}
    return files


def versions(older: int) -> Files:
    def added(version: int) -> str:
        return (
            f"create table t{version}(id serial primary key, memo text not null default '');\n"
            f"create view v{version} as select id from t{version};\n"
            + "".join(
                f"create function f{version}_{n}(a int) returns int language plpgsql"
                f" as $$begin return a + {n}; end$$;\n"
                for n in range(5)
            )
        )

    newest = older + 1
    files = {"probe.control": f"default_version = '{newest}'\n"}
    for version in range(1, newest + 1):
        grant = "grant select on t1 to public;\n" if version > 1 else ""  # no upgrade script has it
        files[f"probe--{version}.sql"] = "".join(map(added, range(1, version + 1))) + grant
        if version > 1:
            files[f"probe--{version - 1}--{version}.sql"] = added(version)
    return files


_INSERT = "insert into ledger values (1, 1)"
_CREATEDB = "createdb, psql and dropdb for each, two at a time"
_PROVE = r"^t/(\d+)\.sql +\(Wstat"
_TUNED_PROVE = "hand-tuned `pg_prove -j2`, which isolates nothing"
WORKLOADS = [
    Workload(
        "one",
        "One spec file, no server running",
        "hand-tuned initdb, pg_ctl and pg_prove",
        2,
        lambda _: pgtap_files(1),
        "prove.sh",
        _PROVE,
        failures=frozenset(),
    ),
    Workload(
        "edited",
        "The same, just after an edit to the install script",
        "the same",
        2.5,
        lambda _: pgtap_files(1),
        "prove.sh",
        _PROVE,
        failures=frozenset(),
        edited=True,
    ),
    Workload(
        "virtualenv",
        "200 small pgTAP files that roll back",
        "`pg_virtualenv pg_prove -j2`",
        3,
        lambda size: pgtap_files(200 * size),
        "virtualenv.sh",
        _PROVE,
        tuned=False,
    ),
    Workload(
        "virtualenv-direct",
        "The same",
        "the same, with Postgres's own psql ahead of Debian's wrapper on `PATH`",
        0,
        lambda size: pgtap_files(200 * size),
        "virtualenv-direct.sh",
        _PROVE,
        tuned=False,
    ),
    Workload(
        "prove", "The same", _TUNED_PROVE, 1.2, lambda size: pgtap_files(200 * size), "prove.sh", _PROVE
    ),
    Workload(
        "many", "2,000 such files", "the same", 1.4, lambda size: pgtap_files(2000 * size), "prove.sh", _PROVE
    ),
    Workload(
        "writes",
        "200 such files, each inserting a row first",
        _TUNED_PROVE,
        0,
        lambda size: _preceded(pgtap_files(200 * size), _INSERT),
        "prove.sh",
        _PROVE,
    ),
    Workload(
        "commit",
        "200 small files that commit",
        _CREATEDB,
        2,
        lambda size: _preceded(pgtap_files(200 * size, commit=True), _INSERT),
        "createdb.sh",
        r"^failed t/(\d+)",
    ),
    Workload(
        "alter",
        "The same, each altering the extension's table",
        _CREATEDB,
        0,
        lambda size: _preceded(pgtap_files(200 * size, commit=True), "alter table ledger add memo text"),
        "createdb.sh",
        r"^failed t/(\d+)",
    ),
    Workload(
        "pytest",
        "200 small pytest tests that commit",
        "pytest-postgresql's template fixture, on the hand-tuned server",
        2,
        lambda size: _pytest_files(200 * size),
        "pytest.sh",
        r"^FAILED \S+\[(\d+)\]",
        "pytest -q -p pgrig.pytest_plugin test_ours.py",
    ),
    Workload(
        "golden",
        "20 golden files",
        "`pg_regress --temp-instance`",
        2,
        lambda size: _golden(20 * size),
        "regress.sh",
        r"(\d{4}) +(?:\.\.\. FAILED)|^not ok \d+ +- (\d{4})",
        tuned=False,
    ),
    Workload(
        "upgrade",
        "Upgrade check from five versions",
        "a script that installs, updates and diffs pg_dump output",
        2,
        lambda size: versions(5 * size),
        "upgrade.sh",
        r"^failed (\d+)",
        "pgrig check-upgrade",
        frozenset({1}),
    ),
]
