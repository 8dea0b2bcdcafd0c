"""Where a seeded fresh install is the wrong measure of a seeded upgrade."""

import re
from collections.abc import Iterator
from pathlib import Path

from pgrig.snapshot.diff import EXISTENCE, ROWS, Difference
from pgrig.snapshot.rows import Stamps, surplus_rows

_NAME = r'(?:"[^"]+"|[\w$]+)'
_VIEW_WITH_STAR = re.compile(
    rf"\bview\s+(?:if\s+not\s+exists\s+)?(?:{_NAME}\.)?({_NAME})[^;]*?(?:\*|\bas\s+table\b)", re.IGNORECASE
)
_VIEW = re.compile(rf"(?:column .+ of )?((?:materialized )?view {_NAME}\.({_NAME}))")


def overwritten(installed: Stamps, seeded: Stamps, upgraded: Stamps) -> Iterator[Difference]:
    """Users' UUIDs and times that the update replaced. It may replace as many as were installed."""
    for place in seeded.keys() & upgraded.keys():
        lost, _ = surplus_rows(seeded[place], upgraded[place], None)
        if lost.count > (installed[place].count if place in installed else 0):
            table, column = place
            changed = f"the update changed {lost.count:,} of them, such as {lost.samples[0]}"
            yield Difference(table, ROWS, f"{column} has the values that the seed wrote", changed)


def without_widened_views(found: list[Difference], seeds: list[Path]) -> list[Difference]:
    """A user's view with `*` keeps the columns that its table had on the day, which no upgrade can mend."""
    if not (views := {it: match for it in found if (match := _VIEW.fullmatch(it.object))}):
        return found
    texts = (seed.read_text(encoding="utf-8", errors="replace") for seed in seeds)
    starred = {_folded(name) for text in texts for name in _VIEW_WITH_STAR.findall(text)}
    widened = {
        match[1]
        for it, match in views.items()
        if it.attribute == "definition"
        and _folded(match[2]) in starred
        and _lines(it.right) < _lines(it.left)
    }

    def follows(it: Difference) -> bool:
        is_new_column = it.attribute == EXISTENCE and it.right == "missing"
        return it in views and views[it][1] in widened and (is_new_column or it.attribute == "definition")

    return [it for it in found if not follows(it)]


def _folded(name: str) -> str:
    return name[1:-1] if name.startswith('"') else name.lower()


def _lines(definition: str) -> set[str]:
    """Postgres prints each column of a view on a line of its own."""
    return {line.strip(" ,").removeprefix("SELECT ") for line in definition.splitlines()}
