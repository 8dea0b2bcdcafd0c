"""The object cache: an object is reused if compiling would repeat it.

Each command has a record: the object, its warnings, the files that the compiler said it read, and the places
where it could have looked for them. Anything that a record cannot vouch for is compiled.
"""

import hashlib
import marshal
import os
import re
import shutil
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from functools import lru_cache
from itertools import pairwise
from pathlib import Path
from stat import S_ISLNK
from typing import NamedTuple

from pgrig import cache, process
from pgrig.extension.builds.stamps import Stamp, stamp

_HEADERS_KEPT = 2048
_COARSEST_CLOCK_NS = 2 * 10**9  # of any file system
_SOURCES = (".c", ".cc", ".cpp", ".cxx")
_WITH_A_VALUE = (
    *("-o", "-x", "-I", "-D", "-U", "-include", "-imacros"),
    *("-isystem", "-iquote", "-idirafter", "-isysroot", "-arch"),
)
# Options that are known to read and write no file but the headers and the object.
_HARMLESS = (
    *("-I", "-D", "-U", "-O", "-W", "-g", "-m", "-std=", "-pthread", "-pipe", "-pedantic", "-isystem"),
    *("-fno-", "-fPI", "-fpi", "-fwrapv", "-fexcess-", "-fstack-protector", "-fstack-clash", "-fcf-"),
    *("-fvisibility", "-ftree-", "-fassociative-", "-ffast-", "-ffp-", "-funroll-", "-fomit-", "-fstrict-"),
    *("-ffunction-sections", "-fdata-sections", "-fdebug-prefix-map", "-ffile-prefix-map", "-fcommon"),
    *("-fmessage-", "-fexceptions", "-fasynchronous-", "-fopenmp", "-fsanitize=", "-fsanitize-recover"),
    *("-flto", "-ffat-lto", "-fsigned-", "-funsigned-"),
)
_NOT_HARMLESS = ("-Wa,", "-Wp,", "-gsplit", "-gen-", "-mllvm", "-module")
_WRITE_DEPENDENCIES = ("DEPENDENCIES_OUTPUT", "SUNPRO_DEPENDENCIES")
# What gcc and clang read from the environment after the driver has chosen its commands.
_VARIABLES = (
    *("CPATH", "C_INCLUDE_PATH", "CPLUS_INCLUDE_PATH", "GCC_EXEC_PREFIX", "COMPILER_PATH", "SDKROOT"),
    *("SOURCE_DATE_EPOCH", "LANG", "LC_ALL", "LC_CTYPE", "LD_LIBRARY_PATH", "LD_PRELOAD"),
)
# These make an object depend on what the compiler does not report: the clock, a file that the assembler
# reads, or the absence of a header whose name is computed. They are looked for in lower-case text.
_UNREPORTED = (
    rb"__(date|time|timestamp)__",
    rb"incbin",
    rb"\.include\s*\\",
    rb'__has_(include|include_next|embed)\s*\(\s*[^\s"<]',
    rb"define\s+\w+\s+__has_(include|embed)",
)
# One pattern for each word, since one that starts with plain text is found ten times as fast.
_NAMING = [word + rb'[ \t(]*["<]([^">\n]+)[">]' for word in (b"include(?:_next)?", b"embed")]


class CompilerCall(NamedTuple):
    command: Sequence[str]
    cwd: str
    env: Mapping[str, str]

    def path(self, name: str) -> str:
        return os.path.join(self.cwd, name)

    def which(self, name: str) -> str | None:
        folders = os.pathsep.join(map(self.path, os.get_exec_path(self.env)))
        return shutil.which(self.path(name) if "/" in name else name, path=folders)

    def run(self, *arguments: str, **variables: str) -> tuple[int, bytes]:
        """The compiler's exit status, and all that it printed."""
        env = {**self.env, **variables}
        status, out, errors = process.captured([self.command[0], *arguments], cwd=self.cwd, env=env)
        return status, out + errors


