"""`write-upgrade`."""

from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from pgrig.errors import PgrigError, SourceError, locate
from pgrig.extension.builder import Builder
from pgrig.extension.builds.systems import PGXS, BuildFile
from pgrig.extension.control import script_folder
from pgrig.extension.model import Extension
from pgrig.files import write_atomically
from pgrig.postgres.installation import locate_postgres
from pgrig.project import Project
from pgrig.recorder import Recorder
from pgrig.results import Cause, Result, Status, count
from pgrig.scratch import Scratch
from pgrig.upgrade.command import check_upgrade
from pgrig.upgrade.installs import Installs
from pgrig.upgrade.options import CheckUpgradeOptions
from pgrig.upgrade.routes import Route, Routes
from pgrig.writing.build_files import script_edits
from pgrig.writing.chained import refuse_to_change_new_installs, with_joined_install_script
from pgrig.writing.findings import WrittenScript
from pgrig.writing.listings import as_bytes, read_exactly
from pgrig.writing.options import WriteUpgradeOptions
from pgrig.writing.script_file import header, place_for, why_ignored

if TYPE_CHECKING:
    from pgrig.writing.proposals import Proposal


def write_upgrade(options: WriteUpgradeOptions, recorder: Recorder) -> Iterator[Result]:
    project = Project.find(options.root)
    if missing := [it for it in options.seed if not it.is_file()]:
        raise PgrigError(f"--seed: there is no file {missing[0]}")
    routes = Routes(Builder(project, locate_postgres(options.pg)))
    extension = routes.builder.extension
    main = _main_route(routes, options.from_)
    recorder.begin(f"{extension.name} {extension.version}", routes.builder.installation.version)
    with Scratch(on_disk=True) as scratch, closing(Installs(routes.builder, recorder, 2)) as installs:
        from pgrig.writing.proposals import propose  # psycopg loads while the clusters start
        from pgrig.writing.rehearsal import UpdateError

        new_script, for_new_installs = None, extension.install_path()
        if for_new_installs[1:]:
            extension = with_joined_install_script(routes.builder, installs, scratch.path)
        if main.steps is None or (options.from_ and len(main.steps) > 1):
            new_script = place_for(routes.builder, main.version, extension.version)
            extension = _with_empty_script(extension, scratch.path / new_script.name)
        try:
            proposals = propose(
                routes.builder, extension, main.version, installs, scratch.path, options.allow_loss
            )
        except UpdateError as error:
            headline, *details = (line.strip() for line in str(error).splitlines())
            result = Result(main.name, Status.FAIL, label="UPGRADE FAILED", reason="nothing was written")
            yield result.fail(headline, details, cause=Cause.ERROR)
            return
    refuse_to_change_new_installs(extension, for_new_installs, proposals)
    results = [
        _settle(it, routes, None if number else new_script, options.check)
        for number, it in enumerate(proposals)
    ]
    yield from results
    if not any(it.failed for it in results):
        proof = CheckUpgradeOptions(root=options.root, pg=options.pg, seed=options.seed)
        is_proven = False
        for result in check_upgrade(proof, _Quiet(recorder)):
            is_proven |= result.name == main.name and result.status in (Status.PASS, Status.FAIL)
            yield result
        if not is_proven:
            raise PgrigError(f"check-upgrade did not compare {main.name}, so the script is not proven")


class _Quiet(Recorder):
    """A Recorder that shows no heading, since the proof is part of this run."""

    def __init__(self, recorder: Recorder) -> None:
        self._recorder = recorder

    def say(self, *lines: str) -> None:
        self._recorder.say(*lines)

    def progress(self, done: int, total: int, doing: str, failed: int = 0) -> None:
        self._recorder.progress(done, total, doing, failed)

    def add_log(self, name: str, source: Path) -> None:
        self._recorder.add_log(name, source)


