"""Random Cedar data: uids, values, entities and contexts, in Cedar's JSON form."""

from random import Random
from typing import Any, NamedTuple

Json = Any

LONG_MAX = 2**63 - 1
LONGS = [0, 1, 2, 3, -1, -2, 7, 1000]
EXTREME_LONGS = [LONG_MAX, LONG_MAX - 1, -LONG_MAX, -LONG_MAX - 1, 2**32, 3037000500]
STRINGS = [
    "",
    "a",
    "ab",
    "aab",
    "A",
    "a*b",
    "a%b",
    "a_b",
    "a\\b",
    'q"q',
    "it's",
    "a\nb",
    "\t\r",
    "é😀",
    "//x",
]

# For each extension function: texts that it accepts, then texts just outside its rules.
EXTENSION_TEXTS = {
    "ip": (
        "10.0.0.1 10.0.0.1/32 10.0.0.0/8 10.0.0.1/8 10.0.0.0/24 0.0.0.0/0 127.0.0.1 127.9.0.0/8 "
        "127.0.0.1/7 224.0.0.1 239.255.255.255/4 224.0.0.0/3 240.199.249.100 :: ::/0 ::1 "
        "0:0:0:0:0:0:0:1/128 ::1/127 ff02::1 FF00::/8 ff00::/7 ::ffff:a00:1 1:2:3:4:5:6:7:: "
        "::2:3:4:5:6:7:8 2001:db8::/32 2001:0db8::1/119",
        "10.0.0 10.0.0.1.2 10.0.0.256 10.0.0.01 10.0.0.1. 10.0.0.1/33 10.0.0.1/08 10.0.0.1/ 1000.1 ::1/129 "
        "::/00 ::ffff:10.0.0.1 1::2::3 :::1 :1:: ::1: 00001:: 1:2:3:4:5:6:7 1:2:3:4::5:6:7:8 "
        "1:2:3:4:5:6:7:8:9 g:: : a",
    ),
    "decimal": (
        "0.0 -0.0 1.0 1.0000 01.5 1.5 -1.5 -0.0001 0.0001 922337203685477.5807 -922337203685477.5808",
        "1 1. .5 1.00000 +1.0 1e2 --1.0 1,5 922337203685477.5808 -922337203685477.5809 "
        "99999999999999999999.0",
    ),
    "datetime": (
        "1970-01-01 1970-01-01T00:00:00Z 1969-12-31T23:59:59.999Z 2024-02-29 2024-02-29T01:30:00+0130 "
        "2024-02-28T22:30:00.000-0130 2024-02-29T12:00:00.001Z 0000-02-29 0000-01-01T00:00:00+2359 "
        "9999-12-31T23:59:59.999-2359 2000-02-29T00:00:00-0001",
        "2023-02-29 1900-02-29 2024-04-31 2024-13-01 2024-00-01 2024-01-00 2024-1-1 2024-01-01T00:00:00 "
        "2024-01-01Z 2024-01-01T24:00:00Z 2024-01-01T00:60:00Z 2024-01-01T00:00:60Z 2024-01-01T00:00:00.1Z "
        "2024-01-01T00:00:00+2400 2024-01-01T00:00:00+0060 2024-01-01T00:00:00+01:00 2024-01-01t00:00:00z",
    ),
    "duration": (
        "0ms -0d 1ms -1ms 1s 1000ms 90m 1h30m 1d 24h -1d 01d 1d2h3m4s5ms -1d2h3m4s5ms 59s999ms "
        "9223372036854775807ms -9223372036854775808ms -106751991167d7h12m55s808ms",
        "- 1 d 1ms1s 1h1d 1d1d 1.5h 1D +1d 1d-1h 9223372036854775808ms 106751991168d 100000000000000000000s",
    ),
}

