"""`--keep`: leaving databases running, just as their tests left them."""

import threading

from pgrig.postgres.database import Database
from pgrig.project import Project
from pgrig.results import Result
from pgrig.servers.lasting import discard_kept, keep_owner

MAX_KEPT = 4


class Keep:
    """Keeps the databases of the first few failures, or else that of the last test."""

    def __init__(self, project: Project, last: str) -> None:
        discard_kept(project)
        self._owner, self._last = keep_owner(project), last
        self._count = 0
        self._lock = threading.Lock()

    def __call__(self, result: Result, database: Database) -> None:
        with self._lock:
            wanted = (
                self._count < MAX_KEPT if result.failed else result.name == self._last and not self._count
            )
            if wanted:
                self._count += database.keep(self._owner)
                result.connect = database.for_tests.psql_command
