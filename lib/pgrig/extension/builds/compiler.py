"""A program that stands in front of a C or C++ compiler, and reuses an object if compiling would repeat it.

    main(FOLDER, COMPILER, ARGUMENT...)

FOLDER has a record for each command: the object, its warnings, the files that the compiler said it read, and
the places where it could have looked for them. Anything that a record cannot vouch for is compiled.

It starts once for each object, so it imports nothing of pgrig's, and nothing slow unless it has to compile.
"""

import hashlib
import marshal
import os
import sys
import time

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
# reads, or the absence of a header whose name is computed.
_UNREPORTED = (
    rb"__(DATE|TIME|TIMESTAMP)__",
    rb"(?i:incbin)",
    rb"\.(?i:include)\s*\\",
    rb'__has_(include|include_next|embed)\s*\(\s*[^\s"<]',
    rb"define\s+\w+\s+__has_(include|embed)",
)


def main(folder: str, compiler: str, *arguments: str) -> int:
    started = time.time_ns()
    program, ends = _on_path(compiler), _source_and_object(arguments)
    if not (program and ends and (key := _key(program, arguments))):
        os.execvp(compiler, [compiler, *arguments])
    source, target = ends
    record = f"{folder}/{key}"
    if _reuse(record, target):
        return 0
    listing = f"{record}.{os.getpid()}.d"
    observing = ["-MD", "-MF", listing, "-MT", "object", "-Wdate-time", "-Wno-error=date-time"]
    compiling = _start([program, *arguments, *observing])
    searched = _search_path(program, arguments, source)
    status, said = _finish(*compiling)
    sys.stderr.buffer.write(said)
    files = _files_in(listing) if os.path.isfile(listing) else []
    if not status and b"date-time" not in said and os.path.isfile(target):
        _remember(record, target, said, files, searched, started)
    return status


def _on_path(name: str) -> str | None:
    paths = (os.path.join(folder, name) for folder in os.get_exec_path())
    return next((path for path in paths if _is_program(path)), None)


def _is_program(path: str) -> bool:
    return os.access(path, os.X_OK) and os.path.isfile(path)


def _source_and_object(arguments: tuple[str, ...]) -> tuple[str, str] | None:
    """Only for a command that compiles one file to one object, and does nothing else."""
    sources, target = [], None
    words = iter(arguments)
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
    if len(sources) != 1 or "-c" not in arguments or any(it in os.environ for it in _WRITE_DEPENDENCIES):
        return None
    return sources[0], target or os.path.basename(sources[0]).rpartition(".")[0] + ".o"


def _key(program: str, arguments: tuple[str, ...]) -> str | None:
    """Names the command. With -###, the driver says what it would run, and what -march=native stands for."""
    if _read(program, 2) == b"#!":  # a script could do anything
        return None
    status, plan = _finish(*_start([program, "-###", "-S", *arguments]))
    named = [os.fsdecode(word.strip(b'"')) for word in plan.split() if word.startswith((b"/", b'"/'))]
    stats = [
        os.stat(it) for it in (program, _on_path("as") or program, __file__, *filter(_is_program, named))
    ]
    programs = [(it.st_ino, it.st_size, it.st_ctime_ns) for it in stats]
    parts = (os.getcwd(), arguments, plan, programs, [os.environ.get(name) for name in _VARIABLES])
    return None if status else hashlib.sha256(ascii(parts).encode()).hexdigest()[:32]


def _start(command: list[str], **variables: str) -> tuple[int, int]:
    reading, writing = os.pipe()
    outputs = [(os.POSIX_SPAWN_DUP2, writing, 1), (os.POSIX_SPAWN_DUP2, writing, 2)]
    child = os.posix_spawn(command[0], command, {**os.environ, **variables}, file_actions=outputs)
    os.close(writing)
    return child, reading


def _finish(child: int, reading: int) -> tuple[int, bytes]:
    """Its exit status, and all that it printed."""
    with open(reading, "rb") as pipe:
        said = pipe.read()
    return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), said


