"""`bench/budgets.tsv`: the most that each workload may cost."""

import csv
import difflib
import io
import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from pgrig.bench.record import Budget
from pgrig.errors import SourceError
from pgrig.files import read_text

_COLUMNS = ("scale", "workload", "p95_ms", "buffers", "design")
_NEEDED = _COLUMNS[:3]


@dataclass
class Budgets:
    rows: dict[tuple[str, str, str], Budget] = field(default_factory=dict)

    def find(self, scale: str, workload: str, design: str) -> Budget | None:
        """A row for the design wins over one for all designs."""
        return self.rows.get((scale, workload, design)) or self.rows.get((scale, workload, ""))


def read_budgets(
    path: Path, *, scales: Collection[str], workloads: Collection[str], designs: Collection[str]
) -> Budgets:
    budgets = Budgets()
    for line, row in _rows(path):
        key = (
            _known(path, line, "scale", row, scales),
            _known(path, line, "workload", row, workloads),
            _known(path, line, "design", row, designs) if row.get("design") else "",
        )
        if key in budgets.rows:
            raise SourceError(path, line, f"a second budget for {key[1]} at {key[0]}; keep one")
        budgets.rows[key] = Budget(_number(path, line, "p95_ms", row), _number(path, line, "buffers", row))
    return budgets


def _lines(path: Path) -> Iterator[tuple[int, list[str]]]:
    text = read_text(path)
    lines = (line for line in text.lower().split("\n") if not line.lstrip(' "').startswith("#"))
    header = next((line for line in lines if "scale" in line and "workload" in line), "")
    delimiter = max("\t;,", key=header.count)
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True, strict=True)
    try:
        for row in reader:
            cells = [cell.strip() for cell in row]
            if any(cells) and not next(filter(None, cells)).startswith("#"):
                yield reader.line_num, cells
    except csv.Error as error:
        raise SourceError(path, reader.line_num, f"cannot be read as a table ({error})") from None


def _rows(path: Path) -> Iterator[tuple[int, dict[str, str]]]:
    columns: list[str] = []
    title = None
    expected = (
        f"the columns are {', '.join(_NEEDED)} and optionally {', '.join(_COLUMNS[3:])}, parted by tabs"
    )
    for line, cells in _lines(path):
        if columns:
            if stray := [cell for at, cell in enumerate(cells) if cell and not any(columns[at : at + 1])]:
                raise SourceError(path, line, f"{stray[0]!r} is under no column")
            yield line, dict(zip(columns, cells, strict=False))
        elif sum(map(bool, cells)) == 1:
            title = title or line
        else:
            columns = ["_".join(re.findall("[^ _()-]+", cell.lower())) for cell in cells]
            # Other columns are the user's own, but a near miss would silently drop its limits.
            named = [name for name in columns if difflib.get_close_matches(name, _COLUMNS, cutoff=0.7)]
            if not set(_NEEDED) <= set(named) <= set(_COLUMNS) or len(set(named)) < len(named):
                raise SourceError(path, line, f"the header is {', '.join(cells)}; {expected}")
    if title and not columns:
        raise SourceError(path, title, f"no header; {expected}")


def _known(path: Path, line: int, column: str, row: dict[str, str], names: Collection[str]) -> str:
    value = row.get(column, "")
    if value in names:
        return value
    for name in names:
        if name.lower() == value.lower():
            return name
    raise SourceError(path, line, f"unknown {column} {value!r}; use one of {', '.join(names)}")


def _number(path: Path, line: int, column: str, row: dict[str, str]) -> float | None:
    text = row.get(column, "")
    if not text:
        return None
    # 1,500 may be 1.5 or 1500. So may 1.500, in a column of whole numbers such as buffers.
    if re.fullmatch(r"[1-9]\d{0,2}" + ("[,.]" if column == "buffers" else ",") + r"\d{3}", text):
        raise SourceError(path, line, f"{column} {text!r} is ambiguous; write it with no thousands separator")
    if not re.fullmatch(r"(\d+[.,]?\d*|[.,]\d+)([eE][+-]?\d{1,2})?", text):
        raise SourceError(path, line, f"{column} {text!r} is not a plain number such as 1.5")
    return float(text.replace(",", "."))
