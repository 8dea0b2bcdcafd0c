"""The string constants of a project's tests, seeds and docs, and ways to spoil one."""

import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from random import Random

from pgrig import git
from pgrig.calls.values import quoted
from pgrig.files import walk
from pgrig.postgres import script

_SCRIPTS = (".sql", ".pg", ".source", ".spec", ".in")
_PROSE = (".md", ".markdown", ".mmd", ".rst", ".txt", ".adoc", ".sgml", ".toml", ".pl", ".py", ".rs")
_LARGEST_FILE = 4 * 2**20
_LONGEST = 300
_QUOTED = re.compile(r"(?<!\w)'(?:[^'\n]|'')*'")
_CAST = re.compile(r"""'((?:[^'\n]|'')*)'\s*::\s*(?:\w+\.)?"?(\w+)""")
_ODD_NUMBERS = ("0", "-1", "2147483648", "-2147483649", "99999999999999999999", "1e999", "NaN", "65536")
_ODD_CHARACTERS = "é😀\\\"' ,.:;-+*(){}[]<>%0\n"


class Literals:
    """The string constants in a project's files.

    A type's input function says which of them are its values.
    """

    def __init__(self, root: Path) -> None:
        self.all: dict[str, None] = {}
        self.cast_to: dict[str, dict[str, None]] = {}  # by the name of the type that the file casts them to
        paths = project_files(root, _SCRIPTS + _PROSE)
        for path in sorted(paths, key=lambda it: it.suffix.lower() not in _SCRIPTS):
            with suppress(OSError):
                self._add(script.read(path), is_script=path.suffix.lower() in _SCRIPTS)

    def _add(self, text: str, *, is_script: bool) -> None:
        found = strings_in(text) if is_script else map(_unquoted, _QUOTED.findall(text))
        self.all |= dict.fromkeys(it for it in found if len(it) <= _LONGEST and "\0" not in it)
        for value, name in _CAST.findall(text):
            if (value := value.replace("''", "'")) in self.all:
                self.cast_to.setdefault(name.lower(), {})[value] = None


def project_files(root: Path, suffixes: tuple[str, ...]) -> list[Path]:
    names = git.not_ignored(root)
    paths = sorted(walk(root) if names is None else (root / name for name in names))
    fitting = (it for it in paths if it.suffix.lower() in suffixes and it.is_file())
    return [it for it in fitting if it.stat().st_size < _LARGEST_FILE]


def strings_in(sql: str) -> Iterator[str]:
    """The string constants in SQL, also in function bodies, in SQL within strings, and in a COPY's rows."""
    for kind, token in _whole_tokens(sql):
        if kind == "dollar":
            tag = token[: token.index("$", 1) + 1]
            yield (body := token.removeprefix(tag).removesuffix(tag))
            yield from strings_in(body)
        elif len(token) > 1 and token.endswith("'"):
            yield (text := _unquoted(token))
            yield from map(_unquoted, _QUOTED.findall(text))
        elif token.isdecimal():
            yield token
    for rows in re.findall(r"(?ims)from stdin;\n(.*?)^\\\.$", sql):
        yield from re.split(r"[\t\n]", rows)


def _whole_tokens(sql: str) -> list[tuple[str | None, str]]:
    """The scanner ends a string at a doubled quote, and starts another."""
    found: list[tuple[str | None, str]] = []
    for kind, token in script.tokens(sql):
        if found and token.startswith("'") and found[-1][0] == kind:
            token = found.pop()[1] + token
        found.append((kind, token))
    return found


def _unquoted(token: str) -> str:
    text = token[token.index("'") + 1 : -1].replace("''", "'")
    return text.replace("\\\\", "\\") if token[0] in "eE" else text


def respelt(text: str) -> list[str]:
    """Texts that may well stand for an equal value."""
    words = re.split(r"([^\w.-]+)", text)
    if len(inner := [n for n, word in enumerate(words) if word and n % 2 == 0]) > 1:
        words[inner[0]], words[inner[-1]] = words[inner[-1]], words[inner[0]]
    return [
        text.swapcase(),
        f"{text} ",
        "".join(words),
        re.sub(r"\d+(\.\d+)?", lambda it: it[0] + ("0" if it[1] else ".0"), text, count=1),
        re.sub(r"\d+", lambda it: str(2 * int(it[0][:18])), text),
        re.sub(r"(?<![\d.-])0(?![\d.])", "-0", text),
        re.sub(r"\d+(\.\d+)?", "1.2345678901234567", text, count=1),
    ]


def spoilt(text: str, random: Random) -> str:
    """SQL for the text with one fault: cut, with a part left out, changed, or repeated many times."""
    start = random.randint(0, len(text))
    end = min(start + random.choice((1, 1, 2, 3, len(text))), len(text))
    before, part, after = text[:start], text[start:end], text[end:]
    numbers = list(re.finditer(r"\d+", text))
    match random.randrange(7):
        case 0 | 1:
            return quoted(before)
        case 2:
            return quoted(before + after)
        case 3 if numbers:
            number = random.choice(numbers)
            return quoted(text[: number.start()] + random.choice(_ODD_NUMBERS) + text[number.end() :])
        case 4 if part:
            times = random.choice((40, 300, 70000))
            return f"concat({quoted(before)}, repeat({quoted(part[:8])}, {times}), {quoted(after)})"
        case 5:
            return quoted(before + random.choice(_ODD_CHARACTERS) + after)
    return quoted(before + random.choice(_ODD_CHARACTERS) + part + after)
