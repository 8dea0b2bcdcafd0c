"""Query plans, from the notices that auto_explain sends to pgbench."""

import re

from pgrig.bench.record import QueryPlan

# Statements inside functions are the interesting ones, and EXPLAIN does not show them.
EXPLAINING = {
    "session_preload_libraries": "auto_explain",
    "auto_explain.log_min_duration": "0",
    "auto_explain.log_level": "notice",
    "auto_explain.log_nested_statements": "on",
    "auto_explain.log_analyze": "on",
    "auto_explain.log_buffers": "on",
    "auto_explain.log_timing": "off",
}

_KEPT = 4
_WIDEST = 200
_START = re.compile(r"NOTICE:  duration: ([\d.]+) ms  plan:")
_OTHER_MESSAGE = re.compile(r"[A-Z]+:  |pgbench: ")


class Collector:
    """A sink for pgbench's standard error. It keeps the last plan of each statement."""

    def __init__(self) -> None:
        self._by_statement: dict[str, QueryPlan] = {}
        self._open: QueryPlan | None = None

    def feed(self, line: str) -> None:
        if _OTHER_MESSAGE.match(line):
            self._close()
            if start := _START.match(line):
                self._open = QueryPlan("", 1, float(start[1]))
        elif self._open:
            self._open.text += (line if len(line) <= _WIDEST else line[:_WIDEST] + "…") + "\n"

    def costliest(self) -> list[QueryPlan]:
        self._close()
        return sorted(self._by_statement.values(), key=lambda plan: -plan.total_ms)[:_KEPT]

    def _close(self) -> None:
        if plan := self._open:
            statement = re.split(r"\nQuery Parameters: |  \(cost=", plan.text, maxsplit=1)[0]
            if earlier := self._by_statement.get(statement):
                plan.calls += earlier.calls
                plan.total_ms = round(plan.total_ms + earlier.total_ms, 3)
            self._by_statement[statement] = plan
        self._open = None
