"""An extension script as tokens and statements, with offsets into the text as the user saved it.

Postgres rewrites a script before it parses it, and pglast is quadratic on non-ASCII text. So pglast is given
a masked copy of the same length, and every offset that it returns holds for the original.
"""

import json
import re
import string
from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

from pglast import parser

from pgrig.errors import SourceError

_NOT_SQL = re.compile(r"(?:\A\ufeff|^)\\echo[^\r\n]*|\A\ufeff", re.MULTILINE)
_PLACEHOLDER = re.compile(r"@(?:extschema(?::[^@\s]+)?|extowner)@")
_NON_ASCII = re.compile(r"[^\x00-\x7f]")
_DOLLAR_TAG = re.compile(r"(?<=\$)[\w\x80-\U0010ffff]+(?=\$)")
_WORD = re.compile(r"\w+")
_COMMENTS = frozenset({"SQL_COMMENT", "C_COMMENT"})
# Plain names in Postgres 15 that the newer grammar of pglast no longer takes everywhere.
_NEW_KEYWORDS = re.compile(
    r"\b(?:system_user|merge_action|json(?:_(?:array|object)(?:agg)?|_exists|_query|_scalar|_serialize"
    r"|_table|_value)?)\b",
    re.IGNORECASE,
)
_ASCII_LOWER = str.maketrans(string.ascii_uppercase, string.ascii_lowercase)
_PLAIN_STRING_PART = re.compile(r"--[^\r\n]*|'((?:[^']|'')*)'")


class Token(NamedTuple):
    """One token.

    `text` is `source[start:end]`, and `name` is the scanner's: SELECT, IDENT, SCONST and so on.
    """

    start: int
    end: int
    name: str
    text: str
    is_keyword: bool

    @property
    def is_comment(self) -> bool:
        return self.name in _COMMENTS

    @property
    def word(self) -> str:
        """Keywords and unquoted names in lower case, as Postgres folds them; anything else as written."""
        if self.is_keyword or (self.name == "IDENT" and not self.text.startswith('"')):
            return self.text.translate(_ASCII_LOWER)
        return self.text


@dataclass(frozen=True)
class Statement:
    """A statement from its first token through its semicolon, if it has one. `tokens` leaves out comments."""

    start: int
    end: int
    line: int
    text: str
    tokens: tuple[Token, ...]

    @property
    def is_terminated(self) -> bool:
        return self.tokens[-1].text == ";"


class Script:
    """SQL text. `path` and `first_line` say where it came from, which may be the middle of a file."""

    def __init__(self, text: str, path: Path = Path("<sql>"), first_line: int = 1) -> None:
        self.text = text
        self.path = path
        self.first_line = first_line

    @classmethod
    def read(cls, path: Path) -> "Script":
        """Keeps any BOM, line ends and bytes that are not UTF-8, so that `encode` gives the file back."""
        return cls(path.read_bytes().decode(errors="surrogateescape"), path)

    def encode(self) -> bytes:
        return self.text.encode(errors="surrogateescape")

    def line_at(self, offset: int) -> int:
        return self.first_line + bisect_right(self._line_starts, offset)

    def error_at(self, offset: int, message: str) -> SourceError:
        return SourceError(self.path, self.line_at(offset), message)

    @cached_property
    def tokens(self) -> list[Token]:
        """Every token, comments included. Raises SourceError for such things as an unclosed quote."""
        return self._scan(0, len(self.text))

    @cached_property
    def statements(self) -> list[Statement]:
        """Found from the tokens alone, so a statement that does not parse still has its bounds."""
        return list(map(self._statement, _split(self.tokens)))

    @property
    def is_whole(self) -> bool:
        """Whether it surely is valid statements, the last of them ended. Far quicker than `statements`."""
        return self._slices is not None

    def statements_with(self, names: Iterable[str], within: Callable[[int], bool]) -> Iterator[Statement]:
        """At least the statements that mention one of the names and start `within`.

        The others are not scanned.
        """
        words = {word for name in names for word in _WORD.findall(name.lower())[-1:] or ["create"]}

        def is_wanted(start: int, end: int) -> bool:
            return within(start) and not words.isdisjoint(_WORD.findall(self.text[start:end].lower()))

        if self._slices is None:
            yield from (it for it in self.statements if is_wanted(it.start, it.end))
            return
        for span in self._slices:
            if is_wanted(span.start, span.stop):
                end = self._ascii.index(";", span.stop) + 1
                yield from map(self._statement, _split(self._scan(span.start, end)))

    def validate(self) -> None:
        """Raise SourceError at the first syntax error. Function bodies are strings, and are not looked at."""
        if not self.is_whole:
            for statement in self.statements:
                self.parse(statement)

    def parse(self, statement: Statement) -> tuple[str, dict[str, Any]]:
        """A statement's node type, such as CreateFunctionStmt, and its fields in libpg_query's JSON form.

        A `location` in the tree counts bytes from the start of the statement: take offsets from tokens.
        """
        span = slice(statement.start, statement.end)
        for sql in (self._masked[span], _NEW_KEYWORDS.sub(_as_name, self._ascii[span])):
            with suppress(parser.ParseError, UnicodeEncodeError):
                return _parse_one(sql)
        try:
            # Only on ASCII text does pglast report the true place of an error.
            return _parse_one(self._ascii[span])
        except parser.ParseError as error:
            raise self._located(error, statement.start, statement.end) from None

    def _scan(self, start: int, end: int) -> list[Token]:
        try:
            scanned = parser.scan(self._ascii[start:end])
        except parser.ParseError as error:
            raise self._located(error, start, end) from None
        text = self.text[start:end]
        return [
            Token(start + first, start + last + 1, name, text[first : last + 1], kind != "NO_KEYWORD")
            for first, last, name, kind in scanned
        ]

    def _statement(self, run: list[Token]) -> Statement:
        start, end = run[0].start, run[-1].end
        return Statement(start, end, self.line_at(start), self.text[start:end], tuple(run))

    @cached_property
    def _slices(self) -> tuple[slice, ...] | None:
        """Where each statement lies, up to its semicolon. None unless all parse and have one."""
        try:
            # A last statement with no semicolon runs into this one, and so fails to parse.
            return tuple(parser.split(self._ascii + "\ndo ''", only_slices=True))[:-1]
        except parser.ParseError:
            return None

    @cached_property
    def _line_starts(self) -> list[int]:
        return [match.end() for match in re.finditer("\n", self.text)]

    @cached_property
    def _masked(self) -> str:
        if (offset := self.text.find("\0")) >= 0:
            raise self.error_at(offset, "a NUL character is not allowed in SQL; save the file as UTF-8")
        return mask(self.text)

    @cached_property
    def _ascii(self) -> str:
        return _to_ascii(self._masked)

    def _located(self, error: parser.ParseError, start: int, end: int) -> SourceError:
        message, place = error.args
        offset = max(start, end - 1) if place is None else start + place
        problem, near, quoted = message.partition(' at or near "')
        if near:
            shown = self.text[offset : offset + len(quoted) - 1].partition("\n")[0].rstrip()[:60]
            message = f'{problem}{near}{shown}"'
        return self.error_at(offset, message)


