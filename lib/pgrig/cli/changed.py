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
from pgrig.cli.testing import (
    Reports,
    Running,
    check_count,
    open_server,
    run_plan,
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
        self.shown: set[str] = set()
        self.more_to_come = False

    def result(self, result: Result) -> None:
        if result.name not in self.shown and (self.verbose or result.reason != _UNCHANGED):
            super().result(result)
        elif report.open_folder:
            report.open_folder.results.append(result)
        self.shown.add(result.name)

    def summary(self, results: list[Result], noun: str = "file") -> None:
        if not self.more_to_come:
            super().summary(results, noun)


@dataclass
class _Session:
    """Its server and its reading of the scripts last for as long as the Build stays the same."""

    root: Path
    target: Target
    selection: Selection
    running: Running
    reports: Reports
    warm: ExitStack
    _kept: tuple[Code, Server] | None = field(default=None, init=False)

    def tree(self) -> dict[Path, str]:
        reports = [*vars(self.reports).values(), report.open_folder.path if report.open_folder else None]
        return tree_digests(self.root, [path for path in reports if path])

    def cool(self) -> None:
        self._kept = None
        self.warm.close()
        cache.let_go()  # or a long watch would keep every version of the Build from being evicted

    def run(self, tree: dict[Path, str], saved: set[Path]) -> int:
        terminal = _Terse(verbose=self.running.verbose)
        blank_reports(self.reports.junit, self.reports.json)
        plan, code, server = self._ready(terminal)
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
        code.tracer.traces.clear()
        cases = code.tracer.traced(stale) if probing else stale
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
        sound = {result.name for result in results if result.status not in (Status.FAIL, Status.NOT_RUN)}
        for case in stale:
            if sound.issuperset(case.members):
                memory.note(case, code.tracer.traces.get(case.name), code, inputs)
        memory.save()
        write_reports(chosen, results, self.reports, server)
        return exit_status(results)

    def _ready(self, terminal: Terminal) -> tuple[Plan, Code, Server]:
        plan = make_plan(Project.at(self.root), self.target, self.selection)
        check_count(plan, self.target, self.selection)
        if not self._kept:
            code = Code(self.warm.enter_context(tracing(plan.subject)))
            server = open_server(plan, self.running, terminal, self.target.pg)
            self._kept = code, self.warm.enter_context(closing(server))
        last = self._kept[0].tracer.subject
        if last.build.key != plan.subject.build.key or last.project != plan.subject.project:
            self.cool()
            return self._ready(terminal)  # planning again holds the cache entries that it needs
        return replace(plan, subject=last), *self._kept
