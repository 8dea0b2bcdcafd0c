"""`--report DIR`: all that a run leaves for someone who was not there."""

import os
import platform
import re
import threading
import time
from collections.abc import Iterable
from importlib.metadata import version
from pathlib import Path

from pgrig import report
from pgrig.extension.build import Build
from pgrig.files import write_atomically
from pgrig.postgres.cluster import log_collectors
from pgrig.report.inventory import Inventory, digest
from pgrig.report.json import write_document, write_json
from pgrig.report.junit import write_junit
from pgrig.redact import redact
from pgrig.results import Result, Status

FORMAT_VERSION = 1
MAX_LOG_BYTES = 16 * 2**20
_STATUSES = {0: "pass", 1: "fail", 2: "error"}
_REPAINTS = re.compile(r"\r\x1b\[K|\x1b\[[\d;]*m")


class Folder:
    """It says "unfinished" from the start, so that not even a killed run leaves an earlier verdict."""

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
        self.results: list[Result] = []
        self._names: list[str] = []
        self._clusters = 0
        self._lock = threading.Lock()
        self._inventory = Inventory(self.path, task)
        self._write_facts()
        log_collectors.append(self._add_server_log)
        report.open_folder = self

    def add_build(self, build: Build) -> None:
        self.versions |= {"postgres": build.installation.version, "build": build.name}
        self.digests |= {name: digest(content) for name, content in build.contents.items()}
        self.add_files(step.source for step in build.steps if isinstance(step.source, Path))

    def add_files(self, paths: Iterable[Path]) -> None:
        self.digests |= {os.path.relpath(it): digest(it.read_bytes()) for it in paths if it.is_file()}

    def add_tests(self, names: list[str]) -> None:
        self._names = names
        with self._lock:
            path = self._inventory.log("tests.txt")
        write_atomically(path, redact("".join(f"{it}\n" for it in names)).encode(errors="backslashreplace"))

    def add_output(self, text: str) -> None:
        if "\n" in text or "\r" not in text:  # not a progress line
            self.append("output.log", _REPAINTS.sub("", text))

    def add_log(self, name: str, source: Path, heading: str = "") -> None:
        """Append a file, or the end of a long one."""
        with source.open("rb") as log:
            if (surplus := source.stat().st_size - MAX_LOG_BYTES) > 0:
                log.seek(surplus)
                heading += f"[{surplus + len(log.readline()):,} earlier bytes are left out]\n"
            self.append(name, heading + log.read(MAX_LOG_BYTES).decode(errors="replace"))

    def append(self, name: str, text: str) -> None:
        with self._lock, self._inventory.log(name).open("ab") as log:
            log.write(redact(text).encode(errors="backslashreplace"))

    def close(self, status: int, error: str | None = None) -> None:
        report.open_folder = None
        log_collectors.remove(self._add_server_log)
        if error:
            self.add_output(f"{error}\n")
        self.add_tests(self._names or [result.name for result in self.results])
        self._inventory.close()
        results = list(self.results)
        if error or (status and not any(result.failed for result in results)):
            results.append(whole := Result(str(self._facts["task"]), Status.FAIL))
            whole.fail(error or "it failed; see output.log")
        write_json(self.path / "results.json", results, self.versions.get("postgres", ""))
        write_junit(self.path / "junit.xml", results, self.versions.get("build", "pgrig"))
        self._facts |= {"status": _STATUSES.get(status, "interrupted"), "exit": status, "error": error}
        self._write_facts()

    def _add_server_log(self, source: Path) -> None:
        self._clusters += 1
        self.add_log("server.log", source, f"== server {self._clusters} ==\n")

    def _write_facts(self) -> None:
        facts = self._facts | {"versions": self.versions, "digests": self.digests}
        write_document(self.path / "run.json", facts)
