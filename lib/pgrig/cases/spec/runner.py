"""Running specs: psql scripts that print TAP, or a line of text that proves they got to their end."""

import re
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import replace
from pathlib import Path

from pgrig import process
from pgrig.cases import outcome as evidence
from pgrig.cases.base import Case, Context, Reads, Subject
from pgrig.cases.spec.file import Spec
from pgrig.cases.spec.tap import COLUMN_MARK, TapReader
from pgrig.errors import locate
from pgrig.extension.build import Build
from pgrig.postgres import psql
from pgrig.postgres.database import Database, NotAsNew, literal
from pgrig.results import Cause, Result, Status
from pgrig.scratch import Scratch

_PGTAP_AS_TAP = re.compile(
    r'(?i)create\s+extension\s+(?:if\s+not\s+exists\s+)?"?pgtap"?\s+(?:with\s+)?schema\s+"?tap\b'
)
_DUPLICATE_OBJECT = "42710"
_SKIP_SHOWN = 3
_LONGEST_FIRST_LINE = 2**16


Review = Callable[[Result, TapReader], object]


class Specs(Case):
    def __init__(self, specs: list[Spec]) -> None:
        super().__init__({spec.name: spec.path for spec in specs})
        self.specs = specs

    def reads(self, root: Path) -> Reads:
        return super().reads(self.specs[0].cwd)

    def run(self, context: Context) -> Iterator[Result]:
        return run_specs([spec for spec in self.specs if spec.name in self.members], context)


class TestFunctions(Case):
    """pgTAP's `runtests()`, over the functions in a schema or those that match a pattern."""

    def __init__(self, spec: Spec, schema: str | None, pattern: str | None) -> None:
        super().__init__({spec.name: spec.path})
        given = [f"{literal(it)}::{kind}" for it, kind in ((schema, "name"), (pattern, "text")) if it]
        self.spec, self.call = spec, f"select * from runtests({', '.join(given)});"

    def run(self, context: Context) -> Iterator[Result]:
        yield run_text(self.spec, self.call, context)


class _CreatesItself(Exception):
    """A file failed at its own CREATE EXTENSION, of one that pgrig had installed for it."""

    def __init__(self, names: set[str]) -> None:
        self.names = names


def run_specs(specs: list[Spec], context: Context, review: Review | None = None) -> Iterator[Result]:
    """Run specs in order, in one database. `review` may add to each result, from what psql printed."""
    own = context.subject.build.subject
    absent = frozenset().union(*(spec.creates for spec in specs))
    while True:
        installed = {
            "pgtap",
            *([own.name, *own.requires()] if own and own.name not in absent else []),
        } - absent
        try:
            with context.lend(
                spec_build(specs, context.subject, absent), to_psql=not specs[0].psql_options
            ) as database:
                for spec in specs:
                    if database.cluster and not database.cluster.running:  # after a crash or a timeout
                        database.cluster.start()
                    result = _run_spec(
                        spec, database, context, installed if spec is specs[0] else set(), review
                    )
                    if result.failed and not result.was_stopped:
                        gets_setup = not (own and own.name in absent)
                        evidence.add_hints(
                            result, database, context, spec.path, spec.cwd, gets_setup=gets_setup
                        )
                    yield result
            return
        except NotAsNew:
            continue
        except _CreatesItself as found:  # under a name that its text does not show
            absent |= found.names | ({own.name} if own and found.names != {"pgtap"} else set())


def run_text(spec: Spec, text: str, context: Context, review: Review | None = None) -> Result:
    """Run text that stands for the spec's file, line for line."""
    with Scratch() as scratch:
        (copy := scratch.path / "script.sql").write_text(text, encoding="utf-8")
        (result,) = run_specs([replace(spec, path=copy)], context, review)
    place, shown = locate(copy), locate(spec.path)
    result.path, result.notices = shown, [line.replace(place, shown) for line in result.notices]
    for check in result.checks:
        check.path = shown if check.path == place else check.path
    return result


def spec_build(specs: list[Spec], subject: Subject, absent: frozenset[str]) -> Build:
    """The Build for files that share a database: with the assertions that they call, and no others."""
    texts = (*subject.build.step_texts, *(spec.code for spec in specs))
    ours = any(spec.uses_our_tap for spec in specs)
    # `tap` never stands in for a pgTAP that someone installs in a schema of that name.
    displaced = any("pgtap" in text.lower() and _PGTAP_AS_TAP.search(text) for text in texts)
    pgtap = "pgtap" in absent or any(spec.uses_pgtap for spec in specs)
    pgtap |= bool(subject.build.migrations) and any(spec.foreign and not spec.uses_our_tap for spec in specs)
    tap = not displaced and (ours or not (pgtap or any(spec.foreign for spec in specs)))
    return subject.variant(tap=tap, pgtap=pgtap, without=absent)


