"""pgrx: cargo compiles the library and the tests, and cargo-pgrx writes the script and installs it."""

import json
import os
import shlex
import shutil
import sys
from dataclasses import replace
from pathlib import Path
from typing import Any

from pgrig import cache, git
from pgrig.extension.builds.crate import LOCK, Crate, own_harnesses, prepare_crate
from pgrig.extension.builds.place import TREE_MARK, BuildPlace, lasting_place
from pgrig.extension.builds.products import installed_extension
from pgrig.extension.builds.stamps import stamp
from pgrig.extension.builds.systems import BuildFailed, BuildRequest
from pgrig.extension.builds.toolchain import write_missing_headers, write_program
from pgrig.extension.builds.tree import write_if_different
from pgrig.extension.model import Extension, Golden, RustProgram, RustSuite
from pgrig.project import is_for_tests

_REGRESS = "tests/pg_regress"
_TERSE = "--launcher=sh -c 'exec \"$@\" -v VERBOSITY=terse' psql"
_KEPT_PRODUCTS = 8
# A test program does not link if a plain #[test] can reach Postgres's code, even where it never does.
# Only GNU ld can leave those symbols out so that the program still starts.
_LINKER = """#!/bin/sh
case "$*" in */libtest-*.rlib*)
  {cc} "$@" 2>/dev/null && exit
  exec {cc} "$@" -fuse-ld=bfd -Wl,--unresolved-symbols=ignore-all
esac
exec {cc} "$@"
"""
_NEEDS_TEST_FUNCTIONS = "they need a build with the test functions, which no upgrade script makes"


def build(request: BuildRequest) -> Extension:
    """Build with cargo.

    Checkouts and tags of one extension share a target folder, since a new one takes minutes.
    """
    with lasting_place(request, cache.key(request.name)) as place:
        place.update_sources(spared=LOCK)
        _set_variables(place)
        crate = prepare_crate(place)
        major, own = request.installation.major, request.recipe.cargo
        options = crate.options(major, own, test_functions=request.test_functions)
        tool = crate.cargo_pgrx(place)
        if not place.output.exists():
            print(f"Compiling the dependencies of {request.name}, once; it takes minutes", file=sys.stderr)
        messages = _cargo(place, "build", "--lib", *(["--tests"] if request.test_functions else []), *options)
        digests = {name: cache.digest(path) for name, path in place.sources.items()}
        _install(place, tool, options, _library(place, messages), digests)
        extension = replace(installed_extension(place), warnings=_warnings(messages))
        write_if_different(mark := place.home / "sources", state := cache.key(place.tree, digests).encode())
        if request.test_functions:
            programs = _test_programs(place, crate, options)
            extension = replace(
                extension, rust=RustSuite(programs, place.tree, lambda: mark.read_bytes() == state)
            )
        else:
            extension = replace(extension, not_run={"rust/": _NEEDS_TEST_FUNCTIONS})
        return replace(extension, goldens=_regress_suite(place, extension.name))


def _set_variables(place: BuildPlace) -> None:
    it = place.installation
    # pgrx makes its bindings again whenever this file is new or absent, and for no change to the headers.
    home = place.home / f"pgrx-{cache.key(it.bindir)}"
    note = f"# {it.version} {stamp(os.stat(it.bindir / 'postgres'))}\n[configs]\n"
    write_if_different(home / "config.toml", note.encode())
    (headers := place.home / "include").mkdir(exist_ok=True)
    write_missing_headers(headers)
    if sys.platform == "linux" and (compiler := shutil.which("cc")):
        write_program(place.tools / "cc", _LINKER.format(cc=shlex.quote(compiler)))
    place.variables |= {
        "PGRX_HOME": str(home),
        "PGRX_PG_CONFIG_PATH": f"{place.tools}/pg_config",
        "C_INCLUDE_PATH": os.pathsep.join(filter(None, [os.environ.get("C_INCLUDE_PATH"), str(headers)])),
        "CARGO_TARGET_DIR": str(place.output),
        "CARGO_TERM_COLOR": "never",
        "RUST_BACKTRACE": "0",
        # Enough for the line of a panic, and a fraction of the size.
        "CARGO_PROFILE_DEV_DEBUG": os.environ.get("CARGO_PROFILE_DEV_DEBUG", "line-tables-only"),
        # Older pgrx templates turn it on, and it takes most of the time of a build after an edit.
        "CARGO_PROFILE_DEV_LTO": os.environ.get("CARGO_PROFILE_DEV_LTO", "off"),
        # It gives the library another file name for each set of features, so that none displaces another.
        "__CARGO_DEFAULT_LIB_METADATA": "pgrig",
    }


def _cargo(place: BuildPlace, *words: str) -> list[dict[str, Any]]:
    """Run cargo, and return its JSON messages about the project's own crates."""
    said: list[str] = []
    try:
        place.run("cargo", *words, "--message-format=json", errors=said, merged=True)
    except BuildFailed:
        errors = [it["message"]["rendered"] for it in _messages(place, said) if _level(it) == "error"]
        lines = "".join(dict.fromkeys(errors)).splitlines()[:24] or [it for it in said if it[:1] != "{"]
        if any("Unable to find libclang" in it for it in said):
            lines.append("pgrx needs libclang; install it, as with `apt install libclang-dev`")
        raise place.failure(lines) from None
    return _messages(place, said)


