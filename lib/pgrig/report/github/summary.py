"""The job summary. It is HTML with no blank line, inside which GitHub reads no Markdown."""

import html
import os
from collections.abc import Iterator
from urllib.parse import quote

from pgrig.redact import redact
from pgrig.report.github.annotations import MAX_MESSAGE
from pgrig.report.github.problems import Problem
from pgrig.report.terminal import label_of, printable
from pgrig.results import Result, Status, Unchanged

MAX_STEP_BYTES = 2**20  # GitHub drops the whole of a longer summary
MAX_RUN_BYTES = 2**16  # a step may run pgrig many times, as under nox
_MAX_ROWS = 100
_MAX_OPEN_ROWS = 20
_CUT = b"<p>The rest is in the log.</p>\n"


def append_summary(
    path: str, title: str, outcome: str, problems: list[Problem], results: list[Result]
) -> None:
    with open(path, "ab") as summary:
        room = min(MAX_RUN_BYTES, MAX_STEP_BYTES - os.fstat(summary.fileno()).st_size) - len(_CUT) - 2
        text = b""
        for part in _parts(title, outcome, problems, results):
            line = f"{part}\n".encode(errors="backslashreplace")
            if len(text) + len(line) > room:
                text += _CUT if text else b""
                break
            text += line
        if text:
            summary.write(b"\n" + text + b"\n")


def _parts(title: str, outcome: str, problems: list[Problem], results: list[Result]) -> Iterator[str]:
    yield f"<h3>{_code(title)}</h3>\n<p><b>{_text(outcome)}</b></p>"
    for it in problems:
        yield f"<p>{_code(it.title)}{_place(it)}</p>\n<pre>{_text(it.message)}</pre>"
    # A skip, a known failure or a figure. The last Results are the totals.
    remarked = [it for it in results if _has_remark(it)][-_MAX_ROWS:]
    if remarked:
        cells = ([label_of(it), it.name, redact(it.reason or "")[:200]] for it in remarked)
        rows = "".join(f"<tr>{''.join(f'<td>{_code(it)}</td>' for it in row)}</tr>" for row in cells)
        table = f"<table>{rows}</table>"
        is_long = len(remarked) > _MAX_OPEN_ROWS
        yield f"<details><summary>Other results</summary>{table}</details>" if is_long else table


def _has_remark(result: Result) -> bool:
    if result.failed or isinstance(result, Unchanged) or not result.reason:
        return False
    return result.status is not Status.PASS or result.reason.lower() != label_of(result).lower()


def _place(problem: Problem) -> str:
    if not problem.file:
        return ""
    shown = _code(f"{problem.file}:{problem.line}" if problem.line else problem.file)
    server, repository, commit = (
        os.environ.get(f"GITHUB_{it}") for it in ("SERVER_URL", "REPOSITORY", "SHA")
    )
    if not (server and repository and commit):
        return f" at {shown}"
    anchor = f"#L{problem.line}" if problem.line else ""
    address = f"{server}/{repository}/blob/{commit}/{quote(os.fsencode(problem.file))}{anchor}"
    return f' at <a href="{html.escape(address)}">{shown}</a>'


def _code(text: str) -> str:
    """The text as code. Elsewhere, GitHub would turn `@name`, `#1` and addresses into links."""
    return f"<code>{_text(text)}</code>"


def _text(text: str) -> str:
    return html.escape(printable(redact(text)[:MAX_MESSAGE])).replace("\n", "&#10;")
