"""A psql script under test, and what its text says about how to run it."""

import os
import re
from collections.abc import Container, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

from pgrig.errors import SourceError
from pgrig.postgres import script

_MARKER = re.compile(r"^[ \t]*--[ \t]*(expect-output|known-failing)[ \t]*:(.*)", re.I | re.M)
_OUR_TAP = re.compile(r"\btap\"?\s*\.\s*\"?\w+\"?\s*\(")
_OUR_PLAN = re.compile(r"\btap\"?\s*\.\s*\"?(?:no_)?plan\b")
_TAP_ON_PATH = re.compile(r"search_path\s*(?:=|to)[^;\n]*\btap\b")
_PGTAP_PLAN = re.compile(r"\b(?:select|from|next)\s+(?:\"?\w+\"?\.)?\"?(?:plan|no_plan|runtests)\"?\s*\(")
_PGTAP_CALL = re.compile(
    r"\b(?:plan|no_plan|runtests)\s*\("
    r"|\bselect\s+(?:ok|is|isnt|throws_ok|lives_ok|results_eq|set_eq|has_table|has_function)\s*\("
)
# 1..3 is a plan, but not in `for i in 1..3 loop`.
_PLANS = re.compile(r"\b(?:plan|no_plan|runtests|finish)\s*\(|(?:'|(?<!\bin)(?<!\s)\s+)1\.\.[\d']")
_NAME = r"""(?:"(?P<quoted>(?:[^"]|"")+)"|:"?(?P<variable>\w+)"?|(?P<plain>[\w%$-]+))"""
_CREATES = re.compile(rf"(?P<verb>create|drop)\s+extension\s+(?:if\s+(?:not\s+)?exists\s+)?{_NAME}", re.I)
_CREATES_IF_ABSENT = re.compile(r"create\s+extension\s+if\s+not\s+exists\s+\S+(\s+cascade)?", re.I)
_SETS = re.compile(r"""(?:\\set\s+|--set=)(\w+)[\s=]+['"]*([^\s'"]+)""")
_OWN_PLAN = re.compile(r"\b(?:plan|no_plan|runtests)\s*\(|echo\s+'?1\.\.\d|select\s+'1\.\.")