def _messages(place: BuildPlace, lines: list[str]) -> list[dict[str, Any]]:
    messages = (json.loads(line) for line in lines if line.startswith('{"reason":"compiler-'))
    return [
        it for it in messages if _level(it) == "error" or Path(it["manifest_path"]).is_relative_to(place.tree)
    ]


def _level(message: dict[str, Any]) -> str:
    return str(message["message"]["level"]) if "message" in message else ""


def _warnings(messages: list[dict[str, Any]]) -> list[str]:
    return sorted(
        {
            "{file_name}:{line_start}:{column_start}: warning: ".format_map(span) + it["message"]["message"]
            for it in messages
            if _level(it) == "warning"
            for span in it["message"]["spans"][:1]
        }
    )


def _library(place: BuildPlace, messages: list[dict[str, Any]]) -> Path:
    own = (it for it in messages if "filenames" in it and Path(it["manifest_path"]).parent == place.cwd)
    if libraries := [name for it in own for name in it["filenames"] if name.endswith((".so", ".dylib"))]:
        return Path(libraries[0])
    raise BuildFailed('it builds no shared library; set crate-type = ["cdylib"] under [lib]')


def _install(
    place: BuildPlace, tool: Path, options: list[str], library: Path, digests: dict[str, str]
) -> None:
    """cargo-pgrx takes seconds to write a script, and makes it of nothing but the library and these files."""

    def fill(folder: Path) -> None:
        place.run(tool, "pgrx", "install", "--pg-config", place.tools / "pg_config", *options, merged=True)
        for name in place.prefix.installed():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(place.private / name, folder / name)

    inputs = {name: it for name, it in digests.items() if not (is_for_tests(name) or name.endswith(".rs"))}
    commit = git.ask(place.root, "rev-parse", "HEAD")  # for @GIT_HASH@
    key = cache.key(cache.digest(library), inputs, commit, tool, stamp(tool.stat()), options, place.workdir)
    folder = cache.entry("pgrx-installs", key, fill, _KEPT_PRODUCTS)
    for kind in ("lib", "share"):
        shutil.copytree(
            folder / kind, place.private / kind, copy_function=shutil.copyfile, dirs_exist_ok=True
        )


def _test_programs(place: BuildPlace, crate: Crate, options: list[str]) -> list[RustProgram]:
    """The crate's test programs, as `cargo test` calls them with a recorder in the place of each."""
    runner = f"target.'cfg(all())'.runner = {json.dumps(place.recorder('tests'))}"
    messages = _cargo(place, "test", "--tests", "--config", runner, *options)
    targets = {it["executable"]: it["target"] for it in messages if it.get("executable")}
    calls = place.recorded("tests")
    if len(calls) != sum(bool(it.get("executable")) and it["profile"]["test"] for it in messages):
        raise BuildFailed("cargo ran the tests with a `runner` of the project's, which pgrig cannot use")
    unlisted, programs = own_harnesses(place.cwd / "Cargo.toml"), []
    for env, (path, *_) in calls:
        name = "" if "cdylib" in targets[path]["kind"] else targets[path]["name"]
        del env["PGRX_PG_CONFIG_PATH"]  # with it, pgrx_tests::client() could reach a server of the user's
        programs.append(RustProgram(name, [str(_kept(Path(path)))], place.cwd, env, name not in unlisted))
    if crate.has_doc_tests:
        env = place.environment(installing=False)
        programs.append(
            RustProgram("doc", ["cargo", "test", "--quiet", "--doc", *options], place.cwd, env, False)
        )
    return programs


def _kept(program: Path) -> Path:
    """A link to a test program, since the next build replaces it."""
    it = program.stat()
    key = cache.key(program, it.st_ino, it.st_size, it.st_mtime_ns)
    return (
        cache.entry("rust-tests", key, lambda folder: os.link(program, folder / program.name)) / program.name
    )


def _regress_suite(place: BuildPlace, name: str) -> list[Golden]:
    """The crate's golden suite, as `cargo pgrx regress` runs it on a new database."""
    folder = os.path.normpath(os.path.join(place.workdir, _REGRESS))
    scripts = [
        Path(it) for it in place.sources if os.path.dirname(it) == f"{folder}/sql" and it.endswith(".sql")
    ]
    tests = [it.stem for it in sorted(scripts, key=lambda it: (not it.stem.endswith("setup"), it.name))]
    variables = (f"PWD={TREE_MARK.decode()}/{folder}", "PGOPTIONS=-c client_min_messages=warning")
    arguments = [*variables, "--use-existing", f"--dbname={name}_regress", _TERSE, *tests]
    return [Golden("pg_regress", arguments)] if tests else []
