"""Timing one command."""

import os
import subprocess
import time
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Timing:
    seconds: float
    mebibytes: float  # the peak of its largest process


Pairs = list[tuple[Timing, Timing]]  # the peer's, and pgrig's


def timed(command: list[str], **options: Any) -> tuple[Timing, int, str]:
    """With its exit status and output."""
    started = time.perf_counter()
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, **options
    ) as child:
        assert child.stdout
        output = child.stdout.read()
        _, status, usage = os.wait4(child.pid, 0)
        child.returncode = os.waitstatus_to_exitcode(status)
    return Timing(time.perf_counter() - started, usage.ru_maxrss / 1024), child.returncode, output
