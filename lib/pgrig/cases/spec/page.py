"""Markdown pages, whose SQL blocks run in order, as written."""

import re
from collections.abc import Iterator
from pathlib import Path

from markdown_it import MarkdownIt

from pgrig.cases.base import Case, Context
from pgrig.cases.spec.file import Spec
from pgrig.cases.spec.runner import run_text
from pgrig.cases.spec.tap import END_OF_BLOCK, TapReader
from pgrig.errors import locate
from pgrig.files import read_text
from pgrig.results import Result, Status

_LANGUAGES = {"sql", "psql", "pgsql", "plpgsql", "postgres", "postgresql"}
_INFO_BREAK = re.compile(r"[\s,:{}]")  # as in sql,linenos and sql{2} and {.sql}
_SKIP = re.compile(r"\bno-?run\b")
# A block ends its last statement, semicolon or not. One that leaves a quote open swallows the mark.
_END_OF_BLOCK = f"; \\echo {END_OF_BLOCK}"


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

        def count_blocks(result: Result, reader: TapReader) -> None:
            result.assertions = blocks
            if not result.failed and reader.blocks != blocks:
                result.fail(f"only {reader.blocks} of its {blocks} SQL blocks ran to their end")
            elif result.status is Status.SKIP:  # one example's skip leaves the others run
                result.status, result.reason = Status.PASS, None

        if blocks:
            yield run_text(
                Spec(self.name, self.path, context.project.root, is_page=True), text, context, count_blocks
            )
        else:
            yield Result(self.name, Status.SKIP, path=locate(self.path), reason="it has no SQL block")
