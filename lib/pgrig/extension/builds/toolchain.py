"""The compilers and tools that a build finds first on its PATH.

They add the object cache, and stand in for tools that Postgres was built with but this machine lacks.
"""

import os
import re
import shlex
import shutil
from contextlib import suppress
from pathlib import Path

from pgrig import cache, process
from pgrig.errors import PgrigError
from pgrig.extension.builds.compiles import asking
from pgrig.postgres.installation import Installation
from pgrig.postgres.stack import SOURCE_MARK

# Variables of Makefile.global, and the usual program for each.
_TOOLS = {
    **{name.upper(): name for name in ("cpp", "ar", "ld", "ranlib", "strip", "awk", "tar")},
    **{name.upper(): name for name in ("flex", "bison", "perl", "zstd")},
    "CC": "cc",
    "CXX": "c++",
    "MKDIR_P": "mkdir",
    "install_bin": "install",
}
_COMPILERS = {"c": ("cc", "gcc", "clang"), "c++": ("c++", "g++", "clang++")}
_VARIABLES = {"c": "CC", "c++": "CXX"}
# The script first takes its own folder off PATH, or it would find itself as the compiler.
_WRAPPER = """#!/bin/sh
rest=$PATH: PATH=
while [ "$rest" ]; do
  [ "${{rest%%:*}}" = {folder} ] || PATH=$PATH:${{rest%%:*}}
  rest=${{rest#*:}}
done
PATH=${{PATH#:}} caching=
for word; do
  shift
  case $word in {rejected}) continue;; -c) caching={caching};; esac
  set -- "$@" "$word"
done
set -- {command} "$@" {last}
if [ "$caching" ]; then
{asking}
fi
exec "$@"
"""


def write_tools(installation: Installation, folder: Path, tree: Path, cached: bool) -> list[str]:
    """Returns arguments for make. `cached` says that the project has files to compile."""
    own = installation.compiler.split()[0]
    wrappers = _Wrappers(installation, folder, [str(tree)], cached)
    if cached:
        for language, names in _COMPILERS.items():
            for name in filter(shutil.which, names):
                wrappers.write(name, name, language)
        if "/" not in own and shutil.which(own):
            wrappers.write(own, own, "c")
    if not wrappers.is_foreign:
        return []
    arguments = []
    for variable, (named, rest) in _missing_tools(installation).items():
        kind = {"CC": "c", "CPP": "c", "CXX": "c++"}.get(variable)
        command = _users_compiler(kind) if kind and variable != "CPP" else _TOOLS[variable]
        # A program of the same name, unlike an argument, leaves a Makefile free to choose another.
        if "/" not in named:
            wrappers.write(named, command, kind)
        elif kind:
            wrappers.write(f"pgrig-{variable}", command, kind)
            arguments.append(f"{variable}={folder}/pgrig-{variable}{rest}")
        else:
            arguments.append(f"{variable}={command}{rest}")
    return arguments


def write_compilers(
    installation: Installation, folder: Path, trees: list[str], cached: bool, flags: str
) -> dict[str, str]:
    """Returns CC and CXX, for a build without PGXS. `trees` are the names of the sources' folder."""
    sanitizers = [
        it for it in installation.flags.split() if "sanitize" in it or it == "-fno-omit-frame-pointer"
    ]
    more = " ".join([*(sanitizers if installation.is_sanitized else []), flags])
    wrappers = _Wrappers(installation, folder, trees, cached, more)
    variables = {}
    for language, variable in _VARIABLES.items():
        for name in filter(shutil.which, _COMPILERS[language]):
            wrappers.write(name, name, language)
        if shutil.which(_users_compiler(language).split()[0]):
            wrappers.write(f"pgrig-{variable}", _users_compiler(language), language)
            variables[variable] = f"{folder}/pgrig-{variable}"
    return variables


def write_missing_headers(folder: Path) -> None:
    """A Postgres that was built elsewhere may include a header that newer C libraries have dropped."""
    (header := folder / "xlocale.h").write_text("#include <locale.h>\n")
    os.utime(header, (1, 1))  # or all that includes it would be out of date


def _users_compiler(language: str) -> str:
    return os.environ.get(_VARIABLES[language]) or _COMPILERS[language][0]


class _Wrappers:
    """Writes wrapper scripts for compilers.

    They add line tables, for the stack of a crash. The flags in `last` outrank a build's own.
    """

    def __init__(
        self, installation: Installation, folder: Path, trees: list[str], cached: bool, last: str = ""
    ) -> None:
        self._folder, self._cached, self._last = folder, cached, last
        self.is_foreign = not shutil.which(installation.compiler.split()[0])
        self._rejected = {
            it: _rejected(installation, _users_compiler(it), it)
            for it in _COMPILERS
            if self.is_foreign and cached
        }
        self._options = ["-g1", *(f"-fdebug-prefix-map={it}={SOURCE_MARK}" for it in trees)]
        if self.is_foreign:
            write_missing_headers(folder)
            self._options += ["-idirafter", str(folder)]

    def write(self, name: str, command: str, language: str | None) -> None:
        text = _WRAPPER.format(
            folder=self._folder,
            rejected="|".join(map(shlex.quote, self._rejected.get(language or "", []))) or "--pgrig-none",
            caching="yes" if self._cached and language else "",
            asking=asking(self._folder),
            command=f"{command} {shlex.join(self._options)}" if language else command,
            last=self._last if language else "",
        )
        write_program(self._folder / name, text)


def write_program(path: Path, text: str) -> None:
    path.write_bytes(os.fsencode(text))
    path.chmod(0o755)


def _missing_tools(installation: Installation) -> dict[str, tuple[str, str]]:
    """The variables of Makefile.global that name a missing program, each with it and its options."""
    text = (installation.pgxs.parent.parent / "Makefile.global").read_text(errors="replace")
    settings = re.findall(r"(?m)^(\w+)[ \t]*= *'?([\w./+-]+)'?(.*)", text)
    return {name: (it, rest) for name, it, rest in settings if name in _TOOLS and not shutil.which(it)}


def _rejected(installation: Installation, compiler: str, language: str) -> list[str]:
    """The installation's compiler flags that a local compiler does not know."""
    flags = [it for it in installation.flags.split() if it.startswith(("-W", "-f", "-m")) and "/" not in it]
    words = shlex.split(compiler)
    if not (programs := [os.stat(path) for path in map(shutil.which, words) if path]):
        return []

    def among(some: list[str]) -> list[str]:
        with suppress(PgrigError):
            process.output([*words, "-x", language, *some, "-fsyntax-only", os.devnull])
            return []
        half = len(some) // 2
        return among(some[:half]) + among(some[half:]) if half else some

    def fill(folder: Path) -> None:
        for flag in among(flags):
            (folder / str(flags.index(flag))).touch()

    identity = [(it.st_ino, it.st_size, it.st_ctime_ns) for it in programs]
    folder = cache.entry("flags", cache.key(words, identity, language, flags), fill)
    return [flag for number, flag in enumerate(flags) if (folder / str(number)).exists()]