@dataclass(frozen=True)
class Spec:
    name: str
    path: Path
    cwd: Path
    foreign: bool = False  # found where pg_prove looks
    divergences: Mapping[str, str] = field(default_factory=dict)
    psql_options: tuple[str, ...] = ()
    is_page: bool = False  # then it may have any number of plans
    is_included: bool = False  # then its plan may be for the assertions of the file that includes it

    @cached_property
    def sources(self) -> dict[Path, str]:
        try:
            with self.path.open("rb") as file:
                size = os.fstat(file.fileno()).st_size
        except OSError as error:
            raise SourceError(self.path, None, error.strerror or "cannot be read") from error
        return script.sources(self.path, self.cwd) if size < script.MAX_INSPECTED_BYTES else {}

    @property
    def text(self) -> str:
        return self.sources.get(self.path, "")

    @cached_property
    def code(self) -> str:
        return script.LINE_COMMENT.sub("", "\n".join(self.sources.values())).lower()

    @cached_property
    def sentinels(self) -> list[str]:
        """The texts that it must print."""
        return self._marked("expect-output", self.text)

    @cached_property
    def known_failures(self) -> list[str]:
        """Why it is expected to fail. Only a true comment excuses it, never a line of some string."""
        if not self._marked("known-failing", self.text):
            return []
        return self._marked("known-failing", "\n".join(script.line_comments(self.text)))

    @staticmethod
    def _marked(kind: str, text: str) -> list[str]:
        return (
            [it[2].strip() for it in _MARKER.finditer(text) if it[1].lower() == kind] if "--" in text else []
        )

    @cached_property
    def uses_our_tap(self) -> bool:
        return bool(_OUR_TAP.search(self.code)) or self._has_tap_on_path

    @property
    def _has_tap_on_path(self) -> bool:
        """Among pg_prove's files, a schema `tap` on the path is where its author keeps pgTAP."""
        return not self.foreign and bool(_TAP_ON_PATH.search(self.code))

    @cached_property
    def uses_pgtap(self) -> bool:
        if "create" in self.actions_on("pgtap"):
            return True
        if _OUR_PLAN.search(self.code) or self._has_tap_on_path:
            return False
        calls = _PGTAP_CALL if self.foreign and not self.sentinels else _PGTAP_PLAN
        return bool(calls.search(self.code))

    @property
    def as_prove(self) -> bool:
        """Whether it is judged as by pg_prove, which for one passes a file that goes on after an error."""
        return self.foreign and not self.sentinels and (self.uses_pgtap or not self.uses_our_tap)

    def actions_on(self, extension: str) -> list[str]:
        """The verb of each CREATE and DROP EXTENSION in the text that names this one.

        So too where only a run can tell the name.
        """
        if "extension" not in self.code:
            return []
        found = _CREATES.finditer(script.LINE_COMMENT.sub("", "\n".join(self.sources.values())))
        names = (extension, *([] if extension == "pgtap" else [None]))
        return [it["verb"].lower() for it in found if self._name_in(it) in names]

    def _name_in(self, action: re.Match[str]) -> str | None:
        if action["variable"]:
            settings = _SETS.findall("\n".join([*self.psql_options, *self.sources.values()]))
            values = {value for name, value in settings if name == action["variable"]}
            return values.pop() if len(values) == 1 else None
        if action["quoted"]:
            return action["quoted"].replace('""', '"')
        return None if "%" in action["plain"] else action["plain"].lower()

    @property
    def looks_like_a_test(self) -> bool:
        return bool(
            not self.sources
            or _PLANS.search(self.code)
            or _PGTAP_CALL.search(self.code)
            or self.sentinels
            or "\0" in self.text  # UTF-16, which is reported when it runs
        )

    @property
    def has_plan(self) -> bool:
        """Whether it states a plan by itself, and not from a variable that an including file sets."""
        is_given = re.search(r"plan\s*\(\s*:", self.code) and not re.search(r"\\g?set\b", self.code)
        return bool(_OWN_PLAN.search(self.code)) and not is_given

    @property
    def includes(self) -> set[Path]:
        """The files that psql reaches from it. `sources` is quicker, but takes a mere mention for one."""
        return {statement.path for statement in script.statements(self.path, self.cwd)} - {self.path}

    @cached_property
    def creates(self) -> frozenset[str]:
        """The extensions that it plainly creates, which must be absent from the database that it is lent."""
        first: dict[str, str] = {}
        if "extension" in self.code:
            for statement in script.statements(self.path, self.cwd):
                if re.match(r"\\(c|connect)\s+[^-\s]", statement.text):
                    break
                if (found := _CREATES.match(statement.text)) and (name := self._name_in(found)):
                    first.setdefault(name, statement.text.lower())
        created = {name: text for name, text in first.items() if text.startswith("create")}
        insistent = {name for name, text in created.items() if not _CREATES_IF_ABSENT.fullmatch(text)}
        # Installing the others beforehand could bring in, by CASCADE, one that it insists on creating.
        return frozenset(created if insistent - {"pgtap"} else insistent)


def without_fixtures(specs: list[Spec], named: Container[Path] = ()) -> list[Spec]:
    """Leave out the files that are only there to be included, so long as a file that stays does run them."""
    mentioned = {path for spec in specs for path in spec.sources if path != spec.path}
    if not mentioned:
        return specs
    included = {spec.path for spec in specs if spec.path.resolve() in mentioned and spec.path not in named}
    fixtures = {it.path for it in specs if it.path in included and not (it.sentinels or it.has_plan)}
    tests = [spec for spec in specs if spec.path not in fixtures]

    def is_run(fixture: Spec) -> bool:
        path = fixture.path.resolve()
        users = (test for test in tests if path in test.sources and test is not fixture)
        return any(path in test.includes for test in users) if fixture.looks_like_a_test else any(users)

    kept = [spec for spec in specs if spec.path not in fixtures or not is_run(spec)]
    return [replace(it, is_included=True) if it.path in included and is_run(it) else it for it in kept]
