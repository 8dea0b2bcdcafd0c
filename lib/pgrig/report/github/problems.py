"""Failed checks and compiler warnings, each once, with its place in the repository."""

import os
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import cache
from itertools import chain, zip_longest
from pathlib import Path

from pgrig import git
from pgrig.redact import redact
from pgrig.results import Check, Result, Status

_PLACE = re.compile(r"^ *(?:pgrig: )?([^:\n]{1,500})(?::(\d{1,9}))?(?::\d+)?: ", re.MULTILINE)
_SEARCHED = 10_000  # characters of a message in which a place is looked for


@dataclass
class Problem:
    text: str  # redacted
    file: str | None  # from the top of the repository
    line: int | None
    names: dict[str, None] = field(default_factory=dict)  # the Results that have it, in order
    rerun: str | None = None

    @property
    def title(self) -> str:
        names = list(self.names)
        return redact(", ".join(names[:6]) + (f" and {len(names) - 6:,} more" if names[6:] else ""))

    @property
    def message(self) -> str:
        return f"{self.text}\nrerun: {redact(self.rerun)}" if self.rerun else self.text


def problems_of(results: Iterable[Result]) -> list[Problem]:
    """The first of each Result comes first, so that one broken file cannot crowd out the others."""
    failed = [result for result in results if result.failed]
    each = [
        [(result, check) for check in result.failures or [Check(result.reason or "failed", Status.FAIL)]]
        for result in failed
    ]
    found: dict[tuple[str, str | None, int | None], Problem] = {}
    in_repository = cache(_in_repository)
    for result, check in filter(None, chain.from_iterable(zip_longest(*each))):
        key = ("\n".join([check.description, *check.details]), check.path, check.line)
        problem = found[key] = found.get(key) or _problem(*key, in_repository)
        problem.names[result.name] = None
        problem.rerun = problem.rerun or result.rerun
    return list(found.values())


def compiler_problems(warnings: Iterable[str]) -> list[Problem]:
    problems = [_problem(it, None, None, _in_repository) for it in sorted(warnings)]
    for problem in problems:
        problem.names["compiler warning"] = None
    return problems


def _problem(
    text: str, path: str | None, line: int | None, in_repository: Callable[[str], str | None]
) -> Problem:
    if not path:  # the messages of make, the compiler and a failed install have their place in their text
        places = sorted(_PLACE.findall(text[:_SEARCHED]), key=lambda it: not it[1])
        path, number = next((it for it in places if in_repository(it[0])), (None, ""))
        line = int(number) if number else None
    file = in_repository(path) if path else None
    if path and not file:
        text, line = f"{path}{f':{line}' if line else ''}  {text}", None
    return Problem(redact(text), file and redact(file), line)


def _in_repository(shown: str) -> str | None:
    """A path as pgrig shows it, from the current folder, as GitHub needs it: from the top of the checkout."""
    if not os.path.isfile(shown):
        return None
    path, here = Path(shown).resolve(), Path.cwd()
    workspace = Path(os.environ.get("GITHUB_WORKSPACE") or git.repository(here) or here).resolve()
    # The workflow may have put the checkout below the workspace, and the project may be a submodule of it.
    folders = [it for it in reversed(path.parents) if it.is_relative_to(workspace)]
    top = next((it for it in folders if (it / ".git").exists()), workspace)
    return str(path.relative_to(top)) if folders else None
