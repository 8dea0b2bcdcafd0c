"""A pgrx crate's tests. Each runs alone in its test program, which asks for a database for a #[pg_test]."""

import os
import re
import secrets
import time
from collections import deque
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO

from pgrig import process
from pgrig.cases.base import Case, Context
from pgrig.cases.outcome import conclude
from pgrig.errors import ServerError, locate
from pgrig.extension.build import Build
from pgrig.extension.control import parse_assignments
from pgrig.extension.model import Extension, RustProgram
from pgrig.postgres.database import Database, identifier
from pgrig.results import Cause, Check, Result, Status

if TYPE_CHECKING:
    from psycopg.errors import Diagnostic

_SHOWN_LINES = 40
_SHOWN_FRAMES = 4
# pgrx writes where each function comes from above it.
_ORIGIN = re.compile(r"(?m)^-- (.+\.rs):(\d+)\n-- \w+::((?:\w+::)*)(?:r#)?(\w+)\n")
_SUMMARY = re.compile(r"test result: \w+\. (\d+) passed; \d+ failed; (\d+) ignored;")
_IGNORED = re.compile(r"test .* \.\.\. ignored, (.*)")
_PANIC = re.compile(r"thread .* panicked at (.+?):(\d+):\d+:")
_FRAME = re.compile(r"(?m)^ +at (.+):(\d+):\d+$")
_BACKTRACE = re.compile(r"(?ms)\n?^ +0: .*")
_HARNESS_OWN = re.compile(r"|running \d+ tests?|failures:|test result: .*|note: run with `RUST_BACKTRACE.*")


def rust_cases(extension: Extension) -> list[Case]:
    assert extension.rust
    origins = {
        f"{module}pg_{function}": (file, int(line))
        for file, line, module, function in _ORIGIN.findall(extension.script_text(extension.main_file))
    }
    cases: list[Case] = []
    for program in extension.rust.programs:
        if not program.lists_tests:
            cases.append(RustTest(extension, program, None, None))
            continue
        command = [*program.command, "--list", "--format=terse"]
        failure = f"the test program {Path(command[0]).name} could not list its tests:"
        for line in process.output(command, cwd=program.cwd, env=program.env, failure=failure).splitlines():
            if line.endswith(": test"):
                test = line.removesuffix(": test")
                cases.append(RustTest(extension, program, test, None if program.name else origins.get(test)))
    return cases


class RustTest(Case):
    """One test, or with no `test` the whole program."""

    needs_test_functions = True

    def __init__(
        self, extension: Extension, program: RustProgram, test: str | None, origin: tuple[str, int] | None
    ) -> None:
        self.extension, self.program, self.test = extension, program, test
        self.path: Path | None = self.source(origin[0]) if origin else None
        self.line: int | None = origin[1] if origin else None
        super().__init__({"/".join(filter(None, ["rust", program.name, test])): self.path})

    def source(self, compiled: str) -> Path | None:
        """The working tree's file. rustc names it from the top of the workspace, or by its whole path."""
        assert self.extension.rust
        copy, crate = self.extension.rust.copy, Path(self.extension.workdir)
        names = (os.path.relpath(copy / top / compiled, copy) for top in (crate, *crate.parents))
        return next(filter(None, map(self.extension.sources.get, names)), None)

    def run(self, context: Context) -> Iterator[Result]:
        assert self.extension.rust
        result = Result(self.name, Status.PASS, assertions=1, path=locate(self.path) if self.path else None)
        started = time.monotonic()
        with ExitStack() as stack:
            reading, writing = os.pipe()
            stack.callback(os.close, reading)
            run = _RustRun(
                self, context, result, stack, stack.enter_context(open(writing, "wb", buffering=0))
            )
            command = [*self.program.command, *(["--exact", self.test, "--nocapture"] if self.test else [])]
            env = {**self.program.env, **context.env, "PGRIG_MARK": run.mark, "RUST_BACKTRACE": "0"}
            try:
                status = process.stream(
                    command, run.take, cwd=self.program.cwd, env=env, stdin=reading, timeout=context.timeout
                )
                run.judge(status)
            except process.Overrun as error:
                result.fail(str(error), run.output, self.line, Cause.STOPPED)
            if not self.extension.rust.is_current():
                result.fail(
                    "another run replaced the crate's copy meanwhile; run it again", cause=Cause.ERROR
                )
            result.seconds = time.monotonic() - started
            if run.database:
                conclude(result, run.database, context, lost=run.is_lost)
            if result.checks == [run.failure]:  # the log repeats that error, with a long backtrace
                result.log = [it for it in result.log if it.startswith(("LOG:", "WARNING:"))]
            yield result


