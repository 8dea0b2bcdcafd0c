"""`pgrig mutate` beside a reinstall and a whole run for each mutant: python -m tools.speed.mutation."""

import argparse
import os
import re
import subprocess
import sys
from dataclasses import replace

from pgrig import processors
from pgrig.cases.base import Context, Subject
from pgrig.coverage.sources import rewritten
from pgrig.coverage.trace import tracing
from pgrig.errors import InstallError
from pgrig.mutation.mutants import Choice, Mutant, mutants_of
from pgrig.project import Project
from pgrig.run.options import Selection, Target
from pgrig.run.plan import make_plan, subject_of
from pgrig.run.schedule import run_cases
from pgrig.servers.throwaway import Throwaway


def cpu_seconds() -> float:
    """Ours, and that of every server and client that has ended."""
    return sum(os.times()[:4])


def plain_verdict(subject: Subject, mutant: Mutant, selection: Selection) -> str:
    project = subject.project
    with (
        rewritten(subject, {mutant.source: [mutant.edit]}) as mutated,
        Throwaway(private_stages=True) as server,
    ):
        plan = replace(make_plan(project, Target(), selection), subject=mutated)
        context = Context(mutated, server, project.config.timeout, processors.count())
        try:
            results = list(run_cases(plan.cases, context))
        except InstallError:
            return "DOES NOT INSTALL"
    return "CAUGHT" if any(result.failed for result in results) else "SURVIVED"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sample", type=int, default=100, help="mutants for pgrig mutate")
    parser.add_argument("--compared", type=int, default=10, help="how many of them also get a whole run")
    parser.add_argument("--skip", action="append", default=[], help="a generator to leave out")
    options = parser.parse_args()

    started = cpu_seconds()
    command = [sys.executable, "-m", "pgrig", "mutate", "-v", "--fresh", "--fail-under=0"]
    command += [f"--sample={options.sample}", *(f"--skip={name}" for name in options.skip)]
    output = subprocess.run(command, check=True, capture_output=True, text=True).stdout
    alike = {"TIMED OUT": "CAUGHT", "UNREACHED": "SURVIVED"}
    ours = {
        name: alike.get(fate, fate) for fate, name in re.findall(r"(?m)^([A-Z ]+)  .*  (\S+:\w+)$", output)
    }
    quick = (cpu_seconds() - started) / len(ours)

    subject = subject_of(Project.find(), Target())
    with tracing(subject) as tracer:
        compared = Choice(sample=options.compared).among(mutants_of(tracer), subject.project.root)
    started, agreed = cpu_seconds(), 0
    for mutant in compared:
        verdict = plain_verdict(subject, mutant, Selection(skip=options.skip))
        agreed += verdict == ours[mutant.id]
        print(f"{mutant.id}: {ours[mutant.id]} by mutate, {verdict} by a whole run", flush=True)
    plain = (cpu_seconds() - started) / len(compared)
    print(
        f"CPU for each mutant: {quick:.2f}s by mutate, {plain:.2f}s by a whole run: {plain / quick:.1f} times"
    )
    print(f"{agreed} of {len(compared)} verdicts agree")
    return int(agreed < len(compared))


if __name__ == "__main__":
    sys.exit(main())
