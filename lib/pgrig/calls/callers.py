"""A Caller for each worker, on clusters that last as long as the work does."""

import queue
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import partial
from typing import Self, TypeVar

from pgrig.calls.caller import USER, Caller
from pgrig.calls.members import Members
from pgrig.config.auditing import names
from pgrig.extension.build import Build, Step
from pgrig.recorder import Recorder
from pgrig.results import Result, Status
from pgrig.run.schedule import Job, run_jobs
from pgrig.servers import Server

T = TypeVar("T")
R = TypeVar("R")

# The role gets into every schema, and a place for its tables. No function or table is opened to it.
LET_USER_IN = f"""do $$declare it pg_catalog.name; begin
  for it in select nspname from pg_catalog.pg_namespace where oid >= 2200 loop
    execute pg_catalog.format('grant usage on schema %I to {USER}', it);
  end loop;
  create schema {USER} authorization {USER};
end$$"""


def with_user(build: Build) -> Build:
    return replace(build, roles={**build.roles, USER: ""}).then(Step(LET_USER_IN))


class Callers:
    """A pool of Callers. Each has the extension's schemas on its search path, as users are likely to."""

    def __init__(self, server: Server, build: Build, workers: int, recorder: Recorder) -> None:
        self.server, self.build, self.workers, self.recorder = server, with_user(build), workers, recorder
        self._idle: queue.SimpleQueue[Caller] = queue.SimpleQueue()
        self._lent = ExitStack()
        self._opening: list[str] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        with self._lent:
            while not self._idle.empty():
                self._idle.get().renew()

    def read_members(self, skip: Collection[str], others: Sequence[str] = ()) -> Members:
        """Call this first. `skip` names the functions not to call."""
        database = self._lent.enter_context(self.server.lend(self.build))
        members = Members.read(database, subject.name if (subject := self.build.subject) else None, others)
        members.skipped = {it.oid for it in members.callees if any(names(p, it.label) for p in skip)}
        members.skipped |= {it.oid for it in members.callees if not members.may_call(*it.supports)}
        self._opening = [f"set search_path = {members.search_path}"]
        self._idle.put(Caller(database, self._opening))
        return members

    @contextmanager
    def take(self) -> Iterator[Caller]:
        """Borrow a Caller, which starts as the unprivileged role."""
        try:
            caller = self._idle.get_nowait()
        except queue.Empty:
            caller = Caller(self._lent.enter_context(self.server.lend(self.build)), self._opening)
        caller.become(USER)
        try:
            yield caller
        finally:
            self._idle.put(caller)

    def each(self, doing: str, items: Mapping[str, T], work: Callable[[Caller, T], R]) -> dict[str, R]:
        """Work on several items at a time, and return the outcomes in their order."""
        done: dict[str, R] = {}

        def run(name: str) -> list[Result]:
            with self.take() as caller:
                done[name] = work(caller, items[name])
            return [Result(f"{doing} {name}", Status.PASS)]

        jobs = [Job([f"{doing} {name}"], partial(run, name)) for name in items]
        for _ in run_jobs(jobs, self.workers, self.recorder):
            pass
        return {name: done[name] for name in items}
