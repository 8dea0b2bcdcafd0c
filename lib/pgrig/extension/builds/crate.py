"""A pgrx crate, made ready to build: its features, its cargo-pgrx, and its tests' way to pgrig."""

import json
import re
import shutil
import sys
import tomllib
from contextlib import suppress
from pathlib import Path

import msgspec

from pgrig import cache, process
from pgrig.errors import PgrigError
from pgrig.extension.builds.place import BUILD_TIMEOUT, BuildPlace
from pgrig.extension.builds.systems import BuildFailed
from pgrig.extension.builds.tree import write_if_different
from pgrig.scratch import remove_tree

LOCK = "Cargo.lock"
_STEERING = ("Cargo.toml", LOCK, ".cargo/config", ".cargo/config.toml")
_MAJOR = re.compile(r"pg\d+")
# Each #[pg_test] calls this function of the crate pgrx-tests, which would install into Postgres and start it.
# Ours asks pgrig to run the test, and cases/rust.py answers.
_RUN_TEST = r"""
pub fn run_test(function: &str, error: Option<&str>, conf: Vec<&'static str>) -> Result<(), String> {
    use std::io::{BufRead, Write};
    let hex = |text: &str| text.bytes().map(|byte| format!("{byte:02x}")).collect::<String>();
    let mark = std::env::var("PGRIG_MARK").expect("only pgrig can run this test");
    let (function, error, conf) = (hex(function), error.map_or("-".into(), hex), hex(&conf.join("\n")));
    writeln!(std::io::stdout(), "\n{mark} {function} {error} {conf}").unwrap();
    let mut answer = Vec::new();
    std::io::stdin().lock().read_until(0, &mut answer).unwrap();
    assert!(answer == b"passed\0", "{}", String::from_utf8_lossy(&answer));
    Ok(())
}
"""


class _Package(msgspec.Struct):
    name: str
    version: str
    source: str | None
    manifest_path: str
    features: dict[str, list[str]]
    targets: list[dict[str, object]]


class _Metadata(msgspec.Struct):
    packages: list[_Package]


class Crate(msgspec.Struct):
    """What cargo says of a crate. Asking takes a while, so this is kept until a manifest changes."""

    key: str
    features: dict[str, list[str]]
    has_doc_tests: bool
    pgrx: list[str]  # the arguments with which `cargo install` gets its cargo-pgrx
    version: str  # of pgrx

    def options(self, major: int, own: list[str], *, test_functions: bool) -> list[str]:
        """The feature options for cargo and cargo-pgrx. `own` are the options in pgrig.toml."""
        if f"pg{major}" not in self.features:
            known = ", ".join(it[2:] for it in self.features if _MAJOR.fullmatch(it)) or "none"
            raise BuildFailed(f"it has no feature pg{major}; choose with --pg from: {known}")
        defaults = [] if "--no-default-features" in own else self.features.get("default", [])
        features = [f"pg{major}", *(it for it in defaults if not _MAJOR.fullmatch(it))]
        features += ["pg_test"] if test_functions and "pg_test" in self.features else []
        others = [it for it in own if it != "--no-default-features"]
        return ["--no-default-features", "--features", " ".join(features), *others]

    def cargo_pgrx(self, place: BuildPlace) -> Path:
        """A cargo-pgrx of the same version as the crate's pgrx, since no other works.

        It is installed if need be.
        """
        with suppress(PgrigError):
            found = shutil.which("cargo-pgrx")
            if found and process.output([found, "pgrx", "--version"]).split()[1:] == [self.version]:
                return Path(found)

        def install(folder: Path) -> None:
            print(
                f"Installing cargo-pgrx {self.version} into pgrig's cache, once; it takes minutes",
                file=sys.stderr,
            )
            command = ["cargo", "install", "--locked", "--root", str(folder), "cargo-pgrx", *self.pgrx]
            failure = f"could not install cargo-pgrx {self.version}:"
            process.output(
                command, cwd=place.cwd, env=process.environment(), timeout=BUILD_TIMEOUT, failure=failure
            )

        return cache.entry("cargo-pgrx", cache.key(self.pgrx), install) / "bin/cargo-pgrx"


