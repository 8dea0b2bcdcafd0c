"""Time `pgrig write-upgrade`, proof included: `python -m tools.speed.writing`. Exits 1 above a target."""

import statistics
import sys
import time

from pgrig import process
from pgrig.scratch import Scratch

RUNS = 5
TARGETS = {1: 1.5, 2000: 15.0}  # seconds, for so many changed functions
FUNCTION = "create function f{n}(a int) returns int language sql as 'select {body}';\n"


def seconds_for(size: int) -> float:
    with Scratch(on_disk=True) as scratch:
        root = scratch.path
        (root / "probe.control").write_text("default_version = '2'\n")
        for version, body in ((1, "a"), (2, "-a")):
            functions = (FUNCTION.format(n=n, body=body) for n in range(size))
            (root / f"probe--{version}.sql").write_text("".join(functions))
        started = time.monotonic()
        process.output([sys.executable, "-m", "pgrig", "write-upgrade"], cwd=root, env=process.environment())
        return time.monotonic() - started


def main() -> int:
    missed = False
    for size, target in TARGETS.items():
        median = statistics.median(seconds_for(size) for _ in range(RUNS))
        print(f"{size:>5} changed: {median:.2f} s, target {target} s")
        missed |= median > target
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
