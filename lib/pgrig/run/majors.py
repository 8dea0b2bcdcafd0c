"""`--pg 14,18` and `--pg all`: one command on several majors, side by side."""

import copy
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import Any

from pgrig import processors
from pgrig.errors import PgrigError
from pgrig.options import ServerOptions, flag_of
from pgrig.project import Project
from pgrig.recorder import Recorder
from pgrig.results import Cause, Result, Status
from pgrig.run.schedule import Job, run_jobs

Entry = Callable[[Any, Recorder], Iterable[Result]]
_FOR_ONE_MAJOR = ("accept", "external", "keep", "list_", "to_pg", "watch")


class _MajorRun(Recorder):
    """Runs one major, and holds back what it has to say, so that the report has each major in one piece."""

    def __init__(self, major: int, recorder: Recorder) -> None:
        self.major, self.recorder = major, recorder
        self.events: list[Result | Callable[[], None]] = []
        self.error: PgrigError | None = None
        self.has_begun = False

    def run(self, entry: Entry, options: ServerOptions) -> list[Result]:
        try:
            with processors.sharing():
                for result in entry(options, self):
                    self.events.append(result)
        except PgrigError as error:  # the other majors may still have a verdict
            self.error = error
            headline, *details = (line.strip() for line in str(error).splitlines())
            self.events.append(
                Result("run", Status.FAIL, label="ERROR").fail(headline, details, cause=Cause.ERROR)
            )
        if not self.has_begun:
            self.events.insert(0, partial(self.recorder.begin, "the extension", str(self.major)))
        return [Result(f"Postgres {self.major}", Status.PASS)]

    def begin(self, subject: str, postgres: str, remark: str = "", *, external: bool = False) -> None:
        self.has_begun = True
        self.events.append(partial(self.recorder.begin, subject, postgres, remark))

    def say(self, *lines: str) -> None:
        self.events.append(partial(self.recorder.say, *lines))

    def add_warnings(self, warnings: list[str]) -> None:
        self.events.append(partial(self.recorder.add_warnings, warnings))

    def add_inputs(self, files: Iterable[Path], staged: Mapping[str, bytes] | None = None) -> None:
        named = {f"pg{self.major}/{name}": it for name, it in (staged or {}).items()}
        self.events.append(partial(self.recorder.add_inputs, list(files), named))

    def add_versions(self, versions: Mapping[str, str]) -> None:
        self.events.append(partial(self.recorder.add_versions, versions))

    def add_log(self, name: str, source: Path) -> None:
        self.recorder.add_log(name, source)


def on_each_major(entry: Entry, options: ServerOptions, recorder: Recorder) -> Iterator[Result]:
    """Run a command on each chosen major. The name of each Result starts with that, as in `pg14/tax`."""
    for name in _FOR_ONE_MAJOR:
        if getattr(options, name, None):
            raise PgrigError(f"{flag_of(name)} works on one major, so it cannot go with --pg {options.pg}")
    words = str(options.pg).lower().split(",")
    if words == ["all"]:
        words = list(map(str, Project.find(options.root).config.majors))
    each: dict[int, Any] = {}
    for word in words:
        own: Any = copy.copy(options)
        own.pg = word
        each[own.validated().pg] = own
    if not each:
        raise PgrigError("--pg all stands for the `majors` of pgrig.toml, which is empty")
    jobs = getattr(next(iter(each.values())), "jobs", None) or processors.count()
    workers = min(jobs, len(each))
    for own in each.values():
        own.jobs = min(jobs, jobs // workers + 1)  # one spare, for when another major has ended
    runs = [_MajorRun(major, recorder) for major in each]
    work = [Job([f"Postgres {it.major}"], partial(it.run, entry, each[it.major])) for it in runs]
    for run, _ in zip(runs, run_jobs(work, workers, recorder), strict=True):
        for event in run.events:
            if isinstance(event, Result):
                event.name = f"pg{run.major}/{event.name}"
                yield event
            else:
                event()
    if failed := [str(it.major) for it in runs if it.error]:
        recorder.finish()
        raise PgrigError(f"could not run on Postgres {', '.join(failed)}; see ERROR above")
