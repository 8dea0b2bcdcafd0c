"""An object's access control list, as grants."""

import json
import re
from itertools import groupby
from typing import NamedTuple

_NAMES = {
    "r": "SELECT",
    "a": "INSERT",
    "w": "UPDATE",
    "d": "DELETE",
    "D": "TRUNCATE",
    "x": "REFERENCES",
    "t": "TRIGGER",
    "m": "MAINTAIN",
    "X": "EXECUTE",
    "U": "USAGE",
    "C": "CREATE",
    "c": "CONNECT",
    "T": "TEMPORARY",
    "s": "SET",
    "A": "ALTER SYSTEM",
}
_ACL_ITEM = re.compile(r'((?:"[^"]*")+|[^=]*)=([^/]*)/(.*)', re.DOTALL)


class Grant(NamedTuple):
    grantee: str | None  # None is PUBLIC
    grantor: str
    privilege: str
    grantable: bool


class Privileges(NamedTuple):
    owner: str
    grants: tuple[Grant, ...]
    defaults: tuple[Grant, ...]  # what such an object has when it is created

    @classmethod
    def read(cls, text: str) -> "Privileges":
        owner, defaults, granted = json.loads(text)
        return cls(owner, _grants(defaults if granted is None else granted), _grants(defaults))

    def same(self, other: "Privileges", ignoring: str = "") -> bool:
        """Another owner is a difference of its own, so each side's owner stands for the other's."""
        ours, theirs = (
            {
                (it.grantee == owner or it.grantee, it.grantor == owner or it.grantor, *it[2:])
                for it in grants
                if it.privilege != ignoring
            }
            for owner, grants, _ in (self, other)
        )
        return ours == theirs

    def __str__(self) -> str:
        usual = [it for it in self.defaults if it.grantee == self.owner]
        entries = []
        for (grantee, grantor), group in groupby(self.grants, key=lambda it: it[:2]):
            grants = list(group)
            entry = "owner" if grantee == self.owner else _role(grantee)
            if grants != usual:
                words = (
                    f"{it.privilege} WITH GRANT OPTION" if it.grantable else it.privilege for it in grants
                )
                entry += f" ({', '.join(words)})"
            if grantor != self.owner:
                entry += f" granted by {grantor}"
            entries.append((grantee != self.owner, entry))
        listed = ", ".join(entry for _, entry in sorted(entries))
        return {"owner": "owner only", "": "none"}.get(listed, listed)


def _role(name: str | None) -> str:
    return f'"{name}"' if name in ("owner", "PUBLIC") else name or "PUBLIC"


def _grants(items: list[str]) -> tuple[Grant, ...]:
    return tuple(
        Grant(_unquoted(grantee) or None, _unquoted(grantor), _NAMES.get(letter, letter), bool(star))
        for item in items
        for grantee, letters, grantor in _ACL_ITEM.findall(item)
        for letter, star in re.findall(r"(\w)(\*?)", letters)
    )


def _unquoted(name: str) -> str:
    return name[1:-1].replace('""', '"') if name.startswith('"') else name
