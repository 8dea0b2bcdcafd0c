"""The options of `mutate`."""

from pgrig.options import option
from pgrig.run.options import SuiteOptions


class MutateOptions(SuiteOptions):
    function: list[str] = option(
        "Mutate only this function or other object; a glob, or a mutant's id (repeatable)"
    )
    except_: list[str] = option("Leave out this function or other object (repeatable)")
    verbose: bool = option("Print every mutant, not only the survivors", short="v")
    since: str | None = option("Mutate only the lines changed since this git revision", "REF")
    sample: int | None = option("Try only this many mutants, chosen by --seed", "N")
    seed: int = option("Which sample (default: 0)", "N", default=0, least=0)
    fresh: bool = option("Try again the mutants that an earlier run judged")
    list_: bool = option("Print the mutants, and try none")
    named: bool = option("Try the named mutants of pgrig.toml instead")
    fail_under: float = option(
        "Exit 1 if less than this share is caught (default: 100)", "PERCENT", default=100, least=0, most=100
    )
