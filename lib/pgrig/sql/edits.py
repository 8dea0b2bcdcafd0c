"""Changes to SQL text that keep every line's number."""

import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from pgrig.sql.parsing import Token

Tokens = Sequence[Token]


class Edit(NamedTuple):
    start: int
    end: int
    text: str


def insertion(offset: int, text: str) -> Edit:
    return Edit(offset, offset, text)


def replacement(tokens: Tokens, text: str) -> Edit:
    return Edit(tokens[0].start, tokens[-1].end, text)


def applied(text: str, edits: Iterable[Edit]) -> str:
    """The text with the edits made.

    Insertions at one offset keep their order. Error messages name lines, so removed line ends stay.
    """
    parts, position = [], 0
    for edit in sorted(edits, key=lambda edit: edit[:2]):
        parts += [text[position : edit.start], edit.text, *re.findall(r"\r?\n", text[edit.start : edit.end])]
        position = edit.end
    return "".join([*parts, text[position:]])
