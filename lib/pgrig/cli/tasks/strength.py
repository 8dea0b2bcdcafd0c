"""`coverage` and `mutate`."""

from invoke.context import Context

from pgrig.cli.command import command, number, path_or_none, whole_number
from pgrig.errors import PgrigError


@command(
    iterable=["only", "skip", "with_"],
    help={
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


@command(
    values={"seed": "N"},
    iterable=["only", "skip", "with_", "function", "except_"],
    help={
        "jobs": "Mutants to try at a time (default: one per CPU)",
        "verbose": "Print every mutant, not only the survivors",
        "function": "Mutate only this function or other object; a glob, or a mutant's id (repeatable)",
        "except_": "Leave out this function or other object (repeatable)",
        "since": "Mutate only the lines changed since this git revision",
        "sample": "Try only this many mutants, chosen by --seed",
        "seed": "Which sample (default: 0)",
        "fresh": "Try again the mutants that an earlier run judged",
        "list_": "Print the mutants, and try none",
        "named": "Try the named mutants of pgrig.toml instead",
        "fail_under": "Exit 1 if less than this percentage is caught (default: 100)",
    },
)
def mutate(
    _: Context,
    only: list[str],
    skip: list[str],
    with_: list[str],
    function: list[str],
    except_: list[str],
    jobs: str | None = None,
    verbose: bool = False,
    pg: str | None = None,
    impl: str | None = None,
    design: str | None = None,
    timeout: str | None = None,
    since: str | None = None,
    sample: str | None = None,
    seed: str = "0",
    fresh: bool = False,
    list_: bool = False,
    named: bool = False,
    fail_under: str = "100",
) -> int:
    """Put small faults in the extension, and show those that no test notices."""
    from pgrig.analysis.mutation.mutants import Choice
    from pgrig.cli.mutating import Mutating, run_mutate, run_named
    from pgrig.cli.testing import Running
    from pgrig.project import Project
    from pgrig.run.plan import Selection, Target

    target = Target(whole_number("--pg", pg), path_or_none(impl), design)
    selection = Selection(only, skip, with_)
    running = Running(whole_number("-j", jobs, maximum=1024), number("--timeout", timeout, 0.001), verbose)
    choice = Choice(
        function, except_, since, whole_number("--sample", sample), whole_number("--seed", seed, 0) or 0
    )
    how = Mutating(choice, number("--fail-under", fail_under, 0, 100) or 0, not fresh, list_)
    if named and (how != Mutating(Choice()) or impl or design):
        raise PgrigError("--named tries every named mutant on its own script; it takes no choice of either")
    if named:
        return run_named(Project.find(), target, selection, running)
    return run_mutate(Project.find(), target, selection, running, how)
