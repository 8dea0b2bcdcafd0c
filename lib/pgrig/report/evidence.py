"""The reports of `verify` and `capabilities`. The evidence has the shape of pg-runtime-verifier's."""

from pathlib import Path

from pgrig import formats
from pgrig.errors import PgrigError
from pgrig.files import is_stream, require_replaceable
from pgrig.report.general import Report
from pgrig.report.json import write_document
from pgrig.results import Result, Status
from pgrig.verify.command import ContractResult, capability_files
from pgrig.verify.options import CapabilitiesOptions, VerifyOptions

FORMAT_VERSION = 1
_UNFINISHED = "the run did not finish"


class VerifyReport(Report[VerifyOptions]):
    """The evidence says ERROR until the run has come to its end."""

    noun = "contract"

    def outputs(self) -> dict[str, Path]:
        return {"output": self.options.output} if self.options.output else {}

    def withdraw(self) -> None:
        self._write([path for path in self._paths() if not is_stream(path)], _UNFINISHED)

    def add(self, result: Result) -> None:
        if isinstance(result, ContractResult) and result.database:
            self.postgres = result.database["serverVersion"]
            self.add_versions({"postgres": self.postgres})
        super().add(result)

    def show(self, result: Result) -> None:
        if result.status is not Status.NOT_RUN:
            super().show(result)

    def conclude(self) -> None:
        super().conclude()
        self._write(self._paths(), None)

    def abort(self, error: BaseException) -> None:
        self._write(self._paths(), str(error) if isinstance(error, PgrigError | OSError) else _UNFINISHED)

    def _paths(self) -> list[Path]:
        return [*self.outputs().values(), *([self.folder.path / "evidence.json"] if self.folder else [])]

    def _write(self, paths: list[Path], error: str | None) -> None:
        result = next((it for it in self.results if isinstance(it, ContractResult)), None)
        findings = result.findings if result else []
        checks = [
            {"kind": kind, "target": target, "status": "FAIL" if problems else "PASS"}
            | ({"details": problems} if problems else {})
            for kind, target, problems in findings
        ]
        document = {
            "schemaVersion": FORMAT_VERSION,
            "tool": "pgrig",
            "status": "FAIL" if result and result.failed else "PASS",
            "database": (result and result.database) or None,
            "checks": checks,
        }
        if error is not None:
            document |= {"status": "ERROR", "error": error}
        for path in paths:
            write_document(path, document)


class CapabilitiesReport(Report[CapabilitiesOptions]):
    """Users commit the document, so it stays as it is until the command has a new one."""

    def outputs(self) -> dict[str, Path]:
        return {} if self.options.check else {"output": capability_files(self.options)[1]}

    def check_outputs(self) -> None:
        for path in self.outputs().values():
            require_replaceable(path, formats.is_capabilities)

    def withdraw(self) -> None:
        pass
