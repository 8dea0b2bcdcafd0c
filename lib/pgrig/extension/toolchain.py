"""Compiling for a Postgres that was built with other tools than this machine has, as the pinned ones were."""

import os
import shlex
import shutil
from contextlib import suppress
from functools import cache
from pathlib import Path

from pgrig import process
from pgrig.errors import PgrigError
from pgrig.postgres.installation import Installation

_TOOLS = ("AR=ar", "AWK=awk", "FLEX=flex", "BISON=bison", "PERL=perl", "MKDIR_P=mkdir -p")
_COMPILERS = {"CC": ("cc", "c"), "CXX": ("c++", "c++")}
_WRAPPER = """#!/bin/sh
for word; do shift; case $word in {rejected}) ;; *) set -- "$@" "$word";; esac; done
exec {compiler} -idirafter "${{0%/*}}" "$@"
"""


def local_tools(installation: Installation, folder: Path, *, compiles: bool) -> list[str]:
    """Arguments for make. The programs that they name are written into `folder`."""
    if shutil.which(installation.compiler.split()[0]):
        return []
    (folder / "xlocale.h").write_text("#include <locale.h>\n")  # newer C libraries have dropped it
    flags = [it for it in installation.flags.split() if it.startswith(("-W", "-f", "-m")) and "/" not in it]
    for variable, (usual, language) in _COMPILERS.items():
        compiler = os.environ.get(variable) or usual
        rejected = _rejected(f"{compiler} -x {language}", *flags) if compiles else ()
        pattern = "|".join(map(shlex.quote, rejected)) or "--pgrig-none"
        (wrapper := folder / f"pgrig-{variable}").write_text(
            _WRAPPER.format(rejected=pattern, compiler=compiler)
        )
        wrapper.chmod(0o755)
    return [*(f"{variable}={folder}/pgrig-{variable}" for variable in _COMPILERS), *_TOOLS]


@cache  # an upgrade check builds every tag
def _rejected(compiler: str, *flags: str) -> tuple[str, ...]:
    with suppress(PgrigError):
        process.output([*shlex.split(compiler), *flags, "-fsyntax-only", os.devnull])
        return ()
    half = len(flags) // 2
    return _rejected(compiler, *flags[:half]) + _rejected(compiler, *flags[half:]) if half else flags
