"""`verify` and `capabilities`."""

import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import msgspec

from pgrig import formats
from pgrig.audit.command import apply_rules, auditing
from pgrig.audit.rules import chosen_rules
from pgrig.audit.verdicts import Inapplicable, Judge
from pgrig.calls.literals import project_files
from pgrig.contracts.assertions import Assertions, BuiltinSecurity, Contract, load
from pgrig.contracts.capabilities import FORMAT_VERSION, Capabilities, Document, probe
from pgrig.contracts.finding import Finding, add_findings, compare
from pgrig.contracts.verification import Verification
from pgrig.errors import PgrigError, SourceError, locate
from pgrig.extension.build import Build
from pgrig.extension.builder import Builder
from pgrig.files import require_replaceable, write_atomically
from pgrig.postgres.database import Database
from pgrig.postgres.session import Address, connected
from pgrig.project import Project
from pgrig.recorder import Recorder
from pgrig.redact import hide
from pgrig.results import Cause, Result, Status
from pgrig.run.options import Target
from pgrig.run.suite import open_server
from pgrig.verify.options import CapabilitiesOptions, VerifyOptions

DEFAULT_CONTRACTS = ("contract.toml", "contract.json", "pg-runtime-verifier.config.json")


class ContractResult(Result, kw_only=True):
    findings: list[Finding]
    database: dict[str, str]  # its name, user and version, once it was reached


def verify_contract(options: VerifyOptions, recorder: Recorder) -> Iterator[Result]:
    path = options.config
    if not path and not options.security:
        path = _default_contract(options.root or Path())
    contract = load(path, Contract) if path else Contract(Assertions(security=BuiltinSecurity()))
    if options.security and not (path and contract.verify.security):
        listed = [] if contract.database else _listed_by_project(Project.find(options.root))
        contract.verify.security = BuiltinSecurity(listed)
    recorder.add_inputs([path] if path else [])
    error = None
    with _verification(contract, options, recorder) as verification:
        started = time.monotonic()
        try:
            verification.run(
                migrate=not options.skip_migration,
                output=lambda line: recorder.say(f"  | {line}"),
                on_connect=lambda session: hide(session.connection.info.password),
            )
            if options.security and verification.subject:
                verification.findings += _planted(options, recorder)
        except PgrigError as caught:  # what was found until then is still evidence
            error = caught
    result = ContractResult(
        locate(path) if path else "security",
        Status.NOT_RUN if error else Status.PASS,
        time.monotonic() - started,
        findings=verification.findings,
        database=verification.database,
    )
    add_findings(result, verification.findings, keep_passes=options.verbose)
    yield result
    if error:
        raise error


def _listed_by_project(project: Project) -> list[str]:
    """What its own contracts for a throwaway install let PUBLIC execute."""
    suites = [name for it in project.config.suites if it.kind == "contract" for name in it.files]
    paths = [it for it in project_files(project.root, (".toml", ".json")) if it.stem.endswith(".contract")]
    paths += [*project.matching(suites), *filter(Path.is_file, map(project.root.joinpath, DEFAULT_CONTRACTS))]
    contracts = [it for path in paths if not (it := load(path, Contract)).database]
    return [name for it in contracts if it.verify.security for name in it.verify.security.public_execute]


def _planted(options: VerifyOptions, recorder: Recorder) -> Iterator[Finding]:
    """The audit's rule for install scripts, with what pgrig.toml accepts of it."""
    with auditing(Project.find(options.root), Target(options.pg), recorder) as auditor:
        (result,) = apply_rules(chosen_rules(["privilege/planted"]), auditor, Judge(auditor))
    if not isinstance(result, Inapplicable):
        problems = [line for it in result.failures for line in (f"{it.place}: {it.description}", *it.details)]
        if result.status is Status.SKIP:
            problems.append(f"it could not be tested: {result.reason}")
        yield Finding("security", "no script uses an object that an ordinary user planted", problems)