def mask(text: str) -> str:
    """Text of the same length, with a BOM and `\\echo` lines blanked and `@extschema@` made a plain name."""
    text = _NOT_SQL.sub(lambda match: " " * len(match[0]), text)
    return _PLACEHOLDER.sub(lambda match: re.sub(r"\W", "_", match[0]), text)


def normal_form(sql: str, *, bodies: bool = False) -> tuple[str, ...]:
    """What is left of SQL or PL/pgSQL without its layout, comments and letter case. Literals count.

    With `bodies`, the string after AS or DO is taken for code too, as befits a whole script. Text that cannot
    be scanned is its own normal form.
    """
    try:
        tokens = [token for token in Script(sql).tokens if not token.is_comment]
    except SourceError:
        return (sql,)
    words: list[str] = []
    for token in tokens:
        body = string_value(token) if bodies and words and words[-1] in ("as", "do") else None
        words += [_normal_word(token)] if body is None else ["$$", *normal_form(body), "$$"]
    while words and words[-1] == ";":
        words.pop()
    return tuple(words)


def string_value(token: Token) -> str | None:
    """What a plain or dollar-quoted string stands for; None for other tokens, E'' strings among them."""
    if token.name != "SCONST":
        return None
    if token.text.startswith("$"):
        tag_length = token.text.index("$", 1) + 1
        return token.text[tag_length:-tag_length]
    if token.text.startswith("'"):
        return "".join(part.replace("''", "'") for part in _PLAIN_STRING_PART.findall(token.text))
    return None


def _normal_word(token: Token) -> str:
    if (value := string_value(token)) is not None:
        return f"'{value}'"
    if token.name in ("SCONST", "BCONST", "XCONST"):
        return token.text[0].lower() + token.text[1:]
    if token.name in ("ICONST", "FCONST"):
        return token.text.lower()
    return "<>" if token.name == "NOT_EQUALS" else token.word


def _split(tokens: list[Token]) -> Iterator[list[Token]]:
    run: list[Token] = []
    depth = 0
    in_atomic_body = False
    for token in tokens:
        name = token.name
        if name in _COMMENTS:
            continue
        if name == "ASCII_40":
            depth += 1
        elif name == "ASCII_41":
            depth = max(depth - 1, 0)
        elif name == "ATOMIC" and run and not depth:
            in_atomic_body |= run[0].name == "CREATE" and run[-1].name == "BEGIN_P"
        elif name == "END_P" and in_atomic_body:
            # The END of a CASE never follows a semicolon.
            in_atomic_body = run[-1].name not in ("ASCII_59", "ATOMIC")
        run.append(token)
        if name == "ASCII_59" and not depth and not in_atomic_body:
            if len(run) > 1:
                yield run
            run = []
    if run:
        yield run


def _parse_one(sql: str) -> tuple[str, dict[str, Any]]:
    ((kind, fields),) = json.loads(parser.parse_sql_json(sql))["stmts"][0]["stmt"].items()
    return kind, fields


def _as_name(match: re.Match[str]) -> str:
    return "_" + match[0][1:]


def _to_ascii(text: str) -> str:
    """Postgres scans any non-ASCII character as it does an underscore, but two dollar tags must stay two."""
    if text.isascii():
        return text
    tags = set(_DOLLAR_TAG.findall(text))
    stand_ins: dict[str, str] = {}
    spare: dict[int, Iterator[str]] = {}
    for tag in sorted(tag for tag in tags if not tag.isascii()):
        names = spare.setdefault(len(tag), map("".join, product("_" + string.ascii_letters, repeat=len(tag))))
        stand_ins[tag] = next((name for name in names if name not in tags), tag)
    if stand_ins:
        text = _DOLLAR_TAG.sub(lambda match: stand_ins.get(match[0], match[0]), text)
    return _NON_ASCII.sub("_", text)
