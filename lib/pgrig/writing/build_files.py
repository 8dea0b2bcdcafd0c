"""Edits that tell a build of a new version and its scripts. The next build shows whether they sufficed."""

import re
import tomllib
from collections.abc import Callable, Iterator
from functools import partial
from os.path import normpath, relpath
from pathlib import Path

from pgrig.errors import PgrigError
from pgrig.extension.builds.systems import CMAKE, MESON, PGRX, PGXS, BuildFile
from pgrig.files import read_text
from pgrig.writing.listings import read_exactly, with_data, with_version

Edit = tuple[Path, Callable[[str], str]]  # a file, and what makes its new text of the old

# What comes before the version.
_VERSIONS = {
    CMAKE: r'(?i:\bproject\s*\([^)]*?\bVERSION|\bset\s*\(\s*(?!PG|POSTGRES|MIN|CMAKE)\w*VERSION)\s+"?',
    MESON: r"(?:\bproject\s*\([^)]*?\bversion\s*:|\b(?!pg|postgres|min)\w*version\s*=)\s*'",
}
# The start of a list of files, and its words so far. A script in any other call is an input or an output.
_LISTS = {
    CMAKE: r"(?i)\b(?:install\s*\(\s*FILES|set\s*\(\s*\w+|list\s*\(\s*APPEND\s+\w+)\s"
    r"(?:(?!\bRENAME\b)[^()])*\Z",
    MESON: r"(?:\b(?:install_data|files)\s*\(\s*\[?|(?:=|\bsources\s*:)\s*\[)[^()\[\]:]*\Z",
}
_SEMANTIC_VERSION = re.compile(r"\d+\.\d+\.\d+([-+][\w.+-]+)?")


def script_edits(file: BuildFile, scripts: list[Path]) -> Iterator[Edit]:
    """pgrx takes whatever is in sql/, and a command is the user's own affair."""
    if file.system is PGXS:
        listed = [it for it in scripts if it.is_relative_to(file.path.parent)]
        yield file.path, partial(with_data, folder=file.path.parent, scripts=listed)
    elif file.system in _LISTS:
        for path in file.descriptions():
            for script in scripts:
                yield path, partial(_with_script, file=BuildFile(file.system, path), script=script)


def version_edits(file: BuildFile, old: str, new: str) -> Iterator[Edit]:
    if file.system is PGXS:
        yield file.path, partial(with_version, name=r"(?!PG|MIN)\w*VERSION", old=old, new=new)
    elif file.system is PGRX:
        yield from _crate_edits(file.path, old, new)
    elif file.system in _VERSIONS:
        yield from ((it, _replacing(_VERSIONS[file.system], old, new)) for it in file.descriptions())


def _replacing(before: str, old: str, new: str) -> Callable[[str], str]:
    return partial(re.compile(rf"({before}){re.escape(old)}(?=['\"\s)])").sub, lambda it: it[1] + new)


def _crate_edits(manifest: Path, old: str, new: str) -> Iterator[Edit]:
    package = tomllib.loads(read_text(manifest))["package"]
    homes, table = [manifest], "package"
    if isinstance(package.get("version"), dict):
        above = (it / manifest.name for it in manifest.parents)
        homes = [it for it in above if it.is_file() and "[workspace" in read_exactly(it)][:1]
        table = "workspace.package"
    edit = _replacing(rf"\[{table}\].*\n(?:(?!\s*\[).*\n)*?\s*version\s*=\s*['\"]", old, new)
    for home in (it for it in homes if edit(read_exactly(it)) != read_exactly(it)):
        if not _SEMANTIC_VERSION.fullmatch(new):
            raise PgrigError(f"cargo needs a version of three numbers, such as 1.1.0, and '{new}' is none")
        yield home, edit
        for lock in [it / "Cargo.lock" for it in home.parents if (it / "Cargo.lock").is_file()][:1]:
            yield lock, _replacing(rf'name = "{re.escape(package["name"])}"\r?\nversion = "', old, new)


def _with_script(text: str, file: BuildFile, script: Path) -> str:
    """A build file's text with the script added to a list that spells out scripts of the same folder.

    It goes after the last one of its kind, or else of any kind.
    """
    name, folder = re.escape(script.name.partition("--")[0]), relpath(script.parent, file.path.parent)
    word = rf"""(?<![^\s(\[,])(['"]?)((?:[^\s'"(]*/)?)({name}--[^\s'"()/*]+\.sql)\1(?![^\s)\],])"""
    listed = [
        it
        for it in re.finditer(word, text)
        if _is_in_a_list(file, text[: it.start()], text[it.end() :])
        and normpath(re.sub(r"^\$\{\w*SOURCE_DIR\}/", "", it[2])) == folder
    ]
    alike = [it for it in listed if it[3].count("--") == script.name.count("--")]
    # A name that is made of the version covers the new install script.
    if not listed or any(it[3] == script.name or ("$" in it[3] and it[3].count("--") == 1) for it in alike):
        return text
    last = (alike or listed)[-1]
    gap = re.search(r"\r?\n[ \t]*\Z", text[: last.start()])
    separator = ("," if file.system is MESON else "") + (gap[0] if gap else " ")
    return f"{text[: last.end()]}{separator}{last[1]}{last[2]}{script.name}{last[1]}{text[last.end() :]}"


def _is_in_a_list(file: BuildFile, before: str, after: str) -> bool:
    is_comment = "#" in before.rpartition("\n")[2]
    is_one_value = re.search(r"(?i)\bset\s*\(\s*\w+\s+\Z", before) and after.lstrip().startswith(")")
    return bool(re.search(_LISTS[file.system], before)) and not (is_comment or is_one_value)
