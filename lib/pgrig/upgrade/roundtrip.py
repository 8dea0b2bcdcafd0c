"""Proof that a seeded database comes back whole from pg_dump, or from pg_upgrade."""

import re
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

from pgrig import process
from pgrig.errors import PgrigError
from pgrig.extension.build import Builder, Step
from pgrig.extension.install import role_statement
from pgrig.extension.releases import files_for
from pgrig.files import packaged
from pgrig.postgres import psql
from pgrig.postgres.cluster import DATABASE, SUPERUSER, Cluster
from pgrig.postgres.database import Database, literal
from pgrig.results import Cause, Result, Status
from pgrig.scratch import server_account
from pgrig.snapshot.catalog import CatalogSource
from pgrig.snapshot.diff import Snapshot, compare, compare_catalogs, compare_data
from pgrig.snapshot.difference import Difference, Position, Rows, Values
from pgrig.snapshot.rows import Period
from pgrig.upgrade.installs import Install, Installs
from pgrig.upgrade.intended import IntendedDifferences


class _Member(NamedTuple):
    """A table or sequence of the extension. `condition` is None unless pg_dump is told to dump it."""

    relation: str
    condition: str | None


class _Broken(Exception):
    """The dump or the restore failed, which is a finding."""


@dataclass
class Roundtrip:
    """`folder` takes the dump and the snapshots' rows."""

    source: Installs
    target: Installs
    seeds: list[Path]
    folder: Path
    intended: IntendedDifferences
    was_compared: bool = False
    _started: datetime = field(default_factory=lambda: datetime.now(UTC))
    _source: CatalogSource = field(default_factory=CatalogSource)
    _seeding: Period | None = None
    _members: dict[str, _Member] = field(default_factory=dict)

    def through_dump(self) -> Result:
        def journey(first: Install, second: Install, result: Result) -> list[Difference]:
            roles = self._install(self.source.builder, first)
            before = self._seed(first, result)
            second.provide(self._files(self.target.builder))
            _dump_and_restore(first.database, second.database, roles, self.folder)
            return compare(before, self._snapshot(second.database), database=second.database)

        return self._result("pg_dump and restore", journey)

    def through_pg_upgrade(self) -> Result:
        """Two majors print their catalogs differently, so that is held against an install on the newer."""

        def journey(old: Install, new: Install, result: Result) -> list[Difference]:
            self._install(self.source.builder, old)
            before = self._seed(old, result)
            self._source = CatalogSource()
            self._install(self.target.builder, new)
            wanted = self._seed(new, Result("", Status.PASS))
            assert old.database.cluster and new.database.cluster
            with Cluster(new.build.installation, new.database.cluster.bindir) as cluster:
                cluster.init(new.build.settings, new.build.conf)
                _pg_upgrade(old.database.cluster, cluster, old.build.timeout)
                cluster.start()
                after = self._snapshot(Database.of(cluster))
                found = compare_catalogs(wanted.catalog, after.catalog, Database.of(cluster))
            if majors[0] < 17:  # GRANT ALL gives MAINTAIN since 17, and pg_upgrade does not add it
                found = [d for d in found if not (isinstance(d, Values) and d.is_only_privilege("MAINTAIN"))]
            self._members.clear()  # pg_upgrade moves every table, marked for dumping or not
            return found + compare_data(before, after)

        majors = [it.builder.installation.major for it in (self.source, self.target)]
        return self._result(f"pg_upgrade from {majors[0]} to {majors[1]}", journey)

    def _result(self, name: str, journey: Callable[[Install, Install, Result], list[Difference]]) -> Result:
        started = time.monotonic()
        result = Result(name, Status.PASS, label="same")
        try:
            with self.source.borrow() as first, self.target.borrow() as second:
                differences = journey(first, second, result)
        except _Broken as error:
            headline, *details = (line.strip() for line in str(error).splitlines())
            result.label = None
            result.fail(headline, details, cause=Cause.ERROR)
        else:
            self.was_compared = True
            result.checks = [self.intended.check(it, advice=self._advice(it)) for it in differences]
            if result.failures:
                result.status, result.label = Status.FAIL, "DRIFT"
        result.seconds = time.monotonic() - started
        return result

    def _files(self, builder: Builder) -> dict[str, Path]:
        return files_for(builder.extension, builder.extension.install_path())

    def _install(self, builder: Builder, install: Install) -> set[str]:
        """Returns the roles that the extension's script made."""
        project = builder.project
        install.provide(self._files(builder))
        install.run(*map(Step, project.matching(project.config.before_install)))
        before = _roles(install.database)
        install.run(builder.create_step())
        return _roles(install.database) - before

    def _seed(self, install: Install, result: Result) -> Snapshot:
        started = datetime.now(UTC)
        install.run(*map(Step, self.seeds))
        self._seeding = self._seeding or (started, datetime.now(UTC))
        snapshot = self._snapshot(install.database)
        with install.database.connect(options="-c search_path=pg_catalog") as connection:
            query = packaged(__file__, "members.sql")
            rows = connection.execute(query, [self.source.builder.extension.name])
            self._members = {name: _Member(relation, condition) for name, relation, condition in rows}
        tables = {
            name: it for name, it in self._members.items() if snapshot.catalog.address(name).type == "table"
        }
        unproven = [it.relation for name, it in tables.items() if name not in snapshot.data.tables]
        if not snapshot.data.tables or (tables and len(unproven) == len(tables)):
            result.notices.append(
                "every table was empty, so no rows were put to the test; add some with --seed FILE"
            )
        elif unproven:
            result.notices.append(f"empty, and so not put to the test: {', '.join(sorted(unproven))}")
        return snapshot

    def _snapshot(self, database: Database) -> Snapshot:
        """The restore installs anew, at another time. The times that the seed wrote must come back."""
        return Snapshot.take(
            database, self._source, self.folder, since=self._started, views=False, exact=self._seeding
        )

    def _advice(self, difference: Difference) -> list[str]:
        member = self._members.get(difference.object)
        if not member or not isinstance(difference, Rows | Position):
            return []
        call = f"select pg_extension_config_dump({literal(member.relation).removeprefix('E')}, '');"
        if member.condition is None:
            return [f"pg_dump leaves it out; add to the install script and to an upgrade script: {call}"]
        return [
            f"its pg_extension_config_dump filter is '{member.condition}'; "
            "that must take in all of the users' rows, and none that the install script inserts"
        ]