def _read(path: str, size: int = -1) -> bytes:
    with open(path, "rb", buffering=0) as file:
        return file.read(size)


def _reuse(record: str, target: str) -> bool:
    try:
        stored = _read(record)
        if hashlib.sha256(stored[32:]).digest() != stored[:32]:
            return False
        files, digest, places, found, compiled, said = marshal.loads(stored[32:])
        if _digest([_read(path) for path in files]) != digest or _present(*places) != found:
            return False
        if os.path.isfile(target):  # it may be a link to another file
            os.unlink(target)
        with open(target, "wb") as file:
            file.write(compiled)
        os.utime(record)
        sys.stderr.buffer.write(said)
    except (OSError, ValueError):
        return False
    return True


def _digest(contents: list[bytes]) -> bytes:
    return hashlib.sha256(b"".join(hashlib.sha256(it).digest() for it in contents)).digest()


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


def _files_in(listing: str) -> list[str]:
    """The prerequisites in a rule for make."""
    rule = os.fsdecode(_read(listing)).partition(":")[2].replace("\\\n", " ").replace("\\ ", "\0")
    os.unlink(listing)
    return [word.replace("\0", " ").replace("\\#", "#").replace("$$", "$") for word in rule.split()]


def _search_path(program: str, arguments: tuple[str, ...], source: str) -> list[str]:
    """The folders that the compiler searches, and those that it would if they existed."""
    import re

    language = "c" if source.endswith(".c") and "++" not in os.path.basename(program) else "c++"
    empty = [os.devnull] if "-x" in arguments else ["-x", language, os.devnull]
    after = ("", *arguments)
    options = [it for it, before in zip(arguments, after, strict=False) if {it, before}.isdisjoint(["-o"])]
    options.remove(source)
    status, output = _finish(*_start([program, *options, *empty, "-E", "-v", "-o", os.devnull], LC_ALL="C"))
    said = os.fsdecode(output)
    if status or not (listed := re.search(r"(?s)search starts here:(.*)End of search list", said)):
        return []
    return [*re.findall(r"(?m)^ (.*)", listed[1]), *re.findall(r'(?m)^ignoring .* directory "(.*)"', said)]


def _remember(
    record: str, target: str, said: bytes, files: list[str], searched: list[str], started: int
) -> None:
    import re
    from contextlib import suppress

    with suppress(OSError):
        contents = [_read(path) for path in files]
        text = b"\n".join([*contents, *map(os.fsencode, sys.argv[3:])]).replace(b"\\\n", b"")
        joined = re.sub(rb'"\s*"', b"", text)
        if not (files and searched) or any(re.search(pattern, joined) for pattern in _UNREPORTED):
            return
        # The compiler lists where it found a header, not how it was asked for: that is some end of the path.
        # The names in the text add the headers that it looked for in vain.
        asked = {path.split("/", count)[-1] for path in files for count in range(path.count("/") + 1)}
        written = re.findall(rb'(?:include|include_next|embed)[ \t(]*["<]([^">\n]+)[">]', text)
        asked.update(map(os.fsdecode, written))
        bases = {".", *searched, *(os.path.dirname(path) or "." for path in files)}
        middles: dict[str, list[str]] = {}
        for middle in {os.path.dirname(name) for name in asked}:
            middles.setdefault("/" if middle[:1] == "/" else middle.split("/")[0].lower(), []).append(middle)
        names = {os.path.basename(name).lower() + ending for name in asked for ending in ("", ".gch", ".pch")}
        found = _present(*(places := (sorted(bases), middles, names)))
        precompiled = any(path.endswith((".gch", ".pch")) for path in found)
        changed = max(stat(path).st_ctime_ns for path in (*files, *found) for stat in (os.stat, os.lstat))
        if precompiled or changed >= started:  # the compiler may have read something else than we did
            return
        body = marshal.dumps((files, _digest(contents), places, found, _read(target), said))
        with open(draft := f"{record}.{os.getpid()}", "wb") as file:
            file.write(hashlib.sha256(body).digest() + body)
        os.replace(draft, record)
