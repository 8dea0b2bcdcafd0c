"""An extension script as its author saved it, and the same with more at its end."""

import re
import shlex
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Self

from pgrig import git
from pgrig.errors import PgrigError, SourceError, locate
from pgrig.extension.builder import Builder
from pgrig.extension.builds.systems import PGRX
from pgrig.extension.control import codec
from pgrig.extension.model import Extension, version_key

NOTE = "-- pgrig: "  # starts each line that a later run may remove
_NOTES = re.compile(rf"(?:^\r?\n)?(?:^{NOTE}.*\n)+", re.MULTILINE)


def header(name: str, version: str) -> str:
    """The first line of an upgrade script. It stops psql, and Postgres skips it."""
    return f"\\echo Use \"ALTER EXTENSION {name} UPDATE TO '{version}'\" to load this file. \\quit\n"


def place_for(builder: Builder, start: str, target: str) -> Path:
    """Where a new upgrade script goes: beside the latest one, or else beside the latest install script."""
    extension, root = builder.extension, builder.project.root
    upgrades = sorted(extension.upgrade_scripts.items(), key=lambda it: version_key(it[0][1]))
    installs = sorted(extension.install_scripts.items(), key=lambda it: version_key(it[0]))
    own = [path for _, path in (*installs, *upgrades) if path.is_relative_to(root)]
    folder = extension.folder / "sql"  # pgrx installs from nowhere else
    if not (builder.build_file and builder.build_file.system is PGRX):
        if own:
            folder = own[-1].parent
        elif not folder.is_dir():
            folder = extension.folder
    return folder / f"{extension.name}--{start}--{target}.sql"


@dataclass(frozen=True)
class ScriptFile:
    path: Path
    text: str  # with its own line ends
    encoding: str

    @classmethod
    def of(cls, extension: Extension, path: Path) -> Self:
        encoding = codec(extension.control_of(extension.version).get("encoding", "UTF8"))
        try:
            return cls(path, path.read_bytes().decode(encoding), encoding)
        except (LookupError, UnicodeDecodeError) as error:
            raise SourceError(path, None, f"cannot be read as {encoding}: {error}") from error

    def encode(self, text: str) -> bytes:
        try:
            return text.encode(self.encoding)
        except UnicodeEncodeError as error:
            raise PgrigError(
                f"{locate(self.path)} cannot hold a statement in {self.encoding}: {error}"
            ) from error

    @cached_property
    def kept(self) -> str:
        """All but the notes of an earlier run. Such lines inside a string are the author's."""
        if NOTE not in self.text:
            return self.text
        from pgrig.sql.parsing import Script

        comments = {token.start for token in Script(self.text, self.path).tokens if token.is_comment}
        return _NOTES.sub(lambda it: "" if it.start() + it[0].index(NOTE) in comments else it[0], self.text)

    def extended(self, statements: list[tuple[str, str]], notes: list[list[str]]) -> str:
        """The script with these statements added, each under its comment.

        The notes take the place of older ones.
        """
        from pgrig.sql.parsing import Script

        newline = "\r\n" if "\r\n" in self.text else "\n"
        blocks = [newline.join([*comment.splitlines(), sql]) for comment, sql in statements]
        blocks += [newline.join(NOTE + part for line in note for part in line.splitlines()) for note in notes]
        if not blocks:
            return self.kept
        text = self.kept + newline * bool(self.kept and not self.kept.endswith("\n"))
        if statements and (last := Script(text, self.path).statements[-1:]) and not last[0].is_terminated:
            text += f";{newline}"
        return text + "".join(f"{newline}{block}{newline}" for block in blocks)


def why_ignored(script: Path) -> str | None:
    """Why git ignores a new script, if it does.

    A rule that is meant for generated scripts often covers one.
    """
    if not git.ask(script.parent, "check-ignore", "--", script.name):
        return None
    name = locate(script)
    return f"git ignores {name}, so no build will have it; run `git add -f {shlex.quote(name)}`"
