"""`test --changed` and `--watch`."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, closing
from dataclasses import dataclass, field, replace
from pathlib import Path

from pgrig import cache, report
from pgrig.analysis.changed import Code, Memory
from pgrig.analysis.coverage.trace import tracing
from pgrig.analysis.inputs import Inputs, tree_digests
from pgrig.cases.base import Case
from pgrig.cases.generated import Generated
from pgrig.cli.testing import (
    Reports,
    Running,
    check_count,
    open_server,
    run_plan,
    trace_plan,
    write_reports,
)
from pgrig.errors import PgrigError
from pgrig.files import blank_reports
from pgrig.process import is_libpq_variable
from pgrig.project import Project
from pgrig.report.terminal import Terminal
from pgrig.results import Result, Status, exit_status
from pgrig.run.plan import Plan, Selection, Target, make_plan
from pgrig.servers import Server

_UNCHANGED = "unchanged since it passed"


def run_changed(
    project: Project, target: Target, selection: Selection, running: Running, reports: Reports, *, watch: bool
) -> int:
    with ExitStack() as warm:
        session = _Session(project.root, target, selection, running, reports, warm)
        if not watch:
            return session.run(session.tree(), set())
        seen = None
        for _ in _saves(project.root):
            if (tree := session.tree()) != seen:
                try:
                    session.run(tree, {path for path in tree if seen and tree[path] != seen.get(path)})
                except (PgrigError, OSError) as error:  # such as a file that went while it was read
                    Terminal().say(f"pgrig: {error}")
                    session.cool()
                seen = tree
                Terminal().say("Watching for changes; Ctrl-C ends it.", "")
    return 0


def _saves(root: Path) -> Iterator[None]:
    """Once as soon as the watch stands, so that no save is missed, and then after each change."""
    from watchfiles import DefaultFilter, watch

    events = watch(
        root,
        watch_filter=DefaultFilter(ignore_dirs=(), ignore_paths=[root / ".git", root / ".pgrig"]),
        step=15,
        debounce=500,
        rust_timeout=100,
        yield_on_timeout=True,
        ignore_permission_denied=True,
    )
    yield from (None for number, changes in enumerate(events) if changes or not number)


class _Terse(Terminal):
    """For one run in two parts: it shows each result once, and only counts the unchanged."""

    def __init__(self, *, verbose: bool) -> None:
        super().__init__(verbose=verbose)
        self.shown: set[str] = set()  # or not worth a line
        self.more_to_come = False

    def result(self, result: Result) -> None:
        if result.name not in self.shown:
            super().result(result)
        elif report.open_folder:
            report.open_folder.results.append(result)
        self.shown.add(result.name)

    def summary(self, results: list[Result], noun: str = "file") -> None:
        if not self.more_to_come:
            super().summary(results, noun)


@dataclass
class _Session:
    """Its reading of the scripts lasts for as long as the Build stays the same."""

    root: Path
    target: Target
    selection: Selection
    running: Running
    reports: Reports
    warm: ExitStack
    _code: Code | None = field(default=None, init=False)

    def tree(self) -> dict[Path, str]:
        reports = [*vars(self.reports).values(), report.open_folder.path if report.open_folder else None]
        return tree_digests(self.root, [path for path in reports if path])

    def cool(self) -> None:
        self._code = None
        self.warm.close()
        cache.let_go()  # or a long watch would keep every version of the Build from being evicted

    def run(self, tree: dict[Path, str], saved: set[Path]) -> int:
        terminal = _Terse(verbose=self.running.verbose)
        blank_reports(self.reports.junit, self.reports.json)
        plan, code = self._ready()
        with closing(open_server(plan, self.running, terminal, self.target.pg)) as server:
            return self._run_stale(plan, code, server, terminal, tree, saved)

    def _run_stale(
        self,
        plan: Plan,
        code: Code,
        server: Server,
        terminal: _Terse,
        tree: dict[Path, str],
        saved: set[Path],
    ) -> int:
        external = sorted(f"{it}={os.environ[it]}" for it in os.environ if is_libpq_variable(it))
        memory = Memory(self.root, [*self.target.flags(), *(["external", *external] * self.running.external)])
        plain = self.running.external or self.running.keep or self.running.accept or self.target.tle
        probing = not plain and memory.survey(code)  # without probes, a case depends on every routine
        inputs = Inputs(plan.subject, tree, code.files)
        stale = memory.take_stale(plan.cases, code, inputs, probing=probing)
        rest = [
            Result(name, Status.NOT_RUN, reason=_UNCHANGED)
            for case in plan.cases
            if case not in stale
            for name in case.members
        ]
        if not self.running.verbose:
            terminal.shown.update(result.name for result in rest)
        cases = stale
        early: list[Result] = []
        # What was just saved does not queue behind the rest.
        edited = [case for case in cases if saved.intersection(case.members.values())]
        if edited and not (self.running.fail_fast or self.running.keep):
            terminal.more_to_come = True
            early = run_plan(replace(plan, cases=edited, left_out=[]), server, self.running, terminal)
            terminal.more_to_come = False
            cases = [case for case in cases if case not in edited]
        chosen = replace(plan, cases=cases, left_out=early + rest + plan.left_out)
        results = run_plan(chosen, server, self.running, terminal)
        write_reports(chosen, results, self.reports, server)
        passed = _passed(stale, results)
        traces = trace_plan(replace(plan, cases=passed), code.tracer, server, self.running) if probing else {}
        for case in passed:
            memory.note(case, traces.get(case.name), code, inputs)
        memory.save()
        return exit_status(results)

    def _ready(self) -> tuple[Plan, Code]:
        plan = make_plan(Project.at(self.root), self.target, self.selection)
        check_count(plan, self.target, self.selection)
        self._code = self._code or Code(self.warm.enter_context(tracing(plan.subject, reads=True)))
        last = self._code.tracer.subject
        if last.build.key != plan.subject.build.key or last.project != plan.subject.project:
            self.cool()
            return self._ready()  # planning again holds the cache entries that it needs
        return plan, self._code


def _passed(cases: list[Case], results: list[Result]) -> list[Case]:
    """A generator's files count only together, since its total is checked only when all of them run."""
    sound = {result.name for result in results if result.status not in (Status.FAIL, Status.NOT_RUN)}
    failed = [case for case in cases if not sound.issuperset(case.members)]
    outputs = {case.output for case in failed if isinstance(case, Generated)}
    return [
        it for it in cases if it not in failed and not (isinstance(it, Generated) and it.output in outputs)
    ]
