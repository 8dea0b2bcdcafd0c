"""Making sure that an external server runs this tree's files, and not an older installation of them."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import PurePosixPath

from pgrig.errors import InstallError
from pgrig.extension.build import Build
from pgrig.extension.install import PlainStep
from pgrig.extension.model import Extension
from pgrig.postgres.session import Refused, Session

_READ = "select pg_read_binary_file(%s, 0, 1000000000, true)"
_PLACES = """
    select setting, current_setting('extension_control_path', true),
           current_setting('extension_destdir', true)
    from pg_config where name = 'SHAREDIR'
"""
_CURE = "install this tree on the external server (make install), or drop --external"


def installable(build: Build, subject: Build, session: Session, say: Callable[[str], object]) -> Build:
    """The Build as it is if the server has the same files, else with its scripts loaded as plain SQL."""
    own = [it for it in (build.subject, subject.subject) if it]  # they differ among several extensions
    if not own and subject.has_library:
        say("The server's own libraries are used, and cannot be compared with this tree's.")
    if not own or f"share/extension/{own[0].name}.control" not in build.files:
        return build
    extension = own[0]
    offered = {name for (name,) in session.rows("select name from pg_available_extensions")}
    for name in sorted(offered - {extension.name}):
        control = f"share/extension/{name}.control"
        if control in extension.files and (difference := _difference(extension, name, session)):
            raise InstallError(f"{difference}; {_CURE}")
        if control in build.files and control not in extension.files:
            say(f"The server's own {name} is used.")
    difference = f"the server has no {extension.name}.control"
    if extension.name in offered and not (difference := _difference(extension, extension.name, session)):
        if extension.has_library:
            say(f"The server has this tree's scripts. Its library for {extension.name} cannot be compared.")
        return build
    creation = next((step for step in build.steps if step.extension is extension), None)
    if extension.has_library or not creation:
        raise InstallError(f"{difference}; {_CURE}")
    say(f"Loading the scripts as plain SQL, not by CREATE EXTENSION: {difference}.")
    steps = [
        PlainStep(creation.source, step.scripts, step.extension)
        if step.extension and step.extension.name == extension.name
        else step
        for step in build.steps
    ]
    return replace(build, steps=tuple(steps))


def refuse_stale_copy(build: Build, created: list[str]) -> None:
    """Raises if a test created the server's copy of an extension that was to be loaded as plain SQL."""
    for step in build.steps:
        if isinstance(step, PlainStep) and step.extension and step.extension.name in created:
            raise InstallError(f"a test created the server's own {step.extension.name}; {_CURE}")


def _difference(tree: Extension, name: str, session: Session) -> str | None:
    """How the server's files for one of the tree's extensions differ from the tree's."""
    ours = {it.removeprefix("share/"): path for it, path in tree.files.items() if it.startswith("share/")}
    others = {PurePosixPath(it).stem for it in ours if it.endswith(".control") and "--" not in it} - {name}
    try:
        if not (share := _share_folder(name, session)):
            return f"the server keeps {name}.control where pgrig cannot find it"
        for file, path in ours.items():
            if file.startswith("doc/") or PurePosixPath(file).stem.partition("--")[0] in others:
                continue
            [(content,)] = session.rows(_READ, f"{share}/{file}")
            if content is None:
                return f"the server has no {PurePosixPath(file).name}"
            if content != path.read_bytes():
                return f"the server's {PurePosixPath(file).name} differs from this tree's"
        # Postgres takes the shortest way that its scripts offer, so one too many can displace the tree's.
        for folder in sorted({PurePosixPath(it).parent for it in ours if f"/{name}--" in it}):
            for (file,) in session.rows("select pg_ls_dir(%s) order by 1", f"{share}/{folder}"):
                is_read = file.startswith(f"{name}--") and file.endswith((".sql", ".control"))
                if is_read and f"{folder}/{file}" not in ours:
                    raise InstallError(
                        f"the server has {file}, which this tree lacks; remove it from {share}/{folder}"
                    )
    except Refused as error:
        if error.sqlstate != "42501":
            raise
        return "only a superuser can compare the server's files with this tree's"
    return None


def _share_folder(name: str, session: Session) -> str | None:
    """The first with that control file, among those of Postgres 18's search path and Debian's prefix."""
    [(system, path, prefix)] = session.rows(_PLACES)
    folders = [it.replace("$system", system) for it in (path or "$system").split(":")]
    for folder in ([prefix + system] if prefix else []) + folders:
        if session.rows(_READ, f"{folder}/extension/{name}.control")[0][0] is not None:
            return str(folder)
    return None
