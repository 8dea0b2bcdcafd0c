"""`--report DIR`: all that a run leaves for someone who was not there."""

import itertools
import os
import platform
import threading
import time
from collections.abc import Iterable, Mapping
from importlib.metadata import version
from pathlib import Path

from pgrig.files import write_atomically
from pgrig.redact import redact
from pgrig.report.inventory import Inventory, digest
from pgrig.report.json import write_document, write_json
from pgrig.report.junit import write_junit
from pgrig.results import Cause, Result, Status

FORMAT_VERSION = 1
MAX_LOG_BYTES = 16 * 2**20
_STATUSES = {0: "pass", 1: "fail", 2: "error"}


class ReportFolder:
    """The folder of `--report`.

    It says "unfinished" from the start, so that not even a killed run leaves an earlier verdict.
    """

    def __init__(self, path: Path, task: str) -> None:
        self.path = Path(os.path.realpath(path))
        self._facts: dict[str, object] = {
            "version": FORMAT_VERSION,
            "task": task,
            "status": "unfinished",
            "started": time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime()),
        }
        self.versions = {name: version(name) for name in ("pgrig", "psycopg", "pglast")}
        self.versions |= {"python": platform.python_version(), "system": platform.platform()}
        self.digests: dict[str, str] = {}
        self._names: list[str] = []
        self._servers = itertools.count(1)
        self._lock = threading.Lock()
        self._inventory = Inventory(self.path, task)
        self._write_facts()

    def add_inputs(self, files: Iterable[Path], staged: Mapping[str, bytes]) -> None:
        self.digests |= {name: digest(content) for name, content in staged.items()}
        self.digests |= {os.path.relpath(it): digest(it.read_bytes()) for it in files if it.is_file()}

    def add_names(self, names: list[str]) -> None:
        self._names = names
        with self._lock:
            path = self._inventory.log("tests.txt")
        write_atomically(path, redact("".join(f"{it}\n" for it in names)).encode(errors="backslashreplace"))

    def add_output(self, text: str) -> None:
        self.append("output.log", text)

    def add_log(self, name: str, source: Path) -> None:
        """Append a file, or the end of a long one."""
        heading = f"== server {next(self._servers)} ==\n" if name == "server.log" else ""
        with source.open("rb") as log:
            if (surplus := source.stat().st_size - MAX_LOG_BYTES) > 0:
                log.seek(surplus)
                heading += f"[{surplus + len(log.readline()):,} earlier bytes are left out]\n"
            self.append(name, heading + log.read(MAX_LOG_BYTES).decode(errors="replace"))

    def append(self, name: str, text: str) -> None:
        with self._lock, self._inventory.log(name).open("ab") as log:
            log.write(redact(text).encode(errors="backslashreplace"))

    def close(self, results: list[Result], status: int, error: str | None) -> None:
        if error:
            self.add_output(f"{error}\n")
        self.add_names(self._names or [result.name for result in results])
        self._inventory.close()
        if error or (status and not any(result.failed for result in results)):
            whole = Result(str(self._facts["task"]), Status.FAIL)
            results = [*results, whole.fail(error or "it failed; see output.log", cause=Cause.ERROR)]
        write_json(self.path / "results.json", results, self.versions.get("postgres", ""))
        write_junit(self.path / "junit.xml", results, self.versions.get("build", "pgrig"))
        self._facts |= {"status": _STATUSES.get(status, "interrupted"), "exit": status, "error": error}
        self._write_facts()

    def _write_facts(self) -> None:
        facts = self._facts | {"versions": self.versions, "digests": self.digests}
        write_document(self.path / "run.json", facts)
