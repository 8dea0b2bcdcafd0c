"""Running a finding's SQL as a user would, and writing down what Postgres answered."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import TypeVar

from pgrig.calls.caller import GRACE_SECONDS, Answer, Caller, Died, Ending

T = TypeVar("T")

_LONGEST_ANSWER = 150
_WIDEST = 100  # a statement with its answer beside it


@dataclass
class Replayed:
    """A script that was run, with an answer for each statement up to one that `died`."""

    script: list[str]
    answers: list[Answer] = field(default_factory=list)
    died: Died | None = None

    @property
    def selected(self) -> list[Answer]:
        """The answers to its queries."""
        pairs = zip(self.script, self.answers, strict=False)
        return [answer for sql, answer in pairs if sql.startswith("select")]

    @property
    def has_failed(self) -> bool:
        """Whether a statement raised an error, or the server died."""
        return bool(self.died) or any(it.error for it in self.answers)

    @property
    def values(self) -> list[str | None]:
        """The last value of each query. There are none if any statement failed."""
        return [] if self.has_failed else [it.value for it in self.selected]

    @property
    def last(self) -> Answer:
        return self.answers[-1] if self.answers else Answer()

    def ended_by(self, ending: Ending) -> bool:
        return bool(self.died and self.died.ending is ending)

    def lines(self) -> list[str]:
        """SQL to paste into psql. The answers are comments."""
        remarks = [list(_remarks(sql, it)) for sql, it in zip(self.script, self.answers, strict=False)]
        if self.died:
            if len(remarks) < len(self.script):  # the statement that it died in has no answer
                remarks.append([])
            remarks[-1] = [*remarks[-1], *_death(self.died)]
        pairs = [(f"{sql};", said) for sql, said in zip(self.script, remarks, strict=False)]
        beside = [sql for sql, said in pairs if len(said) == 1 and len(sql) + len(said[0]) < _WIDEST]
        width, lines = max(map(len, beside), default=0), []
        for sql, said in pairs:
            if sql in beside and len(said) == 1:
                lines.append(f"{sql:<{width}}  -- {said[0]}")
            else:
                lines += [sql, *(f"-- {it}" for it in said)]
        return lines


def play(caller: Caller, script: Sequence[str], seconds: float) -> Replayed:
    """Run a script. Each statement commits, so the caller's database is of no use afterwards."""
    replayed = Replayed(list(script))
    try:
        for sql in script:
            replayed.answers.append(caller.run(sql, seconds))
        caller.close()
    except Died as died:
        replayed.died = died
    return replayed


def shortest(items: list[T], holds: Callable[[list[T]], bool], tries: int) -> list[T]:
    """Leave out ever smaller runs of the items, for as long as it still holds."""
    size = (len(items) + 1) // 2
    while size and tries:
        start = 0
        while start < len(items) and tries:
            tries -= 1
            if (rest := items[:start] + items[start + size :]) and holds(rest):
                items = rest
            else:
                start += size
        size = min(size // 2, (len(items) + 1) // 2)
    return items


def _remarks(sql: str, answer: Answer) -> Iterator[str]:
    yield from map(_cut, dict.fromkeys(answer.notices[:3]))
    if answer.error:
        yield f"ERROR: {_cut(answer.error)}"
    elif sql.startswith("select"):
        yield _cut(", ".join("NULL" if it is None else it or "''" for it in answer.values) or "no rows")


def _death(died: Died) -> list[str]:
    stack = [it for it in died.crash.stack if not it.startswith("also on the stack")][:4]
    if died.ending is Ending.MEMORY:
        return ["still running after it was cancelled, and killed with over 1 GB of memory", *stack]
    if died.ignored_cancel:
        return [f"still running {GRACE_SECONDS:g} s after it was cancelled", *stack]
    return [died.crash.cause.partition(") was ")[2] or died.crash.cause, *stack]


def _cut(text: str) -> str:
    text = text.replace("\n", "\\n")
    return text if len(text) <= _LONGEST_ANSWER else f"{text[:_LONGEST_ANSWER]}..."
