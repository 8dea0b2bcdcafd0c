"""Finding the statement that printed a line, from psql's own log of queries and their output."""

import re
from collections import deque
from collections.abc import Iterator
from functools import lru_cache
from itertools import islice
from pathlib import Path

from pgrig.cases.spec.tap import Point
from pgrig.errors import locate
from pgrig.postgres import script
from pgrig.process import MAX_LINE_BYTES
from pgrig.results import Check

_LOOKAHEAD = 300  # statements that \if may have skipped
_MOST_FAILURES = 10_000
_FAILURE = re.compile(r"(?:^|\|)\s*not ok\b")
_ECHO = re.compile(r"\\q?echo\s+('?)(.*)\1")
_ESCAPED_IN_LOG = re.compile(r"[\x00-\x08\x0a-\x1f\x7f-\x9f]")
_OPENING = re.compile(r"/?\*+ QUERY \*+/?")
_CLOSING = re.compile(r"/?\*{24,}/?")


def place_points(points: list[Point], query_log: Path, path: Path, cwd: Path) -> None:
    """Give each point the file and first line of its statement."""
    if not points or not query_log.exists() or path.stat().st_size > script.MAX_INSPECTED_BYTES:
        return
    failures = (
        (" ".join(row.split()), it) for row, it in _rows(query_log, path, cwd) if _FAILURE.search(row)
    )
    printed = list(islice(failures, _MOST_FAILURES))
    position = 0
    for point in points:
        wanted = " ".join(_ESCAPED_IN_LOG.split(point.text)[0].split())
        for index in range(
            position, min(position + _LOOKAHEAD, len(printed))
        ):  # \echo's lines are not logged
            row, statement = printed[index]
            if wanted in row:
                point.check.path, point.check.line = locate(statement.path), statement.line
                printed[index] = row.replace(wanted, "", 1), statement
                position = index
                break
    if unplaced := [point for point in points if point.check.line is None]:
        _place_echoes(unplaced, path, cwd)


def place_at_last_query(check: Check, query_log: Path, path: Path, cwd: Path) -> None:
    """Give a check the place of the last statement that psql sent."""
    if (
        query_log.exists()
        and max(query_log.stat().st_size, path.stat().st_size) <= script.MAX_INSPECTED_BYTES
    ):
        for _, statement in deque(_rows(query_log, path, cwd), maxlen=1):
            check.path, check.line = locate(statement.path), statement.line


def _place_echoes(points: list[Point], path: Path, cwd: Path) -> None:
    echoes: dict[str, script.PsqlStatement] = {}
    for statement in script.statements(path, cwd):
        if found := _ECHO.fullmatch(statement.text):
            echoes.setdefault(" ".join(found[2].split()), statement)
    for point in points:
        if echo := echoes.get(" ".join(point.text.split())):
            point.check.path, point.check.line = locate(echo.path), echo.line


def _rows(query_log: Path, path: Path, cwd: Path) -> Iterator[tuple[str, script.PsqlStatement]]:
    """Each row in psql's query log, with the statement that it answers.

    Each query first gives an empty row.
    """
    source = script.statements(path, cwd)
    ahead: deque[script.PsqlStatement] = deque()
    current: script.PsqlStatement | None = None
    for query, row in _entries(query_log):
        if query:
            ahead.extend(islice(source, _LOOKAHEAD - len(ahead)))
            bare = _bare(query).rstrip(";")
            # No match means \gexec or the like, which belongs to the statement before.
            if found := next((it for it in ahead if _could_send(it.text, bare)), None):
                while (current := ahead.popleft()) is not found:
                    pass
        if current:
            yield row, current


def _entries(query_log: Path) -> Iterator[tuple[str, str]]:
    """Read psql's query log: a query is (text, ""), and a line of output is ("", line)."""
    query: list[str] | None = None
    with query_log.open(encoding="utf-8", errors="replace", newline="\n") as log:
        while line := log.readline(MAX_LINE_BYTES):
            line = line.rstrip()
            if query is None and _OPENING.fullmatch(line):
                query = []
            elif query is None:
                yield "", line
            elif _CLOSING.fullmatch(line):
                yield "\n".join(query), ""
                query = None
            else:
                query.append(line)


def _bare(sql: str) -> str:
    """The SQL without comments and white space, which psql does not log as they were written."""
    if "--" in sql or "/*" in sql:
        sql = "".join(token for kind, token in script.tokens(sql) if kind != "comment")
    return "".join(sql.split())


@lru_cache(2 * _LOOKAHEAD)
def _fixed_parts(statement: str) -> list[str]:
    """The text around its psql variables."""
    return _bare(script.substitute(statement, lambda _: "\0")).split("\0")


def _could_send(statement: str, query: str) -> bool:
    """Whether some values of its variables turn the statement into the query."""
    first, *rest = _fixed_parts(statement)
    if not rest:
        return query == first
    position = len(first)
    if statement.startswith("\\") or not query.startswith(first):
        return False
    for part in rest[:-1]:
        if (position := query.find(part, position)) < 0:
            return False
        position += len(part)
    return query.endswith(rest[-1])
