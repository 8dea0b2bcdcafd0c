"""Which roles a step makes, on a server where other sessions may be making roles too."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from pgrig.postgres.database import Database, literal

_MARK = "pgrig:roles"
_LIST = (
    f"select '{_MARK} ' || pg_catalog.txid_current() || ' ' || pg_catalog.string_agg(oid::text, ' ')"
    " from pg_catalog.pg_roles"
)
# A statement as psql echoes it, and the tag with which the server says that it succeeded.
_CREATED = re.compile(
    r'(?m)^(?i:\s*create\s+(?:role|user|group))\s+("(?:[^"]|"")+"|[\w$]+)[^;]*;?\nCREATE ROLE$'
)


class MadeRoles:
    """The roles that are proven to be ours, by OID: a name may come to mean someone else's."""

    def __init__(self) -> None:
        self.oids: list[int] = []
        self._output: list[str] = []

    def feed(self, line: str) -> None:
        self._output.append(line)

    @contextmanager
    def watching(
        self, database: Database, arguments: list[str | Path], *, is_script: bool
    ) -> Iterator[list[str | Path]]:
        """psql's arguments for a step. What it prints must go to `feed`."""
        self._output = []
        before = database.query("select string_agg(oid::text, ',') from pg_roles") if is_script else ""
        try:
            if is_script:  # it has transactions of its own
                yield ["-v", "QUIET=off", "--echo-queries", *arguments]
            else:  # one snapshot shows its own new roles, and nobody else's
                begin = "begin isolation level repeatable read"
                yield ["-c", begin, "-c", _LIST, *arguments, "-c", _LIST, "-c", "commit"]
        finally:
            self.oids += self._announced(database, before) if is_script else self._listed()

    def _listed(self) -> list[int]:
        lists = [line.split()[1:] for line in self._output if line.startswith(_MARK)]
        if len(lists) != 2 or lists[0][0] != lists[1][0]:  # it failed, or left its transaction
            return []
        return sorted(map(int, set(lists[1][1:]) - set(lists[0][1:])))

    def _announced(self, database: Database, before: str) -> list[int]:
        if not (names := _CREATED.findall("\n".join(self._output))):
            return []
        wanted = ", ".join(f"to_regrole({literal(name)})" for name in names)
        found = database.query(f"select oid from pg_roles where oid in ({wanted}) and oid not in ({before})")
        return sorted(map(int, found.split()))
