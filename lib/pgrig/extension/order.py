"""The order of versions. Postgres gives them none, so the tags and the scripts decide."""

import re
from collections.abc import Iterable, Mapping

from pgrig.extension.model import Extension, version_key

_LEADING_NUMBERS = re.compile(r"v?(\d+(?:[._]\d+)*)")


def in_order(versions: Iterable[str], extension: Extension, released: Mapping[str, set[str]]) -> list[str]:
    """Oldest first. `released` has, for a version, those whose tags come before it in git's history.

    Names only settle what both leave open, and then in favour of checking a version as an old one.
    """
    current = extension.version

    def by_name(version: str) -> tuple[object, ...]:
        is_current = version == current
        return (is_current and not _numbers(version), _numbers(version), is_current, version_key(version))

    waiting = sorted(set(versions), key=by_name)
    reached = {version: reachable(extension.upgrade_scripts, version) for version in waiting}

    def precedes(one: str, other: str) -> bool:
        if one in released.get(other, ()) or other in released.get(one, ()):
            return one in released.get(other, ())
        # A downgrade script must not hide that the upgrade script is missing.
        may_be_downgrade = one == current and [] < _numbers(other) < _numbers(one)
        return other in reached[one] and one not in reached[other] and not may_be_downgrade

    earlier = {version: {it for it in waiting if precedes(it, version)} for version in waiting}
    ordered = []
    while waiting:
        ordered.append(next((it for it in waiting if earlier[it].isdisjoint(waiting)), waiting[0]))
        waiting.remove(ordered[-1])
    return ordered


def reachable(edges: Iterable[tuple[str, str]], start: str) -> set[str]:
    following: dict[str, list[str]] = {}
    for one, other in edges:
        following.setdefault(one, []).append(other)
    found, pending = {start}, [start]
    while pending:
        new = set(following.get(pending.pop(), ())) - found
        found |= new
        pending += new
    return found - {start}


def _numbers(version: str) -> list[int]:
    found = _LEADING_NUMBERS.match(version)
    return [int(part) for part in re.split("[._]", found[1])] if found else []
