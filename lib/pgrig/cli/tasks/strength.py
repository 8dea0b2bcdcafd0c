"""`coverage` and `mutate`."""

from invoke.context import Context

from pgrig.cli.command import PG_HELP, command, number, path_or_none, whole_number

_AS_IN_TEST = {
    "only": "Use the tests whose name contains this (repeatable)",
    "skip": "Leave out this generator's files",
    "with_": "Also use this generator's files",
    "jobs": "Files to run at a time (default: one per CPU)",
    "pg": PG_HELP,
    "impl": "Load this plain SQL file instead of the extension",
    "design": "Which design's specs to run (default: from the file name)",
    "timeout": "Seconds allowed for each file (default: 300)",
}


@command(
    short={"jobs": "j"},
    iterable=["only", "skip", "with_"],
    help=_AS_IN_TEST
    | {
        "lcov": "Write an LCOV tracefile here",
        "html": "Write a page of annotated source into this folder",
        "fail_under": "Exit 1 if less than this percentage of the lines ran",
    },
)
def coverage(
    _: Context,
    only: list[str],
    skip: list[str],
    with_: list[str],
    jobs: str | None = None,
    pg: str | None = None,
    impl: str | None = None,
    design: str | None = None,
    timeout: str | None = None,
    lcov: str | None = None,
    html: str | None = None,
    fail_under: str | None = None,
) -> int:
    """Show which lines, branches and functions the tests run."""
    from pgrig.cli.coverage import run_coverage
    from pgrig.cli.testing import Running
    from pgrig.project import Project
    from pgrig.run.plan import Selection, Target

    return run_coverage(
        Project.find(),
        Target(whole_number("--pg", pg), path_or_none(impl), design),
        Selection(only, skip, with_),
        Running(whole_number("-j", jobs, maximum=1024), number("--timeout", timeout, 0.001)),
        lcov=path_or_none(lcov),
        html=path_or_none(html),
        fail_under=number("--fail-under", fail_under, 0, 100),
    )
