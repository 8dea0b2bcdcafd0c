"""The base of each command's options. One field declares an option for the command line and for Python."""

import dataclasses
from pathlib import Path
from typing import Any, NamedTuple, Self, dataclass_transform, get_args, get_origin

from pgrig.errors import PgrigError


class About(NamedTuple):
    help: str
    value: str  # what `--help` calls its value
    short: str | None
    least: float
    most: float


def option(
    help: str,
    value: str = "NAME",
    *,
    default: Any = None,
    short: str | None = None,
    least: float = 1,
    most: float = 1e9,
) -> Any:
    """Declare an option.

    A flag is off and a list is empty unless `default` says otherwise. A number has its limits.
    """
    return dataclasses.field(default=default, metadata={"about": About(help, value, short, least, most)})


def flag_of(name: str) -> str:
    return "--" + name.strip("_").replace("_", "-")


@dataclass_transform(kw_only_default=True)
class Options:
    """A command's options. Each subclass is a dataclass, which takes its values as text too."""

    def __init_subclass__(cls) -> None:
        dataclasses.dataclass(kw_only=True, repr=False, eq=False)(cls)

    @classmethod
    def fields(cls) -> tuple["dataclasses.Field[Any]", ...]:
        return dataclasses.fields(cls)  # type: ignore[arg-type]

    def __post_init__(self) -> None:
        for field in self.fields():
            value = getattr(self, field.name)
            kind: Any = (get_args(field.type) or [field.type])[0]
            if get_origin(field.type) is list:
                items = [value] if isinstance(value, str | Path) else value or []
                value = [kind(item) for item in items]
            elif kind is bool:
                value = bool(value)
            elif kind is Path:
                value = Path(value) if value else None
            setattr(self, field.name, value)

    def validated(self) -> Self:
        """Reads the numbers. A command does this only once an error can be put in its reports."""
        for field in self.fields():
            kind: Any = (get_args(field.type) or [field.type])[0]
            if kind in (int, float) and (value := getattr(self, field.name)) is not None:
                setattr(self, field.name, _number(field.name, field.metadata["about"], value, kind))
        return self


class CommandOptions(Options):
    root: Path | None = None  # where to look for the project; the command line has the current folder
    report: Path | None = option("Keep results, logs and versions in this folder", "DIR")


class ServerOptions(CommandOptions):
    pg: int | None = option(
        "Postgres major version, 13 to 18 (default: PGBIN, else the local one, else 18)", "MAJOR"
    )


def names_several(pg: object) -> bool:
    return isinstance(pg, str) and ("," in pg or pg.lower() == "all")


def _number(name: str, about: About, given: Any, kind: type) -> float:
    flag = f"-{about.short}" if about.short else flag_of(name)
    try:
        value = float(given)
    except ValueError:
        value = float("nan")
    if not about.least <= value <= about.most:
        limit = (
            f"from {about.least:g} to {about.most:g}" if about.most < 1e9 else f"of at least {about.least:g}"
        )
        raise PgrigError(f"{flag} takes a number {limit}, not '{given}'")
    if kind is int and not value.is_integer():
        raise PgrigError(f"{flag} takes a whole number, not '{given}'")
    return int(value) if kind is int else value
