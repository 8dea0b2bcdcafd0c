"""What `-- expect-output:` and `-- known-failing:` do to a file's verdict."""

import re

from pgrig.cases import outcome as evidence
from pgrig.cases.spec.file import Spec
from pgrig.postgres import psql, script
from pgrig.process import LineSink
from pgrig.results import Check, Result, Status

_NAMED_STATE = re.compile(r"""\b(?:sqlstate|errcode)[ :='"]+((?=[a-z]*\d)[0-9a-z]{5})\b""", re.IGNORECASE)
# With no word before it, only in Postgres's own classes and where it stands apart: it may be any number.
_BARE_STATE = re.compile(
    r"(?:^|[(\[]|\b(?:raises|error) )((?:0[89ABFLPZ]|2[0-8BDF]|3[489BDF]|4[024]|5[3-578]|P0|XX)[0-9P]\d\d)\b"
)
_MESSAGE = re.compile(r"""\bmessage[ :=]+(["'])(.+?)\1(?=$|[\s,;.)\]])""", re.IGNORECASE)
# As psql's error, tap's have, and pgTAP's caught and died give it.
_RAISED = re.compile(r"\s*(?:SQLSTATE|have|caught|died|Test died): ([0-9A-Z]{5})(?::|$)")


class SentinelWatch:
    """Looks for a file's expected texts in what psql prints."""

    def __init__(self, spec: Spec, onward: LineSink) -> None:
        self._count, self._unseen, self._onward = len(spec.sentinels), set(spec.sentinels), onward
        # With ECHO on, psql prints the script itself, by line or by statement, and that proves nothing.
        texts = list(spec.sources.values())
        if re.search(r"\\set\s+echo\b", spec.code):
            texts += [f"{statement.text};" for statement in script.statements(spec.path, spec.cwd)]
        self._echoes = {line.strip() for text in texts for line in text.split("\n")} - self._unseen

    def output(self, line: str) -> None:
        self._note(line)
        self._onward(line)

    def message(self, line: str) -> None:
        self._note(psql.as_raised(line))

    def _note(self, line: str) -> None:
        if line.strip() not in self._echoes:
            self._unseen -= {text for text in self._unseen if text and text in line}

    def judge(self, result: Result, *, complete: bool) -> None:
        result.assertions += self._count
        if not complete:
            return
        for text in sorted(self._unseen):
            result.fail(
                f"never printed the expected output: {text}" if text else "expect-output names no text"
            )


def expect_failure(result: Result, reasons: list[str], outcome: psql.Outcome) -> None:
    """`-- known-failing: WHY [SQLSTATE 22012] [message "text"]` excuses only the failure that it predicts."""
    if result.status is Status.SKIP:
        return
    why = "; ".join(reasons)
    if not all(reasons):
        result.fail("known-failing gives no reason")
    elif not result.failed:
        result.fail(f"it passes, but is marked known-failing ({why}); remove the marker")
    elif not outcome.overrun and not evidence.lost_connection(outcome):
        predictions = [it for it in map(_prediction, reasons) if any(it)] or [_prediction(why)]
        if all(any(_fits(check, *it) for it in predictions) for check in result.failures):
            result.status, result.reason = Status.XFAIL, why
            for check in result.failures:
                check.status = Status.XFAIL
        else:
            result.fail(f"it is marked known-failing ({why}), but failed in another way")


def _prediction(why: str) -> tuple[set[str], list[str]]:
    states = _NAMED_STATE.findall(why) or _BARE_STATE.findall(why)
    return {state.upper() for state in states}, [message for _, message in _MESSAGE.findall(why)]


def _fits(check: Check, states: set[str], messages: list[str]) -> bool:
    raised = {found[1] for found in map(_RAISED.match, check.details) if found}
    # What it wanted, and the quoted SQL, hold the very words that a different failure would lack.
    said = [line for line in check.details if not re.match(r"\s*(want(ed)?|LINE \d+|QUERY):", line)]
    wording = "\n".join([check.description, *said])
    return (not states or bool(states & raised)) and all(message in wording for message in messages)