def _main_route(routes: Routes, version: str | None) -> Route:
    extension = routes.builder.extension
    supported = [it for it, left_out in routes.versions.items() if not left_out]
    candidates = [version] if version else supported[:2]
    older = [routes.shortest(it) for it in candidates if it != extension.version]
    if not older:
        raise PgrigError(
            f"{extension.name} has no version older than {extension.version} to write a script from; "
            "start a new one with `pgrig bump VERSION`"
        )
    return older[0]


def _with_empty_script(extension: Extension, path: Path) -> Extension:
    newline = "\r\n" if b"\r\n" in extension.install_path()[0].read_bytes() else "\n"
    path.write_text(header(extension.name, extension.version), encoding="utf-8", newline=newline)
    name = f"{script_folder(extension.control_path, extension.control)}/{path.name}"
    return replace(extension, files={**extension.files, name: path})


def _settle(proposal: "Proposal", routes: Routes, new_script: Path | None, check: bool) -> WrittenScript:
    """Writes the script, unless it must stay as it is."""
    script, root = proposal.script, routes.builder.project.root
    path = new_script or script.path
    name = locate(path) if path.is_relative_to(root) else path.name
    result = WrittenScript(name, Status.PASS, path=name, since=proposal.since, surface=proposal.surface)
    for headline, *details in proposal.notes:
        result.label = "DECIDE"
        result.fail(headline, details, cause=Cause.DIFFERENCE)
    size, text = (
        count(len(proposal.statements), "statement"),
        script.extended(proposal.statements, proposal.notes),
    )
    if proposal.for_older:
        for_older = count(proposal.for_older, "statement")
        result.notices.append(f"with {for_older} for what the scripts from older versions left out")
    obstacle = None if new_script else _obstacle(routes, path)
    if not (new_script or proposal.statements) and (obstacle or check or text == script.text):
        result.reason = "nothing to add"
    elif obstacle or check:
        result.label, result.reason = "STALE", f"lacks {size}" if proposal.statements else "is missing"
        result.statements = ["\n".join(filter(None, it)) for it in proposal.statements]
        result.fail(obstacle or "run `pgrig write-upgrade` to write it", cause=Cause.STALE)
    else:
        _write(path, script.encode(text), None if new_script else script.encode(script.text))
        result.reason = f"{'created with' if new_script else 'added'} {size}"
        if new_script and (tag := routes.releases.tags.get(routes.builder.extension.version)):
            result.notices.append(f"tag {tag.name} has released this version already, with other scripts")
        if new_script and (file := routes.builder.build_file):
            result.notices += _list_in_build(file, path)
        if new_script and (ignored := why_ignored(path)):
            result.label = "IGNORED"
            result.fail(f"{ignored}, and run this again", cause=Cause.STALE)
    return result


def _obstacle(routes: Routes, path: Path) -> str | None:
    extension = routes.builder.extension
    if tag := routes.releases.tags.get(extension.version):
        released = routes.releases.scripts(extension.version).upgrade_scripts.values()
        if path.name in (it.name for it in released):
            return f"it was released in tag {tag.name}; start a new version with `pgrig bump VERSION`"
    if not (
        path.is_relative_to(routes.builder.project.root) and path.name.endswith(f"--{extension.version}.sql")
    ):
        return "the build generates this script, so add these statements to its source"
    return None


def _write(path: Path, content: bytes, expected: bytes | None) -> None:
    if (path.read_bytes() if path.exists() else None) != expected:
        problem = "it changed while pgrig was at work; run again"
        if expected is None:
            problem = "it is not installed with the extension; does the build list it, or git ignore it?"
        raise SourceError(path, None, problem)
    write_atomically(path, content)


def _list_in_build(file: BuildFile, script: Path) -> Iterator[str]:
    for path, change in script_edits(file, [script]):
        if (after := change(before := read_exactly(path))) != before:
            write_atomically(path, as_bytes(after))
            yield f"added it to {'DATA' if file.system is PGXS else 'the scripts'} in {locate(path)}"
