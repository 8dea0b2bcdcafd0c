"""Golden suites and isolation specs: scripts whose output must equal an expected file."""

import os
import re
import shutil
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path

from pgrig.cases import regress
from pgrig.cases.base import Case, Context
from pgrig.cases.regress import Invocation, relative_name, source_named
from pgrig.errors import PgrigError, locate
from pgrig.extension.build import Build
from pgrig.extension.model import Extension
from pgrig.files import read_text, write_atomically
from pgrig.postgres.cluster import CRASH
from pgrig.postgres.database import Database, identifier
from pgrig.results import Check, Result, Status
from pgrig.scratch import Scratch, give_to_server

_NO_EXPECTED_FILE = "(no expected file)\n"
# What pg_regress sets on a database that it creates.
_DATABASE_SETTINGS = {"lc_monetary": "C", "lc_numeric": "C", "lc_time": "C", "bytea_output": "hex"}


def makefile_cases(extension: Extension) -> tuple[list[Case], list[Path]]:
    """The suites of `make installcheck`, and the folders that their files are in."""
    cases: list[Case] = [NotRun(name, reason) for name, reason in extension.not_run.items()]
    folders = []
    names: Counter[str] = Counter()
    for golden in extension.goldens:
        invocation = Invocation.parse(golden.program, golden.arguments, extension.sources, extension.workdir)
        if invocation.groups:
            cases.append(
                GoldenSuite(invocation, extension.sources, extension.workdir, extension.folder, names)
            )
        folders += [extension.folder / invocation.inputdir / name for name in ("sql", "specs", "schedule")]
    return cases, folders


class NotRun(Case):
    def __init__(self, name: str, reason: str) -> None:
        super().__init__({name: None})
        self.reason = reason

    def run(self, context: Context) -> Iterator[Result]:
        yield Result(self.name, Status.SKIP, reason=self.reason)


