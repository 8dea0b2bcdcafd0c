"""Golden suites and isolation specs: scripts whose output must equal an expected file."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from pgrig.cases import regress
from pgrig.cases.base import Case, Context
from pgrig.cases.invocation import ISOLATION, Invocation, relative_name
from pgrig.cases.workspace import Workspace, with_alternatives
from pgrig.errors import InstallError, PgrigError, locate
from pgrig.extension.build import Build, Step
from pgrig.extension.find import missing_extension
from pgrig.extension.make import has_windows_lines
from pgrig.extension.model import Extension
from pgrig.extension.tle import Registration
from pgrig.files import read_text, walk, write_atomically
from pgrig.postgres.cluster import CRASH
from pgrig.postgres.database import Database, identifier
from pgrig.results import Check, Result, Status
from pgrig.scratch import Scratch

MAX_LOG_LINES = 20
# What pg_regress sets on a database that it creates.
_DATABASE_SETTINGS = {"lc_monetary": "C", "lc_numeric": "C", "lc_time": "C", "bytea_output": "hex"}
_CREATES_PGTAP = re.compile(rb'(?i)create\s+extension\s+(if\s+not\s+exists\s+)?"?pgtap\b')
_UNAVAILABLE = re.compile(r'\+.*ERROR:  (?:required )?extension "(.+)" is not available')
_PRELOADS = re.compile(r"(?im)^\s*shared_preload_libraries\s*=?\s*(?:'([^']*)'|([^\s#]+))")
_LOST_SERVER = re.compile(rb"server closed the connection|connection to server|terminating connection")
_NEVER_ACCEPTED = re.compile(rb"server closed the connection|\A.*connection to server .* failed")
_BYSTANDER = re.compile(rb"because of crash of another server process|\A.*connection to server .* failed")


def makefile_cases(extension: Extension) -> tuple[list[Case], list[Path]]:
    """The suites of `make installcheck`, and the folders that their files are in."""
    cases: list[Case] = [NotRun(name, reason) for name, reason in extension.not_run.items()]
    folders = []
    names: Counter[str] = Counter()
    for golden in extension.goldens:
        invocation = Invocation.parse(golden, extension.sources, extension.workdir)
        inputs = extension.folder / invocation.inputdir
        folders += [inputs / name for name in ("sql", "specs", "schedule")]
        # The build leaves out what git ignores, but a pattern such as *.out must not hide a test's files.
        homes = (inputs / "expected", inputs / "data", extension.folder / invocation.expecteddir / "expected")
        ignored = {
            relative_name(extension.workdir, str(path.relative_to(extension.folder))): path
            for home in homes
            for path in walk(home)
            if path.is_file()
        }
        if invocation.groups:
            sources = {**ignored, **extension.sources}
            cases.append(GoldenSuite(invocation, sources, extension.workdir, extension.folder, names))
    return cases, folders


class NotRun(Case):
    def __init__(self, name: str, reason: str) -> None:
        super().__init__({name: None})
        self.reason = reason

    def run(self, context: Context) -> Iterator[Result]:
        yield Result(self.name, Status.SKIP, reason=self.reason)


@dataclass(frozen=True)
class _Test:
    name: str  # in the report
    stem: str  # to the driver


_Schedule = list[list[_Test]]


class GoldenSuite(Case):
    """Files that run in order, in one database, with nothing preinstalled."""

    def __init__(
        self,
        invocation: Invocation,
        sources: Mapping[str, Path],
        workdir: str,
        home: Path,
        names: Counter[str],
    ) -> None:
        self.invocation, self.sources, self.workdir, self.home = invocation, sources, workdir, home
        self.schedule: _Schedule = []
        members = {}
        kind = "isolation" if invocation.program == ISOLATION else "regress"
        for group in invocation.groups:
            self.schedule.append([])
            for stem in group:
                names[name := f"{kind}/{stem}"] += 1
                name += f"#{names[name]}" if names[name] > 1 else ""
                self.schedule[-1].append(_Test(name, stem))
                scripts = (sources.get(relative_name(workdir, it)) for it in invocation.scripts_of(stem))
                members[name] = next(filter(None, scripts), None)
        super().__init__(members)

    def build(self, context: Context) -> Build:
        build, invocation = context.subject.build, self.invocation
        steps: tuple[Step, ...] = tuple(step for step in build.steps if isinstance(step, Registration))
        if invocation.use_existing:  # its database is the user's to prepare
            own = next((number for number, step in enumerate(build.steps) if step.extension), 0)
            steps = build.steps if context.project.config.setup else build.steps[:own]
        conf = ["max_prepared_transactions = 2"] * invocation.temp_instance
        conf += map(read_text, invocation.temp_configs)
        if (ours := build.settings.get("shared_preload_libraries")) and (
            theirs := _PRELOADS.findall("\n".join(conf))
        ):
            both = dict.fromkeys(re.findall(r"[^\s,]+", f"{''.join(theirs[-1])},{ours}"))
            conf.append(f"shared_preload_libraries = '{','.join(both)}'")
        needed = [name for name in invocation.extensions if name != context.subject.builder.extension.name]
        if any(path and _CREATES_PGTAP.search(path.read_bytes()) for path in self.members.values()):
            needed.append("pgtap")
        return context.subject.builder.providing(replace(build, steps=steps, conf="\n".join(conf)), needed)

    def expected_home(self, origin: str) -> Path:
        """Where the working tree keeps an expected file, or the build that generated it."""
        return self.sources.get(relative_name(self.workdir, origin)) or Path(
            relative_name(str(self.home), origin)
        )

    def run(self, context: Context) -> Iterator[Result]:
        for test in (test for group in self.schedule for test in group):
            if test.name in self.members and not self.members[test.name]:
                script = locate(self.home / self.invocation.scripts_of(test.stem)[-1])
                (result := Result(test.name, Status.FAIL)).fail(f"its script is missing: {script}")
                yield result
        schedule = [
            kept for group in self.schedule if (kept := [it for it in group if self.members.get(it.name)])
        ]
        if not schedule:
            return
        build = self.build(context)
        with Scratch() as scratch, context.lend(build, alone=True) as lent:
            invocation = self._on(lent, build)
            database = lent.named(invocation.dbname.split(",")[0])
            workspace = Workspace(scratch.path / "tree", self.sources, self.workdir, invocation)
            workspace.fill({test.stem for group in schedule for test in group})
            env = {**workspace.environment(database.env), **context.env}
            while schedule:
                groups = [[test.stem for test in group] for group in schedule]
                outcome = regress.run(invocation, groups, database, workspace.cwd, context.timeout, env)
                results, schedule = self._judge(schedule, outcome, workspace, database, context)
                for result in results:
                    context.inspect(result, database)
                    yield result
                if schedule:  # after a crash or a timeout, the rest go on from what was committed
                    _recover(database)
                invocation = replace(invocation, use_existing=True)

    def _on(self, database: Database, build: Build) -> Invocation:
        """The invocation for this server, with its database made if the driver must not make it."""
        it = self.invocation
        if it.user not in (*build.roles, *it.roles):  # it names an account on the author's machine
            it = replace(it, user=None)
        if database.cluster and not (it.use_existing or build.steps):
            return it
        if not database.cluster:  # the driver would drop and create roles and databases that are not ours
            if unlisted := set(it.roles) - build.roles.keys():
                raise PgrigError(
                    f"--create-role would drop {min(unlisted)} from the external server; "
                    "list it under `roles` in pgrig.toml"
                )
            it = replace(it, dbname=database.name, user=None)
        elif it.dbname == "postgres" and not build.steps:
            return it
        elif it.dbname != database.name:
            renaming = f"alter database {identifier(database.name)} rename to {identifier(it.dbname)}"
            database.named("template1").query(f"drop database if exists {identifier(it.dbname)}", renaming)
        if not it.use_existing:
            database.named(it.dbname).query(
                *(
                    f"alter database {identifier(it.dbname)} set {k} = '{v}'"
                    for k, v in _DATABASE_SETTINGS.items()
                ),
                *(f"create extension if not exists {identifier(name)}" for name in it.extensions),
                *(f"create role {identifier(name)} login" for name in it.roles if name not in build.roles),
            )
        return replace(it, use_existing=True)

    def _judge(
        self,
        schedule: _Schedule,
        outcome: regress.Outcome,
        workspace: Workspace,
        database: Database,
        context: Context,
    ) -> tuple[list[Result], _Schedule]:
        """The results up to the first crash or timeout, and what is left to run after it."""
        tests = [test for group in schedule for test in group]
        if not (outcome.verdicts or outcome.overrun or workspace.actual(tests[0].stem).exists()):
            raise InstallError("\n  ".join([f"{self.invocation.program} could not start:", *outcome.trouble]))
        verdicts = dict(zip(tests, outcome.verdicts, strict=False))
        ends = {
            it: _end_of(workspace.actual(it.stem)) for it, verdict in verdicts.items() if not verdict.passed
        }
        lost = [test for test, end in ends.items() if _LOST_SERVER.search(end)]
        crash = _crash(database, expected=bool(lost))
        results: list[Result] = []
        for number, group in enumerate(schedule):
            hit = [test for test in group if crash and test in lost]
            culprits = [test for test in hit if not _BYSTANDER.search(ends[test])]
            if hit and not culprits and not results:
                culprits = hit[:1]
            # A timeout leaves a whole group with no verdict. One of its files, at least, is at fault.
            finished = [it for it in group if it not in verdicts and workspace.matches(it.stem)]
            finished = finished if outcome.overrun and finished != group else []
            for test in group:
                if test in culprits or test not in hit:
                    verdict = verdicts.get(test)
                    script = self.members[test.name]
                    result = Result(
                        test.name, Status.PASS, path=locate(script) if script else None, assertions=1
                    )
                    result.seconds = verdict.seconds if verdict else 0
                    results.append(result)
                    if test in culprits:
                        _blame(result, crash)
                    elif not verdict and test not in finished:
                        result.fail(*_stopped(outcome, workspace.actual(test.stem)))
                    elif verdict and not verdict.passed:
                        self._differs(result, outcome.diffs.get(test.stem), workspace, test.stem, context)
            if hit and not culprits:  # what an earlier file left running brought the server down
                _blame(results[-1], crash)
            if hit or any(test not in verdicts for test in group):
                return results, [[test] for test in hit if test not in culprits] + schedule[number + 1 :]
        if crash:
            _blame(results[-1], crash)
        return results, []

    def _differs(
        self, result: Result, diff: regress.Diff | None, workspace: Workspace, stem: str, context: Context
    ) -> None:
        if not diff:
            result.fail("it failed, but left no diff")
            return
        if unavailable := next(filter(None, map(_UNAVAILABLE.match, diff.lines)), None):
            error = missing_extension(unavailable[1], context.subject.build.installation)
            raise PgrigError(f"{result.path}: {error}")
        expected = self.expected_home(origin := workspace.origin(diff.expected))
        if stem in self.invocation.ignored:
            result.status, result.reason = Status.XFAIL, "the schedule ignores it"
        elif context.accept and _NEVER_ACCEPTED.search(end := _end_of(workspace.actual(stem))):
            result.fail("it lost its server", end.decode(errors="replace").splitlines()[-5:])
        elif context.accept and not self._generated(origin):
            actual = workspace.actual(stem).read_bytes()
            if expected.exists() and has_windows_lines(expected.read_bytes()) and b"\r" not in actual:
                actual = actual.replace(b"\n", b"\r\n")
            write_atomically(expected, actual)
            result.label, result.reason = "ACCEPT", f"rewrote {locate(expected)}"
        else:
            result.status = Status.FAIL
            result.checks.append(_difference(expected, diff.lines))
            if context.accept:
                result.fail(f"make generates {origin}, so --accept cannot rewrite it; edit its source")

    def _generated(self, origin: str) -> bool:
        return self.expected_home(origin) != Path(relative_name(str(self.home), origin))


class IsolationSpec(GoldenSuite):
    """`NAME.spec` with `NAME.out` beside it, run with the extension installed."""

    def __init__(self, name: str, path: Path) -> None:
        self.expected = path.with_suffix(".out")
        sources = {
            f"expected/spec{it.name.removeprefix(path.stem)}": it for it in with_alternatives(self.expected)
        }
        invocation = Invocation(ISOLATION, [["spec"]], dbname="pgrig", use_existing=True)
        super().__init__(invocation, {"specs/spec.spec": path, **sources}, ".", path.parent, Counter())
        self.schedule, self.members = [[_Test(name, "spec")]], {name: path}

    def build(self, context: Context) -> Build:
        return context.subject.build

    def expected_home(self, origin: str) -> Path:
        return self.sources.get(origin, self.expected)

    def _generated(self, origin: str) -> bool:
        return False


def _difference(expected: Path, lines: list[str]) -> Check:
    if not expected.exists():
        output = [line[1:] for line in lines if line.startswith("+")]
        return Check(
            "missing; --accept writes this output to it", Status.FAIL, locate(expected), None, output
        )
    hunk = re.match(r"@@ -(\d+)", lines[0]) if lines else None
    unchanged = next((number for number, line in enumerate(lines[1:]) if not line.startswith(" ")), 0)
    line = int(hunk[1]) + unchanged if hunk else None
    return Check("the output differs (- expected, + actual)", Status.FAIL, locate(expected), line, lines)


def _stopped(outcome: regress.Outcome, actual: Path) -> tuple[str, list[str]]:
    if outcome.overrun:
        last = _end_of(actual).decode(errors="replace").splitlines()[-5:]
        return outcome.trouble[0], ["its output ends:", *last] if last else []
    return "the test driver gave no verdict", outcome.trouble


def _end_of(actual: Path) -> bytes:
    if not actual.exists():
        return b""
    with actual.open("rb") as output:
        output.seek(max(0, actual.stat().st_size - 4096))
        return output.read()


def _crash(database: Database, *, expected: bool) -> list[str]:
    """The server's log from its crash on, if it had one."""
    if not database.cluster:
        return []
    if expected:
        database.cluster.await_crash()
    log = database.cluster.take_log()
    first = next((number for number, line in enumerate(log) if CRASH.search(line)), None)
    return [] if first is None else log[max(0, first - MAX_LOG_LINES // 2) :][:MAX_LOG_LINES]


def _blame(result: Result, log: list[str]) -> None:
    result.label, result.reason, result.log = None, None, [line[:1000] for line in log]
    result.fail(f"the server crashed: {next(filter(CRASH.search, log)).partition(':  ')[2]}")


def _recover(database: Database) -> None:
    if database.cluster:
        database.cluster.stop()
        database.cluster.start()
    else:
        database.query(
            "select pg_terminate_backend(pid, 5000) from pg_stat_activity"
            " where datname = current_database() and pid <> pg_backend_pid() and usename = current_user"
        )
