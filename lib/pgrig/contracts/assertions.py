"""A contract file: pg-runtime-verifier's JSON, or the same keys in TOML."""

import json
import re
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar

from msgspec import UNSET, Meta, UnsetType, field

from pgrig.config.decoding import Command, Table, Text, convert, parse_toml, shaped
from pgrig.contracts.names import function_name, is_qualified, relation_name
from pgrig.errors import SourceError
from pgrig.files import read_text

T = TypeVar("T")
Seconds = Annotated[float, Meta(gt=0, le=86400)]
Count = Annotated[int, Meta(ge=0)]
Sqlstate = Annotated[str, shaped(r"\A[0-9A-Z]{5}\Z", "a SQLSTATE such as 42501")]
Expression = Text | bool | None | UnsetType  # null, or false in TOML, says that there is none

MAX_BYTES = 16 * 2**20
PRIVILEGES = {
    "table": ("SELECT", "INSERT", "UPDATE", "DELETE", "TRUNCATE", "REFERENCES", "TRIGGER", "MAINTAIN"),
    "column": ("SELECT", "INSERT", "UPDATE", "REFERENCES"),
    "sequence": ("USAGE", "SELECT", "UPDATE"),
    "function": ("EXECUTE",),
    "schema": ("USAGE", "CREATE"),
}
CONSTRAINT_TYPES = {
    "PRIMARY KEY": "p",
    "FOREIGN KEY": "f",
    "UNIQUE": "u",
    "CHECK": "c",
    "EXCLUDE": "x",
    "EXCLUSION": "x",
    "NOT NULL": "n",
    "TRIGGER": "t",
}
POLICY_COMMANDS = {"ALL": "*", "SELECT": "r", "INSERT": "a", "UPDATE": "w", "DELETE": "d"}
_LONG_KEYS = (
    *("url-env", "max-idle-in-transaction", "force-rls", "with-check"),
    *("security-definer", "search-path", "public-execute"),
)
_KEYS = {key.replace("-", ""): key for key in _LONG_KEYS}


class UrlVariable(Table):
    url_env: Text

    def __post_init__(self) -> None:
        if not re.fullmatch(r"[A-Za-z_]\w*", self.url_env):  # not quoted back: it may be the URL itself
            raise ValueError("urlEnv takes the name of an environment variable, never a connection string")


class Migration(Table):
    command: Command
    timeout: Seconds = 3600

    def __post_init__(self) -> None:
        if not "".join(self.command).strip():
            raise ValueError("the command is empty")


class Existing(Table, kw_only=True):
    exists: bool = True

    def refuse_if_absent(self, *properties: object) -> None:
        if not self.exists and any(it not in (None, UNSET, []) for it in properties):
            raise ValueError("what must not exist can have no other properties; remove them")


class TableColumn(Existing):
    name: Text
    type: Text | None = None
    nullable: bool | None = None

    def __post_init__(self) -> None:
        self.refuse_if_absent(self.type, self.nullable)


class Relation(Existing):
    name: Text
    kind: Literal["table", "view", "materialized view", "foreign table", "sequence"] = "table"
    columns: list[TableColumn] = []
    rls: bool | None = None
    force_rls: bool | None = None
    policies: list[Text] | None = None  # all that it may have

    def __post_init__(self) -> None:
        relation_name(self.name)
        self.refuse_if_absent(self.columns, self.rls, self.force_rls, self.policies)


class Constraint(Existing):
    table: Text
    name: Text
    type: Text | None = None
    valid: bool = True

    def __post_init__(self) -> None:
        relation_name(self.table)
        self.type = self.type and _one_of(self.type, CONSTRAINT_TYPES, "a type of constraint")


class Index(Existing):
    table: Text
    name: Text
    unique: bool | None = None
    primary: bool | None = None
    valid: bool = True
    predicate: Expression = UNSET

    def __post_init__(self) -> None:
        relation_name(self.table)
        _parse(self.predicate)


class Policy(Existing):
    table: Text
    name: Text
    command: Text | None = None
    roles: list[Text] | None = None
    permissive: bool | None = None
    using: Expression = UNSET
    with_check: Expression = UNSET

    def __post_init__(self) -> None:
        relation_name(self.table)
        self.command = self.command and _one_of(self.command, POLICY_COMMANDS, "a policy's command")
        self.refuse_if_absent(self.command, self.roles, self.permissive, self.using, self.with_check)
        _parse(self.using, self.with_check)


class Function(Existing):
    name: Text
    security_definer: bool | None = None
    search_path: str | bool | UnsetType | None = UNSET

    def __post_init__(self) -> None:
        function_name(self.name)
        self.refuse_if_absent(self.security_definer, self.search_path)


