"""Writes a TAP spec that puts Cedar requests to pg_permissions."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import NamedTuple

from psycopg.sql import quote

from tools.cedar.world import Json


class Request(NamedTuple):
    principal: str
    action: str
    resource: str
    context: Json


class Answer(NamedTuple):
    decision: str
    reasons: list[str]
    errors: list[str]


def output_folder() -> Path:
    if not os.environ.get("PGRIG_OUTPUT"):
        raise SystemExit(
            "Set PGRIG_OUTPUT to the folder for the specs, or let `pgrig test` run this generator."
        )
    return Path(os.environ["PGRIG_OUTPUT"])


# The same texts recur in every way of loading a corpus.
_quote = cache(quote)


def _literal(value: Json) -> str:
    """Text as itself, None as null, and anything else as JSON."""
    if value is not None and not isinstance(value, str):
        value = json.dumps(value, separators=(",", ":"))
    return _quote(value)


class Spec:
    def __init__(self, title: str) -> None:
        self.title = title
        self.statements: list[str] = []
        self.assertions = 0

    def call(self, function: str, *arguments: Json) -> None:
        self.statements.append(f"select from {function}({', '.join(map(_literal, arguments))});")

    def check(self, helper: str, *arguments: Json) -> None:
        """One assertion, made by a function of helpers.sql."""
        self.statements.append(f"select oracle.{helper}({', '.join(map(_literal, arguments))});")
        self.assertions += 1

    def decides(self, description: str, request: Request, answer: Answer, overlay: Json = None) -> None:
        self.check("decides", description, *request, overlay, list(answer))

    @contextmanager
    def undone(self) -> Iterator[None]:
        self.statements.append("begin;")
        yield
        self.statements.append("rollback;")

    def write(self, path: Path) -> None:
        lines = [
            f"-- {self.title}",
            "\\encoding UTF8",
            Path(__file__).with_name("helpers.sql").read_text(),
            f"select tap.plan({self.assertions});",
            *self.statements,
            "select * from tap.finish();\n",
        ]
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("\n".join(lines), encoding="utf-8", newline="")
