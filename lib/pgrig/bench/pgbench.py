"""One workload's script, run under pgbench."""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from pgrig import process
from pgrig.bench.logs import Sample, read_logs
from pgrig.errors import SourceError, locate
from pgrig.files import read_text
from pgrig.postgres.database import Database
from pgrig.postgres.script import token_at
from pgrig.scratch import Scratch
from pgrig.sql.parsing import Script, Statement

_BEGINS = ("begin", "start")
_ENDS = ("commit", "end", "rollback", "abort")
_SHOWN_LINES = 8


class WorkloadError(Exception):
    """A workload gave no valid figures."""


@dataclass(frozen=True)
class WorkloadScript:
    path: Path
    text: str
    boundaries: tuple[Statement, ...]  # its own BEGIN, COMMIT and the like

    @classmethod
    def read(cls, path: Path) -> "WorkloadScript":
        text = read_text(path)
        if not (statements := Script(_without_meta_commands(text), path).statements):
            raise SourceError(path, None, "has no SQL to measure")
        return cls(path, text, tuple(filter(_is_boundary, statements)))

    @property
    def has_rollback(self) -> bool:
        return any(it.tokens[0].word in ("rollback", "abort") for it in self.boundaries)

    def rolled_back(self) -> str:
        """The whole script as one transaction that never commits. Its first BEGIN keeps its options."""
        text = self.text
        for it in self.boundaries:
            text = text[: it.start] + re.sub(".", " ", it.text) + text[it.end :]
        begins = (it.tokens for it in self.boundaries if it.tokens[0].word in _BEGINS)
        begin = " ".join(token.text for token in next(begins, ())).rstrip("; ") or "begin"
        return f"{begin}; {text}\n;rollback;\n"


def _without_meta_commands(text: str) -> str:
    """Text of the same length, with a semicolon and blanks in the place of each backslash command."""
    sql = ""
    while (start := len(sql)) < len(text):
        kind, end = token_at(text, start)
        if kind != "command":
            sql += text[start:end]
        elif text.startswith("\\;", start):
            sql += "; "
        else:
            while text.startswith("\\\n", end - 1):  # the command goes on in the next line
                end = (text + "\n").index("\n", end + 1)
            sql += ";" + re.sub(".", " ", text[start + 1 : end])
    return sql


def _is_boundary(statement: Statement) -> bool:
    words = [token.word for token in statement.tokens[:3]]
    return (words[0] in _BEGINS + _ENDS and "to" not in words) or words[:2] == ["prepare", "transaction"]


@dataclass(frozen=True)
class Pgbench:
    database: Database
    path: Path
    text: str
    role: str
    variables: Mapping[str, str]
    settings: Mapping[str, str]
    protocol: str
    tries: int
    timeout: float

    def run(
        self, clients: int, each: int, *, seed: int, warm_up: int = 0, notices: process.LineSink = len
    ) -> Sample:
        """Each client runs `warm_up` transactions and then `each` measured ones."""
        complaint: list[str] = []

        def listen(line: str) -> None:
            notices(line)
            if (complaint or "pgbench: error" in line) and line and len(complaint) < _SHOWN_LINES:
                complaint.append(line[:300])

        # The role comes last, since it may lack the right to change the settings.
        settings = [*self.settings.items(), ("role", self.role)]
        options = [re.sub(r"[\s\\]", r"\\\g<0>", f"-c{name}={value}") for name, value in settings]
        env = self.database.env | {"PGAPPNAME": "pgbench"}
        env["PGOPTIONS"] = " ".join([env.get("PGOPTIONS", ""), *options])
        with Scratch() as scratch:
            (script := scratch.path / "script").write_text(self.text, encoding="utf-8")
            command: list[str | Path] = [
                self.database.installation.program("pgbench"),
                *("--no-vacuum", "--log", f"--log-prefix={scratch.path / 'log'}", f"--file={script}@1"),
                *(f"--client={clients}", f"--jobs={min(clients, os.cpu_count() or 1)}"),
                *(f"--transactions={warm_up + each}", f"--random-seed={seed}"),
                *(f"--protocol={self.protocol}", f"--max-tries={self.tries}"),
                *(f"--define={name}={value}" for name, value in self.variables.items()),
            ]
            try:
                status = process.stream(command, process.ignore, listen, env=env, timeout=self.timeout)
            except process.Overrun as overrun:
                raise WorkloadError(f"{locate(self.path)}: {overrun}") from None
            if status:
                said = (
                    "\n  ".join(complaint)
                    .replace(str(script), locate(self.path))
                    .replace("pgbench: error: ", "")
                )
                raise WorkloadError(f"{locate(self.path)}: {said or f'pgbench ended with status {status}'}")
            sample = read_logs(scratch.path.glob("log*"), warm_up)
        if sample.logged != (wanted := clients * (warm_up + each)):
            raise WorkloadError(
                f"{locate(self.path)}: pgbench logged {sample.logged} of {wanted} transactions"
            )
        return sample
