"""`check-upgrade`, `roundtrip` and `sync-upgrade`."""

import shlex
from collections.abc import Iterator
from contextlib import ExitStack, closing
from pathlib import Path

from pgrig import processors
from pgrig.errors import PgrigError, SourceError, locate
from pgrig.extension import find
from pgrig.extension.builder import Builder
from pgrig.extension.sync import plan_sync
from pgrig.files import write_atomically
from pgrig.postgres.installation import locate_postgres
from pgrig.project import Project
from pgrig.recorder import Recorder
from pgrig.results import Result, Status
from pgrig.run.schedule import run_jobs
from pgrig.scratch import Scratch
from pgrig.upgrade.installs import Installs
from pgrig.upgrade.options import CheckUpgradeOptions, ComparisonOptions, RoundtripOptions, SyncOptions
from pgrig.upgrade.routes import PathResult, Routes
from pgrig.upgrade.sampling import sample_seeds

MAX_WORKERS = 8


def check_upgrade(options: CheckUpgradeOptions, recorder: Recorder) -> Iterator[Result]:
    project = Project.find(options.root)
    builder, seeds = _begin(project, options, project.config.upgrade.seeds, recorder)
    routes = Routes(builder, options.to)
    _require_scripts(routes)
    chosen = routes.choose(options.from_)
    recorder.say(*(f"note: {line}" for line in routes.uninstalled_upgrades()))
    if not chosen:
        recorder.say("Nothing to compare: neither the scripts nor the git tags have an older version.")
        return
    installs_needed = 1 + sum(route.steps is not None and not route.left_out for route in chosen)
    workers = min(installs_needed, processors.count(), MAX_WORKERS)
    statuses = set()
    with Scratch(on_disk=True) as scratch, closing(Installs(builder, recorder, workers)) as installs:
        from pgrig.upgrade.check import UpgradeCheck  # psycopg loads while the clusters start

        check = UpgradeCheck(routes, installs, seeds, scratch.path)
        newest = next((it for it in chosen if it.steps and not it.left_out), None)
        if not seeds and newest and newest.target == builder.extension.version:
            check.seed_only(newest, sample_seeds(installs, routes, newest, scratch.path, recorder))
        for result in run_jobs(check.jobs(chosen), workers, recorder):
            if result.rerun:
                result.rerun += _flags(options)
            if isinstance(result, PathResult) and result.mend:
                result.mend += _flags(options)
            statuses.add(result.status)
            yield result
    # Other seeds than the configured ones, or another target, may not bring an intended difference about.
    if check.intended.intended and not (options.seed or options.to):
        left_open = {it.version for it in routes.choose(None) if not (it.left_out or it in check.compared)}
        for result in check.intended.stale({it.version for it in check.compared}, left_open):
            statuses.add(result.status)
            yield result
    if check.seed_errors and Status.FAIL not in statuses:
        raise check.seed_errors[0]
    recorder.say(*map(str, check.seed_errors[:1]))
    if statuses == {Status.SKIP} and any(not route.left_out for route in chosen):
        raise PgrigError("no old version could be installed, so no upgrade was checked")


def _require_scripts(routes: Routes) -> None:
    extension = routes.builder.extension
    try:
        extension.install_path()
    except PgrigError as error:
        hints = routes.not_in_data(extension.version) + routes.uninstalled_upgrades()
        raise PgrigError("\n  ".join([str(error), *hints])) from error


def roundtrip(options: RoundtripOptions, recorder: Recorder) -> Iterator[Result]:
    project, to_pg = Project.find(options.root), options.to_pg
    config = project.config.upgrade
    builder, seeds = _begin(project, options, config.seeds + config.roundtrip_seeds, recorder)
    if not to_pg:
        yield from _roundtrip_between(builder, builder, seeds, options, recorder)
        return
    if to_pg <= builder.installation.major:
        raise PgrigError(
            f"--to-pg {to_pg} is no newer than Postgres {builder.installation.major}; start lower, with --pg"
        )
    from pgrig.upgrade.pg_upgrade import UnfitBuildsError, pairs_of_builds

    unfit = None
    for old, new in pairs_of_builds(builder.installation, to_pg):
        if unfit:
            recorder.say(f"note: {str(unfit).splitlines()[0]}; taking the pinned builds instead")
            builder = Builder(project, old)
            recorder.begin(builder.extension.label, old.version)
        try:
            yield from _roundtrip_between(builder, Builder(project, new), seeds, options, recorder)
            return
        except UnfitBuildsError as error:
            unfit = error
    assert unfit
    raise unfit