class GoldenSuite(Case):
    """Runs in a copy of the project's files, so that the working tree stays clean."""

    def __init__(
        self,
        invocation: Invocation,
        sources: Mapping[str, Path],
        workdir: str,
        home: Path,
        names: Counter[str],
    ) -> None:
        self.invocation, self.sources, self.workdir, self.home = invocation, sources, workdir, home
        self.groups: list[list[tuple[str, str]]] = []  # each test's name in the report, and to the driver
        members = {}
        kind = "isolation" if invocation.program == regress.ISOLATION else "regress"
        for group in invocation.groups:
            self.groups.append([])
            for test in group:
                names[name := f"{kind}/{test}"] += 1
                name += f"#{names[name]}" if names[name] > 1 else ""
                self.groups[-1].append((name, test))
                members[name] = sources.get(
                    relative_name(workdir, invocation.inputdir, invocation.script_of(test))
                )
        super().__init__(members)

    def build(self, context: Context) -> Build:
        configs = [
            source_named(self.sources, self.workdir, it, "--temp-config")
            for it in self.invocation.temp_configs
        ]
        build = replace(context.subject.build, steps=(), conf="\n".join(map(read_text, configs)))
        uses_pgtap = "--load-extension=pgtap" in self.invocation.others or any(
            re.search(rb"(?i)create\s+extension\s+(if\s+not\s+exists\s+)?pgtap", path.read_bytes())
            for path in self.members.values()
            if path
        )
        return context.subject.builder.providing(build, ["pgtap"] if uses_pgtap else [])

    def expected_home(self, copy: Path, cwd: Path) -> Path:
        """Where the working tree keeps an expected file."""
        return Path(relative_name(str(self.home), os.path.relpath(copy, cwd)))

    def run(self, context: Context) -> Iterator[Result]:
        groups = [kept for group in self.groups if (kept := [it for it in group if it[0] in self.members])]
        with Scratch() as scratch, context.lend(self.build(context), alone=True) as database:
            cwd = self._copy_sources(scratch.path / "tree")
            invocation = self._on(database)
            while groups:
                tests = [[test for _, test in group] for group in groups]
                outcome = regress.run(invocation, tests, database, cwd, context.timeout, context.env)
                results, groups = self._judge(groups, outcome, database, cwd, context)
                for result in results:
                    context.inspect(result, database.named(invocation.dbname.split(",")[0]))
                    yield result
                if (
                    groups and database.cluster
                ):  # after a crash or a timeout, the rest go on from what was committed
                    database.cluster.stop()
                    database.cluster.start()
                invocation = replace(invocation, use_existing=True)

    def _on(self, database: Database) -> Invocation:
        """The invocation for this server, with its database made if the driver will not make it."""
        invocation = self.invocation
        if not database.cluster:  # the driver would drop and create roles and databases that are not ours
            if any(word.startswith("--create-role") for word in invocation.others):
                raise PgrigError(
                    "--create-role would drop roles of the external server; list them in pgrig.toml"
                )
            invocation = replace(invocation, dbname=database.name, use_existing=True)
            loaded = [
                word.partition("=")[2] for word in invocation.others if word.startswith("--load-extension")
            ]
            database.query(
                *(
                    f"alter database {identifier(database.name)} set {k} = '{v}'"
                    for k, v in _DATABASE_SETTINGS.items()
                ),
                *(f"create extension if not exists {identifier(name)}" for name in loaded),
            )
        elif invocation.use_existing and invocation.dbname not in (database.name, "postgres"):
            database.query(f"create database {identifier(invocation.dbname)} strategy file_copy")
        return invocation

    def _copy_sources(self, tree: Path) -> Path:
        for name, source in self.sources.items():
            (copy := tree / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(source, copy)
            if copy.suffix in (".sql", ".out", ".spec"):
                _as_saved_on_unix(copy)
        cwd = tree / self.workdir
        (cwd / self.invocation.outputdir / "results").mkdir(parents=True, exist_ok=True)
        for _, test in (it for group in self.groups for it in group):
            expected = cwd / self.invocation.expecteddir / "expected" / f"{test}.out"
            if not expected.exists():  # the driver would give up on the whole suite
                expected.parent.mkdir(parents=True, exist_ok=True)
                expected.write_text(_NO_EXPECTED_FILE)
        for path in (tree, *tree.rglob("*")):  # tests have the server read and write files here
            give_to_server(path)
        return cwd

    def _judge(
        self,
        groups: list[list[tuple[str, str]]],
        outcome: regress.Outcome,
        database: Database,
        cwd: Path,
        context: Context,
    ) -> tuple[list[Result], list[list[tuple[str, str]]]]:
        """The results up to the first crash or timeout, and the groups that are left after it."""
        verdicts = iter(outcome.verdicts)
        cluster = database.cluster
        log = cluster.take_log() if cluster else []
        crash = next((line for line in log if CRASH.search(line)), None)
        results: list[Result] = []
        for number, group in enumerate(groups):
            interrupted = False
            for name, test in group:
                script = self.members[name]
                results.append(
                    result := Result(name, Status.PASS, path=locate(script) if script else None, assertions=1)
                )
                actual = cwd / self.invocation.outputdir / "results" / f"{test}.out"
                _, verdict = next(verdicts, (test, None))
                result.seconds = verdict.seconds if verdict else 0
                if verdict is None:
                    result.fail(f"{self.invocation.program} gave no verdict", outcome.trouble)
                    interrupted = outcome.overrun
                elif crash and not verdict.passed and _lost_its_server(actual):
                    result.fail(f"the server crashed: {crash.partition(':  ')[2]}")
                    result.log, interrupted = log[-20:], True
                elif not verdict.passed:
                    self._differs(result, outcome.diffs.get(test), actual, cwd, context)
                    if result.failed and test in self.invocation.ignored:
                        result.status, result.reason = Status.XFAIL, "the schedule ignores it"
            if interrupted:
                return results, groups[number + 1 :]
        if crash:
            results[-1].fail(f"the server crashed: {crash.partition(':  ')[2]}", log[-20:])
        return results, []

    def _differs(
        self, result: Result, diff: tuple[Path, list[str]] | None, actual: Path, cwd: Path, context: Context
    ) -> None:
        if not self.members[result.name] or not diff:
            result.fail(
                "its script is missing" if diff else "it failed, but left no diff", diff[1] if diff else []
            )
            return
        expected = self.expected_home(cwd / diff[0], cwd)
        if context.accept:
            write_atomically(expected, actual.read_bytes())
            result.label, result.reason = "ACCEPT", f"rewrote {locate(expected)}"
            return
        hunk = re.match(r"@@ -(\d+)", diff[1][0]) if diff[1] else None
        unchanged = next((n for n, line in enumerate(diff[1][1:]) if not line.startswith(" ")), 0)
        line = int(hunk[1]) + unchanged if hunk and expected.exists() else None
        what = (
            "the output differs (- expected, + actual)"
            if expected.exists()
            else "missing; --accept writes it"
        )
        result.status = Status.FAIL
        result.checks.append(Check(what, Status.FAIL, locate(expected), line, diff[1]))


class IsolationSpec(GoldenSuite):
    """`NAME.spec` with `NAME.out` beside it, run with the extension installed."""

    def __init__(self, name: str, path: Path) -> None:
        self.expected = path.with_suffix(".out")
        alternatives = [
            path.with_name(f"{path.stem}{ending}.out") for ending in ("", *(f"_{n}" for n in range(10)))
        ]
        sources = {
            f"expected/spec{it.name.removeprefix(path.stem)}": it for it in alternatives if it.exists()
        }
        invocation = Invocation(regress.ISOLATION, [["spec"]], dbname="pgrig", use_existing=True)
        super().__init__(invocation, {"specs/spec.spec": path, **sources}, ".", path.parent, Counter())
        self.groups, self.members = [[(name, "spec")]], {name: path}

    def build(self, context: Context) -> Build:
        return context.subject.build

    def expected_home(self, copy: Path, cwd: Path) -> Path:
        return self.sources.get(f"expected/{copy.name}", self.expected)


def _as_saved_on_unix(copy: Path) -> None:
    """Undo what an editor or git does on Windows. A carriage return on only some lines is the test's own."""
    content = copy.read_bytes()
    plain = content.removeprefix(b"\xef\xbb\xbf")
    if plain.count(b"\r\n") == plain.count(b"\n"):
        plain = plain.replace(b"\r\n", b"\n")
    if plain != content:
        copy.unlink()
        copy.write_bytes(plain)


def _lost_its_server(actual: Path) -> bool:
    with actual.open("rb") as output:
        output.seek(max(0, actual.stat().st_size - 4096))
        return bool(
            re.search(
                rb"server closed the connection|connection to server|terminating connection", output.read()
            )
        )
