"""Perl TAP tests: `prove`, with Postgres's own modules, on servers that each test starts from the stage."""

import os
import re
import shlex
import shutil
import time
from collections import deque
from collections.abc import Iterator
from functools import cache as once
from pathlib import Path, PurePath

from pgrig import cache, process
from pgrig.cases.base import Case, Context, NotRun
from pgrig.cases.golden.invocation import Invocation, relative_name
from pgrig.cases.golden.workspace import Workspace
from pgrig.cases.spec.tap import TapReader
from pgrig.errors import PgrigError, locate
from pgrig.extension.builds.place import STAND_INS
from pgrig.extension.model import Extension
from pgrig.extension.stage import stage
from pgrig.postgres import source
from pgrig.postgres.installation import Installation
from pgrig.results import Cause, Result, Status
from pgrig.scratch import Scratch, server_account

_MODULES = "src/test/perl"
_SHOWN_LINES = 20
_PLACE = re.compile(r"\bat (\S+) line (\d+)")


def perl_cases(extension: Extension) -> list[Case]:
    assert extension.perl
    patterns = [relative_name(extension.workdir, it) for it in extension.perl.patterns]
    names = [
        it for it in sorted(extension.sources) if any(PurePath("/", it).match(f"/{p}") for p in patterns)
    ]
    if not names:
        return [NotRun("TAP_TESTS", f"no file matches {' '.join(patterns)}")]
    return [PerlTest(extension, name) for name in names]


class PerlTest(Case):
    tests_the_subject = False  # it installs the extension itself, so probes cannot follow it

    def __init__(self, extension: Extension, file: str) -> None:
        self.extension, self.script = extension, os.path.relpath(file, extension.workdir)
        self.makefile_folder = extension.folder
        super().__init__({self.script.removesuffix(".pl"): extension.sources[file]})

    def rerun(self, name: str, flags: list[str]) -> str:
        return shlex.join(["pgrig", "test", name, *flags])

    def run(self, context: Context) -> Iterator[Result]:
        result = Result(self.name, Status.PASS, path=locate(self.members[self.name] or Path()))
        build = context.subject.build
        if reason := _why_not(build.installation):
            result.status, result.reason = Status.SKIP, reason
        else:
            started = time.monotonic()
            with Scratch.for_programs() as scratch, process.stopping_servers(scratch.path):
                self._prove(result, scratch, context)
            result.seconds = time.monotonic() - started
        yield result

    def _prove(self, result: Result, scratch: Scratch, context: Context) -> None:
        extension, installation = self.extension, context.subject.build.installation
        assert extension.perl
        workspace = Workspace(
            scratch.path / "tree", extension.sources, Invocation("", [], workdir=extension.workdir)
        )
        workspace.fill([])
        bindir, check = stage(context.subject.build), scratch.server_folder("tmp_check")
        folders = (
            workspace.tree / STAND_INS["bin"],
            bindir,
            workspace.cwd,
            os.environ.get("PATH", os.defpath),
        )
        variables = {
            **dict.fromkeys(("TESTDATADIR", "TMPDIR", "HOME"), check),
            "TESTDIR": scratch.path,  # Postgres 15 and earlier add /tmp_check
            "TESTLOGDIR": check / "log",
            "top_builddir": check,
            "PGPORT": 65432,
            "PG_REGRESS": installation.program("pg_regress"),
            "PATH": os.pathsep.join(map(str, folders)),
            "share_contrib_dir": installation.beside(bindir, installation.sharedir) / "extension",
        }
        env = process.environment({**{name: str(it) for name, it in variables.items()}, **context.env})
        flags = ["-I", str(_modules(installation)), "-I", ".", *map(workspace.placed, extension.perl.flags)]
        reader, tail = TapReader(keep_passes=context.verbose, as_prove=True), deque[str](maxlen=_SHOWN_LINES)

        def read(line: str) -> None:
            _, is_skipped, reason = line.partition(f"{self.script} .. skipped: ")
            if is_skipped:  # prove shows this in the place of the plan
                reader.feed(f"1..0 # SKIP {reason}")
            elif line != "ok":  # prove's own last word; a test numbers its lines
                reader.feed(line)
            tail.append(line[:1000])

        command = ["prove", "--norc", "--verbose", "--merge", *flags, self.script]
        try:
            status = process.stream(
                command, read, cwd=workspace.cwd, env=env, timeout=context.timeout, **server_account()
            )
        except process.Overrun as overrun:
            result.fail(str(overrun), tail, cause=Cause.STOPPED)
            status = None
        result.assertions = reader.assertions
        for it in reader.finish(complete=status == 0):
            place = _PLACE.search(" ".join(it.details))
            it.path, it.line = result.path, int(place[2]) if place and place[1] == self.script else None
            result.add(it)
        if status and not result.failed:
            result.fail(
                "prove failed", [*_last_lines(check / "log", "regress_log_*"), *tail], cause=Cause.ERROR
            )
        if result.failed:
            result.log = _last_lines(check / "log", "*.log")
        elif reader.skip_reason:
            result.status, result.reason = Status.SKIP, reader.skip_reason
        for log in sorted(check.glob("log/*.log")):
            context.recorder.add_log("server.log", log)


def _last_lines(folder: Path, pattern: str) -> list[str]:
    lines = []
    for path in sorted(folder.glob(pattern)):
        with path.open(errors="replace") as log:
            lines += [f"== {path.name} ==", *(line.rstrip()[:1000] for line in deque(log, _SHOWN_LINES))]
    return lines


@once
def _why_not(installation: Installation) -> str | None:
    if installation.is_external:
        return "a Perl TAP test starts servers of its own, so --external does not run it"
    if not shutil.which("prove") or process.stream(["perl", "-MIPC::Run", "-e1"], process.ignore):
        return "Perl TAP tests need prove and IPC::Run (on Debian: perl and libipc-run-perl)"
    try:
        _modules(installation)
    except PgrigError as error:
        return f"this Postgres lacks its Perl test modules, and {error}"
    return None


def _modules(installation: Installation) -> Path:
    if (own := installation.pgxs.parents[2] / _MODULES).is_dir():
        return own
    origin = source.source_of(installation.major)
    return (
        cache.entry("perl", source.identity(origin), lambda it: source.extract(origin, it, _MODULES))
        / _MODULES
    )
