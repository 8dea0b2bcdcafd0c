"""The `verify` and `capabilities` pipelines."""

import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec

from pgrig import formats, report
from pgrig.errors import PgrigError, SourceError, locate
from pgrig.files import is_stream, require_replaceable, write_atomically
from pgrig.report.evidence import write_evidence
from pgrig.report.redact import hide
from pgrig.report.terminal import Terminal
from pgrig.results import Result, Status, exit_status

if TYPE_CHECKING:
    from pgrig.contracts.assertions import Contract
    from pgrig.contracts.verification import Verification
    from pgrig.extension.build import Build
    from pgrig.postgres.database import Database

DEFAULT_CONTRACTS = ("contract.toml", "contract.json", "pg-runtime-verifier.config.json")


@contextmanager
def keeping_evidence(output: Path | None, config: Path | None) -> Iterator[list["Verification"]]:
    """The evidence says ERROR until the Verification that is put in the list has run to its end."""
    inputs = [config] if config else map(Path, DEFAULT_CONTRACTS)
    if output and output.resolve() in [path.resolve() for path in inputs]:
        raise SourceError(output, None, "--output would replace the contract; name another file")
    folder = report.open_folder
    paths = list(filter(None, [output, folder.path / "evidence.json" if folder else None]))
    started: list[Verification] = []

    def write(error: str | None, paths: list[Path] = paths) -> None:
        findings, database = (started[0].findings, started[0].database) if started else ([], {})
        if folder and database:
            folder.versions["postgres"] = database["serverVersion"]
        for path in paths:
            write_evidence(path, findings, database, error)

    write("the run did not finish", [path for path in paths if not is_stream(path)])
    try:
        yield started
    except BaseException as error:
        write(str(error) if isinstance(error, PgrigError | OSError) else "the run did not finish")
        raise
    write(None)


def run_verify(
    config: Path | None,
    started: list["Verification"],
    *,
    pg: int | None,
    security: bool,
    migrate: bool,
    verbose: bool,
) -> int:
    from pgrig.contracts.assertions import Assertions, Contract, Security, load
    from pgrig.contracts.finding import add_findings

    terminal, folder = Terminal(verbose=verbose), report.open_folder
    path = config or (None if security else _default_contract())
    contract = load(path, Contract) if path else Contract(Assertions(security=Security()))
    if security and not contract.verify.security:
        contract.verify.security = Security()
    if folder and path:
        folder.add_files([path])

    def show(line: str) -> None:
        terminal.say(f"  | {line}")

    result = Result(locate(path) if path else "security", Status.PASS)
    with _verification(contract, pg, terminal) as verification:
        started.append(verification)
        begun = time.monotonic()
        try:
            verification.run(
                migrate=migrate, output=show, on_connect=lambda it: hide(it.connection.info.password)
            )
        except BaseException:
            add_findings(result, verification.findings, keep_passes=verbose)
            if result.failed:
                report.record(result)
            raise
        result.seconds = time.monotonic() - begun
    add_findings(result, verification.findings, keep_passes=verbose)
    terminal.result(result)
    terminal.summary([result], "contract")
    return exit_status([result])


def _default_contract() -> Path:
    found = [name for name in DEFAULT_CONTRACTS if os.path.exists(name)]
    if len(found) != 1:
        here = " and ".join(found) or f"none of {', '.join(DEFAULT_CONTRACTS)}"
        raise PgrigError(f"this folder has {here}; name a contract with --config, or use --security")
    return Path(found[0])


@contextmanager
def _verification(contract: "Contract", pg: int | None, terminal: Terminal) -> Iterator["Verification"]:
    from pgrig.contracts.verification import Verification
    from pgrig.postgres.session import Address

    if not contract.database:
        with _installed(pg, terminal) as (database, build):
            yield Verification.of_lent(contract, database, build)
        return
    if pg:
        raise PgrigError(
            f"--pg chooses a throwaway server, but the contract names {contract.database.url_env}"
        )
    address = Address(contract.database.url_env)
    hide(address.url)
    # With libpq's variables, a migration can run psql without putting the URL among its arguments.
    env = {name: value for name, value in os.environ.items() if name != "PGSERVICE"} | address.variables
    yield Verification(contract, address.connect, env, Path.cwd())


@contextmanager
def _installed(pg: int | None, terminal: Terminal) -> Iterator[tuple["Database", "Build"]]:
    from pgrig.extension.build import Builder
    from pgrig.postgres.installation import locate_postgres
    from pgrig.project import Project
    from pgrig.servers.throwaway import Throwaway

    build = Builder(Project.find(), locate_postgres(pg)).fresh()
    terminal.say(f"{build.name} on Postgres {build.installation.version}")
    if report.open_folder:
        report.open_folder.add_build(build)
    with Throwaway() as server, server.lend(build) as database:
        yield database, build


def capabilities_paths(config: str | None, output: str | None) -> tuple[Path, Path]:
    """The probes and the document."""
    from pgrig.project import Project

    probes = Path(config) if config else Project.find().root / "spec" / "capabilities.toml"
    document = Path(output) if output else probes.parent / f"{probes.stem}.json"
    if os.path.realpath(document) == os.path.realpath(probes):
        raise SourceError(document, None, "the document would replace the probes; name another with --output")
    return probes, document


def run_capabilities(config: Path, output: Path, *, pg: int | None, check: bool) -> int:
    from pgrig.contracts.assertions import load
    from pgrig.contracts.capabilities import FORMAT_VERSION, Capabilities, Document, probe
    from pgrig.contracts.finding import compare
    from pgrig.postgres.session import connected

    probes, terminal = load(config, Capabilities), Terminal()
    recorded = load(output, Document).capabilities if check and output.exists() else {}
    document, results = Document(FORMAT_VERSION, {}), []
    with _installed(pg, terminal) as (database, _), connected(database.connect, probes.timeout) as session:
        for name in probes.capabilities:
            verdict, errors = probe(session, probes, name)
            document.capabilities[name] = verdict
            results.append(result := Result(name, Status.PASS, reason="enforced"))
            if not verdict.enforced:
                result.status, result.label, result.notices = Status.XFAIL, "OPEN", errors
                result.reason = (
                    f"not enforced: violating input {verdict.violating}, control {verdict.control}"
                )
            if check and verdict != (old := recorded.get(name)):
                fields = verdict.__struct_fields__ if old else ()
                changes = [
                    it for key in fields for it in compare(key, getattr(verdict, key), getattr(old, key))
                ]
                result.fail(f"{locate(output)} {'says otherwise' if old else 'does not list it'}", changes)
    for name in sorted(recorded.keys() - probes.capabilities.keys()):
        results.append(result := Result(name, Status.FAIL))
        result.fail(f"{locate(output)} lists it, but it has no probe")
    for result in results:
        result.label = "STALE" if result.failed else result.label
        terminal.result(result)
    if not check:
        require_replaceable(output, formats.is_capabilities)
        write_atomically(output, msgspec.json.format(msgspec.json.encode(document)) + b"\n")
    enforced = sum(verdict.enforced for verdict in document.capabilities.values())
    state = "is out of date; run without --check to rewrite it" if exit_status(results) else "is current"
    terminal.say("", f"{enforced} of {len(probes.capabilities)} enforced; {locate(output)} {state}")
    return exit_status(results)