# Attributes, tags and contexts all use these names, each mostly for its own kind of value.
FIELDS = {
    "flag": "bool",
    "n": "long",
    "name": "string",
    "two words": "string",
    "owner": "entity",
    "readers": "set entity",
    "sizes": "set long",
    "meta": "record",
    "addr": "ip",
    "price": "decimal",
    "at": "datetime",
    "ttl": "duration",
}
KINDS = [*dict.fromkeys(FIELDS.values()), "set string", "set set long", "set record"]


def quoted(text: str) -> str:
    """The text as a Cedar string literal."""
    escapes = {"\\": "\\\\", '"': '\\"', "\n": "\\n", "\r": "\\r"}
    return '"' + "".join(escapes.get(letter, letter) for letter in text) + '"'


class Uid(NamedTuple):
    type: str
    id: str

    def __str__(self) -> str:
        return f"{self.type}::{quoted(self.id)}"


# In each list, an entity's parents come from those after it, so there is no cycle.
USERS = [Uid("User", "ana"), Uid("User", 'b"o\\b'), Uid("Org::User", "ana")]
PRINCIPALS = [*USERS, Uid("Team", "red"), Uid("Team", "é\r\n"), Uid("Team", "all")]
DOCUMENTS = [Uid("Doc", "1"), Uid("Doc", ""), Uid("Doc", 'x::"y"')]
RESOURCES = [*DOCUMENTS, Uid("Folder", "a"), Uid("Folder", "b"), Uid("Folder", "root")]
ACTIONS = [Uid("Action", "view"), Uid("Action", "edit"), Uid("Org::Action", "read"), Uid("Action", "any")]
UIDS = [*PRINCIPALS, *RESOURCES, *ACTIONS]


def long(rng: Random) -> int:
    return rng.choice(EXTREME_LONGS if rng.random() < 0.15 else LONGS)


def extension_text(rng: Random, function: str, *, valid: bool = True) -> str:
    return rng.choice(EXTENSION_TEXTS[function][0 if valid else 1].split())


def value(rng: Random, kind: str) -> Json:
    if kind.startswith("set "):
        return [value(rng, kind.removeprefix("set ")) for _ in range(rng.randrange(4))]
    match kind:
        case "bool":
            return rng.random() < 0.5
        case "long":
            return long(rng)
        case "string":
            return rng.choice(STRINGS)
        case "entity":
            return {"__entity": rng.choice(UIDS)._asdict()}
        case "record":
            return {name: value(rng, FIELDS[name]) for name in ("flag", "n", "owner") if rng.random() < 0.7}
    return {"__extn": {"fn": kind, "arg": extension_text(rng, kind)}}


def fields(rng: Random, names: list[str], share: float) -> Json:
    """That share of the named FIELDS, a few of them of the wrong kind."""
    return {
        name: value(rng, rng.choice(KINDS) if rng.random() < 0.02 else FIELDS[name])
        for name in names
        if rng.random() < share
    }


def entities(rng: Random, names: list[str], tags: list[str]) -> list[Json]:
    """Most of UIDS, with their direct parents. The others are still named, but do not exist."""
    return [
        {
            "uid": uid._asdict(),
            "attrs": fields(rng, names, 0 if family is ACTIONS else 0.85),
            "tags": fields(rng, tags, 0.6),
            "parents": [parent._asdict() for parent in family[place + 1 :] if rng.random() < 0.4],
        }
        for family in (PRINCIPALS, RESOURCES, ACTIONS)
        for place, uid in enumerate(family)
        if rng.random() < 0.92
    ]


def with_all_ancestors(direct: list[Json]) -> list[Json]:
    """The same entities, each listing every ancestor as a parent."""
    ancestors: dict[Uid, set[Uid]] = {}
    for entity in reversed(direct):
        parents = {Uid(**parent) for parent in entity["parents"]}
        ancestors[Uid(**entity["uid"])] = parents.union(*(ancestors.get(parent, ()) for parent in parents))
    return [
        entity | {"parents": [uid._asdict() for uid in sorted(ancestors[Uid(**entity["uid"])])]}
        for entity in direct
    ]
