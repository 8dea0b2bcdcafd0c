"""`.proverc`: the options that pg_prove would take in a folder."""

import argparse
import re
from dataclasses import dataclass, field
from pathlib import Path

from pgrig.errors import SourceError
from pgrig.files import read_text

NAME = ".proverc"
_WORD = re.compile(r"""'([^']*)'|"([^"]*)"|#.*|(\S+)""")
# Their values choose a server or shape prove's own report, so pgrig has no use for them.
_IRRELEVANT = (
    *("-d --dbname", "-U --username", "-h --host", "-p --port", "-b --psql-bin", "-j --jobs", "-I", "-M"),
    *("-a --archive", "--formatter", "--harness", "--source", "--state", "--statefile", "--rules"),
)


@dataclass(frozen=True)
class Proverc:
    paths: list[Path] = field(default_factory=list)
    suffixes: tuple[str, ...] = ()
    psql_options: tuple[str, ...] = ()
    runtests: tuple[str | None, str | None] | None = None  # the schema and pattern of the test functions
    recurse: bool = False

    @classmethod
    def read(cls, folder: Path) -> "Proverc":
        if not (path := folder / NAME).exists():
            return cls()
        words = [it[it.lastindex] for it in _WORD.finditer(read_text(path)) if it.lastindex]
        try:
            known, rest = _parser().parse_known_args(words[: [*words, "::"].index("::")])
        except argparse.ArgumentError as error:
            raise SourceError(path, None, str(error)) from error
        for option in known.pgtap_option:
            name, _, value = option.partition("=")
            if name in ("set", "pset", "suffix"):
                getattr(known, name).append(value)
        paths = [folder / word for word in rest if not word.startswith("-")]
        if missing := next((it for it in paths if not it.exists()), None):
            raise SourceError(path, None, f"it names {missing.relative_to(folder)}, which does not exist")
        options = (*(f"--set={it}" for it in known.set), *(f"--pset={it}" for it in known.pset))
        functions = (known.schema, known.match) if known.runtests or known.schema or known.match else None
        return cls(paths, tuple(it.lower() for it in known.suffix), options, functions, known.recurse)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(add_help=False, exit_on_error=False, allow_abbrev=False)
    for flags in ("-S --set", "-P --pset", "--suffix --ext", "--pgtap-option"):
        parser.add_argument(*flags.split(), action="append", default=[])
    for flags in ("-s --schema", "-x --match", *_IRRELEVANT):
        parser.add_argument(*flags.split())
    parser.add_argument("-R", "--runtests", action="store_true")
    parser.add_argument("-r", "--recurse", action="store_true")
    return parser
