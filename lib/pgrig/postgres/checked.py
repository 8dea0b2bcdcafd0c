"""`--checked`: a Postgres built from source, in which every memory fault that it can see is a crash."""

import os
import re
import sys
import time
from collections import deque
from pathlib import Path

from pgrig import cache, process, processors
from pgrig.errors import ServerError
from pgrig.postgres import source
from pgrig.postgres.installation import Installation, describe, usual_major
from pgrig.scratch import Scratch

_FLAGS = "-Og -fno-omit-frame-pointer -fsanitize=address,undefined -fno-sanitize-recover=all"
_CONFIGURE = ("--enable-cassert", "--enable-debug", "--without-readline", "--without-icu")
_OPTIONAL = {
    "zlib.h": ("--with-zlib", "--without-zlib"),
    "openssl/ssl.h": ("--with-openssl", "--without-openssl"),
}
# Postgres leaves its memory to the end of the process, and measures the depth of the real stack.
_ASAN = "detect_leaks=0:abort_on_error=1:handle_abort=1:detect_stack_use_after_return=0"
# Linked into each program, so that the options hold whoever starts it.
_DEFAULTS = f"""
const char *__asan_default_options(void) {{ return "{_ASAN}"; }}
"""
# Postgres only warns of a damaged memory context or a leaked resource. These become PANICs.
_WARNING = r"\b(elog|ereport)\(WARNING,"
_ALLOCATORS = ("aset.c", "generation.c", "slab.c", "bump.c", "alignedalloc.c")
_LEAK = r'(?=\s*"[^"]*(?:leak|was not closed|still active|seem to remain))'
_PROGRESS_SECONDS = 15


def checked_postgres(major: int | None) -> Installation:
    """A Postgres with assertions and sanitizers. It is built once for each source and compiler."""
    if major is None:
        major, named = usual_major(), source.named_sources()
        major = major if major in named or not named else max(named)
    origin, compiler = source.source_of(major), os.environ.get("CC") or "cc"
    version = process.output([*compiler.split(), "--version"], env=process.environment())
    key = cache.key(source.identity(origin), version, _FLAGS, _CONFIGURE, _DEFAULTS, _ALLOCATORS, _LEAK)
    return describe(
        cache.entry("checked", key, lambda prefix: _build(origin, compiler, prefix), keep=6) / "bin"
    )


def _build(origin: Path, compiler: str, prefix: Path) -> None:
    if not re.fullmatch(r"[\w/.+-]+", str(prefix)):
        raise ServerError(f"Postgres cannot be built into {prefix}; set PGRIG_CACHE to a path without spaces")
    print(f"Building {origin.name} with assertions and sanitizers, once; it takes minutes", file=sys.stderr)
    with Scratch(on_disk=True) as scratch:
        tree = scratch.path
        source.extract(origin, tree)
        _panic_at_warnings(tree / "src/backend")
        (tree / "defaults.c").write_text(_DEFAULTS)
        _step([*compiler.split(), "-c", "defaults.c", "-o", prefix / "defaults.o"], tree)
        options = [it[0] if _has_header(compiler, header) else it[1] for header, it in _OPTIONAL.items()]
        variables = (f"CC={compiler}", f"CFLAGS={_FLAGS}", f"LDFLAGS_EX={prefix}/defaults.o")
        _step(["./configure", f"--prefix={prefix}", *_CONFIGURE, *options, *variables], tree)
        for folder in (".", "contrib", "src/test/isolation"):
            _step(["make", "-C", folder, f"-j{processors.count()}", "install"], tree)
        source.extract(origin, describe(prefix / "bin").pgxs.parents[2], "src/test/perl")


def _panic_at_warnings(backend: Path) -> None:
    changed = set()
    for path in backend.rglob("*.c"):
        pattern = _WARNING if path.name in _ALLOCATORS else _WARNING + _LEAK
        text, count = re.subn(pattern, r"\1(PANIC,", path.read_text("latin-1"))
        if count:
            path.write_text(text, "latin-1")
            changed.add(path.name)
    if missed := {"aset.c", "resowner.c"} - changed:
        raise ServerError(f"this Postgres reports leaks in a way that pgrig does not know, in {min(missed)}")


def _has_header(compiler: str, header: str) -> bool:
    command = [*compiler.split(), "-fsyntax-only", "-x", "c", "-include", header, os.devnull]
    return not process.stream(command, process.ignore)


def _step(command: process.Argv, tree: Path) -> None:
    tail: deque[str] = deque(maxlen=25)
    started = shown = time.monotonic()

    def note(line: str) -> None:
        nonlocal shown
        tail.append(line[:300])
        if "Entering directory" in line and time.monotonic() - shown > _PROGRESS_SECONDS:
            shown = time.monotonic()
            print(
                f"  {shown - started:.0f} s: {line.rpartition(f'{tree}/')[2][:-1]}",
                file=sys.stderr,
                flush=True,
            )

    if process.stream(command, note, cwd=tree, env=process.environment({"ASAN_OPTIONS": _ASAN}), umask=0o022):
        cure = "it needs a C compiler with AddressSanitizer, make, perl, bison and flex"
        raise ServerError("\n  ".join([f"could not build Postgres; {cure}:", *tail]))
