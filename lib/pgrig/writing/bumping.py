"""`bump`: starting a version in the way that the project has started its earlier ones."""

import re
from collections.abc import Iterator
from pathlib import Path

from pgrig.errors import PgrigError, SourceError, locate
from pgrig.extension import find
from pgrig.extension.build import Builder
from pgrig.extension.model import Extension, version_key
from pgrig.files import write_atomically
from pgrig.postgres.installation import locate_postgres
from pgrig.project import Project
from pgrig.recorder import Recorder
from pgrig.results import Result, Status
from pgrig.writing.listings import as_bytes, read_exactly, with_data, with_meta_version, with_version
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
    control = find.find_control(project.root, project.config.extension)
    builder = Builder(project, locate_postgres())
    extension = builder.extension
    old = extension.version
    if new in (old, *extension.versions, *builder.releases.tags):
        raise PgrigError(f"{extension.name} has a version {new} already; choose another")
    if old[0].isdigit() and new[0].isdigit() and version_key(new) < version_key(old):
        raise PgrigError(f"{new} is older than the current version, {old}; choose a later one")
    created = _new_files(extension, project.root, new)
    for path in created:
        if path.exists() or path.is_symlink():
            raise SourceError(path, None, "bump would overwrite this; move it away first")
    edits = created | _edited_files(extension, control, project.root, new, list(created))
    for path, (text, done) in edits.items():
        write_atomically(path, as_bytes(text))
        yield Result(locate(path), Status.PASS, path=locate(path), reason=done)
    recorder.say(*(f"{it}." for it in map(why_ignored, created) if it))
    recorder.say(*_next_steps(builder, new, list(created)))


def _next_steps(builder: Builder, new: str, created: list[Path]) -> Iterator[str]:
    extension = builder.extension
    old = extension.version
    if old not in extension.install_scripts:
        yield f"New installs run the upgrade scripts too, so write version {new} in {locate(created[-1])}."
        return
    if f"{extension.name}--{new}.sql" not in (it.name for it in created):
        yield "make generates the install script, so there was none to copy."
        if old not in builder.releases.tags:
            yield f"Only a git tag can now tell what {old} was. If that is HEAD, run `git tag v{old}`."
    yield f"Now change version {new}, then run `pgrig write-upgrade`."


def _new_files(extension: Extension, root: Path, new: str) -> _Edits:
    name, old = extension.name, extension.version
    files: _Edits = {}
    for path in extension.files.values():  # one that make generates has another name or place
        for suffix in (".sql", ".control"):
            if path.name == f"{name}--{old}{suffix}" and path.is_relative_to(root):
                files[path.with_name(f"{name}--{new}{suffix}")] = (
                    read_exactly(path),
                    f"copied from {path.name}",
                )
    return files | {place_for(extension, root, old, new): (header(name, new), "created")}


def _edited_files(extension: Extension, control: Path, root: Path, new: str, scripts: list[Path]) -> _Edits:
    """The file that holds the version comes last: until it is written, the project is as it was."""
    name, old = extension.name, extension.version
    edits: _Edits = {}

    def edit(path: Path, text: str, done: str) -> bool:
        before, earlier = edits.get(path, (read_exactly(path), ""))
        if text != before:
            edits[path] = text, ", ".join(filter(None, [earlier, done]))
        return text != before

    for meta in {extension.folder / "META.json", root / "META.json"}:
        if meta.is_file():
            edit(
                meta, with_meta_version(meta, read_exactly(meta), name, old, new, len(scripts) > 1), "version"
            )
    is_set = "default_version" not in extension.control
    if makefile := find.pgxs_makefile(control.parent, root):
        listed = [it for it in scripts if it.is_relative_to(makefile.parent)]
        edit(makefile, text := with_data(read_exactly(makefile), makefile.parent, listed), "DATA")
        is_set |= edit(makefile, with_version(text, r"(?!PG|MIN)\w*VERSION", old, new), "version")
        is_set = is_set and extension.control_path != control
    template = control.with_name(f"{name}.control.in")
    for path in {control, *([template] if template.is_file() else [])}:
        is_set |= edit(path, with_version(read_exactly(path), "default_version", old, new), "default_version")
    if not is_set and "default_version" in extension.control:
        raise SourceError(
            control, None, f"found no default_version = '{old}' to change; start this version by hand"
        )
    return edits
