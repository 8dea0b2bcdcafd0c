"""What each script that leads to the current version lacks, for all the users who will run it."""

from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

from msgspec import structs

from pgrig.errors import InstallError
from pgrig.extension.builder import Builder
from pgrig.extension.model import Extension
from pgrig.extension.releases import Releases
from pgrig.redact import redact
from pgrig.sql.parsing import Script
from pgrig.upgrade.installs import Installs
from pgrig.upgrade.routes import Routes
from pgrig.writing.drafting import Draft, Drafter
from pgrig.writing.findings import SurfaceEntry
from pgrig.writing.rehearsal import Rehearsal, Starting
from pgrig.writing.script_file import ScriptFile
from pgrig.writing.spelling import PLANNING_SCHEMA
from pgrig.writing.surface import surface


@dataclass
class Proposal:
    script: ScriptFile
    statements: list[tuple[str, str]]  # each comment, and the statement under it
    notes: list[list[str]]  # for each decision, the problem and then the choices
    for_older: int  # how many of the statements only the users of older versions need
    since: str = ""
    surface: list[SurfaceEntry] = field(default_factory=list)


@dataclass(frozen=True, kw_only=True)
class DraftBuilder(Builder):
    """A Builder for the project as it will be once it has the new script."""

    original: Builder
    draft: Extension

    @cached_property
    def extension(self) -> Extension:
        return self.draft

    @cached_property
    def releases(self) -> Releases:
        return self.original.releases


def propose(
    builder: Builder, extension: Extension, version: str, installs: Installs, folder: Path, allow_loss: bool
) -> list[Proposal]:
    """A Proposal for each script to write. The first is for the one that users of `version` run last."""
    config = builder.project.config

    def in_schema(schema: str | None) -> list[Proposal]:
        project = replace(builder.project, config=structs.replace(config, schema=schema))
        routes = Routes(DraftBuilder(project, builder.installation, original=builder, draft=extension))
        rehearsal = Rehearsal(routes, installs, folder, config.schema or "public")
        return _propose(rehearsal, _by_last_script(routes, version), allow_loss)

    if "schema" not in extension.control_of(extension.version):
        with suppress(InstallError):  # its scripts may work only in the schema that the project tests in
            return in_schema(PLANNING_SCHEMA)
    return in_schema(config.schema)


def _by_last_script(routes: Routes, version: str) -> dict[Path, list[Starting]]:
    groups: dict[Path, list[Starting]] = {}
    others = [it for it in routes.choose(None) if not it.left_out and it.target == routes.target]
    for route in dict.fromkeys([routes.shortest(version), *others]):
        if route.steps and not routes.is_downgrade(route):
            starts = groups.setdefault(routes.scripts(route)[-1], [])
            starts.append(Starting(route))
            if edits := list(routes.edited_on_the_way(replace(route, steps=route.steps[:-1]))):
                starts.append(Starting(route, {it.name: it.released for it in edits}))
    return groups


def _propose(rehearsal: Rehearsal, groups: dict[Path, list[Starting]], allow_loss: bool) -> list[Proposal]:
    (path, starts), *others = groups.items()
    main = starts[0]
    with rehearsal.fresh() as wanted:
        drafter = Drafter(rehearsal, wanted, allow_loss)
        script = ScriptFile.of(rehearsal.extension, path)
        draft = drafter.draft(script, starts)
        proposals = [_proposal(draft, rehearsal)]
        is_untouched = len(main.route.steps or ()) == 1 and not Script(script.text, script.path).statements
        old = draft.first if draft.first and is_untouched else rehearsal.before_update(wanted, main)
        proposals[0].since, proposals[0].surface = (
            main.route.version,
            surface(old.differences, rehearsal.shown),
        )
        for path, starts in others:
            for first in range(len(starts)):
                with suppress(InstallError):  # the proof reports it, and the next users may fare better
                    other = drafter.draft(ScriptFile.of(rehearsal.extension, path), starts[first:])
                    proposals += [_proposal(other, rehearsal)] if other.changes or other.decisions else []
                    break
    return proposals


def _proposal(draft: Draft, rehearsal: Rehearsal) -> Proposal:
    notes = [
        [
            redact(rehearsal.shown(f"{name}: {attribute}: {it.problem}")),
            *(f"  {choice}" for choice in it.choices),
        ]
        for (name, attribute), it in sorted(draft.decisions.items())
    ]
    return Proposal(draft.script, [(it.comment, it.sql) for it in draft.changes], notes, draft.for_older)
