"""Driving Postgres's own pg_regress and pg_isolation_regress, and reading what they leave."""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from pgrig import process
from pgrig.cases.invocation import Invocation
from pgrig.postgres.database import Database

MAX_DIFF_LINES = 400
# Postgres 15 prints `test NAME ... ok 5 ms`, and later ones print TAP.
_VERDICT = re.compile(
    r"(?:(?:test)?\s+(?P<old>\S+)\s+\.\.\. (?P<word>ok|FAILED|failed \(ignored\)).*?"
    r"|(?P<tap>ok|not ok) \d+\s+[-+] (?P<new>\S+))\s+(?P<ms>\d+) ms"
)


@dataclass
class Verdict:
    passed: bool
    seconds: float


@dataclass
class Diff:
    expected: Path  # the closest of the alternatives
    lines: list[str]


@dataclass
class Outcome:
    verdicts: list[Verdict]  # in the order of the schedule, as far as it got
    diffs: dict[str, Diff]
    trouble: list[str]  # why it stopped early, if it did
    overrun: bool = False


def run(
    invocation: Invocation,
    groups: list[list[str]],
    database: Database,
    cwd: Path,
    timeout: float,
    env: Mapping[str, str],
) -> Outcome:
    """Run groups of tests in a folder that is ours to write in. `timeout` is for each group."""
    (schedule := cwd / "pgrig.schedule").write_text("".join(f"test: {' '.join(group)}\n" for group in groups))
    outcome = Outcome([], {}, [])
    lines: list[str] = []

    def read(line: str) -> None:
        if found := _VERDICT.match(line):
            outcome.verdicts.append(Verdict("ok" in (found["word"], found["tap"]), int(found["ms"]) / 1000))
        elif line.strip():
            lines.append(line)

    command = [*_command(invocation, database), f"--schedule={schedule}"]
    environment = {name: value for name, value in database.env.items() if name != "PGCLIENTENCODING"}
    environment |= {**env, "PG_REGRESS_DIFF_OPTS": "-a -U3"}
    try:
        status = process.stream(command, read, cwd=cwd, env=environment, timeout=timeout, per_line=True)
        outcome.trouble = lines[-12:] if status not in (0, 1) else []
    except process.Overrun as overrun:
        outcome.trouble, outcome.overrun = [str(overrun)], True
    outcome.diffs = _diffs(cwd / invocation.outputdir / "regression.diffs", cwd)
    return outcome


def _command(it: Invocation, database: Database) -> list[str]:
    installation = database.installation
    bindir = database.cluster.bindir if database.cluster else installation.bindir
    options = [
        ("bindir", installation.bindir),
        ("dlpath", os.path.normpath(bindir / os.path.relpath(installation.pkglibdir, installation.bindir))),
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
