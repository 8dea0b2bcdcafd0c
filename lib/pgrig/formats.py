"""Telling pgrig's reports from other files by their content. Earlier releases' reports must match too."""

import json
import re

_JUNIT = (
    r'<\?xml version="1.0" encoding="UTF-8"\?>\n'
    r'<testsuites( tests="\d+" failures="\d+" errors="0" skipped="\d+" time="\d+\.\d{3}")>\n'
    r'  <testsuite\1 name=("[^"]*")'
    r'(?: />|>\n    <testcase name="[^"]*" classname=\2 time="[\d.]+" assertions=)'
)
# Without the test name, only a SQL file's record with routines named by their signatures is ours.
_LCOV = (
    r"(?:(?:TN:pgrig\nSF:.*|TN:\nSF:.*\.\w*sql.*)\n(?:FN:\d+,.*\)\n)+(?:FNDA:.*\n)+FNF:\d+\nFNH:\d+\n"
    r"(?:BRDA:.*\n)*BRF:\d+\nBRH:\d+\n(?:DA:.*\n)*LF:\d+\nLH:\d+\nend_of_record\n)+\Z"
)
_PAGE = r'\s*<!doctype html>\n<html lang="en">\n<meta charset="utf-8">\n<meta name="viewport" .*\n'
_COVERAGE_PAGE = _PAGE + r'<title>Coverage of (?s:.*)<span class="partial">a branch not taken</span>'
_BENCH_PAGE = _PAGE + r"<title>Benchmarks</title>\n<style>\n:root \{ color-scheme: light dark; --ink: "
_BENCH_MARKDOWN = r"# pg\d+-\S+\n\n.*, Postgres .* UTC, \S+ s for each workload\. "
_BENCH_VIEWS = r"phase\tuser\trows\tdigest\n"
_TEXTS = (_JUNIT, _LCOV, _COVERAGE_PAGE, _BENCH_PAGE, _BENCH_MARKDOWN, _BENCH_VIEWS)


def is_report(content: bytes) -> bool:
    """Whether it is a report that any run may replace."""
    match _document(content):
        case {"version": 1, "postgres": _, "status": _, "counts": {"not-run": _}, "results": _, **rest}:
            return rest.keys() <= {"surface"}
        case {"schemaVersion": 1, "tool": "pgrig", "checks": _}:
            return True
        case {"version": 1, "task": _, "versions": {"pgrig": _}}:
            return True
    text = content.decode(errors="replace").replace("\r\n", "\n")
    return any(re.match(pattern, text) for pattern in _TEXTS)


def is_capabilities(content: bytes) -> bool:
    """Users commit this document, so only `capabilities` replaces it."""
    fields = {"description", "enforced", "violating", "control"}
    match _document(content):
        case {"version": 1, "capabilities": dict(verdicts), **rest} if verdicts and not rest:
            return all(isinstance(it, dict) and it.keys() == fields for it in verdicts.values())
    return False


def _document(content: bytes) -> object:
    try:
        return json.loads(content)
    except (ValueError, RecursionError):
        return None
