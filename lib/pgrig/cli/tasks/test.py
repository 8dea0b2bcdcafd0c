"""`test`."""

import re
import sys
from typing import Any

from invoke.context import Context
from invoke.parser.argument import Argument

from pgrig.cli.command import Command, command, number, path_or_none, whole_number
from pgrig.errors import PgrigError


class _WithGeneratorFlags(Command):
    """Takes `--no-NAME` for any NAME on the command line; the plan checks it against the generators."""

    def get_arguments(self, ignore_unknown_help: bool | None = None) -> list[Argument]:
        arguments = [it for it in super().get_arguments(ignore_unknown_help) if it.name != "no"]
        names = {word[2:] for word in sys.argv if re.fullmatch(r"--no-\w[\w-]*", word)} - {"no-dedupe"}
        return arguments + [Argument(names=(name,), kind=bool, default=False) for name in names]


@command(
    kind=_WithGeneratorFlags,
    short={"fail_fast": "x"},
    iterable=["only", "skip", "with_"],
    help={
        "upgrade_from": "Install this version and update it, then test",
        "variant": "Use this set of server settings from pgrig.toml",
        "tle": "Install through pg_tle, as a non-superuser",
        "keep": "Leave the databases of failed files running, and say how to connect",
        "fail_fast": "Start nothing new after a failure",
        "list_": "Print the names of the tests, and run none",
        "accept": "Rewrite expected output files with the actual output",
        "junit": "Write a JUnit XML report to this file",
        "shard": "Run part I of N, as I/N",
        "skip": "Leave out this generator's files; --no-NAME says the same",
        "changed": "Run only what failed or what a change reaches",
        "watch": "Stay, and rerun on each change",
    },
)
def test(
    _: Context,
    only: list[str],
    skip: list[str],
    with_: list[str],
    jobs: str | None = None,
    verbose: bool = False,
    pg: str | None = None,
    impl: str | None = None,
    design: str | None = None,
    upgrade_from: str | None = None,
    variant: str | None = None,
    tle: bool = False,
    external: bool = False,
    timeout: str | None = None,
    keep: bool = False,
    fail_fast: bool = False,
    list_: bool = False,
    accept: bool = False,
    junit: str | None = None,
    json: str | None = None,
    shard: str | None = None,
    changed: bool = False,
    watch: bool = False,
    **no: Any,
) -> int:
    """Run the extension's tests on a throwaway Postgres."""
    from pgrig.cli.testing import Reports, Running, list_tests, run_tests
    from pgrig.project import Project
    from pgrig.run.plan import Selection, Target

    target = Target(
        whole_number("--pg", pg), path_or_none(impl), design, upgrade_from, variant, tle, external
    )
    skipped = [*skip, *(name.removeprefix("no-") for name, given in no.items() if given)]
    selection = Selection(only, skipped, with_, _shard(shard))
    running = Running(
        whole_number("-j", jobs, maximum=1024),
        number("--timeout", timeout, 0.001),
        verbose,
        fail_fast,
        keep,
        accept,
        external,
    )
    reports = Reports(path_or_none(junit), path_or_none(json))
    if list_:
        return list_tests(Project.find(), target, selection)
    if changed or watch:
        from pgrig.cli.changed import run_changed

        return run_changed(Project.find(), target, selection, running, reports, watch=watch)
    return run_tests(Project.find(), target, selection, running, reports)


def _shard(text: str | None) -> tuple[int, int] | None:
    if text is None:
        return None
    found = re.fullmatch(r"(\d{1,4})/(\d{1,4})", text)
    if not found or not 1 <= int(found[1]) <= int(found[2]):
        raise PgrigError(f"--shard takes I/N with I from 1 to N, such as 2/4, not '{text}'")
    return int(found[1]), int(found[2])
