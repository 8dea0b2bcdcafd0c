"""The plain words and numbers that a function may compare its arguments with. They decide nothing."""

import re
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from pgrig.calls.literals import project_files, strings_in
from pgrig.calls.members import Callee
from pgrig.postgres import script

_WORD = re.compile(r"(?!localhost$)[A-Za-z_]\w{0,30}|\d{1,9}", re.ASCII | re.IGNORECASE)
_DEFINITION = re.compile(r"^(?:Datum\s+)?(\w+) ?\(PG_FUNCTION_ARGS\)\s*\{(.*?)(?=^\}|^Datum|\Z)", re.M | re.S)
_CONSTANT = re.compile(r'"((?:[^"\\\n]|\\.)*)"|(?<![\w.])(\d\d+)\b')
_MOST = 20


class ComparedWords:
    def __init__(self, root: Path) -> None:
        self._by_symbol: dict[str, str] = {}
        for path in project_files(root, (".c", ".cc", ".cpp")):
            with suppress(OSError):
                self._by_symbol |= dict(_DEFINITION.findall(script.read(path)))

    def of(self, callee: Callee) -> list[str]:
        found: Iterable[str] = strings_in(callee.body)
        if callee.is_native:
            found = map("".join, _CONSTANT.findall(self._by_symbol.get(callee.body, "")))
        return list(dict.fromkeys(filter(_WORD.fullmatch, found)))[:_MOST]
