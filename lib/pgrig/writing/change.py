"""What planning yields: statements to write, and what is left to the author."""

from dataclasses import dataclass
from enum import IntEnum

Finding = tuple[str, str]  # an object's name, and one of its attributes

REWRITES = "Rewrites the table."
MAY_FAIL = "Fails if an existing row does not satisfy it."
MAY_BE_USED = "Fails if an object of a user depends on it."


class ScriptPart(IntEnum):
    CLEAR = 0  # drops that make way for what follows
    DEFINE = 1
    REMOVE = 2  # drops of what the old definitions still used
    FILL = 3
    DESCRIBE = 4


@dataclass(frozen=True)
class Change:
    """One statement, or a few that stand or fall together."""

    sql: str
    cause: Finding
    order: tuple[float, ...]
    comment: str = ""  # whole lines, to go above it
    # If Postgres refuses it, or a `guess` leaves its cause standing, the planner has another way.
    has_alternative: bool = False
    guess: bool = False


@dataclass(frozen=True)
class Decision:
    """A difference that pgrig does not settle by itself."""

    cause: Finding
    problem: str
    choices: tuple[str, ...] = ()
