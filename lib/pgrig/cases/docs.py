"""Markdown pages, whose SQL blocks run in order, as written."""

import re
import time
from collections.abc import Iterator
from pathlib import Path

from markdown_it import MarkdownIt

from pgrig.cases import evidence
from pgrig.cases.base import Case, Context
from pgrig.cases.runner import spec_build
from pgrig.cases.spec import Spec
from pgrig.cases.tap import TapReader
from pgrig.errors import locate
from pgrig.files import read_text
from pgrig.postgres import psql
from pgrig.results import Result, Status
from pgrig.scratch import Scratch

_LANGUAGES = {"sql", "psql", "pgsql", "plpgsql", "postgres", "postgresql"}
_INFO_BREAK = re.compile(r"[\s,:{}]")  # as in sql,linenos and sql{2} and {.sql}
_SKIP = re.compile(r"\bno-?run\b")
# A block ends its last statement, semicolon or not. One that leaves a quote open swallows the mark.
_END_OF_BLOCK = "; \\echo pgrig:block"


def sql_of(page: str) -> tuple[str, int]:
    """A script in which each SQL line of the page keeps its line number, and how many blocks it has."""
    lines = [""] * (page.count("\n") + 2)
    blocks = 0
    for token in MarkdownIt("commonmark").parse(page):
        language, rest = [*_INFO_BREAK.split(token.info.lower().lstrip(" {."), maxsplit=1), ""][:2]
        if token.type == "fence" and token.map and language in _LANGUAGES and not _SKIP.search(rest):
            body = (
                [*token.content.removesuffix("\n").split("\n"), _END_OF_BLOCK]
                if token.content
                else [_END_OF_BLOCK]
            )
            lines[token.map[0] + 1 : token.map[0] + 1 + len(body)] = body
            blocks += 1
    return "\n".join(lines), blocks


class Page(Case):
    def __init__(self, name: str, path: Path) -> None:
        super().__init__({name: path})
        self.path = path

    def run(self, context: Context) -> Iterator[Result]:
        text, blocks = sql_of(read_text(self.path))
        result = Result(self.name, Status.PASS, path=locate(self.path), assertions=blocks)
        if not blocks:
            yield Result(self.name, Status.SKIP, path=result.path, reason="it has no SQL block")
            return
        root = context.project.root
        reader = TapReader(examples=True)
        ended = 0

        def read(line: str) -> None:
            nonlocal ended
            ended += line == "pgrig:block"
            reader.feed(line)

        with Scratch() as scratch:
            (script := scratch.path / "page.sql").write_text(text, encoding="utf-8")
            spec = Spec(self.name, script, root)
            with context.lend(spec_build([spec], context.subject), alone=spec.observes) as database:
                started = time.monotonic()
                outcome = psql.run(
                    database,
                    "-f",
                    script,
                    stdout=read,
                    cwd=root,
                    timeout=context.timeout,
                    env=dict(context.env),
                )
                result.seconds = time.monotonic() - started
                said = outcome.messages
                for message in (*said.errors, *said.notices, *said.announced):
                    message.path = str(self.path) if message.path == str(script) else message.path
                lines = {message.text: message.line for message in said.announced}
                for point in reader.points:
                    point.check.line = lines.get(point.text)
                # On a page with no assertions, a row such as `1..3` is only data.
                is_tap = outcome.status == 0 and (spec.uses_our_tap or spec.uses_pgtap)
                for check in reader.finish(complete=is_tap):
                    if check.status is Status.FAIL:
                        result.fail(check.description, check.details, check.line)
                evidence.add_unprinted(result, outcome, reader, root)
                evidence.add_outcome(result, outcome, root)
                if not result.failed and ended != blocks:
                    result.fail(f"only {ended} of its {blocks} SQL blocks ran to their end")
                yield evidence.conclude(result, database, context, lost=evidence.lost_connection(outcome))
