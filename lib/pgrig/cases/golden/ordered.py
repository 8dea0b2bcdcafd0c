"""Golden suites and isolation specs: scripts whose output must equal an expected file."""

import os
import re
from collections import Counter
from collections.abc import Generator, Iterator, Mapping
from dataclasses import replace
from pathlib import Path

from pgrig.cases.base import Case, Context, NotRun, Reads
from pgrig.cases.golden import driver
from pgrig.cases.golden.invocation import ISOLATION, Invocation, relative_name
from pgrig.cases.golden.reading import GoldenFile, OutputReader, Schedule
from pgrig.cases.golden.workspace import Workspace, with_alternatives
from pgrig.errors import InstallError, PgrigError, locate
from pgrig.extension.build import Build, PlatformStep, Step
from pgrig.extension.install import run_step
from pgrig.extension.model import Extension
from pgrig.extension.tle import Registration
from pgrig.files import read_text, walk
from pgrig.postgres import script
from pgrig.postgres.cluster import Sessions
from pgrig.postgres.database import Database, identifier
from pgrig.results import Result, Status
from pgrig.scratch import Scratch

# What pg_regress sets on a database that it creates.
_DATABASE_SETTINGS = {"lc_monetary": "C", "lc_numeric": "C", "lc_time": "C", "bytea_output": "hex"}
_CREATES_PGTAP = re.compile(rb'(?i)create\s+extension\s+(if\s+not\s+exists\s+)?"?pgtap\b')
_PRELOADS = re.compile(r"(?im)^\s*shared_preload_libraries\s*=?\s*(?:'([^']*)'|([^\s#]+))")


def makefile_cases(extension: Extension, names: Counter[str]) -> tuple[list[Case], list[Path]]:
    """The suites of `make installcheck`, and the folders and included files that belong to them."""
    cases: list[Case] = [NotRun(name, reason) for name, reason in extension.not_run.items()]
    places = []
    root = Path(relative_name(str(extension.folder), os.path.relpath(".", extension.workdir)))
    for golden in extension.goldens:
        invocation = Invocation.parse(golden, extension.sources)
        home = root / invocation.workdir
        inputs = home / invocation.inputdir
        places += [inputs / name for name in ("sql", "specs", "schedule")]
        # The build leaves out what git ignores, but a pattern such as *.out must not hide a test's files.
        folders = (inputs / "expected", inputs / "data", home / invocation.expecteddir / "expected")
        ignored = {os.path.relpath(it, root): it for folder in folders for it in walk(folder) if it.is_file()}
        if invocation.groups:
            cases.append(suite := GoldenSuite(invocation, {**ignored, **extension.sources}, root, names))
            suite.makefile_folder = Path(os.path.normpath(home))
            places += [it for path in suite.members.values() if path for it in script.sources(path, home)]
    return cases, places