def _roles(database: Database) -> set[str]:
    with database.connect() as connection:
        return {name for (name,) in connection.execute("select rolname from pg_catalog.pg_authid")}


def _dump_and_restore(source: Database, target: Database, script_roles: set[str], folder: Path) -> None:
    """The roles that the extension's script makes are left to it, and get their attributes afterwards."""
    installation, dump = source.installation, folder / "dump"
    maintenance = target.named("postgres")
    missing = _roles(source) - script_roles - _roles(maintenance)
    maintenance.query(
        *(role_statement(name, "") for name in missing), f"drop database {DATABASE} with (force)"
    )
    roles = process.output([installation.program("pg_dumpall"), "--roles-only"], env=source.env)
    (rest := folder / "roles.sql").write_text(re.sub(r"(?m)^CREATE ROLE .*;$", "", roles), encoding="utf-8")
    for failure, database, command in (
        (
            "pg_dump failed:",
            source,
            ["pg_dump", "--format=custom", "--compress=0", "--no-sync", f"--file={dump}"],
        ),
        ("the restore failed:", maintenance, ["pg_restore", "--create", "--dbname=postgres", str(dump)]),
    ):
        try:
            process.output(
                [installation.program(command[0]), *command[1:]], env=database.env, failure=failure
            )
        except PgrigError as error:
            raise _Broken(error) from error
    if errors := psql.run(maintenance, "-f", rest).messages.errors:
        raise _Broken(f"the restore of the roles failed:\n{errors[0].text}")


def _pg_upgrade(old: Cluster, new: Cluster, timeout: float | None) -> None:
    old.stop(cleanly=True)
    work = new.scratch.server_folder("upgrade")

    def run(cluster: Cluster, program: str, *arguments: str | Path) -> None:
        options = {"cwd": work, "env": process.environment(), "timeout": timeout, **server_account()}
        process.output(
            [cluster.installation.program(program), *arguments], failure=f"{program} failed:", **options
        )

    for cluster in (old, new):  # initdb turns checksums on since 18, and the two must agree
        with suppress(PgrigError):
            run(cluster, "pg_checksums", "--disable", "--no-sync", cluster.data)
    try:
        places = ("-b", old.bindir, "-B", new.bindir, "-d", old.data, "-D", new.data, "-s", new.socket)
        run(new, "pg_upgrade", *places, "-U", SUPERUSER, "--no-sync")
    except PgrigError as error:
        report = _pg_upgrade_report(new, str(error))
        if 'parameter "pg_attver"' in report:
            raise PgrigError(
                f"Postgres {new.installation.version} cannot take over from {old.installation.version}, "
                "whatever the extension; use a later minor release of it, or set PGRIG_PINNED=1"
            ) from error
        raise _Broken(report) from error
    finally:
        for cluster in (old, new):  # pg_ctl's servers are no children of ours
            if (cluster.data / "postmaster.pid").exists():
                with suppress(PgrigError):
                    run(cluster, "pg_ctl", "stop", "-m", "immediate", "-D", cluster.data)


def _pg_upgrade_report(new: Cluster, output: str) -> str:
    """It gives its reasons in files, which go with the cluster."""

    def lines(pattern: str) -> list[str]:
        paths = new.data.glob(f"pg_upgrade_output.d/*/{pattern}")
        return [line for path in paths for line in path.read_text(errors="replace").splitlines()]

    errors = [line for line in lines("log/pg_upgrade_dump_*.log") if "error: " in line]
    said = [
        line for line in output.splitlines()[1:] if line.strip(" -") and not line.rstrip().endswith(" ok")
    ]
    return "\n".join(["pg_upgrade failed:", *(errors or said + lines("*.txt")[:20])])
