"""Which statement of the install script made or altered each object, as Postgres reported while it ran."""

import json
import re
from bisect import bisect_left, bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property

from pgrig.errors import SourceError
from pgrig.sql.parsing import Script, Statement, Token
from pgrig.sql.section_markers import ATTEMPT
from pgrig.writing.dependencies import Dependencies
from pgrig.writing.spelling import unquoted_name

_EXECUTED = re.compile(r'\nSQL statement "(.*?)"\nPL/pgSQL function ', re.DOTALL)
_RUNS_CODE = ("do", "select", "call", "with", "insert", "update", "delete")


@dataclass(eq=False)
class Origin:
    """A statement of the script, or one that such a statement executed, if its text is known."""

    number: int
    statement: Statement | None
    first_oid: int
    search_path: str | None  # if the script had changed it
    comment: str = ""
    is_dynamic: bool = False
    creates: set[str] = field(default_factory=set)
    alters: set[str] = field(default_factory=set)

    @cached_property
    def words(self) -> list[str]:
        return [token.word for token in self.statement.tokens] if self.statement else []

    @property
    def text(self) -> str:
        assert self.statement
        return self.statement.text + ("" if self.statement.is_terminated else ";")


def with_marks(script: Script) -> str:
    """The script, with a call before each statement for provenance.sql to report."""
    pieces, end = [], 0
    for number, statement in enumerate(script.statements):
        pieces += [script.text[end : statement.start], f"select pg_temp.pgrig_mark({number}); "]
        end = statement.start
    return "".join(pieces) + script.text[end:]


class Origins:
    """Which statement made each object. `messages` are what provenance.sql reported."""

    def __init__(self, script: Script, messages: list[str], dependencies: Dependencies) -> None:
        self.script, self._oids = script, dependencies.oids
        self.all: list[Origin] = []
        self._by_object: defaultdict[str, list[Origin]] = defaultdict(list)
        marks = [json.loads(message) for message in messages]
        executed: Counter[str] = Counter()
        outer, previous = None, 0
        usual_path = next((path for number, _, path, *_ in marks if number is not None), None)
        for number, oid, path, context, objects in marks:
            changed_path = None if path == usual_path else path
            if number is not None:
                statement = script.statements[number]
                outer = Origin(len(self.all), statement, oid, changed_path, self._comment(statement))
                self.all.append(outer)
            elif outer:
                origin = outer
                if outer.words[0] in _RUNS_CODE:
                    inner = _executed(context, executed)
                    origin = Origin(len(self.all), inner, previous, changed_path, is_dynamic=True)
                    self.all.append(origin)
                for table, object_oid, tag in objects or ():
                    if name := dependencies.names.get((table, object_oid)):
                        is_new = tag.startswith(("CREATE", "SELECT", "IMPORT"))
                        (origin.creates if is_new else origin.alters).add(name)
            previous = oid
        for origin in self.all:
            for name in origin.creates | origin.alters:
                self._by_object[name].append(origin)
        self._first_oids = [it.first_oid for it in self.all]

    def of(self, name: str) -> list[Origin]:
        """The statements that Postgres reported for it, in order."""
        return self._by_object.get(name, [])

    def maker(self, name: str) -> Origin | None:
        """The statement during which it came to be, if only as a part of something else."""
        place = bisect_right(self._first_oids, self._oids.get(name, 0))
        return self.all[place - 1] if place else None

    def element(self, table: str, name: str, *, is_constraint: bool = False) -> str | None:
        """The author's definition of a column or constraint, unless a later statement may have altered it."""
        found = None
        for origin in self.of(table):
            if not origin.statement or origin.words[0] == "comment":
                continue
            if name in map(unquoted_name, origin.words):
                found = None
            for tokens in _elements(origin.statement.tokens):
                head = [unquoted_name(it.word) for it in tokens[:2]]
                if head == ["constraint", name] if is_constraint else head[:1] == [name] and tokens[1:]:
                    start = origin.statement.start
                    found = origin.statement.text[tokens[0].start - start : tokens[-1].end - start]
        return found

    @cached_property
    def _token_starts(self) -> list[int]:
        return [token.start for token in self.script.tokens]

    def _comment(self, statement: Statement) -> str:
        """The comments on the lines just above it. A section's markers belong to the install script."""
        text, tokens = self.script.text, self.script.tokens
        place, start = bisect_left(self._token_starts, statement.start), statement.start
        while place and (token := tokens[place - 1]).is_comment:
            before = text[text.rfind("\n", 0, token.start) + 1 : token.start]
            if text.count("\n", token.end, start) > 1 or before.strip() or ATTEMPT.search(token.text):
                break
            place, start = place - 1, token.start
        return text[start : statement.start].rstrip()


def _executed(context: str, times: Counter[str]) -> Statement | None:
    """One EXECUTE may hold several statements, which are reported in turn."""
    if found := _EXECUTED.search(context):
        with suppress(SourceError):
            statements = [it for it in Script(found[1]).statements if it.tokens[0].word not in _RUNS_CODE]
            times[context] += 1
            return statements[(times[context] - 1) % len(statements)] if statements else None
    return None


def _elements(tokens: tuple[Token, ...]) -> Iterator[list[Token]]:
    """What CREATE TABLE lists in its brackets, or what ALTER TABLE adds."""
    is_create = tokens[0].word == "create"
    level, depth = int(is_create), 0
    runs: list[list[Token]] = [[]]
    for token in tokens:
        depth -= token.text in (")", "]")
        if token.text == ";" or (depth < level and runs[0]):
            break
        if depth == level and token.text == ",":
            runs.append([])
        elif depth >= level:
            runs[-1].append(token)
        depth += token.text in ("(", "[")
    for run in runs:
        words = [token.word for token in run]
        if is_create:
            yield run
        elif "add" in words:
            start = words.index("add") + 1
            start += words[start : start + 1] == ["column"]
            yield run[start + 3 * (words[start : start + 2] == ["if", "not"]) :]
