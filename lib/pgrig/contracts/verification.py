"""Verifying a contract: migrate, then ask the database."""

import re
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from pgrig import process
from pgrig.config.decoding import argv_of
from pgrig.contracts.assertions import Cleanliness, Contract, Migration, Probe
from pgrig.contracts.finding import Finding, compare
from pgrig.contracts.lookup import Lookup
from pgrig.contracts.names import find
from pgrig.contracts.objects import check_objects
from pgrig.contracts.privileges import check_privileges
from pgrig.contracts.security import check_security
from pgrig.errors import PgrigError, ServerError
from pgrig.extension.build import Build
from pgrig.postgres.database import Database
from pgrig.postgres.fetch import PINNED
from pgrig.postgres.session import Connect, Session, connected

OLDEST_MAJOR = min(PINNED)
_MAINTAIN_MAJOR = 17
_SHOWN_LINES = 40


@dataclass
class Verification:
    """One contract against one database. It holds what was learned even if `run` raises."""

    contract: Contract
    connect: Connect
    env: Mapping[str, str]  # the migration's whole environment
    cwd: Path
    subject: str | None = None  # the extension under test
    findings: list[Finding] = field(default_factory=list)
    database: dict[str, str] = field(default_factory=dict)

    @classmethod
    def of_lent(cls, contract: Contract, database: Database, build: Build) -> "Verification":
        names = ["DATABASE_URL", *([contract.database.url_env] if contract.database else [])]
        env = database.env | dict.fromkeys(names, database.url)
        return cls(contract, database.connect, env, build.root, build.subject.name if build.subject else None)

    def run(
        self,
        *,
        migrate: bool = True,
        output: process.LineSink = process.ignore,
        on_connect: Callable[[Session], object] = process.ignore,
    ) -> None:
        contract = self.contract
        if migrate and contract.migration:
            self._check_server(on_connect)
            self._migrate(contract.migration, output)
        with connected(self.connect, contract.timeout) as session:
            on_connect(session)
            self._require_version(session)
            with session.rolled_back():
                name, user, version = session.rows(
                    "select pg_catalog.current_database(), current_user,"
                    " pg_catalog.current_setting('server_version')"
                )[0]
                self.database = {"name": name, "user": user, "serverVersion": version}
                lookup = Lookup(session, contract.verify)
                self.findings += check_objects(lookup, contract.verify)
                self.findings += check_privileges(lookup, contract.verify.privileges)
                if contract.verify.security:
                    self.findings += check_security(lookup, contract.verify.security, self.subject)
                roles = lookup.roles if contract.verify.probes else {}
            for probe in contract.verify.probes:
                target = probe.name or f"{probe.role}: {' '.join(probe.sql.split())}"
                self.findings.append(Finding("probe", target, list(_probe(session, probe, roles))))
            if contract.verify.cleanliness:
                self.findings.append(_cleanliness(session, contract.verify.cleanliness))

    def _check_server(self, on_connect: Callable[[Session], object]) -> None:
        """Nothing is migrated on a server that could not then be verified."""
        for other in ({}, {"dbname": "postgres"}):
            try:
                with connected(self.connect, self.contract.timeout, **other) as session:
                    on_connect(session)
                    return self._require_version(session)
            except ServerError as error:
                if not other and not re.search(r'database ".*" does not exist', str(error)):
                    raise  # a missing database is no fault: the migration may create it
        return None

    def _require_version(self, session: Session) -> None:
        if session.major < OLDEST_MAJOR:
            raise PgrigError(f"the server is Postgres {session.major}; pgrig needs {OLDEST_MAJOR} or later")
        privileges = {it.privilege for it in self.contract.verify.privileges}
        if "MAINTAIN" in privileges and session.major < _MAINTAIN_MAJOR:
            raise PgrigError(
                f"the contract asks about MAINTAIN, which needs Postgres {_MAINTAIN_MAJOR}; "
                f"the server is Postgres {session.major}"
            )

    def _migrate(self, migration: Migration, output: process.LineSink) -> None:
        tail: deque[str] = deque(maxlen=_SHOWN_LINES)

        def note(line: str) -> None:
            tail.append(line)
            output(line)

        try:
            status = process.stream(
                argv_of(migration.command), note, cwd=self.cwd, env=self.env, timeout=migration.timeout
            )
            problem = process.ending(status) if status else ""
        except PgrigError as error:
            problem = str(error)
        if problem:
            raise PgrigError("\n  ".join([f"the migration failed: {problem}", *tail]))


def _probe(session: Session, want: Probe, roles: Mapping[str, str]) -> Iterator[str]:
    from pgrig.contracts.attempt import DENIED, Unprepared, attempt

    if not (role := find(want.role, roles)):
        yield f"there is no role {want.role}"
        return
    try:
        outcome = attempt(session, want.sql, role, [want.setup])
    except Unprepared as error:
        yield str(error)
        return
    state = None if want.allowed else want.sqlstate or DENIED
    if (outcome.error and outcome.error.sqlstate) != state:
        yield f"have: {outcome.error or f'allowed (rows: {outcome.rows})'}"
        yield f"want: {f'denied (SQLSTATE {state})' if state else 'allowed'}"
    elif want.allowed:
        yield from compare("rows", outcome.rows, want.rows)


def _cleanliness(session: Session, want: Cleanliness) -> Finding:
    with session.rolled_back():
        sessions = session.rows(
            "select pid, state from pg_catalog.pg_stat_activity where usesysid is not null"
            " and datname = pg_catalog.current_database() and pid <> pg_catalog.pg_backend_pid()"
        )
    idle = [f"process {pid}: {state}" for pid, state in sessions if str(state).startswith("idle in trans")]
    hidden = sum(state in (None, "disabled") for _, state in sessions)
    limit = want.max_idle_in_transaction
    if len(idle) <= limit < len(idle) + hidden:
        raise PgrigError(
            f"cannot count idle transactions, since the state of {hidden} of the sessions is hidden; "
            "grant pg_read_all_stats to the connecting role, and leave track_activities on"
        )
    problems = [f"have: {len(idle)}", f"want: at most {limit}", *idle] if len(idle) > limit else []
    return Finding("cleanliness", "idle in transaction", problems)
