"""The `[audit]` table."""

from pgrig.config.decoding import Table, Text, matches


def names(pattern: str, label: str) -> bool:
    """A function's name alone stands for each of its overloads."""
    return matches(pattern, label) or matches(pattern, label.partition("(")[0])


class Accepted(Table):
    """A finding that is known, and is to fail no run."""

    rule: str
    object: str
    reason: Text
    majors: list[int] = []  # empty: on any


class AuditConfig(Table):
    skip: dict[str, Text] = {}  # the functions not to call, with the reason
    accept: list[Accepted] = []
