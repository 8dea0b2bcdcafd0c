"""psql scripts that print TAP, or a line of text that proves they got to their end."""

import re
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from pgrig.cases import evidence
from pgrig.cases.base import Case, Context, Subject
from pgrig.cases.tap import TapReader
from pgrig.errors import locate
from pgrig.extension.build import Build
from pgrig.postgres import psql, script
from pgrig.postgres.database import Database
from pgrig.results import Check, Result, Status
from pgrig.scratch import Scratch

MAX_INSPECTED_BYTES = 32 * 2**20

_MARKER = re.compile(r"^[ \t]*--[ \t]*(expect-output|known-failing)[ \t]*:[ \t]*(.*?)[ \t]*$", re.I | re.M)
_PREDICTION = re.compile(r"\[?\b(?:sqlstate[ :=]+([0-9a-z]{5})\b|message[ :=]+\"([^\"]+)\")", re.IGNORECASE)
_COMMENT = re.compile(r"^[ \t]*--.*", re.MULTILINE)
_OUR_TAP = re.compile(r"\btap\"?\s*\.\s*\"?\w+\"?\s*\(")
_PGTAP = re.compile(r"\b(?:select|from)\s+(?:(?!tap\.)\w+\.)?(?:plan|no_plan|runtests)\s*\(")
_RAW_TAP = re.compile(r"""['\s]1\.\.(\d|')""")
_PLANS = re.compile(rf"\b(?:plan|no_plan|runtests|finish)\s*\(|{_RAW_TAP.pattern}")
_CREATES = re.compile(r'(create|drop)\s+extension\s+(?:if\s+(?:not\s+)?exists\s+)?"?([\w-]+)')
_CREATES_IF_ABSENT = re.compile(r"create\s+extension\s+if\s+not\s+exists\s+\S+(\s+cascade)?")
_OBSERVES = re.compile(r"pg_stat_|pg_statio_|pg_locks|track_counts|\b(?:create|alter|drop)\s+database\b|\\!")
_PGTAP_AS_TAP = re.compile(
    r'(?i)create\s+extension\s+(?:if\s+not\s+exists\s+)?"?pgtap"?\s+(?:with\s+)?schema\s+"?tap\b'
)
_SKIP_SHOWN = 3


@dataclass(frozen=True)
class Spec:
    """One file, and what its text says about how to run it."""

    name: str
    path: Path
    cwd: Path
    foreign: bool = False  # written for pg_prove, and judged as it judges
    divergences: Mapping[str, str] = field(default_factory=dict)

    @cached_property
    def sources(self) -> dict[Path, str]:
        return script.sources(self.path, self.cwd) if self.path.stat().st_size < MAX_INSPECTED_BYTES else {}

    @cached_property
    def code(self) -> str:
        return _COMMENT.sub("", "\n".join(self.sources.values())).lower()

    def markers(self, kind: str) -> list[str]:
        text = self.sources.get(self.path, "")
        return (
            [found[2] for found in _MARKER.finditer(text) if found[1].lower() == kind] if "--" in text else []
        )

    @cached_property
    def uses_pgtap(self) -> bool:
        ours = re.search(r"\btap\.(no_)?plan\b", self.code)
        created = ("create", "pgtap") in _CREATES.findall(self.code)
        return created or (not ours and bool(_PGTAP.search(self.code)))

    @property
    def observes(self) -> bool:
        """Whether it could notice other sessions, or statistics, or hide what it did from them."""
        return bool(_OBSERVES.search(self.code))

    @property
    def looks_like_a_test(self) -> bool:
        return bool(not self.sources or _PLANS.search(self.code) or self.markers("expect-output"))

    @property
    def is_whole_test(self) -> bool:
        """Whether it stands alone, though another file includes it: it both plans and finishes."""
        own = _COMMENT.sub("", self.sources.get(self.path, "")).lower()
        return bool(
            (_PLANS.search(own) and re.search(r"\bfinish\s*\(", own)) or self.markers("expect-output")
        )

    @cached_property
    def creates(self) -> frozenset[str]:
        """The extensions that must be absent from the database that it is lent, since it creates them."""
        first: dict[str, str] = {}
        if "extension" in self.code:
            for statement in script.statements(self.path, self.cwd):
                if re.match(r"\\(c|connect)\s+[^-\s]", statement.text):
                    break
                if found := _CREATES.match(statement.text.lower()):
                    first.setdefault(found[2], statement.text.lower())
        created = {name: text for name, text in first.items() if text.startswith("create")}
        insistent = {name for name, text in created.items() if not _CREATES_IF_ABSENT.fullmatch(text)}
        # Installing the others beforehand could bring in, by CASCADE, one that it insists on creating.
        return frozenset(created if insistent - {"pgtap"} else insistent)


