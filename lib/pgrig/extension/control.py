"""Control files, read as the server reads them (extension.c and guc-file.l)."""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from pgrig.errors import SourceError

MAX_DEPTH = 10  # of includes, as in Postgres
_ASSIGNMENT = re.compile(
    r"\s*(?:([\w.]+)\s*=?\s*(?:'((?:[^'\\]|\\.|'')*)'|([^\s#']+))\s*)?(?:#.*)?", re.ASCII
)
_ESCAPES = {"b": "\b", "f": "\f", "n": "\n", "r": "\r", "t": "\t"}
_NAME = r'\s*(?:"((?:[^"]|"")*)"|([^\s,"][^\s,]*))\s*'


@dataclass
class Control:
    """Reads control files with their includes.

    `installed` says which files lie beside one once it is installed. Without that, those on disk do.
    """

    installed: Mapping[str, Path] | None = None
    settings: dict[str, str] = field(default_factory=dict)
    included: dict[str, Path] = field(default_factory=dict)  # by the names that Extension.files would give

    def read(self, path: Path, name: str, depth: int = 0) -> "Control":
        for line, key, value in parse_assignments(path.read_bytes(), path):
            directive = key.lower()
            if directive not in ("include", "include_if_exists", "include_dir"):
                self.settings[key] = value
                continue
            if depth >= MAX_DEPTH:
                raise SourceError(path, line, f"includes are nested more than {MAX_DEPTH} deep")
            wanted = os.path.normpath(os.path.join(os.path.dirname(name), value))
            if not wanted.startswith(("/", "share/")):
                raise SourceError(path, line, f"{key} '{value}' lies outside the share folder")
            found = self._matching(wanted, path.parent / value, is_folder=directive == "include_dir")
            if not found and directive == "include":
                cure = "there is no such file" if self.installed is None else "the build does not install it"
                raise SourceError(path, line, f"it includes '{value}', but {cure}")
            for other, source in sorted(found.items()):
                # The server reads an absolute name in place. Staging it too tells its versions apart.
                self.included[f"share/pgrig-included{other}" if other[0] == "/" else other] = source
                self.read(source, other, depth + 1)
        return self

    def _matching(self, name: str, on_disk: Path, *, is_folder: bool) -> dict[str, Path]:
        files = self.installed
        if files is None or name[0] == "/":
            files = {name: on_disk, **{f"{name}/{it.name}": it for it in on_disk.glob("*.conf")}}
        pattern = re.escape(name) + (r"/[^./][^/]*\.conf" if is_folder else "")
        return {it: path for it, path in files.items() if re.fullmatch(pattern, it) and path.is_file()}


def read_control(path: Path) -> dict[str, str]:
    """The settings of a control file that lies beside what it includes."""
    return Control().read(path, f"share/extension/{path.name}").settings


def parse_assignments(content: bytes, path: Path) -> list[tuple[int, str, str]]:
    """The line, name and value of each setting in a control file or a postgresql.conf."""
    # Postgres takes any bytes in a comment, and Latin-1 maps every byte.
    text = content.removeprefix(b"\xef\xbb\xbf").decode("latin-1")
    if "\r" in text.strip() and "\n" not in text:
        raise SourceError(
            path, None, "its lines end in CR alone, so Postgres reads them as one; save it with LF"
        )
    found = []
    for number, line in enumerate(text.split("\n"), 1):
        if not (parts := _ASSIGNMENT.fullmatch(line)):
            raise SourceError(path, number, f"expected name = 'value', not {line.strip()!r}")
        if parts[1]:
            value = parts[3] or re.sub(r"''|\\([0-7]{1,3})|\\(.)", _unescaped, parts[2])
            found.append((number, parts[1], value.encode("latin-1").decode(errors="replace")))
    return found


def _unescaped(escape: re.Match[str]) -> str:
    if escape[1]:
        return chr(int(escape[1], 8) % 256)
    return _ESCAPES.get(escape[2], escape[2]) if escape[2] else "'"


def as_text(settings: Mapping[str, str]) -> str:
    """A control file with these settings."""
    quoted = str.maketrans({"'": "''", "\\": "\\\\", "\n": "\\n", "\r": "\\r"})
    return "".join(f"{name} = '{value.translate(quoted)}'\n" for name, value in settings.items())


def extension_names(listed: str) -> list[str]:
    """The names in `requires`. As in SQL, only quotes keep capital letters."""
    return [
        quoted.replace('""', '"') or bare.encode().lower().decode()
        for quoted, bare in re.findall(f"{_NAME}(?:,|$)", listed)
    ]


def script_folder(control: Path, settings: Mapping[str, str]) -> str:
    """Where the scripts and secondary control files are installed."""
    directory = settings.get("directory", "extension")
    folder = os.path.normpath(os.path.join("share", directory))
    if folder.partition("/")[0] != "share":  # the server would read whatever is installed there
        raise SourceError(control, None, f"directory = '{directory}' lies outside the share folder")
    return folder


def codec(encoding: str) -> str:
    """Python's name for one of Postgres's encodings."""
    name = re.sub(r"[\W_]", "", encoding).lower()
    others = {"unicode": "utf8", "sqlascii": "utf8", "koi8": "koi8r", "win": "cp1251", "alt": "cp866"}
    name = re.sub(r"^win(dows)?(?=\d)", "cp", others.get(name, name))
    return re.sub(r"^(iso8859|koi8)", r"\1-", name)
