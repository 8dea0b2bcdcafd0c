"""What each script that leads to the current version lacks, for all the users who will run it."""

from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from pgrig.errors import InstallError
from pgrig.extension.model import Extension
from pgrig.redact import redact
from pgrig.sql.parsing import Script
from pgrig.upgrade.installs import Installs
from pgrig.upgrade.routes import Route, Routes
from pgrig.writing.drafting import Draft, Drafter
from pgrig.writing.rehearsal import Rehearsal, Starting
from pgrig.writing.script_file import ScriptFile
from pgrig.writing.surface import surface
from pgrig.writing.written import SurfaceEntry


@dataclass
class Proposal:
    script: ScriptFile
    statements: list[tuple[str, str]]  # each comment, and the statement under it
    notes: list[list[str]]  # for each decision, the problem and then the choices
    since: str = ""
    surface: list[SurfaceEntry] = field(default_factory=list)


def propose(
    routes: Routes, extension: Extension, main: Route, installs: Installs, folder: Path, allow_loss: bool
) -> list[Proposal]:
    """The first is for the script of the `main` route."""
    groups = _by_last_script(routes, extension, main)
    if "schema" not in extension.control_of(extension.version):
        with suppress(InstallError):  # its scripts may work only in the schema that the project tests in
            return _propose(Rehearsal(routes, extension, installs, folder, True), groups, allow_loss)
    return _propose(Rehearsal(routes, extension, installs, folder, False), groups, allow_loss)


def _by_last_script(routes: Routes, extension: Extension, main: Route) -> list[list[Starting]]:
    groups: dict[Path, list[Starting]] = {}
    for route in (
        main,
        *(it for it in routes.choose(None) if it.version != main.version and not it.left_out),
    ):
        if scripts := extension.upgrade_path(route.version):
            starts = groups.setdefault(scripts[-1], [])
            starts.append(Starting(route, scripts))
            if edits := list(routes.edited_on_the_way(replace(route, scripts=scripts[:-1]))):
                starts.append(Starting(route, scripts, {it.name: it.released for it in edits}))
    return list(groups.values())


def _propose(rehearsal: Rehearsal, groups: list[list[Starting]], allow_loss: bool) -> list[Proposal]:
    (main, *_), *others = groups
    with rehearsal.fresh() as wanted:
        drafter = Drafter(rehearsal, wanted, allow_loss)
        script = ScriptFile.of(rehearsal.extension, main.scripts[-1])
        draft = drafter.draft(script, groups[0])
        proposals = [_proposal(draft, rehearsal)]
        is_untouched = len(main.scripts) == 1 and not Script(script.text, script.path).statements
        old = draft.first if draft.first and is_untouched else rehearsal.before_update(wanted, main)
        proposals[0].since, proposals[0].surface = (
            main.route.version,
            surface(old.differences, rehearsal.shown),
        )
        for starts in others:
            with suppress(InstallError):  # the proof reports it
                other = drafter.draft(ScriptFile.of(rehearsal.extension, starts[0].scripts[-1]), starts)
                proposals += [_proposal(other, rehearsal)] if other.changes or other.decisions else []
    return proposals


def _proposal(draft: Draft, rehearsal: Rehearsal) -> Proposal:
    notes = [
        [
            redact(rehearsal.shown(f"{name}: {attribute}: {it.problem}")),
            *(f"  {choice}" for choice in it.choices),
        ]
        for (name, attribute), it in sorted(draft.decisions.items())
    ]
    return Proposal(draft.script, [(it.comment, it.sql) for it in draft.changes], notes)
