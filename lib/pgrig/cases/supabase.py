"""The tests of a Supabase project. `supabase test db` runs them in order in one database.

Files that roll back cannot tell that from a database each. One that does not may be there to set up the rest.
"""

import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from pgrig.cases.base import Case, Context, Reads
from pgrig.cases.spec.file import Spec
from pgrig.cases.spec.runner import Specs, run_specs
from pgrig.postgres import script
from pgrig.postgres.database import Database
from pgrig.results import Result

MAX_SET_UP_FILES = 3  # with more, one database for all is quicker than running them again for each test
_HARMLESS = re.compile(r"""\\(p?set|unset|echo)\b|set\s|create\s+extension\s+if\s+not\s+exists\s+"?pgtap\b""")
_BEGINS = re.compile(r"(begin|start\s+transaction)\b")
_ROLLS_BACK = re.compile(r"(rollback|abort)(\s+(work|transaction))?")
# Each of these ends the transaction, or may run what does.
_MAY_END = re.compile(
    r"(commit|end|abort|prepare\s+transaction)\b|rollback\b(?!(\s+\w+)?\s+to\b)|:"
    r"|\\(c\b|connect|gexec|!|(i|ir|include\w*)\s.*[:~])"
)


def in_supabase_order(specs: list[Spec]) -> list[Case]:
    specs = sorted(specs, key=lambda spec: str(spec.path))
    lasting = [spec for spec in specs[:-1] if not _rolls_back(spec)]
    if len(lasting) > MAX_SET_UP_FILES:
        return [Specs(specs)]
    return [AfterSetUp(spec, [it for it in lasting if str(it.path) < str(spec.path)]) for spec in specs]


def _rolls_back(spec: Spec) -> bool:
    """Whether the file is one transaction that rolls back. In doubt it says no, which only costs time."""
    texts = (it.text.lower() for it in script.statements(spec.path, spec.cwd))
    match [it for it in texts if not _HARMLESS.match(it)]:
        case [first, *within, last] if _BEGINS.match(first) and _ROLLS_BACK.fullmatch(last):
            return not any(map(_MAY_END.match, within))
    return False


class AfterSetUp(Case):
    """A test, in a database where the files that it may need have run. Each of those is a test as well."""

    def __init__(self, spec: Spec, set_up: list[Spec]) -> None:
        super().__init__({spec.name: spec.path})
        self.specs = [*set_up, spec]

    def reads(self, root: Path) -> Reads:
        return Reads([spec.path for spec in self.specs], self.specs[0].cwd)

    def run(self, context: Context) -> Iterator[Result]:
        failed: list[str] = []

        def inspect(result: Result, database: Database) -> None:
            if result.name == self.name:
                context.inspect(result, database)

        for result in run_specs(self.specs, replace(context, inspect=inspect)):
            if result.name != self.name:
                if result.failed:
                    failed.append(result.name)
                continue
            if result.failed:
                result.notices += [f"{name} runs before it, and failed" for name in failed]
            yield result
