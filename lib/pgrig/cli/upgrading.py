"""The pipelines of `sync-upgrade`, `check-upgrade` and `roundtrip`."""

import shlex
from contextlib import ExitStack
from pathlib import Path

from msgspec.structs import replace

from pgrig import report
from pgrig.analysis.lab import Labs
from pgrig.analysis.routes import Routes
from pgrig.errors import PgrigError, SourceError, locate
from pgrig.extension import find
from pgrig.extension.build import Builder
from pgrig.extension.sync import plan_sync
from pgrig.files import blank_reports, write_atomically
from pgrig.postgres.installation import locate_postgres
from pgrig.project import Project
from pgrig.report.json import write_json
from pgrig.report.terminal import Terminal, count
from pgrig.results import Check, Result, Status, exit_status
from pgrig.run.schedule import default_jobs
from pgrig.scratch import Scratch

MAX_LABS = 8


def sync_upgrade(project: Project, *, check: bool) -> int:
    terminal = Terminal()
    control = find.find_control(project.root, project.config.extension)
    if find.pgxs_makefile(control.parent, project.root):
        extension = Builder(project, locate_postgres()).extension
    else:
        extension = find.unbuilt_extension(project.root, control)
    sync = plan_sync(extension)
    stale = [copy for copy in sync.copies if copy.stale]
    for copy in stale:
        if not check and not copy.path.is_relative_to(project.root):
            raise SourceError(copy.path, None, "make generates this script, so copy its sections by hand")
    for copy in sync.copies:
        report.record(result := Result(locate(copy.path), Status.PASS, path=locate(copy.path)))
        if not copy.stale:
            terminal.say(f"{locate(copy.path)} is in step: {', '.join(copy.sections)}")
        elif check:
            terminal.say(*copy.diff())
            for name, line in copy.stale.items():
                result.fail(f"section {name} is out of step", copy.diff(), line)
                terminal.say(
                    f"{locate(copy.path, line)}: section {name} is out of step; run `pgrig sync-upgrade`"
                )
        else:
            write_atomically(copy.path, copy.wanted.encode())
            terminal.say(f"{locate(copy.path)}: copied {', '.join(copy.stale)}")
    if not sync.copies:
        terminal.say(
            f"Nothing to copy: no script for version {extension.version} has `-- >>> NAME section: begin`."
        )
    terminal.say(*(f"note: {remark}" for remark in sync.remarks))
    return int(check and bool(stale))


def check_upgrade(
    project: Project, pg: int | None, only: str | None, seeds: list[str], json: Path | None, verbose: bool
) -> int:
    terminal = Terminal(verbose=verbose)
    builder, seed_files = _prepare(project, pg, seeds, project.config.upgrade.seeds, json, terminal)
    builder.extension.install_path()
    routes = Routes(builder)
    chosen = routes.choose(only)
    if not chosen:
        terminal.say("Nothing to compare: neither the scripts nor the git tags have an older version.")
        return _finish([], builder, json)
    runs = 1 + sum(route.scripts is not None and not route.left_out for route in chosen)
    with Scratch(on_disk=True) as scratch, Labs(builder, min(runs, default_jobs(), MAX_LABS)) as labs:
        from pgrig.analysis.upgrade import UpgradeCheck  # psycopg loads while the clusters start

        check = UpgradeCheck(routes, labs, seed_files, scratch.path)
        results = []
        shown: dict[str, str] = {}
        for result in check.results(chosen):
            if result.failed and result.rerun:
                result.rerun += _flags(pg, seeds)
            results.append(result)
            report.record(result)
            if verbose or result.status is not Status.SKIP or result.label:
                terminal.show(result if verbose else _without_repeats(result, shown))
    for reason in () if verbose else dict.fromkeys(route.left_out for route in chosen if route.left_out):
        versions = [route.version for route in chosen if route.left_out == reason]
        name = ", ".join(versions) if len(versions) < 4 else f"{len(versions)} versions, up to {versions[0]}"
        terminal.show(Result(name, Status.SKIP, reason=reason))
    # Other seeds than the configured ones may not bring an intended difference about.
    for result in () if seeds else check.findings.stale(check.compared, routes.supported - check.compared):
        results.append(result)
        terminal.result(result)
    terminal.summary(results, "path")
    for error in dict.fromkeys(map(str, check.seed_errors)):
        report.record(Result("seed", Status.FAIL, checks=[Check(error, Status.FAIL)]))
    if check.seed_errors and not exit_status(results):
        raise check.seed_errors[0]
    terminal.say(*map(str, check.seed_errors[:1]))
    if all(result.status is Status.SKIP for result in results) and any(not it.left_out for it in chosen):
        raise PgrigError("no old version could be installed, so no upgrade was checked")
    return _finish(results, builder, json)