class ObjectCache:
    """Compiles or reuses the objects of one build, and keeps their records in `folder`."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._search_paths: dict[str, list[str]] = {}  # most files of a build have the same options

    def compile(self, call: CompilerCall, answer: Callable[[int, bytes], object]) -> None:
        """`answer` gets the exit status and the output. It is not called if the command cannot be cached."""
        started, arguments = time.time_ns(), call.command[1:]
        if not ((ends := _source_and_object(call)) and (key := _key(call))):
            return
        source, target, record = ends[0], call.path(ends[1]), self._folder / key
        if (warnings := _reuse(record, target)) is not None:
            answer(0, warnings)
            return
        listing = record.with_suffix(f".{os.urandom(4).hex()}.d")
        observing = ["-MD", "-MF", str(listing), "-MT", "object", "-Wdate-time", "-Wno-error=date-time"]
        status, said = call.run(*arguments, *observing)
        try:
            files = {path: _content(path) for path in map(call.path, _files_in(listing))}
            compiled = _read(target)
        except OSError:
            files = {}
        answer(status, said)  # the build goes on while the record is made
        if not status and files and b"date-time" not in said:
            with suppress(OSError):
                if searched := self._search_path(call, source):
                    _remember(record, call, searched, files, (compiled, said), started)

    def _search_path(self, call: CompilerCall, source: str) -> list[str]:
        """The folders that the compiler searches, and those that it would if they existed."""
        options = _on_no_file(call, source)
        key = cache.key(call.cwd, call.command[0], options, call.env)
        if key not in self._search_paths:
            status, output = call.run(*options, "-E", "-v", "-o", os.devnull, LC_ALL="C")
            self._search_paths[key] = [] if status else _folders_in(os.fsdecode(output))
        return self._search_paths[key]


def _source_and_object(call: CompilerCall) -> tuple[str, str] | None:
    """The source and the target of a command that only compiles one file to one object.

    None for any other.
    """
    sources, target = [], None
    words = iter(call.command[1:])
    for word in words:
        if word in _WITH_A_VALUE:
            value = next(words, "")
            target = value if word == "-o" else target
        elif word.endswith(_SOURCES) and not word.startswith(("-", "@")):
            sources.append(word)
        elif word in ("-c", "-w") or word.startswith(("-Wp,-D", "-Wp,-U")):
            if ",-M" in word:
                return None
        elif not word.startswith(_HARMLESS) or word.startswith(_NOT_HARMLESS):
            return None
    if len(sources) != 1 or "-c" not in call.command or any(it in call.env for it in _WRITE_DEPENDENCIES):
        return None
    return sources[0], target or os.path.basename(sources[0]).rpartition(".")[0] + ".o"


def _key(call: CompilerCall) -> str | None:
    """Names the command. With -###, the driver says what it would run, and what -march=native stands for."""
    program = call.which(call.command[0])
    if not program or _read(program, 2) == b"#!":  # a script could do anything
        return None
    status, plan = call.run("-###", "-S", *call.command[1:])
    named = [os.fsdecode(word.strip(b'"')) for word in plan.split() if word.startswith((b"/", b'"/'))]
    stats = map(os.stat, filter(None, (program, __file__, *map(call.which, ["as", *named]))))
    programs = [(it.st_ino, it.st_size, it.st_ctime_ns) for it in stats]
    variables = [call.env.get(name) for name in _VARIABLES]
    return None if status else cache.key(call.cwd, call.command, plan, programs, variables)


def _read(path: str | Path, size: int = -1) -> bytes:
    with open(path, "rb", buffering=0) as file:
        return file.read(size)


def _content(path: str) -> bytes:
    """A file's bytes. The objects of a build share nearly all their headers, so each is read once."""
    stat = os.stat(path)
    # A file that has just changed could change again with no effect on its times.
    is_settled = stat.st_ctime_ns < time.time_ns() - _COARSEST_CLOCK_NS
    return _read_once(path, stamp(stat)) if is_settled else _read(path)


@lru_cache(_HEADERS_KEPT)
def _read_once(path: str, _: Stamp) -> bytes:
    return _read(path)


_digest = lru_cache(_HEADERS_KEPT)(cache.key)


def _digest_of(contents: Iterable[bytes]) -> str:
    return cache.key([_digest(it) for it in contents])


def _reuse(record: Path, target: str) -> bytes | None:
    """Returns the compiler's warnings, if it has written the object."""
    with suppress(OSError, ValueError):
        stored = _read(record)
        if hashlib.sha256(stored[32:]).digest() != stored[:32]:
            return None
        files, digest, places, found, (compiled, said) = marshal.loads(stored[32:])
        if _digest_of(map(_content, files)) != digest or _present(*places) != found:
            return None
        if os.path.isfile(target):  # it may be a link to another file
            os.unlink(target)
        Path(target).write_bytes(compiled)
        record.touch()
        return bytes(said)
    return None