class Ownership(Table):
    object: Text  # a relation, a function with its brackets, or a schema
    owner: Text


class Privilege(Table):
    role: Text
    object: Text
    privilege: Text
    allowed: bool
    column: Text | None = None

    @property
    def on(self) -> str:
        if self.column:
            return "column"
        if not is_qualified(self.object):
            return "schema"
        if self.privilege == "EXECUTE" or function_name(self.object)[1] is not None:
            return "function"
        return "sequence" if self.privilege == "USAGE" else "table"

    def __post_init__(self) -> None:
        self.privilege = self.privilege.strip().upper()
        if self.column:
            relation_name(self.object)
        elif self.privilege not in PRIVILEGES["schema"]:
            function_name(self.object)
        _one_of(self.privilege, PRIVILEGES[self.on], f"a privilege on a {self.on}")


class Probe(Table):
    """Statements to run as a role and roll back. The last is the one that is allowed or denied."""

    role: Text
    sql: Text
    allowed: bool
    name: Text | None = None
    setup: Text | None = None  # run first, by the connecting user
    sqlstate: Sqlstate | None = None
    rows: Count | None = None

    def __post_init__(self) -> None:
        from pgrig.contracts.attempt import statements

        statements(self.sql)
        if self.setup:
            statements(self.setup)
        if (self.allowed and self.sqlstate) or (not self.allowed and self.rows is not None):
            raise ValueError("`rows` goes with allowed = true, and `sqlstate` with allowed = false")


class Cleanliness(Table):
    max_idle_in_transaction: Count


class Security(Table):
    public_execute: list[Text] = []
    extension: Text | None = None
    schemas: list[Text] = []

    def __post_init__(self) -> None:
        for name in self.public_execute:
            function_name(name)


class BuiltinSecurity(Security):
    """The contract of `verify --security`.

    PUBLIC may execute whatever runs with its caller's own privileges.
    """


class Assertions(Table):
    tables: list[Relation] = []
    constraints: list[Constraint] = []
    indexes: list[Index] = []
    policies: list[Policy] = []
    functions: list[Function] = []
    ownership: list[Ownership] = []
    privileges: list[Privilege] = []
    probes: list[Probe] = []
    security: Security | None = None
    cleanliness: Cleanliness | None = None


class Contract(Table):
    verify: Assertions = field(default_factory=Assertions)
    database: UrlVariable | None = None
    migration: Migration | None = None
    timeout: Seconds = 30  # for each query and probe

    def __post_init__(self) -> None:
        if self.verify == Assertions():
            raise ValueError("the contract is empty; list at least one assertion under `verify`")


def load(path: Path, shape: type[T]) -> T:
    """A JSON or TOML file. Keys of several words may be in camelCase, or have dashes or underscores."""
    if path.is_file() and path.stat().st_size > MAX_BYTES:
        raise SourceError(path, None, f"this is larger than the limit of {MAX_BYTES >> 20} MiB")
    text = read_text(path)
    try:
        if path.suffix.lower() == ".json" or text.lstrip().startswith("{"):
            data = json.loads(text, object_pairs_hook=_table)
        else:
            data = _respelled(parse_toml(path, text))
        return convert(path, text, data, shape)
    except json.JSONDecodeError as error:
        raise SourceError(path, error.lineno, f"invalid JSON: {error.msg}") from None
    except (ValueError, RecursionError) as error:
        raise SourceError(path, None, str(error)) from None


def _table(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    table: dict[str, Any] = {}
    for spelling, value in pairs:
        key = _KEYS.get(spelling.replace("_", "").lower(), spelling)
        if key in table:  # the second would silently replace the first's assertions
            raise ValueError(f"the key '{spelling}' stands twice in one table; merge the two")
        table[key] = value
    return table


def _respelled(value: Any) -> Any:
    if isinstance(value, dict):
        return _table([(key, _respelled(it)) for key, it in value.items()])
    return [_respelled(it) for it in value] if isinstance(value, list) else value


def _one_of(text: str, choices: tuple[str, ...] | dict[str, str], what: str) -> str:
    if (word := " ".join(text.upper().replace("_", " ").split())) not in choices:
        raise ValueError(f"'{text}' is not {what}; choose from: {', '.join(choices)}")
    return word


def _parse(*expressions: Expression) -> None:
    for expression in expressions:
        if expression is True:
            raise ValueError('give the expression as text, such as "true"; false says that there is none')
        if isinstance(expression, str):
            from pgrig.sql.expression import expression_tree

            expression_tree(expression)
