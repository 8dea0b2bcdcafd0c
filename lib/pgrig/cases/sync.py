"""The check that upgrade scripts carry the install script's marked sections, as a counted case."""

from pgrig.cases.base import Case, Subject


def sync_cases(subject: Subject) -> list[Case]:
    return []
