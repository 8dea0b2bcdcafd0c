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
from pgrig.postgres.database import Database
from pgrig.postgres.script import LINE_COMMENT
from pgrig.results import Result

MAX_SET_UP_FILES = 3  # with more, one database for all is quicker than running them again for each test
_HARMLESS = r"""\s|/\*(?:[^*]|\*(?!/))*\*/|\\(?:p?set|unset|echo)\b.*|set\s[^;]*;
    |create\s+extension\s+if\s+not\s+exists\s+"?pgtap\b[^;]*;"""
_BEGINS = re.compile(rf"(?:{_HARMLESS})*+(?:begin|start\s+transaction)\b", re.VERBOSE)
_ENDS = re.compile(r"\b(commit|rollback|abort)(?:\s+(?:work|transaction))?\s*(?:;|\Z)(?:\s|--.*)*")


def in_supabase_order(specs: list[Spec]) -> list[Case]:
    specs = sorted(specs, key=lambda spec: str(spec.path))
    lasting = [spec for spec in specs[:-1] if not _rolls_back(spec)]
    if len(lasting) > MAX_SET_UP_FILES:
        return [Specs(specs)]
    return [AfterSetUp(spec, [it for it in lasting if str(it.path) < str(spec.path)]) for spec in specs]


def _rolls_back(spec: Spec) -> bool:
    """In doubt it says no, which only costs time."""
    code = LINE_COMMENT.sub("", spec.text).lower()
    ends = list(_ENDS.finditer(code))
    included = (text.lower() for path, text in spec.sources.items() if path != spec.path)
    is_whole = len(ends) == 1 and ends[0][1] != "commit" and ends[0].end() == len(code)
    return is_whole and bool(_BEGINS.match(code)) and not any(map(_ENDS.search, included))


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
                failed += [result.name] * result.failed
                continue
            if result.failed:
                result.notices += [f"{name} runs before it, and failed" for name in failed]
            yield result
