"""Driving Postgres's own pg_regress and pg_isolation_regress, and reading what they leave."""

import queue
import re
import threading
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from pgrig import process
from pgrig.cases.golden.invocation import Invocation
from pgrig.postgres.database import Database

MAX_DIFF_LINES = 400
# Postgres 15 prints `test NAME ... ok 5 ms`, and later ones print TAP.
_VERDICT = re.compile(
    r"(?:(?:test)?\s+(?P<old>\S+)\s+\.\.\. (?P<word>ok|FAILED|failed \(ignored\)).*?"
    r"|(?P<tap>ok|not ok) \d+\s+[-+] (?P<new>\S+))\s+(?P<ms>\d+) ms"
)
# On the verdict's line or the next. Status 3 is psql's ON_ERROR_STOP.
_CUT_OFF = re.compile(r"\(test process (exited with exit code (?!3\))|was terminated)")


@dataclass
class Ended:
    passed: bool
    seconds: float
    cut_off: bool = False  # its client gave up, as when it loses the server


@dataclass
class Diff:
    expected: Path  # the closest of the alternatives
    lines: list[str]


@dataclass
class DriverOutput:
    verdicts: list[Ended]  # in the order of the schedule, as far as it got
    diffs: dict[str, Diff]
    trouble: list[str]  # why it stopped early, if it did
    overrun: bool = False


class Driver:
    """A driver at work, in a folder that is ours to write in. `timeout` is for each group of tests."""

    def __init__(
        self,
        invocation: Invocation,
        groups: list[list[str]],
        database: Database,
        cwd: Path,
        timeout: float,
        env: Mapping[str, str],
    ) -> None:
        schedule = cwd / "pgrig.schedule"
        schedule.write_text("".join(f"test: {' '.join(group)}\n" for group in groups), encoding="utf-8")
        command = [*_command(invocation, database, cwd), f"--schedule={schedule}"]
        environment = {name: value for name, value in database.env.items() if name != "PGCLIENTENCODING"}
        environment |= {**env, "PG_REGRESS_DIFF_OPTS": "-a -U3"}
        self._cwd, self._diffs = cwd, cwd / invocation.outputdir / "regression.diffs"
        self._outcome = DriverOutput([], {}, [])
        self._news: queue.SimpleQueue[Ended | None] = queue.SimpleQueue()
        self._error: BaseException | None = None
        self._thread = threading.Thread(target=self._drive, args=(command, environment, timeout), daemon=True)
        self._thread.start()

    def verdicts(self) -> Iterator[Ended]:
        """The driver's verdict on each file, as soon as it prints one."""
        while verdict := self._news.get():
            yield verdict

    def outcome(self) -> DriverOutput:
        """Waits for the driver to end."""
        self._thread.join()
        if self._error:
            raise self._error
        self._outcome.diffs = _diffs(self._diffs, self._cwd)
        return self._outcome

    def _drive(self, command: list[str], env: dict[str, str], timeout: float) -> None:
        outcome = self._outcome
        lines: list[str] = []

        def read(line: str) -> None:
            if found := _VERDICT.match(line):
                verdict = Ended("ok" in (found["word"], found["tap"]), int(found["ms"]) / 1000)
                verdict.cut_off = bool(_CUT_OFF.search(line))
                outcome.verdicts.append(verdict)
                self._news.put(verdict)
            elif outcome.verdicts and _CUT_OFF.search(line):
                outcome.verdicts[-1].cut_off = True
            elif line.strip():
                lines.append(line)

        try:
            status = process.stream(command, read, cwd=self._cwd, env=env, timeout=timeout, per_line=True)
            outcome.trouble = lines[-12:] if status not in (0, 1) else []
        except process.Overrun as overrun:
            outcome.trouble, outcome.overrun = [str(overrun)], True
        except BaseException as error:
            self._error = error
        finally:
            self._news.put(None)


def _command(it: Invocation, database: Database, cwd: Path) -> list[str]:
    installation = database.installation
    bindir = database.cluster.bindir if database.cluster else installation.bindir
    dlpath = (cwd / it.dlpath).resolve() if it.dlpath else installation.beside(bindir, installation.pkglibdir)
    options = [
        ("bindir", installation.bindir),
        ("dlpath", dlpath),
        *(("dbname", it.dbname), ("inputdir", it.inputdir), ("outputdir", it.outputdir)),
        *(("user", it.user), ("encoding", it.encoding)),
        *(("load-extension", name) for name in it.extensions),
        *(("create-role", name) for name in it.roles),
    ]
    return [
        str(installation.program(it.program)),
        *(f"--{name}={value}" for name, value in options if value),
        *it.others,
        *(["--no-locale"] if it.encoding and it.encoding.upper().replace("-", "") != "UTF8" else []),
        *(["--use-existing"] if it.use_existing else []),
    ]


def _diffs(path: Path, cwd: Path) -> dict[str, Diff]:
    diffs: dict[str, Diff] = {}
    body: list[str] = []
    if path.exists():
        with path.open(encoding="utf-8", errors="replace", newline="\n") as lines:
            for line in lines:
                if line.startswith("diff "):
                    next(lines, ""), next(lines, "")
                    *_, expected, actual = line.split()
                    body = []
                    diffs[actual.rpartition("/results/")[2].removesuffix(".out")] = Diff(cwd / expected, body)
                elif len(body) <= MAX_DIFF_LINES:
                    body.append(line.rstrip("\n")[:1000] if len(body) < MAX_DIFF_LINES else "...")
    return diffs