def _present(bases: list[str], middles: dict[str, list[str]], names: set[str]) -> set[str]:
    """Every file BASE/MIDDLE/NAME, even where case does not count. `middles` are by their first part."""
    folders = set(middles.get("/", ()))
    for base in bases:
        # Nearly all of those folders are absent, and one listing tells that of most.
        firsts = middles.keys() & {"", ".", "..", *map(str.lower, _listing(base))}
        folders.update(f"{base}/{middle}".rstrip("/") for first in firsts for middle in middles[first])
    paths = (f"{folder}/{name}" for folder in folders for name in _listing(folder) if name.lower() in names)
    return set(filter(os.path.exists, paths))


def _listing(folder: str) -> list[str]:
    try:
        return os.listdir(folder or "/")
    except (FileNotFoundError, NotADirectoryError):
        return []


def _files_in(listing: Path) -> list[str]:
    """The prerequisites in a rule for make."""
    rule = os.fsdecode(_read(listing)).partition(":")[2].replace("\\\n", " ").replace("\\ ", "\0")
    listing.unlink()
    words = (word.replace("\0", " ").replace("\\#", "#").replace("$$", "$") for word in rule.split())
    return list(dict.fromkeys(words))


def _on_no_file(call: CompilerCall, source: str) -> list[str]:
    """The call's arguments, with an empty file of the same language for its source, and no target."""
    program, *arguments = call.command
    language = "c" if source.endswith(".c") and "++" not in os.path.basename(program) else "c++"
    empty = [os.devnull] if "-x" in arguments else ["-x", language, os.devnull]
    options = [it for before, it in pairwise(["", *arguments]) if "-o" not in (before, it)]
    options.remove(source)
    return [*options, *empty]


def _folders_in(said: str) -> list[str]:
    """The include folders in what a compiler prints under -v."""
    if not (listed := re.search(r"(?s)search starts here:(.*)End of search list", said)):
        return []
    return [*re.findall(r"(?m)^ (.*)", listed[1]), *re.findall(r'(?m)^ignoring .* directory "(.*)"', said)]


@lru_cache(_HEADERS_KEPT)
def _names_in(source: bytes) -> list[str] | None:
    """The headers that a text asks for. None if it may depend on what the compiler does not report."""
    text = source.replace(b"\\\n", b"")
    joined = re.sub(rb'"\s*"', b"", text).lower()
    if any(re.search(pattern, joined) for pattern in _UNREPORTED):
        return None
    return [os.fsdecode(name) for pattern in _NAMING for name in re.findall(pattern, text)]


def _remember(
    record: Path,
    call: CompilerCall,
    searched: list[str],
    files: dict[str, bytes],
    outcome: tuple[bytes, bytes],
    started: int,
) -> None:
    texts = [_names_in(it) for it in (*files.values(), os.fsencode("\n".join(call.command)))]
    if None in texts:
        return
    # The compiler lists where it found a header, not how it was asked for: that is some end of the path.
    # The names in the text add the headers that it looked for in vain.
    named = {name for names in texts for name in names or ()}
    folders = set(map(os.path.dirname, files))
    ends = {folder.split("/", count)[-1] for folder in folders for count in range(folder.count("/") + 1)}
    middles: dict[str, list[str]] = {}
    for middle in {"", *ends, *map(os.path.dirname, named)}:
        middles.setdefault("/" if middle[:1] == "/" else middle.split("/")[0].lower(), []).append(middle)
    last_parts = {name.rpartition("/")[2].lower() for name in (*files, *named)}
    names = {name + ending for name in last_parts for ending in ("", ".gch", ".pch")}
    bases = {call.cwd, *map(call.path, searched), *folders}
    found = _present(*(places := (sorted(bases), middles, names)))
    precompiled = any(path.endswith((".gch", ".pch")) for path in found)
    changed = max(map(_last_change, {*files, *found}))
    if precompiled or changed >= started:  # the compiler may have read something else than we did
        return
    body = marshal.dumps((list(files), _digest_of(files.values()), places, found, outcome))
    record.write_bytes(hashlib.sha256(body).digest() + body)


def _last_change(path: str) -> int:
    """When a file last changed. For a link, its target counts too."""
    own = os.lstat(path)
    return max(own.st_ctime_ns, os.stat(path).st_ctime_ns) if S_ISLNK(own.st_mode) else own.st_ctime_ns