def _default_contract(folder: Path) -> Path:
    found = [name for name in DEFAULT_CONTRACTS if (folder / name).exists()]
    if len(found) != 1:
        here = " and ".join(found) or f"none of {', '.join(DEFAULT_CONTRACTS)}"
        raise PgrigError(f"this folder has {here}; name a contract with --config, or use --security")
    return folder / found[0]


@contextmanager
def _verification(contract: Contract, options: VerifyOptions, recorder: Recorder) -> Iterator[Verification]:
    if not contract.database:
        with _installed(Project.find(options.root), options.pg, recorder) as (database, build):
            yield Verification.of_lent(contract, database, build)
        return
    if options.pg:
        raise PgrigError(
            f"--pg chooses a throwaway server, but the contract names {contract.database.url_env}"
        )
    address = Address(contract.database.url_env)
    hide(address.url)
    # With libpq's variables, a migration can run psql without putting the URL among its arguments.
    env = {name: value for name, value in os.environ.items() if name != "PGSERVICE"} | address.variables
    yield Verification(contract, address.connect, env, options.root or Path.cwd())


@contextmanager
def _installed(project: Project, pg: int | None, recorder: Recorder) -> Iterator[tuple[Database, Build]]:
    build = Builder.on_postgres(project, pg).fresh()
    with open_server(build, Target(pg), recorder, once=True) as server, server.lend(build) as database:
        yield database, build


def capability_files(options: CapabilitiesOptions) -> tuple[Path, Path]:
    """The probes and the document."""
    probes = options.config or Project.find(options.root).root / "spec" / "capabilities.toml"
    document = options.output or probes.parent / f"{probes.stem}.json"
    if os.path.realpath(document) == os.path.realpath(probes):
        raise SourceError(document, None, "the document would replace the probes; name another with --output")
    return probes, document


def probe_capabilities(options: CapabilitiesOptions, recorder: Recorder) -> Iterator[Result]:
    config, output = capability_files(options)
    probes = load(config, Capabilities)
    recorded = load(output, Document).capabilities if options.check and output.exists() else {}
    document = Document(FORMAT_VERSION, {})
    with (
        _installed(Project.find(options.root), options.pg, recorder) as (database, _),
        connected(database.connect, probes.timeout) as session,
    ):
        for name in probes.capabilities:
            verdict, errors = probe(session, probes, name)
            document.capabilities[name] = verdict
            result = Result(name, Status.PASS, reason="enforced")
            if not verdict.enforced:
                result.status, result.label, result.notices = Status.XFAIL, "OPEN", errors
                result.reason = (
                    f"not enforced: violating input {verdict.violating}, control {verdict.control}"
                )
            if options.check and name not in recorded:
                _stale(result, f"{locate(output)} does not list it")
            elif options.check and verdict != (old := recorded[name]):
                keys = verdict.__struct_fields__
                changes = [
                    it for key in keys for it in compare(key, getattr(verdict, key), getattr(old, key))
                ]
                _stale(result, f"{locate(output)} says otherwise", *changes)
            yield result
    for name in sorted(recorded.keys() - probes.capabilities.keys()):
        yield _stale(Result(name, Status.FAIL), f"{locate(output)} lists it, but it has no probe")
    if not options.check:
        require_replaceable(output, formats.is_capabilities)
        write_atomically(output, msgspec.json.format(msgspec.json.encode(document)) + b"\n")
    enforced = sum(verdict.enforced for verdict in document.capabilities.values())
    is_stale = options.check and recorded != document.capabilities
    state = "is out of date; run without --check to rewrite it" if is_stale else "is current"
    recorder.say("", f"{enforced} of {len(probes.capabilities)} enforced; {locate(output)} {state}")


def _stale(result: Result, description: str, *details: str) -> Result:
    result.label = "STALE"
    return result.fail(description, details, cause=Cause.STALE)
