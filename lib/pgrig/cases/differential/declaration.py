"""A `.differential.toml` file: what may be written, and what must hold afterwards."""

from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Literal, get_args

from msgspec import Meta

from pgrig.config.decoding import Table, load_toml, shaped
from pgrig.errors import SourceError
from pgrig.files import read_text
from pgrig.postgres import script

MAX_WRITES = 100_000

Kind = Literal["insert", "update", "delete", "merge", "upsert", "copy", "truncate"]


class Null(Table):
    """TOML has no null, so it is written `{ null = true }`."""

    null: bool

    def __post_init__(self) -> None:
        if not self.null:
            raise ValueError("a null is written { null = true }")


Value = Annotated[str, shaped(r"^[^\x00]*$", "text with no NUL")] | int | float | bool | Null
Refusal = Annotated[str, shaped(r"^[0-9A-Za-z]{2}([0-9A-Za-z]{3})?$", "a SQLSTATE, or its class")]
Pool = Annotated[list[Value], Meta(min_length=1)]


class WrittenTable(Table):
    name: str
    columns: Annotated[dict[str, str | Pool], Meta(min_length=1)]
    key: list[str] = []
    kinds: Annotated[list[Kind], Meta(min_length=1)] | None = None

    def allows(self, kind: Kind) -> bool:
        return kind in (self.kinds or get_args(Kind))


class Invariant(Table):
    name: str
    have: str
    want: str
    deferred: bool = False


class Declaration(Table):
    invariants: Annotated[list[Invariant], Meta(min_length=1)]
    tables: list[WrittenTable] = []
    calls: list[str] = []
    values: dict[str, Pool] = {}
    setup: str = ""
    refusals: list[Refusal] = []
    writes: Annotated[int, Meta(ge=1, le=MAX_WRITES)] = 300
    seed: Annotated[int, Meta(ge=0)] = 1


def load(path: Path) -> Declaration:
    """Read a declaration, and reduce each query and call to one statement with no closing semicolon."""
    declaration = load_toml(path, Declaration)

    def mistake(near: str, message: str) -> SourceError:
        return SourceError(path, line_of(path, near), message)

    def one_statement(sql: str, what: str) -> str:
        # An open parenthesis, comment or dollar quote swallows the statement that is added here.
        found = [statement.text for statement in script.split(f"{sql}\n;select", path)]
        if found[1:] != ["select"] or found[0].startswith("\\"):
            raise mistake(sql, f"{what} must be one whole SQL statement")
        return found[0]

    def require_values(name: str, near: str) -> str:
        if name not in declaration.values:
            raise mistake(near, f"no values are named '{name}'; list them under [values]")
        return name

    if not declaration.tables and not declaration.calls:
        raise SourceError(path, None, "there is nothing to write; add [[tables]] or calls")
    for table in declaration.tables:
        for pool in table.columns.values():
            if isinstance(pool, str):
                require_values(pool, f'"{pool}"')
        if strays := [column for column in table.key if column not in table.columns]:
            raise mistake(f'"{strays[0]}"', f"the key column '{strays[0]}' is not in {table.name}'s columns")
    declaration.calls = [one_statement(call, "a call") for call in declaration.calls]
    for call in declaration.calls:
        fill(call, lambda name: require_values(name, f":{name}"))
    for invariant in declaration.invariants:
        invariant.have = one_statement(invariant.have, f"`have` of '{invariant.name}'")
        invariant.want = one_statement(invariant.want, f"`want` of '{invariant.name}'")
    return declaration


def fill(call: str, draw: Callable[[str], str]) -> str:
    """Replace each `:name` in a call, also in a dollar-quoted body, but not in a slice such as `[1:n]`."""
    filled, follows_word = "", False
    for kind, token in script.tokens(call):
        if kind == "variable" and token[1:].isidentifier() and not follows_word:
            filled += draw(token[1:])
        elif kind == "dollar":
            tag = token[: token.index("$", 1) + 1]
            filled += tag + fill(token[len(tag) : -len(tag)], draw) + tag
        else:
            filled += token
        follows_word = token[-1].isalnum() or token[-1] == "_"
    return filled


def line_of(path: Path, text: str) -> int | None:
    """The line of a declaration on which some of its text starts. A whole string is the best match."""
    start = text.strip().partition("\n")[0]
    lines = list(enumerate(read_text(path).split("\n"), 1)) if start else []
    return next((n for form in (f'"{start}"', start) for n, line in lines if form in line), None)