def roundtrip(
    project: Project, pg: int | None, to_pg: int | None, seeds: list[str], json: Path | None, verbose: bool
) -> int:
    terminal = Terminal(verbose=verbose)
    configured = project.config.upgrade.seeds + project.config.upgrade.roundtrip_seeds
    builder, seed_files = _prepare(project, pg, seeds, configured, json, terminal)
    if to_pg and to_pg <= builder.installation.major:
        raise PgrigError(
            f"--to-pg {to_pg} is no newer than Postgres {builder.installation.major}; start lower, with --pg"
        )
    newer = Builder(project, locate_postgres(to_pg)) if to_pg else builder
    with ExitStack() as stack:
        scratch = stack.enter_context(Scratch(on_disk=True))
        both = [stack.enter_context(Labs(it, 1)) for it in (builder, newer)]
        from pgrig.analysis.findings import Findings
        from pgrig.analysis.roundtrip import Roundtrip

        intended = [entry for entry in project.config.upgrade.intended if entry.check == "roundtrip"]
        findings = Findings(intended, ("before", "after"))
        trip = Roundtrip(builder, seed_files, scratch.path, findings)
        first, second = (stack.enter_context(labs.borrow()) for labs in both)
        result = trip.through_pg_upgrade(first, second, newer) if to_pg else trip.through_dump(first, second)
    result.rerun = "pgrig roundtrip" + _flags(pg, seeds) + (f" --to-pg {to_pg}" if to_pg else "")
    results = [result, *(findings.stale({""}, set()) if result.label and not (seeds or to_pg) else ())]
    for result in results:
        terminal.result(result)
    return _finish(results, builder, json)


def _prepare(
    project: Project,
    pg: int | None,
    seeds: list[str],
    configured: list[str],
    json: Path | None,
    terminal: Terminal,
) -> tuple[Builder, list[Path]]:
    blank_reports(json)
    for seed in seeds:
        if not Path(seed).is_file():
            raise PgrigError(f"--seed: there is no file {seed}")
    files = [Path(seed).resolve() for seed in seeds] or project.matching(configured)
    builder = Builder(project, locate_postgres(pg))
    seeded = f", seeded from {', '.join(map(locate, files))}" if files else ""
    extension = builder.extension
    if report.open_folder:
        report.open_folder.versions |= {"postgres": builder.installation.version, "build": extension.label}
    terminal.say(f"{extension.name} {extension.version} on Postgres {builder.installation.version}{seeded}")
    return builder, files


def _finish(results: list[Result], builder: Builder, json: Path | None) -> int:
    if json:
        write_json(json, results, builder.installation.version)
    return exit_status(results)


def _flags(pg: int | None, seeds: list[str]) -> str:
    words = [*(["--pg", str(pg)] if pg else []), *(word for seed in seeds for word in ("--seed", seed))]
    return "".join(f" {shlex.quote(word)}" for word in words)


def _without_repeats(result: Result, shown: dict[str, str]) -> Result:
    """A fault in one script shows on every path through it, and once is enough."""
    checks, repeats = [], 0
    for check in result.checks:
        if shown.setdefault(repr(check), result.name) == result.name or result.label != "DRIFT":
            checks.append(check)
        elif check.status is Status.FAIL:
            repeats += 1
    if repeats:
        checks.append(Check(f"{count(repeats, 'difference')} already shown above", Status.FAIL))
    return replace(result, checks=checks)
