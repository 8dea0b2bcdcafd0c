"""Time each task through each interface, and on large inputs: `python -m tools.speed.sizes`."""

import json
import statistics
import subprocess
import sys
from pathlib import Path

from pgrig import process
from pgrig.scratch import Scratch
from tools.speed.timing import timed
from tools.speed.workloads import Files, pgtap_files, versions

RUNS = 3
_QUICK = "--duration 0.1 --repeats 1 --no-baseline"
# Each task's arguments, and the nox session that runs just that.
_TASKS = {
    "test": ("", "test"),
    "audit": ("", "audit"),
    "check-upgrade": ("", ""),
    "write-upgrade": ("", ""),
    "roundtrip": ("", ""),
    "sync-upgrade": ("", ""),
    "coverage": ("", ""),
    "mutate": ("--fresh", ""),
    "verify": ("", ""),
    "capabilities": ("", ""),
    "bench": (_QUICK, "bench"),
    "doctor": ("", ""),
}
_SET_UP = {
    "tasks.py": "from pgrig.cli.tasks import collection\nnamespace = collection()\n",
    "noxfile.py": "from pgrig.cli.sessions import register\nregister()\n",
    "Makefile": "".join(f".PHONY: {it}\n{it}:\n\t@pgrig $@ {words}\n" for it, (words, _) in _TASKS.items()),
    "pgrig.toml": "majors = [18]\n",
}
_SPEC = {"spec/a.sql": "select tap.plan(1); select tap.is(f1_1(1), 2);"}
_BENCH = {
    "bench/seed.sql": "insert into t1 select generate_series(1, :rows);",
    "bench/workloads/lookup.sql": "\\set id random(1, :rows)\nselect f1_1(id) from t1 where id = :id;",
}
_PROBES = {
    "spec/capabilities.toml": "[capabilities.key]\n"
    "violating = 'insert into t1 values (null)'\ncontrol = 'insert into t1 values (1)'\n"
}


def _contract(assertions: int) -> Files:
    return {"contract.json": json.dumps({"verify": {"tables": [{"name": "public.t1"}] * assertions}})}


def _large_script() -> Files:
    body = "".join(
        f"create function f1_{n}(a int) returns int language plpgsql as $$\n"
        f"begin -- {'żółć ' * 100}\n  if a < 0 then return 0; end if;\n  return a + {n};\nend$$;\n"
        for n in range(5000)
    )
    section = f"-- >>> all section: begin\n{body}-- <<< all section: end\n"
    scripts = {"probe--1.sql": "", "probe--2.sql": section, "probe--1--2.sql": section}
    return {"probe.control": "default_version = '2'\n"} | scripts | _SPEC


def _thresholds(count: int) -> Files:
    """Functions of four mutants each, with a spec for each that catches them."""
    body = "create function f{0}(a int) returns int language plpgsql as"
    body += " $$begin if a >= {0} then return 1; end if; return 0; end$$;\n"
    spec = "select tap.plan(2); select tap.is(f{0}({0}), 1); select tap.is(f{0}({0} - 1), 0);"
    script = {"probe--1.sql": "".join(map(body.format, range(count)))}
    return pgtap_files(0) | script | {f"spec/{n}.sql": spec.format(n) for n in range(count)}


def _one_spec(text: str) -> Files:
    return pgtap_files(0) | {"spec/a.sql": text}


def _time(files: Files, commands: list[str], runs: int) -> list[tuple[str, str]]:
    """The seconds and the peak memory of each command, after a run that warms the caches."""
    path = f"{Path(sys.executable).parent}:{process.environment()['PATH']}"
    env = process.environment({"PATH": path, "PGRIG_PINNED": "1"})
    cells = []
    with Scratch(on_disk=True) as scratch:
        for name, text in (_SET_UP | files).items():
            (scratch.path / name).parent.mkdir(parents=True, exist_ok=True)
            (scratch.path / name).write_text(text, encoding="utf-8")
        for command in commands:
            results = [timed(command.split(), cwd=scratch.path, env=env) for _ in range(runs + 1)][1:]
            _, status, output = results[-1]
            if status and "pgrig: " in output:  # make and nox do not pass its exit status on
                raise subprocess.CalledProcessError(status, command, output)
            seconds = statistics.median(timing.seconds for timing, _, _ in results)
            cells.append((f"{seconds:.2f} s", f"{results[-1][0].mebibytes:.0f}"))
    return cells


def _by_interface() -> None:
    print("| Task | pgrig | invoke | make | nox | Peak MiB |\n|---|--:|--:|--:|--:|--:|")
    small = versions(1) | _SPEC | _BENCH | _PROBES | _contract(10)
    for task, (words, session) in _TASKS.items():
        commands = [f"pgrig {task} {words}", f"invoke {task} {words}", f"make {task}"]
        commands += [f"nox -s {session} -- {words}"] if session else []
        cells = _time(_thresholds(1) if task == "mutate" else small, commands, RUNS)
        seconds = [*(it for it, _ in cells), ""][:4]
        print(f"| `{task}` | {' | '.join(seconds)} | {cells[0][1]} |", flush=True)


def _large_inputs() -> None:
    print("| Input | Task | Time | Peak MiB |\n|---|---|--:|--:|")
    rows = "select tap.plan(1000000); select tap.is(n, n, 'row ' || n) from generate_series(1, 1000000) n;"
    on_script = [
        "test",
        "check-upgrade",
        "roundtrip",
        "sync-upgrade",
        "coverage",
        "mutate --fresh --sample 50",
    ]
    scales = [f"bench {_QUICK} --scale {scale}" for scale in ("medium", "large")]
    for title, files, tasks in (
        ("2,000 pgTAP files", pgtap_files(2000), ["test", "test --changed", "coverage"]),
        ("A million assertions in one file", _one_spec(rows), ["test"]),
        ("A spec that prints without end", _one_spec("\\! yes"), ["test"]),
        ("A 5 MB non-ASCII script of 5,000 functions", _large_script(), on_script),
        ("50 versions", versions(50), ["check-upgrade", "write-upgrade"]),
        ("300 PL/pgSQL functions", _thresholds(300), ["audit"]),
        ("3,000 of them", _thresholds(3000), ["audit"]),
        ("40 mutants and 10 specs", _thresholds(10), ["mutate --fresh"]),
        ("400 mutants and 100 specs", _thresholds(100), ["mutate --fresh"]),
        ("A contract of 10,000 assertions", versions(1) | _contract(10_000), ["verify"]),
        ("100,000 and a million seeded rows", versions(1) | _BENCH, scales),
    ):
        cells = _time(files, [f"pgrig {task}" for task in tasks], 1)
        for number, (task, (seconds, memory)) in enumerate(zip(tasks, cells, strict=True)):
            shown = task.replace(f" {_QUICK}", "")
            print(f"| {'' if number else title} | `{shown}` | {seconds} | {memory} |", flush=True)


if __name__ == "__main__":
    _by_interface()
    print()
    _large_inputs()
