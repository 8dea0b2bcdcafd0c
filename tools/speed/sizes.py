"""Time each task through each interface, and on large inputs: `python -m tools.speed.sizes`."""

import statistics
import subprocess
import sys
from pathlib import Path

from pgrig import process
from pgrig.scratch import Scratch
from tools.speed.compare import timed
from tools.speed.workloads import Files, pgtap_files, versions

RUNS = 3
_TASKS = ("test", "check-upgrade", "roundtrip", "sync-upgrade", "coverage", "mutate")
_SET_UP = {
    "tasks.py": "from pgrig.cli.tasks import collection\nnamespace = collection()\n",
    "noxfile.py": "from pgrig.cli.sessions import register\nregister()\n",
    "Makefile": "{0}:\n\t@pgrig $@\n.PHONY: {0}\n".format(" ".join(_TASKS)),
    "pgrig.toml": "majors = [18]\n",
}
_SPEC = {"spec/a.sql": "select tap.plan(1); select tap.is(f1_1(1), 2);"}


def _large_script() -> Files:
    body = "".join(
        f"create function f1_{n}(a int) returns int language plpgsql as $$\n"
        f"begin -- {'żółć ' * 100}\n  return a + {n};\nend$$;\n"
        for n in range(5000)
    )
    section = "-- >>> all section: begin\n{}-- <<< all section: end\n"
    scripts = {
        "probe--1.sql": "",
        "probe--2.sql": section.format(body),
        "probe--1--2.sql": section.format(body),
    }
    return {"probe.control": "default_version = '2'\n"} | scripts | _SPEC


def _million() -> Files:
    rows = "select tap.plan(1000000); select tap.is(n, n, 'row ' || n) from generate_series(1, 1000000) n;"
    return pgtap_files(0) | {"spec/a.sql": rows}


def _time(files: Files, commands: list[str], runs: int) -> list[str]:
    path = f"{Path(sys.executable).parent}:{process.environment()['PATH']}"
    env = process.environment({"PATH": path, "PGRIG_PINNED": "1"})
    cells = []
    with Scratch(on_disk=True) as scratch:
        for name, text in (_SET_UP | files).items():
            (scratch.path / name).parent.mkdir(exist_ok=True)
            (scratch.path / name).write_text(text, encoding="utf-8")
        for command in commands:
            results = [timed(command.split(), cwd=scratch.path, env=env) for _ in range(runs + 1)][1:]
            if (status := results[-1][1]) > (2 if command.startswith("make") else 1):
                raise subprocess.CalledProcessError(status, command, results[-1][2])
            seconds = statistics.median(timing.seconds for timing, _, _ in results)
            cells.append(f"{seconds:.2f} s, {results[-1][0].mebibytes:.0f} MiB")
    return cells


def main() -> None:
    print("| Task | pgrig | invoke | make | nox |\n|---|---|---|---|---|")
    for task in _TASKS:
        commands = [f"pgrig {task}", f"invoke {task}", f"make {task}", *["nox -s test"] * (task == "test")]
        print(f"| `{task}` | {' | '.join(_time(versions(1) | _SPEC, commands, RUNS))} |", flush=True)
    print("\n| Input | Task | Time and memory |\n|---|---|---|")
    for title, files, tasks in (
        ("2,000 pgTAP files", pgtap_files(2000), ["test"]),
        ("A million assertions in one file", _million(), ["test"]),
        ("A 5 MB non-ASCII script of 5,000 functions", _large_script(), _TASKS[:5]),
        ("50 versions", versions(50), ["check-upgrade"]),
    ):
        for task in tasks:
            print(f"| {title} | `{task}` | {_time(files, [f'pgrig {task}'], 1)[0]} |", flush=True)


if __name__ == "__main__":
    main()
