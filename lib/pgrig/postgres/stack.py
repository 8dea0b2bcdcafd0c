"""The stack of a crashed backend, with no debugger and no core file.

A server with a project's library in it gets a signal handler through LD_PRELOAD, which logs its frames.
A sanitized server logs its own.
"""

import os
import re
import shutil
import sys
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from pgrig import cache, process
from pgrig.errors import PgrigError

HANDLER = "pgrig-stack.so"
SOURCE_MARK = "/pgrig-source"  # stands for the project's folder in debug information
_SHOWN = 8
# A signal handler cannot be written in Python or SQL.
# The first backtrace() loads a library, which a handler must not, so one is made at the start.
_HANDLER = r"""
#define _GNU_SOURCE
#include <dlfcn.h>
#include <execinfo.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
static char room[1 << 16];
static void *frames[40];
static void report(int number) {
    Dl_info it;
    for (int n = 2, count = backtrace(frames, 40); n < count; n++)
        if (dladdr(frames[n], &it))
            dprintf(2, "pgrig:frame %tx %s %s\n", (char *) frames[n] - (char *) it.dli_fbase - (n > 2),
                it.dli_sname ? it.dli_sname : "??", it.dli_fname);
    raise(number);
}
__attribute__((constructor)) static void install(void) {
    int signals[] = {SIGSEGV, SIGBUS, SIGILL, SIGABRT};
    struct sigaction action = {.sa_handler = report, .sa_flags = SA_ONSTACK | SA_RESETHAND | SA_NODEFER};
    unsetenv("LD_PRELOAD");
    backtrace(frames, 1);
    sigaltstack(&(stack_t) {.ss_sp = room, .ss_size = sizeof room}, 0);
    for (int n = 0; n < 4; n++) sigaction(signals[n], &action, 0);
}
"""
_OUR_FRAME = re.compile(r"pgrig:frame ([0-9a-f]+) (\S+) (.+)")
_SANITIZER_FRAME = re.compile(r" +#(\d+) 0x[0-9a-f]+ +(?:in (.+) )?(\S+)")
_FRAMES = (_OUR_FRAME, re.compile(r" +#\d+ 0x.*|.*\)\[0x[0-9a-f]+\]"))  # the last is from a false Assert
_DIAGNOSIS = re.compile(r"(TRAP: |PANIC:  |SUMMARY: AddressSanitizer: (?!ABRT)|\S+: runtime error: )")


class Frame(NamedTuple):
    function: str
    place: str

    @property
    def is_the_projects(self) -> bool:
        """A sanitizer gives a file in a subfolder by its relative name, as it does the C library's."""
        is_relative = self.place[0].isalnum() and not self.function.startswith(("__", "??"))
        return self.place.startswith(SOURCE_MARK) or is_relative


def handler() -> bytes | None:
    """The library to preload. None where it cannot be built, which costs only the stack."""

    def fill(folder: Path) -> None:
        (source := folder / "stack.c").write_text(_HANDLER)
        process.output(
            ["cc", "-shared", "-fPIC", "-o", folder / HANDLER, source, "-ldl"], env=process.environment()
        )

    if sys.platform == "linux":
        with suppress(PgrigError):
            return (cache.entry("handlers", cache.key(_HANDLER), fill) / HANDLER).read_bytes()
    return None


def explain(log: list[str]) -> list[str]:
    """What a log says of a crash: the diagnosis, the project's frames, and then the nearest others."""
    frames = _sanitizer_frames(log) or _handler_frames(log)
    ours = [it for it in frames if it.is_the_projects][:_SHOWN]
    others = [it for it in frames if not it.is_the_projects and it.function[:2] not in ("??", "__")][:_SHOWN]
    lines = [_shown(line)[:300] for line in log if _DIAGNOSIS.match(line)][:1]
    lines += [f"in {it.function} at {_shown(it.place)}" for it in ours]
    if others:
        lines.append(f"{'also ' if ours else ''}on the stack: {', '.join(it.function for it in others)}")
    return lines


def without_stacks(log: list[str]) -> list[str]:
    """The log without its stacks. A sanitizer's report runs from a rule of `=` to its ABORTING."""
    text = re.sub(r"(?ms)^(={20,}|AddressSanitizer:DEADLYSIGNAL)$.*?^==\d+==ABORTING$\n?", "", "\n".join(log))
    return [it for it in text.splitlines() if not any(pattern.fullmatch(it) for pattern in _FRAMES)]


def _shown(text: str) -> str:
    return re.sub(rf"{SOURCE_MARK}/(\./)*", "", text)


def _sanitizer_frames(log: list[str]) -> list[Frame]:
    """The frames of a sanitizer's first stack. Later stacks tell where the memory was allocated."""
    frames: list[Frame] = []
    for found in filter(None, map(_SANITIZER_FRAME.match, log)):
        if int(found[1]) < len(frames):
            break
        frames.append(Frame(found[2] or "??", found[3]))
    return frames


def _handler_frames(log: list[str]) -> list[Frame]:
    frames = []
    for offset, symbol, file in (it.groups() for it in map(_OUR_FRAME.match, log) if it):
        is_staged = file.endswith(".so") and not os.path.islink(file)  # a link leads into the installation
        lines = _lines_at(file, offset) if is_staged else []
        frames += [it for it in lines if it.function != "??"] or [Frame(symbol, "??")]
    return frames


def _lines_at(file: str, offset: str) -> list[Frame]:
    """The frames at an address in a file: more than one where functions were inlined."""
    lines: list[str] = []
    if shutil.which("addr2line"):
        command = ["addr2line", "--functions", "--inlines", "--demangle", "-e", file, offset]
        process.stream(command, lines.append, process.ignore, timeout=30)
    return [
        Frame(name, place.partition(" (")[0]) for name, place in zip(lines[::2], lines[1::2], strict=False)
    ]
