"""The last release's SQL does not crash on the new library: users run that pair until they update."""

import re
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from pgrig.audit import deaths
from pgrig.audit.auditor import Auditor
from pgrig.audit.defects import Defect, DoesNotApply, Outcome, Trial, Untested
from pgrig.calls.caller import Caller, Ending
from pgrig.calls.callers import Callers
from pgrig.calls.members import Callee, Members
from pgrig.calls.values import quoted
from pgrig.errors import InstallError
from pgrig.extension.build import Build, Step
from pgrig.extension.builds.systems import PGRX
from pgrig.extension.find import find_build_file
from pgrig.extension.releases import files_for
from pgrig.recorder import Recorder
from pgrig.snapshot.difference import Breakage
from pgrig.upgrade.routes import Routes
from pgrig.upgrade.symbols import NO_SYMBOL_CHECKS, SYMBOL_CHECKS, missing_symbols

_CURE = "keep the old symbol's signature, or test PG_NARGS(), and give the new declaration a new symbol"
_SLOW = "its SQL takes a Rust build of the tag; `pgrig audit release/library` makes that"


def trials(auditor: Auditor) -> list[Trial]:
    extension, releases = auditor.extension, auditor.builder.releases
    if not extension.has_library:
        raise DoesNotApply("no library")
    older = [version for version, left_out in releases.older_than(extension).items() if not left_out]
    tagged = [it for it in older if it in releases.tags]
    versions = (tagged or older)[-1:]
    if extension.version in releases.tags:
        versions.append(extension.version)
    if not versions:
        raise DoesNotApply("no earlier release")
    file = find_build_file(auditor.builder.project)
    if file and file.system is PGRX and not auditor.may_take_minutes:
        return [Trial(f"version {versions[0]}", lambda _: [Untested(f"version {versions[0]}", _SLOW)])]
    return [Trial(f"version {it}", partial(_check, auditor, it)) for it in versions]


def _check(auditor: Auditor, version: str, _: Caller) -> Iterator[Outcome]:
    try:
        with Callers(auditor.callers.server, _old_sql(auditor, version), 1, Recorder()) as callers:
            yield from _old_calls(auditor, Auditor(auditor.builder, callers, auditor.seed), version)
    except InstallError as error:
        reason = re.sub(r"/\S*/", "", str(error).splitlines()[0])  # a released script lies in the cache
        yield Untested(f"version {version}", f"it does not install: {reason}")


def _old_sql(auditor: Auditor, version: str) -> Build:
    builder, tag = auditor.builder, auditor.builder.releases.tags.get(version)
    old = Routes(builder).package(version, tag.name if tag else None)
    build = builder.providing(auditor.empty, old.requires(version))
    build = build.with_files(files_for(old, old.install_path(version)))
    return build.then(Step(NO_SYMBOL_CHECKS), builder.create_step(version, old), Step(SYMBOL_CHECKS))


def _old_calls(new: Auditor, old: Auditor, version: str) -> Iterator[Outcome]:
    creation = f"create extension {old.members.extension} version {quoted(version)};  -- as it was released"
    with old.new_database() as caller:
        missing = [it for it in missing_symbols(caller.database) if isinstance(it, Breakage)]
    for lack in missing:
        if callee := next((it for it in old.members.callees if it.identity == lack.address.identity), None):
            problem = f"of version {version} fails on the new library"
            yield Defect(callee.label, problem, [creation, f"-- {lack.left}"], lack.right)
    current = {_declaration(new.members, it) for it in new.members.callees}
    changed = [
        it for it in old.members.callees if it.is_native and _declaration(old.members, it) not in current
    ]
    changed = [it for it in changed if old.members.may_call(it.oid)]
    if not changed:
        return
    for survey in old.survey(changed):
        if survey.why_not:
            yield Untested(survey.callee.label, f"as of version {version}, {survey.why_not}")
        with old.callers.take() as caller:
            for it in deaths.crashes(old, caller, survey):
                if isinstance(it, Defect):
                    if _crashed_as_released(old, version, it):
                        continue
                    problem = f"of version {version} crashes the server on the new library"
                    it = replace(it, problem=problem, shown=[creation, *it.shown], cure=_CURE, origin=None)
                yield it


def _crashed_as_released(old: Auditor, version: str, defect: Defect) -> bool:
    """Whether the call crashes that release's own library too. Then the new library is not to blame."""
    releases = old.builder.releases
    if version not in releases.tags:
        return False
    try:
        build = old.callers.build.with_files(releases.libraries(version))
        return old.replay(["\n".join(defect.shown)], build=build).ended_by(Ending.CRASH)
    except InstallError:
        return False


def _declaration(members: Members, callee: Callee) -> object:
    """What a C function is promised. One that is declared as it is today is for calls/crash to judge."""
    arguments = tuple(members.types[oid].label for oid in callee.arguments)
    supports = tuple(
        _declaration(members, members.functions[it]) for it in callee.supports if it in members.functions
    )
    return callee.body, callee.binding, callee.is_strict, arguments, supports
