"""Under GitHub Actions: failures as annotations at their lines, and a summary of each run."""

import os
import sys
from collections.abc import Iterable

from pgrig.report.github.annotations import workflow_commands
from pgrig.report.github.problems import compiler_problems, problems_of
from pgrig.report.github.summary import append_summary
from pgrig.results import Result


def publish(title: str, outcome: str, results: list[Result], warnings: Iterable[str]) -> None:
    errors, cautions = problems_of(results), compiler_problems(warnings)
    # Not on standard output, which must be the same as outside GitHub. Nor through `sys.stderr`, whose
    # wrapper would disarm these commands.
    for command in (*workflow_commands("error", errors), *workflow_commands("warning", cautions)):
        print(command, file=sys.__stderr__, flush=True)
    if path := os.environ.get("GITHUB_STEP_SUMMARY"):
        try:
            append_summary(path, title, outcome, errors + cautions, results)
        except OSError as error:  # as in a container that was handed the variable, but not the file
            print(f"pgrig: no job summary, since {path} cannot be written: {error.strerror}", file=sys.stderr)
