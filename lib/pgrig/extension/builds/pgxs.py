"""Building a PGXS project with its own Makefile, outside its tree and outside the Postgres installation."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from pgrig import cache, process
from pgrig.errors import InstallError, NoControlFile, PgrigError, locate
from pgrig.extension.builds.make import Make
from pgrig.extension.builds.makefile import Makefile
from pgrig.extension.builds.prefix import lend_prefix
from pgrig.extension.builds.products import products
from pgrig.extension.control import Control
from pgrig.extension.model import Extension
from pgrig.postgres.installation import Installation
from pgrig.project import control_files
from pgrig.scratch import Scratch

_COMPILED = (".c", ".cc", ".cpp", ".cxx", ".c.in", ".y", ".l")


def build(
    name: str | None,
    root: Path,
    makefile: Path,
    installation: Installation,
    arguments: list[str],
    *,
    suites: bool,
    keep: bool = True,
) -> Extension:
    """The named extension, or else the first in the Makefile's EXTENSION.

    Nothing tells what a Makefile reads, so make always runs. With `keep`, its objects serve the next build.
    """
    if not installation.pgxs.is_file():
        raise PgrigError(
            f"{locate(makefile)} needs PGXS, which Postgres {installation.version} lacks here; "
            "install its development package, or set PGRIG_PINNED=1 to use pgrig's own build"
        )
    it = Makefile(makefile, root)
    compiles = any(source.endswith(_COMPILED) for source in it.sources)
    with ExitStack() as stack:
        scratch = stack.enter_context(Scratch(on_disk=True))
        folder, objects = scratch.path, None
        if compiles and keep:
            key = cache.key(cache.root(), makefile, installation.bindir)
            objects = stack.enter_context(_object_cache(key))
            folder = stack.enter_context(_renamed(scratch, key))
        elif compiles:
            (objects := folder / "objects").mkdir()
        prefix = stack.enter_context(lend_prefix(installation))
        try:
            make = Make(folder, it, installation, arguments, prefix, objects)
            make.run(suites=suites)
        except PgrigError as error:
            raise InstallError(f"{locate(makefile)}: {error}") from error
        files, generated = products(make)
    libraries = [Path(target).stem for target in files if target.startswith("lib/")]
    is_module = libraries and not make.extensions and name in (None, *libraries)
    is_module = is_module and not control_files(makefile.parent)
    name = name or Path(next(iter(make.extensions or libraries), "NAME")).name
    if f"share/extension/{name}.control" not in files and not is_module:
        raise NoControlFile(
            f"{locate(makefile)}: make install installs no {name}.control; set EXTENSION = {name}"
        )
    for target in [target for target in files if target.endswith(".control")]:
        with suppress(PgrigError):  # a fault in one is reported when it is used
            files |= Control(files).read(files[target], target).included
    workdir = str(makefile.parent.relative_to(it.root))
    sources = it.sources | generated
    return Extension(
        name, makefile.parent, files, make.goldens, sources, workdir, make.not_run, make.perl, make.warnings
    )


@contextmanager
def _object_cache(key: str) -> Iterator[Path]:
    """One build at a time has a project's objects. One that succeeds drops those that it did not use."""
    folder = cache.entry("objects", key, lambda _: None)
    with cache.locked(lock := folder / "lock"):
        (objects := folder / "records").mkdir(exist_ok=True)
        lock.touch()
        yield objects
        for record in objects.iterdir():
            if record.stat().st_mtime_ns < lock.stat().st_mtime_ns:
                record.unlink()


@contextmanager
def _renamed(scratch: Scratch, key: str) -> Iterator[Path]:
    """The folder under the same name in every run, since objects and compiler arguments hold its path."""
    stable = scratch.path.with_name(f"pgrig-run-{key}")
    try:
        scratch.path.rename(stable)
    except OSError:  # the name is taken, which costs only a compile
        stable = scratch.path
    if stable == scratch.path:
        yield stable
        return
    process.remove_at_exit(stable)
    try:
        yield stable
    finally:
        stable.rename(scratch.path)
        process.release(stable)