class Specs(Case):
    def __init__(self, specs: list[Spec]) -> None:
        super().__init__({spec.name: spec.path for spec in specs})
        self.specs = specs

    def run(self, context: Context) -> Iterator[Result]:
        specs = [spec for spec in self.specs if spec.name in self.members]
        with context.lend(
            spec_build(specs, context.subject), alone=any(it.observes for it in specs)
        ) as database:
            for spec in specs:
                if database.cluster and not database.cluster.running:  # after a crash or a timeout
                    database.cluster.start()
                yield run_spec(spec, database, context)


def spec_build(specs: list[Spec], subject: Subject) -> Build:
    """The Build for files that share a database: with the assertions that they call, and no others."""
    texts = (*subject.build.step_texts, *(spec.code for spec in specs))
    ours = any(_OUR_TAP.search(spec.code) for spec in specs)
    # `tap` never stands in for a pgTAP that someone installs in a schema of that name.
    displaced = any("pgtap" in text.lower() and _PGTAP_AS_TAP.search(text) for text in texts)
    pgtap = any(spec.uses_pgtap for spec in specs)
    tap = not displaced and (ours or not (pgtap or any(spec.foreign for spec in specs)))
    return subject.variant(tap=tap, pgtap=pgtap, without=frozenset().union(*(spec.creates for spec in specs)))


def run_spec(spec: Spec, database: Database, context: Context) -> Result:
    result = Result(spec.name, Status.PASS, path=locate(spec.path))
    if "\0" in spec.sources.get(spec.path, ""):
        result.fail("this is not UTF-8 text; save the file as UTF-8")
        return result
    sentinels = spec.markers("expect-output")
    unseen = set(sentinels)
    # With ECHO on, psql prints the script itself, and that proves nothing.
    echoes = {it.strip() for text in spec.sources.values() if sentinels for it in text.split("\n")} - unseen
    reader = TapReader(keep_passes=context.verbose, expected_failures=dict(spec.divergences))

    def note(line: str) -> None:
        if line.strip() not in echoes:
            unseen.difference_update([text for text in unseen if text and text in line])

    def note_and_read(line: str) -> None:
        note(line)
        reader.feed(line)

    started = time.monotonic()
    with _query_log(database) as query_log:
        # A column to a line, or `select tap.pass(), tap.fail()` would read as one passing assertion.
        columns = [] if spec.foreign or sentinels else ["-F", "\n"]
        variables = [
            "-v",
            f"impl_path={context.subject.impl_path}",
            *(["-v", "ON_ERROR_ROLLBACK=1"] if spec.foreign else []),
        ]
        outcome = psql.run(
            database,
            *(*columns, *variables, "-L", str(query_log), "-f", str(spec.path)),
            stdout=note_and_read if sentinels else reader.feed,
            stderr=note if sentinels else len,
            cwd=spec.cwd,
            timeout=context.timeout,
            env=dict(context.env),
        )
        result.seconds = time.monotonic() - started
        result.checks = reader.finish(complete=outcome.status == 0 and (not sentinels or reader.has_plan))
        if failed := [point for point in reader.points if point.text.lstrip().startswith("not")]:
            from pgrig.cases.lines import place_points

            place_points(failed, query_log, spec.path, spec.cwd)
    _judge(result, reader)
    evidence.add_unprinted(result, outcome, reader, spec.cwd)
    evidence.add_outcome(result, outcome, spec.cwd, errors_count=not spec.foreign or bool(sentinels))
    for text in sorted(unseen) if outcome.status == 0 else []:
        result.fail(f"never printed the expected output: {text}" if text else "expect-output names no text")
    result.assertions += len(sentinels)
    if reasons := spec.markers("known-failing"):
        _expect_failure(result, reasons[0], outcome)
    result.notices = reader.notes + result.notices
    evidence.conclude(result, database, context, lost=evidence.lost_connection(outcome))
    if outcome.overrun and database.cluster and not database.keepers:
        database.cluster.stop()  # its backend may still be at work, and holding locks
    return result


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


def _expect_failure(result: Result, why: str, outcome: psql.Outcome) -> None:
    """`-- known-failing: WHY [SQLSTATE 22012] [message "text"]` excuses only the failure that it predicts."""
    if result.status is Status.SKIP:
        return
    if not why:
        result.fail("known-failing gives no reason")
    elif not result.failed:
        result.fail(f"it passes, but is marked known-failing ({why}); remove the marker")
    elif not outcome.overrun and not evidence.lost_connection(outcome):
        predicted = [
            f"SQLSTATE: {state.upper()}" if state else message for state, message in _PREDICTION.findall(why)
        ]
        if all(text in _wording(check) for check in result.failures for text in predicted):
            result.status, result.reason = Status.XFAIL, why
            for check in result.failures:
                check.status = Status.XFAIL
        else:
            result.fail(f"it is marked known-failing ({why}), but failed in another way")


def _wording(check: Check) -> str:
    return "\n".join([check.description, *check.details])
