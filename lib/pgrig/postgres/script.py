"""psql scripts as psql reads them: statements, backslash commands and included files."""

import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

MAX_INSPECTED_BYTES = 32 * 2**20  # a larger script is generated, and only psql reads it
_INCLUDE = re.compile(r"""\\(i|ir|include|include_relative)[ \t]+(?:'((?:[^'\n]|'')*)'|([^\s\\;]+))""")
LINE_COMMENT = re.compile(r"^[ \t]*--.*", re.MULTILINE)
_TOKEN = re.compile(
    r"""
      (?P<blank>    \s+ )
    | (?P<comment>  --[^\n]* | /\* )
    | (?P<dollar>   \$(?:[^\W\d]\w*)?\$ )
    | (?P<command>  \\[^\n]* )
    | (?P<variable> :(?: [^\W\d]\w* | '\w+' | "\w+" | \{\?\w+\} ) )
    | [eE]'[^'\\]*(?:(?:\\.|'')[^'\\]*)*' | '[^']*' | "[^"]*" | \w[\w$]* | :: | .
    """,
    re.VERBOSE | re.DOTALL,
)
_COPIED = re.compile(r"""\\copy\s[^\n]*?\sfrom\s+(?!program\b|p?stdin\b)(?:'([^'\n~]+)'|([\w./-]+))""", re.I)
# The psql commands and server functions through which a script can read something that is not its text.
_READS_MORE = re.compile(
    r"\\(!|cd\b|lo_import|[gs]etenv|prompt|e(dit|f|v)?\s|(i|ir|include\w*)\s[^\n]*[:~]|(gx?|o|out)\s[^\n]*\|)"
    r"|\\[^\n]*`|\b(pg_read_\w*file|lo_import|file_fdw|dblink)\b",
    re.IGNORECASE,
)
_SERVER_COPY = re.compile(r"\bcopy\s[^;]{0,999}?\b(from\s+(program\b|[:'%$])|to\s+program\b)", re.IGNORECASE)
_COMMENT_EDGE = re.compile(r"/\*|\*/")
_COPY_IN = re.compile(r"\\?copy\b.*\bfrom\s+stdin\b", re.IGNORECASE | re.DOTALL)
_COPY_END = re.compile(r"^\\\.$", re.MULTILINE)


@dataclass(frozen=True)
class PsqlStatement:
    """SQL without its closing semicolon, or a backslash command."""

    path: Path
    line: int
    text: str


def read(path: Path) -> str:
    """A script's text for inspection. psql itself reads the file, and reports what is wrong with it."""
    with suppress(OSError):
        return path.read_text(encoding="utf-8-sig", errors="replace")
    return ""


def _included(command: re.Match[str], path: Path, cwd: Path) -> Path:
    name = command[3] or command[2].replace("''", "'")
    return ((cwd if command[1] in ("i", "include") else path.parent) / name).resolve()


def sources(path: Path, cwd: Path) -> dict[Path, str]:
    """The text of a script and of each file that it includes. A name with a variable in it gives no text."""
    found: dict[Path, str] = {}
    pending = [path]
    while pending:
        if (current := pending.pop()) not in found:
            text = found[current] = read(current)
            if "\\i" in text:
                pending += [_included(m, current, cwd) for m in _INCLUDE.finditer(LINE_COMMENT.sub("", text))]
    return found


def copied_files(text: str, cwd: Path) -> list[Path]:
    """The files that a script loads with \\copy."""
    return [cwd / (it[1] or it[2]) for it in _COPIED.finditer(text)] if "\\" in text else []


def reads_more(text: str) -> bool:
    """Whether a script may read anything but its own text, its `sources` and its `copied_files`."""
    return bool(_READS_MORE.search(text)) or copies_on_the_server(_COPIED.sub("", text))


def copies_on_the_server(text: str) -> bool:
    """Whether it may have COPY read a file or run a program, which no probe can see."""
    return bool(_SERVER_COPY.search(text))


def statements(path: Path, cwd: Path, within: tuple[Path, ...] = ()) -> Iterator[PsqlStatement]:
    """A script's statements in the order that psql meets them, with included files in their place."""
    for statement in split(read(path), path):
        yield statement
        if not statement.text.startswith("\\"):
            continue
        for command in _INCLUDE.finditer(statement.text):
            if (target := _included(command, path, cwd)) not in (*within, path):
                yield from statements(target, cwd, (*within, path))


def split(text: str, path: Path) -> Iterator[PsqlStatement]:
    position = counted = depth = 0
    line = 1
    start: int | None = None

    def cut(begin: int, end: int) -> PsqlStatement:
        nonlocal line, counted
        line += text.count("\n", counted, begin)
        counted = begin
        return PsqlStatement(path, line, text[begin:end].strip())

    while position < len(text):
        begin = position
        kind, position = token_at(text, begin)
        token = text[begin:position]
        if kind == "command" or (token == ";" and depth <= 0):
            ended = [] if start is None else [cut(start, begin)]
            if kind == "command":
                ended.append(cut(begin, position))
            yield from ended
            start, depth = None, 0
            if ended and _COPY_IN.match(ended[-1].text):
                position = data_end.end() if (data_end := _COPY_END.search(text, position)) else len(text)
        elif kind not in ("blank", "comment"):
            start = begin if start is None else start
            depth += (token == "(") - (token == ")")
    if start is not None:
        yield cut(start, len(text))


def token_at(text: str, start: int) -> tuple[str | None, int]:
    """The kind of the token that starts there, which is its group's name in _TOKEN, and its end."""
    token = _TOKEN.match(text, start)
    assert token
    if token.lastgroup == "dollar":
        closing = text.find(token[0], token.end())
        return "dollar", closing + len(token[0]) if closing >= 0 else len(text)
    return token.lastgroup, _after_comment(text, token.end()) if token[0] == "/*" else token.end()


def tokens(text: str) -> Iterator[tuple[str | None, str]]:
    """The kind and text of each token. Joined, they give the text back."""
    start = 0
    while start < len(text):
        kind, end = token_at(text, start)
        yield kind, text[start:end]
        start = end


def line_comments(text: str) -> Iterator[str]:
    """The `--` comments outside strings, quoted bodies and block comments."""
    return (token for _, token in tokens(text) if token.startswith("--"))


def substitute(text: str, value: Callable[[str], str]) -> str:
    """Replace each psql variable. `value` is given all that follows its colon."""
    return "".join(value(token[1:]) if kind == "variable" else token for kind, token in tokens(text))


def _after_comment(text: str, position: int) -> int:
    depth = 1
    for edge in _COMMENT_EDGE.finditer(text, position):
        depth += 1 if edge[0] == "/*" else -1
        if not depth:
            return edge.end()
    return len(text)