@dataclass
class _RustRun:
    """Follows what a test program prints, and answers its requests."""

    case: RustTest
    context: Context
    result: Result
    stack: ExitStack
    answers: BinaryIO
    mark: str = field(default_factory=secrets.token_hex)
    output: deque[str] = field(default_factory=lambda: deque(maxlen=_SHOWN_LINES))
    counts: tuple[int, ...] = ()  # passed and ignored
    panic: re.Match[str] | None = None
    database: Database | None = None
    failure: Check | None = None  # in the server. #[should_panic] may yet make it a pass.
    is_lost: bool = False

    def take(self, line: str) -> None:
        if line.startswith(self.mark):
            _, function, error, conf = line.split(" ")
            expected = None if error == "-" else _text(error)
            answer = self._call(_text(function), expected, _text(conf))
            self.answers.write(answer.replace("\0", "")[:10_000].encode() + b"\0")
            return
        if summary := _SUMMARY.match(line):
            self.counts = tuple(
                int(it) + earlier for it, earlier in zip(summary.groups(), self.counts or (0, 0), strict=True)
            )
        if ignored := _IGNORED.fullmatch(line):
            self.result.reason = ignored[1]
        line = line.removeprefix(f"test {self.case.test} ... ")
        self.panic = _PANIC.match(line) or self.panic
        if not (_HARNESS_OWN.fullmatch(line) or line.strip() in (self.case.test, "FAILED")):
            self.output.append(line[:1000])

    def judge(self, status: int) -> None:
        result, case = self.result, self.case
        if result.failed:
            return
        if status and self.failure:
            result.add(self.failure)
        elif status and self.panic and (path := case.source(self.panic[1])):
            lines = [it for it in self.output if not _PANIC.match(it)]
            result.add(Check("panicked", Status.FAIL, locate(path), int(self.panic[2]), lines))
        elif status and self.panic:
            result.fail("panicked", self.output, case.line)
        elif status:
            result.fail(process.ending(status), self.output, case.line)
        elif case.test and self.counts == (0, 1):
            result.status, result.assertions, result.reason = Status.SKIP, 0, result.reason or "#[ignore]"
        elif case.test and self.counts != (1, 0):
            result.fail("the test program ended before the test did", self.output, case.line, Cause.ERROR)
        elif self.counts and not case.test:
            result.assertions = self.counts[0]
            if not result.assertions:
                result.status, result.reason = Status.SKIP, "it has no test to run"

    def _call(self, function: str, expected: str | None, conf: str) -> str:
        """Runs it as pgrx would. Returns "passed", or the text that the test is to panic with."""
        from pgrig.postgres.session import connected

        if not self.database:
            self.database = self.stack.enter_context(self.context.lend(self._build(conf)))
        notices: list[str] = []
        try:
            with connected(self.database.connect, self.context.timeout) as session:
                session.connection.add_notice_handler(lambda it: notices.append(_said(it)))
                error = session.error_of(f"begin; select tests.{identifier(function)}(); rollback")
        except ServerError as fault:  # no attribute of the test excuses this
            self.is_lost = True
            self.result.fail(str(fault), line=self.case.line, cause=Cause.ERROR)
            return str(fault)
        finally:
            self.result.notices += notices[-_SHOWN_LINES:]
        if (error.message_primary if error else None) == expected:
            return "passed"
        if not error:
            self.failure = Check(
                "it raised no error", Status.FAIL, self.result.path, self.case.line, [f"want: {expected}"]
            )
            return f"Expected error: {expected}"
        self.failure = self._check(error, expected)
        return "\n".join([_said(error), *notices])

    def _build(self, conf: str) -> Build:
        """The Build with the crate's postgresql_conf_options.

        Backtraces are on, since only they give the whole path of a panic's file.
        """
        lines = parse_assignments(conf.encode(), Path("postgresql_conf_options()"))
        settings = {name.lower(): value for _, name, value in lines}
        return replace(self.context.subject.build.with_settings(settings), env={"RUST_BACKTRACE": "1"})

    def _check(self, error: "Diagnostic", expected: str | None) -> Check:
        frames = ((self.case.source(file), line) for file, line in _FRAME.findall(error.message_detail or ""))
        places = list(dict.fromkeys((locate(source), int(line)) for source, line in frames if source))
        path, line = places[0] if places else (self.result.path, self.case.line)
        headline, *details = _said(error).removeprefix("ERROR: ").splitlines()
        details += [f"want: {expected}"] if expected is not None else []
        details += [f"from {path}:{line}" for path, line in places[1:_SHOWN_FRAMES]]
        return Check(headline, Status.FAIL, path, line, details, cause=Cause.ERROR)


def _text(hexadecimal: str) -> str:
    return bytes.fromhex(hexadecimal).decode()


def _said(it: "Diagnostic") -> str:
    parts = {
        it.severity_nonlocalized: it.message_primary or " ",
        "DETAIL": _BACKTRACE.sub("", it.message_detail or "").strip(),
        "HINT": it.message_hint,
        "CONTEXT": it.context,
    }
    return "\n".join(f"{label}: {text}" for label, text in parts.items() if text)
