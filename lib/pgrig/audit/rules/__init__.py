"""The rules. Each is one module, named after its id, with a function `trials`."""

from importlib import import_module
from typing import TYPE_CHECKING, NamedTuple

from pgrig.errors import PgrigError
from pgrig.results import count

if TYPE_CHECKING:
    from pgrig.audit.auditor import Auditor
    from pgrig.audit.defects import Trial


class Rule(NamedTuple):
    id: str  # users' files name it, so it never changes
    noun: str | None = None  # what each of its trials is about
    makes_calls: bool = True

    def trials(self, auditor: "Auditor") -> "list[Trial]":
        """Raises DoesNotApply."""
        trials = list(import_module(f"{__name__}.{self.id.replace('/', '_')}").trials(auditor))
        if self.makes_calls:
            auditor.surveys  # noqa: B018
        return trials

    def scope(self, auditor: "Auditor", trials: int) -> str | None:
        """How much it looked at."""
        if self.id.startswith("calls/") and not self.noun:
            called = [it.count for it in auditor.surveys if it.count]
            return f"{count(len(called), 'function')}, {count(sum(called), 'call')}"
        return self.noun and count(trials, self.noun).replace("classs", "classes").replace(
            "familys", "families"
        )


RULES = [
    Rule("calls/crash"),
    Rule("calls/cancel"),
    Rule("calls/stored", "function"),
    Rule("types/text", "type"),
    Rule("types/binary", "type"),
    Rule("types/hash", "operator"),
    Rule("types/order", "btree family"),
    Rule("types/commutator", "operator"),
    Rule("types/negator", "operator"),
    Rule("types/index", "operator class"),
    Rule("types/aggregate", "aggregate"),
    Rule("types/opclass", "operator class", makes_calls=False),
    Rule("labels/immutable", "function"),
    Rule("labels/parallel", "function"),
    Rule("install/schema"),
    Rule("install/relocate"),
    Rule("install/recreate"),
    Rule("install/owner", makes_calls=False),
    Rule("privilege/planted", makes_calls=False),
    Rule("privilege/definer", "function"),
    Rule("release/library", "release", makes_calls=False),
    Rule("release/archive", makes_calls=False),
    Rule("release/meta", makes_calls=False),
]


def chosen_rules(patterns: list[str]) -> list[Rule]:
    for pattern in patterns:
        if not any(pattern.lower() in it.id for it in RULES):
            raise PgrigError(f"no rule matches '{pattern}'; there are: {', '.join(it.id for it in RULES)}")
    return [it for it in RULES if not patterns or any(pattern.lower() in it.id for pattern in patterns)]