def prepare_crate(place: BuildPlace) -> Crate:
    """The copy has a lock file of its own, in which pgrx-tests is pgrig's."""
    steering = {name: it.read_bytes() for name, it in place.sources.items() if name.endswith(_STEERING)}
    is_called = any(
        b"pgrx_tests" in it.read_bytes() for name, it in place.sources.items() if name.endswith(".rs")
    )
    key, notes = cache.key(place.cwd, steering, is_called, _RUN_TEST), place.home / "crate.json"
    with suppress(OSError, msgspec.DecodeError):
        if (crate := msgspec.json.decode(notes.read_bytes(), type=Crate)).key == key:
            return crate
    notes.unlink(missing_ok=True)
    (config := place.home / ".cargo/config.toml").unlink(missing_ok=True)
    for name in (name for name in steering if name.endswith(LOCK)):
        (place.tree / name).write_bytes(steering[name])
    packages = _packages(place)
    own = next(it for it in packages if Path(it.manifest_path).parent == place.cwd)
    if not (pgrx := next((it for it in packages if it.name == "pgrx"), None)):
        raise BuildFailed("the crate does not depend on pgrx")
    if tests := next((it for it in packages if it.name == "pgrx-tests"), None):
        _write_pgrx_tests(tests, place.home / "pgrx-tests", whole=is_called)
        origins = ["crates-io", *_git_origin(tests)[:1]]
        patches = (f'[patch.{json.dumps(it)}]\npgrx-tests.path = "pgrx-tests"\n' for it in origins)
        write_if_different(config, "".join(patches).encode())
    origin = _git_origin(pgrx)
    install = ["--git", origin[0], "--rev", origin[1]] if origin else ["--version", f"={pgrx.version}"]
    crate = Crate(key, own.features, any(it["doctest"] for it in own.targets), install, pgrx.version)
    notes.write_bytes(msgspec.json.encode(crate))
    return crate


def own_harnesses(manifest: Path) -> set[str]:
    """The targets whose tests are one program, which takes no names."""
    tables = tomllib.loads(manifest.read_text(encoding="utf-8-sig"))
    return {
        it["name"] for it in (*tables.get("test", []), *tables.get("bin", [])) if not it.get("harness", True)
    }


def _packages(place: BuildPlace) -> list[_Package]:
    command = ["cargo", "metadata", "--format-version", "1", "--all-features"]
    status, said, complaint = process.captured(
        command, cwd=place.cwd, env=place.environment(installing=False)
    )
    if status:
        raise place.failure(complaint.decode(errors="replace").splitlines())
    return msgspec.json.decode(said, type=_Metadata).packages


def _git_origin(package: _Package) -> list[str]:
    """A package's git repository and commit. Empty if it does not come from git."""
    found = re.fullmatch(r"git\+([^?#]+).*#(\w+)", package.source or "")
    return list(found.groups()) if found else []


def _write_pgrx_tests(real: _Package, folder: Path, *, whole: bool) -> None:
    """Write pgrig's pgrx-tests, with the rest of the real crate only if `whole`.

    Few crates call that, and its dependencies take longer to compile than pgrx does.
    """
    remove_tree(folder)
    if whole:
        shutil.copytree(Path(real.manifest_path).parent, folder, copy_function=shutil.copyfile)
    else:
        features = "".join(f"{json.dumps(it)} = []\n" for it in real.features)
        package = f'name = "pgrx-tests"\nversion = "{real.version}"\nedition = "2021"\n'
        write_if_different(folder / "Cargo.toml", f"[package]\n{package}[features]\n{features}".encode())
    (folder / "src").mkdir(exist_ok=True)
    with (folder / "src/lib.rs").open("a") as source:
        source.write(_RUN_TEST)
