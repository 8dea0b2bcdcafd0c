"""A command line of pg_regress or pg_isolation_regress, taken apart."""

import argparse
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from pgrig.errors import PgrigError, SourceError
from pgrig.extension.builds.place import TREE_MARK
from pgrig.extension.model import Golden
from pgrig.files import read_text

REGRESS = "pg_regress"
ISOLATION = "pg_isolation_regress"
_SINGLE = ("inputdir", "expecteddir", "outputdir", "dbname", "user", "encoding", "temp-instance", "dlpath")
_REPEATED = ("schedule", "temp-config", "load-extension", "create-role")
_PASSED_ON = ("launcher", "max-connections", "max-concurrent-tests")
_OURS_TO_GIVE = ("host", "port", "bindir", "config-auth")
_CHOOSES_A_SERVER = re.compile(r"PG(HOST\w*|PORT|USER|DATABASE|SERVICE\w*|PASS\w*|SSL\w*)=")
_ASSIGNMENT = re.compile(r"\w+=")


def relative_name(*parts: str) -> str:
    return os.path.normpath(Path(*parts))


@dataclass
class Invocation:
    """A driver's command line, without the options that choose a server.

    Folders are relative to `workdir`.
    """

    program: str
    groups: list[list[str]]  # the tests of a group run at the same time
    workdir: str = "."  # where make runs it, among the sources
    inputdir: str = "."
    expecteddir: str = "."
    outputdir: str = "."
    dbname: str = "regression"
    user: str | None = None
    encoding: str | None = None
    use_existing: bool = False
    temp_instance: bool = False
    temp_configs: list[Path] = field(default_factory=list)
    extensions: list[str] = field(default_factory=list)
    roles: list[str] = field(default_factory=list)
    ignored: list[str] = field(default_factory=list)
    others: list[str] = field(default_factory=list)
    env: dict[str, str] = field(default_factory=dict)
    dlpath: str | None = None  # where tests find the libraries that make built for them

    @classmethod
    def parse(cls, golden: Golden, sources: Mapping[str, Path]) -> "Invocation":
        exported = [word for word in golden.arguments if _ASSIGNMENT.match(word)]
        env = dict(word.split("=", 1) for word in exported if not _CHOOSES_A_SERVER.match(word))
        workdir = relative_name(env.pop("PWD", ".").replace(TREE_MARK.decode(), "."))
        known, rest = _options(golden.program, [word for word in golden.arguments if word not in exported])

        def local(name: str | None) -> str:
            """A path from the folder that it runs in."""
            name = (name or ".").replace(TREE_MARK.decode(), os.path.relpath(".", workdir))
            return os.path.relpath(relative_name(workdir, name), workdir) if name[0] != "/" else name

        def inside(name: str) -> bool:
            return not relative_name(workdir, name).startswith(("/", ".."))

        def source(option: str, name: str) -> Path:
            # A Makefile that also builds in Postgres's own tree names its files by that tree's paths.
            for candidate in (local(name), *([] if inside(local(name)) else [Path(name).name])):
                if found := sources.get(relative_name(workdir, candidate)):
                    return found
            raise PgrigError(
                f"the suite's {option} names {local(name)}, which is not among the project's files"
            )

        for option in ("inputdir", "expecteddir"):
            if not inside(folder := local(getattr(known, option))):
                raise PgrigError(f"the suite's --{option} names {folder}, which is outside the project")
        outputdir = local(known.outputdir or ("output_iso" if golden.program == ISOLATION else "."))
        passed = {name: getattr(known, name.replace("-", "_")) for name in _PASSED_ON}
        invocation = cls(
            golden.program,
            groups=[],
            workdir=workdir,
            inputdir=local(known.inputdir),
            expecteddir=local(known.expecteddir),
            outputdir=outputdir if inside(outputdir) else "pgrig-output",
            dbname=known.dbname or cls.dbname,
            user=known.user,
            encoding=known.encoding,
            use_existing=known.use_existing,
            temp_instance=bool(known.temp_instance),
            temp_configs=[source("--temp-config", name) for name in known.temp_config],
            extensions=known.load_extension,
            roles=[name for names in known.create_role for name in names.split(",")],
            others=[f"--{name}={value}" for name, value in passed.items() if value]
            + [word for word in rest if word.startswith("-")],
            env=env,
            dlpath=local(known.dlpath) if known.dlpath and inside(local(known.dlpath)) else None,
        )
        for schedule in known.schedule:
            invocation.read_schedule(source("--schedule", schedule))
        invocation.groups += [[word] for word in rest if not word.startswith("-")]
        return invocation

    def read_schedule(self, path: Path) -> None:
        for number, line in enumerate(read_text(path).splitlines(), 1):
            keyword, _, names = line.partition("#")[0].strip().partition(":")
            if keyword == "test" and names.split():
                self.groups.append(names.split())
            elif keyword == "ignore":
                self.ignored += names.split()
            elif keyword:
                raise SourceError(path, number, f"expected 'test: NAME ...', not {line!r}")

    def scripts_of(self, test: str) -> list[str]:
        """Where, among the sources, the driver looks for a test's script, in order."""
        name = f"specs/{test}.spec" if self.program == ISOLATION else f"sql/{test}.sql"
        return [relative_name(self.workdir, folder, name) for folder in (self.outputdir, self.inputdir)]

    def expected_of(self, test: str) -> list[str]:
        """Likewise for its expected output. Postgres 15 and 16 differ here; either way is taken."""
        folders = (self.expecteddir, self.outputdir, self.inputdir)
        if self.program == ISOLATION and self.expecteddir == ".":
            folders = (self.outputdir, self.inputdir, self.expecteddir)
        return [relative_name(self.workdir, folder, "expected", f"{test}.out") for folder in folders]


def _options(program: str, arguments: list[str]) -> tuple[argparse.Namespace, list[str]]:
    parser = argparse.ArgumentParser(add_help=False, exit_on_error=False)
    for name in (*_SINGLE, *_PASSED_ON, *_OURS_TO_GIVE):
        parser.add_argument(f"--{name}")
    for name in _REPEATED:
        parser.add_argument(f"--{name}", action="append", default=[])
    parser.add_argument("--use-existing", action="store_true")
    try:
        return parser.parse_known_args(arguments)
    except argparse.ArgumentError as error:
        raise PgrigError(f"the suite's options for {program}: {error}") from error
