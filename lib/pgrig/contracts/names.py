"""Names as a contract spells them, and as the catalog does."""

import re
import string
from collections.abc import Mapping
from functools import cache
from typing import NamedTuple, TypeVar

T = TypeVar("T")

_PART = r'"(?:[^"]|"")+"|[^\s".,()]+'
_QUALIFIED = re.compile(rf"\s*({_PART})\s*\.\s*({_PART})\s*(?:\((.*)\)\s*)?", re.DOTALL)
_QUOTED = re.compile(r'"(?:[^"]|"")+"')
_LIST_ITEM = re.compile(r'(?:"[^"]*"|\([^)]*\)|[^,])+')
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
    return [item.strip() for item in _LIST_ITEM.findall(text) if item.strip()]


def relation_name(text: str) -> Name:
    name, arguments = function_name(text)
    if arguments is not None:
        raise ValueError(f"'{text}' names a function, where a table or view belongs")
    return name


@cache
def function_name(text: str) -> tuple[Name, list[str] | None]:
    """With its argument types, or None if it has no brackets and so stands for every overload."""
    if not (found := _QUALIFIED.fullmatch(text)):
        raise ValueError(f"""'{text}' is not a name with its schema, such as public.users or app."Users\"""")
    return Name(folded(found[1]), folded(found[2])), None if found[3] is None else split_list(found[3])


def is_qualified(text: str) -> bool:
    return bool(_QUALIFIED.fullmatch(text))


def find(word: str, among: Mapping[str, T]) -> T | None:
    """A column, role or other plain name: as it is written, else as SQL would read it."""
    return among.get(word if word in among else folded(word))
