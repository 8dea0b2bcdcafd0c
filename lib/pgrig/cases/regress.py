"""Driving Postgres's own pg_regress and pg_isolation_regress, and reading what they leave."""

import argparse
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from pgrig import process
from pgrig.errors import PgrigError, SourceError
from pgrig.files import read_text
from pgrig.postgres.database import Database

ISOLATION = "pg_isolation_regress"
# Postgres 15 prints `test NAME ... ok 5 ms`, and later ones print TAP.
_VERDICT = re.compile(
    r"(?:(?:test)?\s+(?P<old>\S+)\s+\.\.\. (?P<word>ok|FAILED|failed \(ignored\)).*?"
    r"|(?P<tap>ok|not ok) \d+\s+[-+] (?P<new>\S+))\s+(?P<ms>\d+) ms"
)


@dataclass
class Invocation:
    """A driver's command line, taken apart. The options that choose a server are pgrig's to give."""

    program: str
    groups: list[list[str]]  # the tests of a group run at the same time
    inputdir: str = "."
    expecteddir: str = "."
    outputdir: str = "."
    dbname: str = "regression"
    use_existing: bool = False
    temp_configs: list[str] = field(default_factory=list)
    ignored: list[str] = field(default_factory=list)
    others: list[str] = field(default_factory=list)

    @classmethod
    def parse(
        cls, program: str, arguments: list[str], sources: Mapping[str, Path], workdir: str
    ) -> "Invocation":
        parser = argparse.ArgumentParser(add_help=False, exit_on_error=False)
        for name in (
            "inputdir",
            "expecteddir",
            "outputdir",
            "dbname",
            "temp-instance",
            "host",
            "port",
            "user",
            "bindir",
        ):
            parser.add_argument(f"--{name}")
        lists = ("schedule", "temp-config", "load-extension", "create-role", "encoding", "launcher", "dlpath")
        for name in (*lists, "max-connections", "max-concurrent-tests", "config-auth"):
            parser.add_argument(f"--{name}", action="append", default=[])
        parser.add_argument("--use-existing", action="store_true")
        try:
            known, rest = parser.parse_known_args(arguments)
        except argparse.ArgumentError as error:
            raise PgrigError(f"the Makefile's options for {program}: {error}") from error
        passed = (
            "load_extension",
            "create_role",
            "encoding",
            "launcher",
            "dlpath",
            "max_connections",
            "max_concurrent_tests",
        )
        others = [f"--{name.replace('_', '-')}={value}" for name in passed for value in getattr(known, name)]
        invocation = cls(
            program,
            groups=[],
            inputdir=known.inputdir or ".",
            expecteddir=known.expecteddir or known.inputdir or ".",
            outputdir=known.outputdir or ("output_iso" if program == ISOLATION else "."),
            dbname=known.dbname or cls.dbname,
            use_existing=known.use_existing,
            temp_configs=known.temp_config,
            others=others + [word for word in rest if word.startswith("-")],
        )
        for schedule in known.schedule:
            invocation._read_schedule(source_named(sources, workdir, schedule, "--schedule"))
        invocation.groups += [[word] for word in rest if not word.startswith("-")]
        return invocation

    def _read_schedule(self, path: Path) -> None:
        for number, line in enumerate(read_text(path).splitlines(), 1):
            keyword, _, names = line.partition("#")[0].strip().partition(":")
            if keyword == "test" and names.split():
                self.groups.append(names.split())
            elif keyword == "ignore":
                self.ignored += names.split()
            elif keyword:
                raise SourceError(path, number, f"expected 'test: NAME ...', not {line!r}")

    def script_of(self, test: str) -> str:
        return f"specs/{test}.spec" if self.program == ISOLATION else f"sql/{test}.sql"


def relative_name(*parts: str) -> str:
    return os.path.normpath(Path(*parts))


def source_named(sources: Mapping[str, Path], workdir: str, name: str, option: str) -> Path:
    if found := sources.get(relative_name(workdir, name)):
        return found
    raise PgrigError(f"the Makefile's {option} names {name}, which is not among the project's files")


@dataclass
class Verdict:
    passed: bool
    seconds: float


@dataclass
class Outcome:
    verdicts: list[tuple[str, Verdict]]  # in the order that they came; a test may be listed twice
    diffs: dict[str, tuple[Path, list[str]]]  # for a failed test: the closest expected file, and the diff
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
    (output := cwd / invocation.outputdir).mkdir(parents=True, exist_ok=True)
    (schedule := cwd / "pgrig.schedule").write_text("".join(f"test: {' '.join(group)}\n" for group in groups))
    installation = database.installation
    command = [
        str(installation.program(invocation.program)),
        *(f"--bindir={installation.bindir}", f"--schedule={schedule}", f"--dbname={invocation.dbname}"),
        *(f"--inputdir={invocation.inputdir}", f"--outputdir={invocation.outputdir}", *invocation.others),
        *([f"--expecteddir={invocation.expecteddir}"] if installation.major >= 16 else []),
        *(["--use-existing"] if invocation.use_existing else []),
    ]
    outcome = Outcome([], {}, [])
    lines: list[str] = []

    def read(line: str) -> None:
        if found := _VERDICT.match(line):
            verdict = Verdict("ok" in (found["word"], found["tap"]), int(found["ms"]) / 1000)
            outcome.verdicts.append((found["old"] or found["new"], verdict))
        elif line.strip():
            lines.append(line)

    environment = {name: value for name, value in database.env.items() if name != "PGCLIENTENCODING"} | dict(
        env
    )
    try:
        status = process.stream(command, read, cwd=cwd, env=environment, timeout=timeout, per_line=True)
        outcome.trouble = lines[-12:] if status not in (0, 1) else []
    except process.Overrun as overrun:
        outcome.trouble, outcome.overrun = [str(overrun)], True
    outcome.diffs = _diffs(output / "regression.diffs")
    return outcome


def _diffs(path: Path, most_lines: int = 400) -> dict[str, tuple[Path, list[str]]]:
    diffs: dict[str, tuple[Path, list[str]]] = {}
    body: list[str] = []
    expected = ""
    if path.exists():
        with path.open(encoding="utf-8", errors="replace", newline="\n") as lines:
            for line in lines:
                if line.startswith("diff "):
                    expected = next(lines, "")[4:].partition("\t")[0]
                    actual = next(lines, "")[4:].partition("\t")[0]
                    body = []
                    diffs[actual.rpartition("/results/")[2].removesuffix(".out")] = Path(expected), body
                elif len(body) <= most_lines:
                    body.append(line.rstrip("\n")[:1000] if len(body) < most_lines else "...")
    return diffs
