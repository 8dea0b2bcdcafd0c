"""`pgrig doctor`: each thing that a run depends on, found or missing."""

import os
import platform
import shutil
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib.metadata import version

from pgrig import cache, report
from pgrig.cases.discover import discover
from pgrig.errors import PgrigError
from pgrig.extension.build import Builder
from pgrig.extension.tle import SOURCE_VARIABLE
from pgrig.postgres.installation import Installation, local_installations, locate_postgres
from pgrig.project import CONFIG_NAME, Project
from pgrig.results import Result, Status
from pgrig.run.plan import Target, subject_of
from pgrig.servers.template import new_cluster

_PROGRAMS = {"pg_regress": "golden suites", "pg_isolation_regress": "isolation specs", "pgbench": "bench"}
_TOOLS = {"make": "PGXS projects", "cc": "C extensions", "diff": "golden suites", "git": "releases in tags"}


class Doctor:
    """`missing` marks what would stop a run. `absent` marks what only some projects need."""

    def __init__(self, say: Callable[[str], object]) -> None:
        self._say = say
        self._missing = 0

    def examine(self, major: int | None) -> int:
        project = installation = None
        self._row("ok", "pgrig", f"{version('pgrig')} on Python {platform.python_version()}")
        with self._needing("cache"):
            self._row("ok", "cache", str(cache.root()))
        for tool, purpose in _TOOLS.items():
            self._optional(tool, shutil.which(tool), f"needed for {purpose}")
        with self._needing("postgres"):
            self._postgres(installation := locate_postgres(major))
        with self._needing("project"):
            project = Project.find()
            configured = "with" if (project.root / CONFIG_NAME).exists() else "without"
            self._row("ok", "project", f"{project.root}, {configured} {CONFIG_NAME}")
        if project and installation:
            with self._needing("extension"):
                self._extension(project, major)
        self._say(
            "\nA test run would stop; see `missing` above." if self._missing else "\npgrig can run here."
        )
        return 2 if self._missing else 0

    def _postgres(self, installation: Installation) -> None:
        self._row("ok", "postgres", f"{installation.version} in {installation.bindir}")
        for other in local_installations():
            if other != installation:
                self._row("ok", "also", f"{other.version} in {other.bindir}")
        headers = "install Postgres's development package, or set PGRIG_PINNED=1"
        self._optional("PGXS", installation.pgxs.is_file() and installation.pgxs, headers)
        for name, purpose in _PROGRAMS.items():
            try:
                self._row("ok", name, str(installation.program(name)))
            except PgrigError:
                self._row("absent", name, f"needed for {purpose}; {headers}")

    def _extension(self, project: Project, major: int | None) -> None:
        subject = subject_of(project, Target(major))
        extension = subject.builder.extension
        made = "built by make" if extension.sources else "plain files"
        self._row("ok", "extension", f"{extension.label}, {made} in {extension.folder}")
        older = [it for it in extension.versions if extension.upgrade_path(it)]
        self._optional("upgrades", older and f"from {', '.join(older)}", "no upgrade scripts")
        for other in subject.builder.required.values():
            self._row("ok", "requires", f"{other.label} in {other.folder}")
        self._companions(subject.builder)
        with self._needing("install"), new_cluster(subject.build):
            self._row("ok", "install", "a server starts, and the extension installs in it")
        with self._needing("tests"):
            names = [name for case in discover(subject, is_extension=True) for name in case.members]
            folders = Counter(name.split("/")[0] + "/" if "/" in name else "the top level" for name in names)
            found = ", ".join(f"{count} in {folder}" for folder, count in folders.items())
            self._optional("tests", found, "none; `pgrig init` writes a first one")

    def _companions(self, builder: Builder) -> None:
        for name, purpose in {"pgtap": "pgTAP suites", "pg_tle": "--tle"}.items():
            try:
                if not (name == "pg_tle" and os.environ.get(SOURCE_VARIABLE)):
                    builder.providing(builder.bare(), [name])
                self._row("ok", name, "available")
            except PgrigError:
                self._row("absent", name, f"needed for {purpose}; see [requires.{name}] for {CONFIG_NAME}")

    def _optional(self, topic: str, found: object, otherwise: str) -> None:
        self._row("ok" if found else "absent", topic, str(found or otherwise))

    @contextmanager
    def _needing(self, topic: str) -> Iterator[None]:
        try:
            yield
        except PgrigError as error:
            self._missing += 1
            self._row("missing", topic, str(error))

    def _row(self, state: str, topic: str, text: str) -> None:
        result = Result(topic, Status.SKIP if state == "absent" else Status.PASS, reason=text)
        if state == "missing":
            result.fail(text)
        report.record(result)
        head = f"{state:<8}{topic:<22}"
        self._say(head + text.replace("\n", "\n" + " " * len(head)))
