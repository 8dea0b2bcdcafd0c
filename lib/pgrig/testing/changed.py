"""`test --changed` and `--watch`."""

import os
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

from pgrig import cache
from pgrig.cases.base import Case, Subject
from pgrig.cases.spec.generated import Generated
from pgrig.coverage.inputs import Inputs, tree_digests
from pgrig.coverage.trace import tracing
from pgrig.errors import PgrigError
from pgrig.process import is_libpq_variable
from pgrig.project import Project
from pgrig.recorder import Recorder
from pgrig.results import Result, Status, Unchanged
from pgrig.run.plan import Plan
from pgrig.run.suite import context_for
from pgrig.servers.standby import Standby
from pgrig.testing.memory import Code, Memory
from pgrig.testing.options import TestOptions
from pgrig.testing.testrun import plan_tests, run_plan


class Rounds:
    """One round, or one after each save. The scripts are parsed again only if the Build has changed."""

    def __init__(self, root: Path, options: TestOptions, recorder: Recorder) -> None:
        self._root, self._options, self._recorder = root, options, recorder
        self._probed = ExitStack()
        self._code: Code | None = None

    def results(self) -> Iterator[Result]:
        with self._probed:
            if not self._options.watch:
                yield from self._round(self._tree(), set())
                return
            seen = None
            for _ in _saves(self._root):
                if (tree := self._tree()) == seen:
                    continue
                cache.let_go()  # or a long watch would keep every version of the Build from being evicted
                try:
                    yield from self._round(
                        tree, {path for path in tree if seen and tree[path] != seen.get(path)}
                    )
                except (PgrigError, OSError) as error:  # such as a file that went while it was read
                    self._recorder.say(f"pgrig: {error}")
                    self._forget_build()
                seen = tree
                self._recorder.say("Watching for changes; Ctrl-C ends it.", "")

    def _tree(self) -> dict[Path, str]:
        options = self._options
        return tree_digests(self._root, [it for it in (options.junit, options.json, options.report) if it])

    def _forget_build(self) -> None:
        self._code = None
        self._probed.close()

    def _plan(self) -> tuple[Plan, Code]:
        plan = plan_tests(Project.at(self._root), self._options, self._recorder)
        if self._code and not _is_same(self._code.tracer.subject, plan.subject):
            self._forget_build()
        if not self._code:
            self._code = Code(self._probed.enter_context(tracing(plan.subject, reads=True)))
        return plan, self._code

    def _round(self, tree: dict[Path, str], saved: set[Path]) -> Iterator[Result]:
        with Standby(self._root, self._options.target.flags()) as standby:
            yield from self._run(tree, saved, standby)

    def _run(self, tree: dict[Path, str], saved: set[Path], standby: Standby) -> Iterator[Result]:
        options = self._options
        plan, code = self._plan()
        scope = options.target.flags()
        if options.external:
            scope += sorted(f"{it}={os.environ[it]}" for it in os.environ if is_libpq_variable(it))
        memory = Memory(self._root, scope)
        can_probe = not (options.external or options.keep or options.accept or options.tle)
        can_probe &= plan.subject.build.installation.major >= 14  # before, a read of source cannot be seen
        # Without probes, a case depends on every routine. A survey that can spare none comes later.
        probing = can_probe and memory.has_frame_of(code) and memory.survey(code)
        inputs = Inputs(plan.subject, tree, code.files)
        stale = memory.take_stale(plan.cases, code, inputs, probing=probing)
        stale.sort(key=lambda case: saved.isdisjoint(case.members.values()))  # what was just saved goes first
        unchanged: list[Result] = [
            Unchanged(name, Status.NOT_RUN, reason="unchanged since it passed")
            for case in plan.cases
            if case not in stale
            for name in case.members
        ]
        plan = replace(plan, cases=stale, left_out=unchanged + plan.left_out)
        with context_for(plan, options, self._recorder, once=True, standby=standby) as context:
            sound = set()
            for result in run_plan(plan, context, options):
                if result.status not in (Status.FAIL, Status.NOT_RUN):
                    sound.add(result.name)
                yield result
            self._recorder.finish()
            passed = _passed(stale, sound)
            probing = can_probe and bool(passed) and memory.survey(code)
            traces = code.tracer.trace(passed, context) if probing else {}
        for case in passed:
            memory.note(case, traces.get(case.name), code, inputs)
        memory.save()


def _is_same(one: Subject, other: Subject) -> bool:
    """Whether two subjects are the same, paths too: only the latest plan's files are safe from eviction."""
    is_same_build = one.build.key == other.build.key and one.build.files == other.build.files
    return is_same_build and one.project == other.project


def _saves(root: Path) -> Iterator[None]:
    """Yields once as soon as the watch stands, so that no save is missed, and then after each change."""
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


def _passed(cases: list[Case], sound: set[str]) -> list[Case]:
    """A generator's files count only together, since its total is checked only when all of them run."""
    failed = [case for case in cases if not sound.issuperset(case.members)]
    outputs = {case.output for case in failed if isinstance(case, Generated)}
    return [
        it for it in cases if it not in failed and not (isinstance(it, Generated) and it.output in outputs)
    ]
