"""What can be known of a Makefile without running it: whether it uses PGXS, and which files it may need."""

import os
import re
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from pgrig import git
from pgrig.extension.builds.tree import source_files

_COMMENT = re.compile(r"#.*")
_INCLUDE = re.compile(r"(?m)^ *[-s]?include[ \t]+(.*)")
_PGXS = re.compile(r"(?i)--pgxs|include\s.*pgxs")
_DELEGATES = re.compile(r"(?m)^[^\t:=\n]*\binstallcheck\b[^:=\n]*:.*\n(\t.*\n)*\t.*(?i:\bmake\b)")
_UPWARD = re.compile(r"(?<![\w/.])(?:-I|(?<=\))/)?((?:\.\./)+\w[\w./+-]*)")


@dataclass(frozen=True)
class Makefile:
    path: Path
    project: Path

    @cached_property
    def parts(self) -> dict[Path, str]:
        """The text, without comments, of the Makefile and of each file that it includes by a plain name."""
        parts: dict[Path, str] = {}
        pending = [self.path]
        while pending:
            if (path := Path(os.path.normpath(pending.pop()))) not in parts and os.path.isfile(path):
                parts[path] = _COMMENT.sub("", path.read_text(encoding="utf-8-sig", errors="replace"))
                pending += [self.path.parent / it for m in _INCLUDE.findall(parts[path]) for it in m.split()]
        return parts

    @cached_property
    def text(self) -> str:
        return "\n".join(self.parts.values())

    @property
    def uses_pgxs(self) -> bool:
        return bool(_PGXS.search(self.text))

    @property
    def delegates(self) -> bool:
        """Whether it hands `installcheck` on to the Makefiles of other folders."""
        return bool(_DELEGATES.search(self.text))

    @cached_property
    def root(self) -> Path:
        """The folder to copy: the project, or as much more of its repository as the Makefile reaches for."""
        named = {Path(os.path.normpath(self.path.parent / name)) for name in _UPWARD.findall(self.text)}
        outside = [path for path in named if not path.is_relative_to(self.project) and path.exists()]
        if outside and (top := git.top(self.project)):
            return Path(os.path.commonpath([self.project, *(it for it in outside if it.is_relative_to(top))]))
        return self.project

    @cached_property
    def sources(self) -> dict[str, Path]:
        included = [path for path in self.parts if path.is_relative_to(self.root)]
        return source_files(self.root, self.path.parent, included)
