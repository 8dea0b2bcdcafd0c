"""What CMake and Meson share: a build folder that lasts, and is emptied when it could mislead."""

import os
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import msgspec

from pgrig import cache
from pgrig.extension.builds.place import BuildPlace, lasting_place
from pgrig.extension.builds.stamps import stamp
from pgrig.extension.builds.systems import BuildRequest
from pgrig.project import is_for_tests
from pgrig.scratch import remove_tree

_TRACKED = (".c", ".cc", ".cpp", ".cxx", ".h", ".hh", ".hpp")  # the compiler says who reads these
_VARIABLES = re.compile(r"CC|CXX|\w*FLAGS|C\w*PATH|LIBRARY_PATH|PKG_CONFIG\w*|CMAKE_\w+")


class _LastBuild(msgspec.Struct):
    shape: str = ""
    digests: dict[str, str] = {}
    warnings: list[str] = []


class Incremental:
    """A build folder that lasts between runs.

    CMake, Meson and cargo notice an edit, but not that a file or a rule is gone, or that a new header comes
    first.
    """

    def __init__(self, place: BuildPlace, arguments: list[str]) -> None:
        self.place, self._notes = place, place.home / "last.json"
        self._last = _LastBuild()
        with suppress(OSError, msgspec.DecodeError):
            self._last = msgspec.json.decode(self._notes.read_bytes(), type=_LastBuild)
        digests = {name: cache.digest(place.tree / name) for name in place.sources}
        self._now = _LastBuild(self._shape(digests, arguments), digests)
        self._changed = {name for name, it in digests.items() if self._last.digests.get(name) != it}
        if self._now.shape != self._last.shape:
            self._notes.unlink(missing_ok=True)
            remove_tree(place.output)
            self._last = _LastBuild()

    @property
    def only_code_changed(self) -> bool:
        """Whether only code has changed.

        Otherwise a value that was read when configuring may be another now.
        """
        return all(name.endswith(_TRACKED) or is_for_tests(name) for name in self._changed)

    def compile(self, *command: str | os.PathLike[str]) -> list[str]:
        """Returns the compiler's warnings, with those of the files that it had no need to compile again."""
        said: list[str] = []
        self._now.warnings = [it for it in self._last.warnings if self._file_of(it) not in self._changed]
        try:
            self.place.run(*map(str, command), installing=True, errors=said, merged=True)
        finally:
            self._now.warnings = sorted({*self._now.warnings, *self.place.warnings_in(said)})
            self._notes.write_bytes(msgspec.json.encode(self._now))
        return self._now.warnings

    def _file_of(self, warning: str) -> str:
        return os.path.normpath(os.path.join(self.place.workdir, warning.partition(":")[0]))

    def _shape(self, digests: dict[str, str], arguments: list[str]) -> str:
        """All whose change calls for an empty build folder."""
        place, system = self.place, self.place.request.file.system
        names = [name for name in digests if name.endswith(_TRACKED) or not is_for_tests(name)]
        rules = [it for name, it in digests.items() if system.describes(name)]
        variables = sorted(it for it in os.environ.items() if _VARIABLES.fullmatch(it[0]))
        programs = [*system.tools, "ninja", os.environ.get("CC", "cc"), os.environ.get("CXX", "c++")]
        paths = [f"{place.installation.bindir}/postgres", *filter(None, map(shutil.which, programs))]
        tools = [(it.name, it.read_bytes()) for it in sorted(place.tools.iterdir())]
        return cache.key(names, rules, arguments, variables, [stamp(os.stat(it)) for it in paths], tools)


@contextmanager
def incremental(request: BuildRequest, arguments: list[str]) -> Iterator[Incremental]:
    key = cache.key(request.file.path, request.installation.bindir) if request.keep else None
    with lasting_place(request, key) as place:
        place.update_sources()
        place.export_tools()
        yield Incremental(place, arguments)