class GoldenSuite(Case):
    """Files that run in order, in one database, with nothing preinstalled."""

    def __init__(
        self, invocation: Invocation, sources: Mapping[str, Path], root: Path, names: Counter[str]
    ) -> None:
        self.invocation, self.sources, self.root = invocation, sources, root
        self.home = root / invocation.workdir
        self.groups: list[dict[str, str]] = []  # each file's name in the report, and to the driver
        members = {}
        kind = "isolation" if invocation.program == ISOLATION else "regress"
        for group in invocation.groups:
            self.groups.append({})
            for stem in group:
                names[name := f"{kind}/{stem}"] += 1
                name += f"#{names[name]}" if names[name] > 1 else ""
                self.groups[-1][name] = stem
                members[name] = next(filter(None, map(sources.get, invocation.scripts_of(stem))), None)
        super().__init__(members)

    def reads(self, root: Path) -> Reads:
        expected = [path for name, path in self.sources.items() if "expected" in Path(name).parts]
        # What the build generated lies in a folder that is named by its content.
        generated = [path for name, path in self.sources.items() if path != self.root / name]
        return super().reads(self.home)._replace(others=expected, given=repr((self.invocation, generated)))

    def start(self, context: Context) -> Build:
        """What is installed before the first file runs."""
        build = context.subject.build
        if build.migrations:
            return build
        if not self.invocation.use_existing:
            hosting = (it for it in build.steps if isinstance(it, Registration | PlatformStep))
            return replace(build, steps=tuple(hosting))
        # With --use-existing, the database is the user's to prepare.
        if context.project.config.setup:
            return build
        return replace(build, steps=build.preparation if build.subject else ())

    def build(self, context: Context) -> Build:
        build, invocation = self.start(context), self.invocation
        conf = ["log_connections = on"]  # it tells whose backend crashed
        if invocation.temp_instance:
            conf.append("max_prepared_transactions = 2")
        conf += map(read_text, invocation.temp_configs)
        if (ours := build.settings.get("shared_preload_libraries")) and (
            theirs := _PRELOADS.findall("\n".join(conf))
        ):
            both = dict.fromkeys(re.findall(r"[^\s,]+", f"{''.join(theirs[-1])},{ours}"))
            conf.append(f"shared_preload_libraries = '{','.join(both)}'")
        needed = list(invocation.extensions)
        if any(path and _CREATES_PGTAP.search(path.read_bytes()) for path in self.members.values()):
            needed.append("pgtap")
        return context.subject.builder.providing(replace(build, conf="\n".join(conf)), needed)

    def expected_home(self, origin: str) -> Path | None:
        """Where the working tree keeps an expected file, or would; None if the build generates it."""
        path = self.root / origin
        return path if self.sources.get(origin, path) == path else None

    def run(self, context: Context) -> Iterator[Result]:
        schedule: Schedule = []
        for group in self.groups:
            files = []
            for name, stem in group.items():
                if path := self.members.get(name):
                    files.append(GoldenFile(name, stem, path))
                elif name in self.members:
                    missing = locate(self.root / self.invocation.scripts_of(stem)[-1])
                    yield Result(name, Status.FAIL).fail(f"its script is missing: {missing}")
            schedule += [files] if files else []
        if not schedule:
            return
        build = self.build(context)
        with Scratch.for_programs() as scratch:
            workspace = Workspace(scratch.path / "tree", self.sources, self.invocation)
            workspace.fill({file.stem for group in schedule for file in group})
            if (conf := workspace.placed(build.conf)) != build.conf:
                build = replace(build, conf=conf)
            yield from self._run_in(workspace, build, schedule, context)

    def _run_in(
        self, workspace: Workspace, build: Build, schedule: Schedule, context: Context
    ) -> Iterator[Result]:
        with context.lend(build) as lent:
            invocation = self._on(lent, build, context.subject.build.subject)
            invocation = replace(invocation, others=[*map(workspace.placed, invocation.others)])
            database = lent.named(invocation.dbname.split(",")[0])
            workspace.link_installation(database)
            sessions = Sessions(database.cluster) if database.cluster else None
            reader = OutputReader(workspace, database, context, self.expected_home, sessions)
            # After a crash or a timeout, the rest go on from what was committed.
            while schedule := (yield from _run(invocation, schedule, reader)):
                _recover(database)
                invocation = replace(invocation, use_existing=True)

    def _on(self, database: Database, build: Build, own: Extension | None) -> Invocation:
        """The invocation for this server, with its database made unless only the driver can make it."""
        it = self.invocation
        if it.user not in (*build.roles, *it.roles):  # it names an account on the author's machine
            it = replace(it, user=None)
        special = it.encoding or it.roles or "--no-locale" in it.others or "," in it.dbname
        if (
            database.cluster
            and not build.steps
            and (it.dbname == "postgres" or (special and not it.use_existing))
        ):
            return it
        statements = []
        if not database.cluster:  # the driver would drop and create roles and databases that are not ours
            if unlisted := set(it.roles) - build.roles.keys():
                raise PgrigError(
                    f"--create-role would drop {min(unlisted)} from the external server; "
                    "list it under `roles` in pgrig.toml"
                )
            it = replace(it, dbname=database.name, user=None)
        name = identifier(dbname := it.dbname.split(",")[0])
        if dbname != database.name:  # far quicker than the driver's CREATE DATABASE
            statements += [
                f"drop database if exists {name}",
                f"alter database {identifier(database.name)} rename to {name}",
            ]
        if not it.use_existing:
            statements += [f"alter database {name} set {k} = '{v}'" for k, v in _DATABASE_SETTINGS.items()]
            statements += [f"create role {identifier(r)} login" for r in it.roles if r not in build.roles]
        if statements and database.cluster:
            with database.cluster.wire("template1") as wire:
                for statement in statements:
                    wire.values(statement)
        elif statements:
            database.query(*statements)
        if it.use_existing:
            return it
        for loaded in it.extensions:
            step = Step(f"create extension if not exists {identifier(loaded)}")
            if own and own.name == loaded:  # so that an error names its script and line
                step = replace(step, scripts=tuple(own.install_path()), extension=own)
            try:
                run_step(step, database.named(dbname), build)
            except PgrigError as error:
                raise InstallError(f"the suite's --load-extension: {error}") from error
        return replace(it, use_existing=True)


class IsolationSpec(GoldenSuite):
    """`NAME.spec` with `NAME.out` beside it, run with the extension installed."""

    def __init__(self, name: str, path: Path) -> None:
        self.expected = path.with_suffix(".out")
        sources = {
            f"expected/spec{it.name.removeprefix(path.stem)}": it for it in with_alternatives(self.expected)
        }
        invocation = Invocation(ISOLATION, [["spec"]], dbname="pgrig", use_existing=True)
        super().__init__(invocation, {"specs/spec.spec": path, **sources}, path.parent, Counter())
        self.groups, self.members = [{name: "spec"}], {name: path}

    def start(self, context: Context) -> Build:
        return context.subject.build

    def expected_home(self, origin: str) -> Path:
        return self.sources.get(origin, self.expected)


def _run(
    invocation: Invocation, schedule: Schedule, reader: OutputReader
) -> Generator[Result, None, Schedule]:
    """One run of the driver. Returns what is left to run, if it was cut short."""
    workspace, database, context = reader.workspace, reader.database, reader.context
    env = {**workspace.environment(database.env), **context.env}
    groups = [[file.stem for file in group] for group in schedule]
    run = driver.Driver(invocation, groups, database, workspace.cwd, context.timeout, env)
    files = [(number, file) for number, group in enumerate(schedule) for file in group]
    passed: list[driver.Ended] = []
    reported = 0
    for (current, _), verdict in zip(files, run.verdicts(), strict=False):
        if not verdict.passed or verdict.cut_off:
            break
        passed.append(verdict)
        # A crash may yet be laid to the group before the current one, so that one waits too.
        while files[reported][0] < current - 1 and reader.is_clear(files[reported][1]):
            context.inspect(result := files[reported][1].result(passed[reported]), database)
            reported += 1
            yield result
    results, rest = reader.results(schedule, run.outcome(), reported)
    for result in results:
        context.inspect(result, database)
        yield result
    return rest


def _recover(database: Database) -> None:
    if database.cluster:
        database.cluster.stop()
        database.cluster.start()
    else:
        database.query(
            "select pg_terminate_backend(pid, 5000) from pg_stat_activity"
            " where datname = current_database() and pid <> pg_backend_pid() and usename = current_user"
        )
