"""Named mutants: faults that a project writes down, each of which some test must catch."""

import re
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Literal

from msgspec import Meta

from pgrig.cases.base import Case, Context
from pgrig.config.decoding import Table, Text
from pgrig.coverage.served import Served
from pgrig.coverage.sources import Changes, Source, rewritten
from pgrig.errors import InstallError, SourceError
from pgrig.results import Result, Status
from pgrig.run.schedule import run_cases
from pgrig.servers.throwaway import Throwaway
from pgrig.sql.edits import Edit


class NamedMutant(Table):
    name: Text
    find: Text  # it must stand once in the scripts; any white space matches any other
    replace: str


class MutantsFile(Table):
    version: Literal[1]
    mutants: Annotated[list[NamedMutant], Meta(min_length=1)]
    impl: str | None = None  # a plain SQL file, in place of the extension


def change_of(mutant: NamedMutant, sources: list[Source], file: Path) -> Changes:
    pattern = re.compile(r"\s+".join(map(re.escape, mutant.find.split())))
    found = [(source, match) for source in sources for match in pattern.finditer(source.script.text)]
    if len(found) != 1:
        problem = f"the text to find stands {len(found)} times in the scripts; make it match once"
        raise SourceError(file, None, f"mutant '{mutant.name}': {problem}")
    ((source, match),) = found
    return {source: [Edit(*match.span(), mutant.replace.strip())]}


def try_named(name: str, change: Changes, cases: list[Case], context: Context) -> Result:
    """Run the cases on a named mutant. The Result passes if one of them fails."""
    result = Result(name, Status.PASS)
    with rewritten(context.subject, change) as subject, Throwaway(private_stages=True) as server:
        try:
            with server.lend(subject.build):
                pass
        except InstallError as error:
            result.fail("it does not install, which proves nothing about the tests", str(error).splitlines())
            return result
        mutated = replace(context, subject=subject, server=server)
        outcomes = list(run_cases([Served(case) for case in cases], mutated, fail_fast=True))
    if caught := [outcome.name for outcome in outcomes if outcome.failed]:
        result.reason = f"caught by {caught[0]}"
    else:
        result.fail("no test catches it")
    return result
