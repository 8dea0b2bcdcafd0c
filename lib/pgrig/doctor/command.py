"""`doctor`: a Result for each thing that a run depends on.

A failure is what would stop a run. A skip is what only some projects need.
"""

import os
import platform
import shutil
from collections import Counter
from collections.abc import Iterator
from importlib.metadata import version

from pgrig import cache
from pgrig.errors import PgrigError, locate
from pgrig.extension.find import find_build_file
from pgrig.extension.tle import SOURCE_VARIABLE
from pgrig.options import ServerOptions
from pgrig.postgres.installation import local_installations, locate_postgres
from pgrig.project import CONFIG_NAME, Project
from pgrig.recorder import Recorder
from pgrig.results import Cause, Result, Status, count
from pgrig.run.options import Target
from pgrig.run.plan import found_cases
from pgrig.servers.throwaway import installed

_PROGRAMS = {"pg_regress": "golden suites", "pg_isolation_regress": "isolation specs", "pgbench": "bench"}
_TOOLS = {"make": "PGXS projects", "cc": "C extensions", "diff": "golden suites", "git": "releases in tags"}


def examine(options: ServerOptions, recorder: Recorder) -> Iterator[Result]:
    yield _row("pgrig", f"{version('pgrig')} on Python {platform.python_version()}")
    yield from (_row(tool, shutil.which(tool), f"needed for {it}") for tool, it in _TOOLS.items())
    topics = {
        "cache": _cache(),
        "postgres": _postgres(options.pg),
        "project": _project(options),
        "build": _build(options),
        "extension": _extension(options, recorder),
    }
    is_ready = True
    for topic, rows in topics.items():
        if is_ready or topic != "extension":  # that needs all the others
            for row in _required(topic, rows):
                is_ready &= not row.failed
                yield row
    if not is_ready:
        raise PgrigError("a test run would stop; see `missing` above")
    recorder.say("", "pgrig can run here.")


def _row(topic: str, found: object, otherwise: str = "") -> Result:
    return Result(topic, Status.PASS if found else Status.SKIP, reason=str(found or otherwise))


def _required(topic: str, rows: Iterator[Result]) -> Iterator[Result]:
    try:
        yield from rows
    except PgrigError as error:
        yield Result(topic, Status.FAIL, reason=str(error)).fail(str(error), cause=Cause.ERROR)


def _cache() -> Iterator[Result]:
    yield _row("cache", cache.root())


def _project(options: ServerOptions) -> Iterator[Result]:
    root = Project.find(options.root).root
    yield _row("project", f"{root}, {'with' if (root / CONFIG_NAME).exists() else 'without'} {CONFIG_NAME}")


def _build(options: ServerOptions) -> Iterator[Result]:
    try:
        file = find_build_file(Project.find(options.root))
    except PgrigError:
        return  # another topic says why
    if file:
        yield _row("build", f"{file.system.title}, from {locate(file.path)}")
        for tool, cure in file.system.tools.items():
            yield from _required(tool, _tool(tool, f"{file.system.title} needs it; {cure}"))


def _tool(name: str, otherwise: str) -> Iterator[Result]:
    if not (path := shutil.which(name)):
        raise PgrigError(otherwise)
    if name not in _TOOLS:
        yield _row(name, path)


def _postgres(major: int | None) -> Iterator[Result]:
    installation = locate_postgres(major)
    yield _row("postgres", f"{installation.version} in {installation.bindir}")
    yield from (
        _row("also", f"{it.version} in {it.bindir}") for it in local_installations() if it != installation
    )
    headers = "install Postgres's development package, or set PGRIG_PINNED=1"
    yield _row("PGXS", installation.pgxs.is_file() and installation.pgxs, headers)
    for name, purpose in _PROGRAMS.items():
        try:
            yield _row(name, installation.program(name))
        except PgrigError:
            yield _row(name, None, f"needed for {purpose}; {headers}")


def _extension(options: ServerOptions, recorder: Recorder) -> Iterator[Result]:
    subject, cases = found_cases(Project.find(options.root), Target(options.pg))
    builder = subject.builder
    if folder := builder.supabase:
        files = f"{count(len(folder.migrations), 'migration')} and {count(len(folder.seeds), 'seed')}"
        yield _row("supabase", f"{files} in {folder.path}, on Postgres {builder.installation.major}")
    else:
        extension = builder.extension
        made = f"built by {builder.build_file.system.title}" if builder.build_file else "plain files"
        yield _row("extension", f"{extension.label}, {made} in {extension.folder}")
        older = [] if extension.is_module else list(builder.releases.older_than(extension))
        yield _row("upgrades", older and f"from {', '.join(older)}", "no older version")
    yield from (_row("requires", f"{it.label} in {it.folder}") for it in builder.required.values())
    for name, purpose in {"pgtap": "pgTAP suites", "pg_tle": "--tle"}.items():
        try:
            if not (name == "pg_tle" and os.environ.get(SOURCE_VARIABLE)):
                builder.providing(builder.bare(staged=not folder), [name])
            yield _row(name, "available")
        except PgrigError:
            yield _row(name, None, f"needed for {purpose}; see [requires.{name}] for {CONFIG_NAME}")
    names = [name for case in cases for name in case.members]
    folders = Counter(name.split("/")[0] + "/" if "/" in name else "the top level" for name in names)
    found = ", ".join(f"{number} in {place}" for place, number in folders.items())
    yield _row("tests", found, "none; `pgrig init` writes a first one")

    def install() -> Iterator[Result]:
        with installed(subject.build, recorder):
            yield _row("install", "a server starts, and the project installs in it")

    yield from _required("install", install())
