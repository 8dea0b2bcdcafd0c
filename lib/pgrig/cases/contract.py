"""A contract as a test of the suite."""

import time
from collections.abc import Iterator
from pathlib import Path

from pgrig.cases import outcome as evidence
from pgrig.cases.base import Case, Context
from pgrig.errors import PgrigError, locate
from pgrig.results import Result, Status


class ContractCase(Case):
    """A contract among the tests.

    It always checks the lent database, where the variable that `urlEnv` names leads its migration.
    """

    def __init__(self, name: str, path: Path) -> None:
        super().__init__({name: path})
        self.path = path

    def prepare(self) -> None:
        from pgrig.contracts.assertions import Contract, load  # late, since it leads to psycopg

        self.contract = load(self.path, Contract)

    def run(self, context: Context) -> Iterator[Result]:
        from pgrig.contracts.finding import add_findings
        from pgrig.contracts.verification import Verification

        result = Result(self.name, Status.PASS, path=locate(self.path))
        contract, build = self.contract, context.subject.build
        contract.timeout = min(contract.timeout, context.timeout)
        if contract.migration:
            contract.migration.timeout = min(contract.migration.timeout, context.timeout)
        with context.lend(build) as database:
            verification = Verification.of_lent(contract, database, build)
            verification.env = {**verification.env, **context.env}
            started, lost = time.monotonic(), False
            try:
                verification.run()
            except PgrigError as error:
                headline, *details = str(error).split("\n  ")
                result.fail(headline, details)
                lost = True
            add_findings(result, verification.findings, keep_passes=context.verbose)
            result.seconds = time.monotonic() - started
            yield evidence.conclude(result, database, context, lost=lost)
