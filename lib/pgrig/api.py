"""The commands as Python functions. Each takes its task's options as keywords, and prints nothing."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from pathlib import Path
from typing import ParamSpec

from pgrig import commands
from pgrig.audit.options import AuditOptions
from pgrig.bench.options import BenchOptions
from pgrig.coverage.options import CoverageOptions
from pgrig.errors import PgrigError as PgrigError
from pgrig.mutation.options import MutateOptions
from pgrig.options import CommandOptions
from pgrig.postgres.database import Database
from pgrig.project import Project
from pgrig.report.terminal import Terminal
from pgrig.results import Cause as Cause
from pgrig.results import Check as Check
from pgrig.results import Result
from pgrig.results import Status as Status
from pgrig.run.options import Target
from pgrig.run.plan import subject_of
from pgrig.servers.throwaway import installed
from pgrig.testing.options import TestOptions
from pgrig.upgrade.options import CheckUpgradeOptions, RoundtripOptions
from pgrig.verify.options import VerifyOptions
from pgrig.writing.options import BumpOptions, WriteUpgradeOptions

P = ParamSpec("P")


def _function(options: Callable[P, CommandOptions]) -> Callable[P, list[Result]]:
    (command,) = (it for it in commands.COMMANDS if it.options is options)

    def run(*args: P.args, **kwargs: P.kwargs) -> list[Result]:
        return list(commands.execute(command, options(*args, **kwargs), Terminal(quiet=True)))

    run.__doc__ = command.summary
    return run


run_tests = _function(TestOptions)
run_audit = _function(AuditOptions)
check_upgrade = _function(CheckUpgradeOptions)
roundtrip = _function(RoundtripOptions)
measure_coverage = _function(CoverageOptions)
mutate = _function(MutateOptions)
verify_contract = _function(VerifyOptions)
benchmark = _function(BenchOptions)
bump = _function(BumpOptions)
write_upgrade = _function(WriteUpgradeOptions)


def temporary_database(
    *, root: Path | None = None, pg: int | None = None
) -> AbstractContextManager[Database]:
    """A database with the extension installed, on a server that ends with the `with` block."""
    return installed(subject_of(Project.find(root), Target(pg)).build)
