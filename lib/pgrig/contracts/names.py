"""Names as a contract spells them, and as the catalog does."""

import re
import string
from collections.abc import Mapping
from functools import cache
from typing import NamedTuple, TypeVar

from pgrig.postgres.script import tokens

T = TypeVar("T")

_PART = re.compile(r'"(?:[^"]|"")+"|[^\s".,()]+')
_QUOTED = re.compile(r'"(?:[^"]|"")+"')
_FOLD = str.maketrans(string.ascii_uppercase, string.ascii_lowercase)
_MAX_BYTES = 63


class Name(NamedTuple):
    schema: str
    name: str


def folded(word: str) -> str:
    """The name that SQL means by one identifier."""
    name = word[1:-1].replace('""', '"') if _QUOTED.fullmatch(word) else word.translate(_FOLD)
    return name.encode()[:_MAX_BYTES].decode(errors="ignore")


def split_list(text: str) -> list[str]:
    return [item for item in _split(text, ",") if item]


def _split(text: str, separator: str) -> list[str]:
    """Split at each separator that is outside quotes and brackets."""
    items, depth = [""], 0
    for _, token in tokens(text):
        if token == separator and not depth:
            items.append("")
        else:
            items[-1] += token
        depth += (token == "(") - (token == ")")
    return [item.strip() for item in items]


def relation_name(text: str) -> Name:
    name, arguments = function_name(text)
    if arguments is not None:
        raise ValueError(f"'{text}' names a function, where a table or view belongs")
    return name


@cache
def function_name(text: str) -> tuple[Name, list[str] | None]:
    """Parse a function's name and its argument types.

    With no brackets the types are None, which stands for every overload.
    """
    head, *brackets = _split(text, "(")
    parts = _split(head, ".")
    is_closed = not brackets or (len(brackets) == 1 and brackets[0].endswith(")"))
    if len(parts) != 2 or not all(map(_PART.fullmatch, parts)) or not is_closed:
        raise ValueError(f"""'{text}' is not a name with its schema, such as public.users or app."Users\"""")
    return Name(*map(folded, parts)), split_list(brackets[0][:-1]) if brackets else None


def is_qualified(text: str) -> bool:
    try:
        return bool(function_name(text))
    except ValueError:
        return False


def find(word: str, among: Mapping[str, T]) -> T | None:
    """A column, role or other plain name: as it is written, else as SQL would read it."""
    return among.get(word if word in among else folded(word))
