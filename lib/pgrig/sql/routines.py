"""The functions and procedures that a script creates, and where each character of their bodies lies in it."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

from pgrig.errors import SourceError
from pgrig.sql.edits import Edit, Tokens
from pgrig.sql.parsing import Script, Statement, Token, string_value
from pgrig.sql.plpgsql import NESTING, Node, parse_body

_GAP = r"(?P<gap>'(?:\s|--[^\r\n]*[\r\n])*')"  # between the parts of a string that goes on over lines
_PLAIN_PIECE = re.compile(rf"''|{_GAP}|.", re.DOTALL)
_ESCAPE_PIECE = re.compile(
    rf"''|{_GAP}|\\(?:[0-7]{{1,3}}|x[\da-fA-F]{{1,2}}|u[\da-fA-F]{{4}}|U[\da-fA-F]{{8}}|.)|.", re.DOTALL
)
_CONTROLS = {"b": "\b", "f": "\f", "n": "\n", "r": "\r", "t": "\t"}


@dataclass(frozen=True)
class Body:
    """A routine's code as its language reads it. `offsets` has each character's place in the script."""

    script: Script
    offsets: Sequence[int]  # with one more, for the end
    form: str  # "dollar", "quote", or for the SQL standard's bodies "atomic" and "return"

    def in_script(self, edit: Edit) -> Edit:
        text = edit.text.replace("'", "''") if self.form == "quote" else edit.text
        return Edit(self.offsets[edit.start], self.offsets[edit.end], text)


@dataclass(frozen=True, eq=False)
class Routine:
    statement: Statement
    name: str
    language: str
    options: Tokens  # what follows its parameters, outside brackets and the body
    body: Body | None = None  # None if it cannot be read; `problem` then says why
    block: Node | None = None  # of a PL/pgSQL body
    problem: str = ""

    @property
    def returns_boolean(self) -> bool:
        return self._result in ("bool", "boolean")

    @property
    def is_procedure(self) -> bool:
        return "procedure" in [token.word for token in self.statement.tokens[:4]]

    @property
    def returns_nothing(self) -> bool:
        return self.is_procedure or self._result == "void"

    @property
    def _result(self) -> str:
        """The type after RETURNS, or "" if that is an array."""
        words = [token.word for token in self.options if token.word not in ("pg_catalog", ".")]
        name, after, *_ = [*words[words.index("returns") + 1 :], "", ""] if "returns" in words else ("", "")
        return "" if after in ("[", "array") else name


def sql_statements(script: Script) -> Iterator[Statement]:
    """Without the psql commands that stand between the statements of a plain SQL file."""
    for statement in script.statements:
        tokens = statement.tokens
        while tokens and tokens[0].text == "\\":
            line = script.line_at(tokens[0].start)
            tokens = tuple(token for token in tokens if script.line_at(token.start) > line)
        if tokens:
            start = tokens[0].start
            yield Statement(
                start, statement.end, script.line_at(start), script.text[start : statement.end], tokens
            )


def outermost(tokens: Tokens) -> Iterator[Token]:
    """The tokens outside brackets, and the outermost brackets themselves."""
    depth = 0
    for token in tokens:
        change = NESTING.get(token.text, 0)
        if not min(depth, depth + change):
            yield token
        depth += change


def routine_of(statement: Statement, script: Script) -> Routine | None:
    """The routine that a statement creates, if it is CREATE FUNCTION or PROCEDURE."""
    tokens = list(outermost(statement.tokens))
    words = [token.word for token in tokens]
    kind = 3 if words[1:3] == ["or", "replace"] else 1
    if words[0] != "create" or ")" not in words or words[kind] not in ("function", "procedure"):
        return None
    name = "".join(words[kind + 1 : words.index("(")]).removeprefix("@extschema@.")
    first = words.index(")") + 1
    standard = next(
        (n for n in range(first, len(words)) if words[n] in ("return", "begin") and words[n - 1] != "."), None
    )
    options = tokens[first:standard]
    following = {token.word: after for token, after in pairwise(options)}
    named = following.get("language")
    language = (string_value(named) or named.word.strip('"')).lower() if named else "sql"
    routine = Routine(statement, name, language, options)
    if language not in ("sql", "plpgsql"):
        return replace(routine, problem=f"language {language}")
    try:
        if standard:
            body = _standard_body(tokens[standard:], script)
        elif (string := following.get("as")) and string.name == "SCONST":
            body = _string_body(string, script)
        else:
            return replace(routine, problem="its body is in a form of string that pgrig does not read")
        body.script.statements  # noqa: B018  (raises if it cannot be scanned)
        return replace(routine, body=body, block=parse_body(body.script) if language == "plpgsql" else None)
    except SourceError as error:
        return replace(routine, problem=f"its body cannot be read: {error}")


def _standard_body(tokens: Tokens, script: Script) -> Body:
    last = tokens[-2] if tokens[-1].text == ";" else tokens[-1]
    if tokens[0].word == "return":
        return _slice(script, tokens[0].start, last.end, "return")
    return _slice(script, tokens[min(1, len(tokens) - 1)].end, last.start, "atomic")


def _slice(script: Script, start: int, end: int, form: str) -> Body:
    return Body(
        Script(script.text[start:end], script.path, script.line_at(start)), range(start, end + 1), form
    )


def _string_body(token: Token, script: Script) -> Body:
    if token.text.startswith("$"):
        tag = token.text.index("$", 1) + 1
        return _slice(script, token.start + tag, token.end - tag, "dollar")
    pattern = _PLAIN_PIECE if token.text.startswith("'") else _ESCAPE_PIECE
    found = pattern.finditer(script.text, token.start + token.text.index("'") + 1, token.end - 1)
    pieces = [piece for piece in found if piece[0] == "''" or not piece["gap"]]
    text = "".join(_character(piece[0]) for piece in pieces)
    offsets = [*(piece.start() for piece in pieces), token.end - 1]
    return Body(Script(text, script.path, script.line_at(token.start)), offsets, "quote")


def _character(piece: str) -> str:
    if len(piece) == 1 or piece == "''":
        return piece[0]
    if piece[1] in "01234567":
        return chr(int(piece[1:], 8))
    return chr(min(int(piece[2:], 16), 0x10FFFF)) if piece[2:] else _CONTROLS.get(piece[1], piece[1])
