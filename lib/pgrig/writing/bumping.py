"""`bump`: starting a version in the way that the project has started its earlier ones."""

import re
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from pgrig.errors import PgrigError, SourceError, locate
from pgrig.extension import find
from pgrig.extension.builder import Builder
from pgrig.extension.builds.systems import PGRX, PGXS
from pgrig.extension.model import version_key
from pgrig.files import write_atomically
from pgrig.postgres.installation import locate_postgres
from pgrig.project import Project
from pgrig.recorder import Recorder
from pgrig.results import Result, Status
from pgrig.writing.build_files import script_edits, version_edits
from pgrig.writing.listings import as_bytes, read_exactly, with_meta_version, with_version
from pgrig.writing.options import BumpOptions
from pgrig.writing.script_file import header, place_for, why_ignored

_Edits = dict[Path, tuple[str, str]]  # each file's new text, and what was done


def bump(options: BumpOptions, recorder: Recorder) -> Iterator[Result]:
    project, new = Project.find(options.root), options.to
    if not new:
        raise PgrigError("bump needs the new version, as in `pgrig bump 1.1`")
    if not re.fullmatch(r"\w(?:[\w.+~-]*[\w+~])?", new, re.ASCII) or "--" in new:
        raise PgrigError(
            f"'{new}' cannot be a version; use letters, digits, dots and single dashes, as in 1.1"
        )
    project.require_extension()
    builder = Builder(project, locate_postgres())
    extension = builder.extension
    old = extension.version
    if new in (old, *extension.versions, *builder.releases.tags):
        raise PgrigError(f"{extension.name} has a version {new} already; choose another")
    if old[0].isdigit() and new[0].isdigit() and version_key(new) < version_key(old):
        raise PgrigError(f"{new} is older than the current version, {old}; choose a later one")
    created = _new_files(builder, new)
    for path in created:
        if path.exists() or path.is_symlink():
            raise SourceError(path, None, "bump would overwrite this; move it away first")
    edits = created | _edited_files(builder, new, list(created))
    for path, (text, done) in edits.items():
        write_atomically(path, as_bytes(text))
        yield Result(locate(path), Status.PASS, path=locate(path), reason=done)
    recorder.say(*(f"{it}." for it in map(why_ignored, created) if it))
    if (file := builder.build_file) and file.system not in (PGXS, PGRX):
        texts = "".join(text for path, (text, _) in edits.items() if path not in created)
        for script in (it for it in created if it.name.count("--") == 2 and it.name not in texts):
            recorder.say(f"Have the build install {locate(script)}, unless a glob covers it.")
    recorder.say(*_next_steps(builder, new, list(created)))


def _next_steps(builder: Builder, new: str, created: list[Path]) -> Iterator[str]:
    extension = builder.extension
    old = extension.version
    if old not in extension.install_scripts:
        yield f"New installs run the upgrade scripts too, so write version {new} in {locate(created[-1])}."
        return
    if f"{extension.name}--{new}.sql" not in (it.name for it in created):
        yield "The build generates the install script, so there was none to copy."
        if old not in builder.releases.tags:
            yield f"Only a git tag can now tell what {old} was. If that is HEAD, run `git tag v{old}`."
    yield f"Now change version {new}, then run `pgrig write-upgrade`."


def _new_files(builder: Builder, new: str) -> _Edits:
    extension, root = builder.extension, builder.project.root
    name, old = extension.name, extension.version
    files: _Edits = {}
    for path in extension.files.values():  # one that the build generates has another name or place
        for suffix in (".sql", ".control"):
            if path.name == f"{name}--{old}{suffix}" and path.is_relative_to(root):
                files[path.with_name(f"{name}--{new}{suffix}")] = (
                    read_exactly(path),
                    f"copied from {path.name}",
                )
    return files | {place_for(builder, old, new): (header(name, new), "created")}


def _edited_files(builder: Builder, new: str, scripts: list[Path]) -> _Edits:
    """The file that holds the version comes last: until it is written, the project is as it was."""
    extension, root, file = builder.extension, builder.project.root, builder.build_file
    name, old = extension.name, extension.version
    edits: _Edits = {}

    def edit(path: Path, change: Callable[[str], str], done: str) -> bool:
        before, earlier = edits.get(path, (read_exactly(path), ""))
        if (text := change(before)) != before:
            edits[path] = text, earlier if done in earlier else ", ".join(filter(None, [earlier, done]))
        return text != before

    for meta in {extension.folder / "META.json", root / "META.json"}:
        if meta.is_file():
            change = partial(with_meta_version, meta, name=name, old=old, new=new, is_copied=len(scripts) > 1)
            edit(meta, change, "version")
    control = find.find_control(root, name) if find.has_control(root, name) else None
    is_set = False
    if file:
        for it in script_edits(file, scripts):
            edit(*it, "DATA" if file.system is PGXS else "scripts")
        for it in version_edits(file, old, new):
            is_set |= edit(*it, "version") and extension.control_path != control
    if control:
        for path in filter(Path.is_file, {control, control.with_name(f"{name}.control.in")}):
            change = partial(with_version, name="default_version", old=old, new=new)
            is_set |= edit(path, change, "default_version")
    if not is_set and "default_version" in extension.control:
        problem = f"found no default_version = '{old}' to change; start this version by hand"
        raise SourceError(control or (file.path if file else root), None, problem)
    return edits
