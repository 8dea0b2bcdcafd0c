"""The commands, and the one way in which any front end runs one."""

from collections.abc import Iterator
from dataclasses import dataclass
from pkgutil import resolve_name
from typing import TYPE_CHECKING

from pgrig.audit.options import AuditOptions
from pgrig.bench.options import BenchOptions, BenchReportOptions
from pgrig.coverage.options import CoverageOptions
from pgrig.mutation.options import MutateOptions
from pgrig.options import CommandOptions, ServerOptions, names_several
from pgrig.testing.options import TestOptions
from pgrig.upgrade.options import CheckUpgradeOptions, RoundtripOptions, SyncOptions
from pgrig.verify.options import CapabilitiesOptions, VerifyOptions
from pgrig.writing.options import BumpOptions, WriteUpgradeOptions

if TYPE_CHECKING:
    from pgrig.report.terminal import Terminal
    from pgrig.results import Result


@dataclass(frozen=True)
class Command:
    """`entry` and `report` are named rather than imported, so that a run loads only its own."""

    name: str
    summary: str
    options: type[CommandOptions]
    entry: str  # a function of the options and a Recorder, which yields Results
    report: str  # a kind of Report
    takes_majors: bool = False  # --pg may name several


COMMANDS = [
    Command(
        "test",
        "Run the extension's tests on a throwaway Postgres.",
        TestOptions,
        "testing.command:run_tests",
        "general:TestReport",
        takes_majors=True,
    ),
    Command(
        "audit",
        "Find the extension's defects, with no test written.",
        AuditOptions,
        "audit.command:audit",
        "audits:AuditReport",
        takes_majors=True,
    ),
    Command(
        "check-upgrade",
        "Prove that every older version, once updated, equals a fresh install.",
        CheckUpgradeOptions,
        "upgrade.command:check_upgrade",
        "upgrades:UpgradeReport",
        takes_majors=True,
    ),
    Command(
        "write-upgrade",
        "Write what the upgrade script lacks, and prove the result.",
        WriteUpgradeOptions,
        "writing.command:write_upgrade",
        "scripts:WriteUpgradeReport",
    ),
    Command(
        "bump",
        "Start a new version: the control file, the scripts, DATA and META.json.",
        BumpOptions,
        "writing.bumping:bump",
        "general:Report",
    ),
    Command(
        "sync-upgrade",
        "Copy the install script's marked sections into the upgrade script.",
        SyncOptions,
        "upgrade.command:sync_upgrade",
        "upgrades:SyncReport",
    ),
    Command(
        "roundtrip",
        "Prove that the user's data survives pg_dump and restore, or pg_upgrade.",
        RoundtripOptions,
        "upgrade.command:roundtrip",
        "upgrades:RoundtripReport",
        takes_majors=True,
    ),
    Command(
        "coverage",
        "Show which lines, branches and functions the tests run.",
        CoverageOptions,
        "coverage.command:measure_coverage",
        "coverage:CoverageReport",
    ),
    Command(
        "mutate",
        "Put small faults in the extension, and show those that no test notices.",
        MutateOptions,
        "mutation.command:mutate",
        "mutation:MutationReport",
    ),
    Command(
        "verify",
        "Run a migration, then prove what the database enforces.",
        VerifyOptions,
        "verify.command:verify_contract",
        "evidence:VerifyReport",
    ),
    Command(
        "capabilities",
        "Probe what the extension enforces, and record it in a JSON document.",
        CapabilitiesOptions,
        "verify.command:probe_capabilities",
        "evidence:CapabilitiesReport",
    ),
    Command(
        "bench",
        "Benchmark the extension with the seeds and workloads in bench/.",
        BenchOptions,
        "bench.command:benchmark",
        "bench.table:BenchReport",
    ),
    Command(
        "bench-report",
        "Render the stored benchmark baselines as Markdown and as one HTML page.",
        BenchReportOptions,
        "bench.command:stored_runs",
        "bench.stored:BaselinesReport",
    ),
    Command(
        "doctor",
        "Show what pgrig found here, and what is missing. Exits 2 if that would stop a test run.",
        ServerOptions,
        "doctor.command:examine",
        "general:DoctorReport",
    ),
]


def execute(command: Command, options: CommandOptions, terminal: "Terminal") -> Iterator["Result"]:
    """Run a command, and report each Result as it comes."""
    with resolve_name(f"pgrig.report.{command.report}")(command.name, options, terminal) as report:
        entry = resolve_name(f"pgrig.{command.entry}")
        if command.takes_majors and names_several(getattr(options, "pg", None)):
            results = resolve_name("pgrig.run.majors:on_each_major")(entry, options, report)
        else:
            results = entry(options.validated(), report)
        for result in results:
            report.add(result)
            yield result