def _run_spec(
    spec: Spec, database: Database, context: Context, installed: set[str], review: Review | None
) -> Result:
    result = Result(spec.name, Status.PASS, path=locate(spec.path))
    if "\0" in spec.text:
        result.fail("this is not UTF-8 text; save the file as UTF-8")
        return result
    reader = TapReader(
        keep_passes=context.verbose,
        expected_failures=dict(spec.divergences),
        as_prove=spec.as_prove,
        examples=spec.is_page,
    )
    watch = None
    if spec.sentinels:
        from pgrig.cases.spec.expectations import SentinelWatch

        watch = SentinelWatch(spec, reader.feed)
    # A column to a line, or `select tap.pass(), tap.fail()` would read as one passing assertion.
    columns = [] if spec.as_prove or watch else ["-F", f"\n{COLUMN_MARK}"]
    started = time.monotonic()
    with _query_log(database) as query_log:
        outcome = psql.run(
            database.for_tests,
            *columns,
            *spec.psql_options,
            *("-v", f"impl_path={context.subject.impl_path}", "-L", str(query_log), "-f", str(spec.path)),
            stdout=watch.output if watch else reader.feed,
            stderr=watch.message if watch else process.ignore,
            cwd=spec.cwd,
            timeout=context.timeout,
            env=dict(context.env),
        )
        result.seconds = time.monotonic() - started
        if spec.is_page:  # with no assertions on it, a row such as `1..3` is only data
            is_tap = spec.uses_our_tap or spec.uses_pgtap
        else:
            is_tap = not watch or reader.has_plan
        is_header = spec.is_included and not watch and reader.falls_short
        result.checks = reader.finish(complete=outcome.status == 0 and is_tap and not is_header)
        _judge(result, reader)
        if is_header and not result.failed:
            result.status, result.reason = Status.SKIP, "its plan is for a file that includes it"
        evidence.add_unprinted(result, outcome, reader, spec.cwd)
        evidence.add_outcome(result, outcome, spec.cwd, errors_count=not spec.as_prove)
        if result.failed and (duplicates := _duplicates(spec, result, outcome, installed)):
            raise _CreatesItself(duplicates)
        failed = [point for point in reader.points if point.text.lstrip().startswith("not")]
        if failed or outcome.overrun:
            from pgrig.cases.spec import lines

            lines.place_points(failed, query_log, spec.path, spec.cwd)
            for check in result.checks:
                if check.cause is Cause.STOPPED:
                    lines.place_at_last_query(check, query_log, spec.path, spec.cwd)
    if watch:
        watch.judge(result, complete=outcome.status == 0)
    if review:
        review(result, reader)
    if spec.known_failures:
        from pgrig.cases.spec.expectations import expect_failure

        expect_failure(result, spec.known_failures, outcome)
    if result.failed:
        _explain_line_ends(result, spec.path)
    result.notices = reader.notes + result.notices
    evidence.conclude(result, database, context, lost=evidence.lost_connection(outcome))
    if outcome.overrun and database.cluster and not database.keepers:
        database.cluster.stop()  # its backend may still be at work, and holding locks
    return result


def _duplicates(spec: Spec, result: Result, outcome: psql.Outcome, extensions: set[str]) -> set[str]:
    """Which of these extensions the spec tried to create, and Postgres refused as installed already."""
    # IF NOT EXISTS gives only a notice. Where the text shows the name, `Spec.creates` has decided.
    notices = outcome.messages.notices if "create" in spec.actions_on("") else ()
    refusals = [it.text for it in (*outcome.messages.errors, *notices) if it.sqlstate == _DUPLICATE_OBJECT]
    refusals += [line for it in result.failures for line in it.details if _DUPLICATE_OBJECT in line]  # caught
    return {name for name in extensions if any(f'extension "{name}"' in text for text in refusals)}


@contextmanager
def _query_log(database: Database) -> Iterator[Path]:
    with nullcontext(database.cluster.scratch) if database.cluster else Scratch() as scratch:
        yield (path := scratch.path / "queries.log")
        path.unlink(missing_ok=True)


def _judge(result: Result, reader: TapReader) -> None:
    result.assertions = reader.assertions
    for check in result.checks:
        check.path = check.path or result.path
    if result.failures:
        result.status = Status.FAIL
    elif reader.skip_reason or (reader.assertions and reader.skipped == reader.assertions):
        skips = [check.reason for check in result.checks if check.status is Status.SKIP and check.reason]
        result.status = Status.SKIP
        result.reason = (
            reader.skip_reason or "; ".join(list(dict.fromkeys(skips))[:_SKIP_SHOWN]) or "no reason given"
        )


def _explain_line_ends(result: Result, path: Path) -> None:
    with suppress(OSError), path.open("rb") as file:
        first = file.readline(_LONGEST_FIRST_LINE)
        if b"\r" in first.rstrip() and b"\n" not in first:
            result.fail("its lines end in CR alone, so psql reads them as one; save it with LF")
        elif first.endswith(b"\r\n"):
            for check in result.failures:
                if any("\\r" in line for line in check.details):
                    check.details.append(
                        "the file has CRLF line ends, and a string that spans lines keeps the CR"
                    )