def _roundtrip_between(
    old: Builder, new: Builder, seeds: list[Path], options: RoundtripOptions, recorder: Recorder
) -> Iterator[Result]:
    project, start, to_pg = old.project, options.from_, options.to_pg
    config = project.config.upgrade
    early = seeds if options.seed else project.matching(config.seeds)
    # What an update is meant to leave different from a fresh install differs from the restored one too.
    entries = [it for it in config.intended if start or (it.check == "roundtrip" and not it.versions)]
    with ExitStack() as stack:
        scratch = stack.enter_context(Scratch(on_disk=True))
        source, target = (stack.enter_context(closing(Installs(it, recorder, 1))) for it in (old, new))
        from pgrig.upgrade.intended import IntendedDifferences
        from pgrig.upgrade.roundtrip import Roundtrip

        intended = IntendedDifferences(entries, ("before", "after"))
        later = [seed for seed in seeds if seed not in early]
        if not seeds:
            routes = Routes(old)
            early = sample_seeds(
                source, routes, routes.shortest(start) if start else None, scratch.path, recorder
            )
        trip = Roundtrip(source, target, early, later, start, scratch.path, intended)
        result = trip.through_pg_upgrade() if to_pg else trip.through_dump()
    result.rerun = "pgrig roundtrip" + (f" --from {shlex.quote(start)}" if start else "") + _flags(options)
    result.rerun += f" --to-pg {to_pg}" if to_pg else ""
    yield result
    if trip.was_compared and not (options.seed or to_pg or start):
        yield from intended.stale({""}, set())


def sync_upgrade(options: SyncOptions, recorder: Recorder) -> Iterator[Result]:
    (project := Project.find(options.root)).require_extension()
    if find.find_build_file(project):
        extension = Builder(project, locate_postgres()).extension
    else:
        extension = find.unbuilt_extension(
            project.root, find.find_control(project.root, project.config.extension)
        )
    sync = plan_sync(extension)
    for copy in sync.copies:
        if copy.stale and not options.check and not copy.path.is_relative_to(project.root):
            raise SourceError(
                copy.path, None, "the build generates this script, so copy its sections by hand"
            )
    for copy in sync.copies:
        result = Result(locate(copy.path), Status.PASS, path=locate(copy.path))
        if not copy.stale:
            result.reason = f"in step: {', '.join(copy.sections)}"
        elif options.check:
            result.add(copy.check())
        else:
            write_atomically(copy.path, copy.wanted.encode())
            result.reason = f"copied {', '.join(copy.stale)}"
        yield result
    if not sync.copies:
        recorder.say(
            f"Nothing to copy: no script for version {extension.version} has `-- >>> NAME section: begin`."
        )
    recorder.say(*(f"note: {remark}" for remark in sync.remarks))


def _begin(
    project: Project, options: ComparisonOptions, configured: list[str], recorder: Recorder
) -> tuple[Builder, list[Path]]:
    """The Builder, and the seeds."""
    for seed in options.seed:
        if not seed.is_file():
            raise PgrigError(f"--seed: there is no file {seed}")
    seeds = [seed.resolve() for seed in options.seed] or project.matching(configured)
    builder = Builder(project, locate_postgres(options.pg))
    extension, remark = builder.extension, f"seeded from {', '.join(map(locate, seeds))}" if seeds else ""
    recorder.begin(f"{extension.name} {extension.version}", builder.installation.version, remark)
    return builder, seeds


def _flags(options: ComparisonOptions) -> str:
    words = ["--pg", str(options.pg)] if options.pg else []
    words += [word for seed in options.seed for word in ("--seed", str(seed))]
    return "".join(f" {shlex.quote(word)}" for word in words)
