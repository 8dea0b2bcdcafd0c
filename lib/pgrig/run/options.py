"""The options of every command that runs a project's cases."""

from dataclasses import dataclass, field
from pathlib import Path

from pgrig.options import ServerOptions, flag_of, option


@dataclass(frozen=True)
class Target:
    """Which Build to test, on which Postgres."""

    pg: int | None = None
    impl: Path | None = None
    design: str | None = None
    upgrade_from: str | None = None
    variant: str | None = None
    tle: bool = False
    external: bool = False
    checked: bool = False

    def flags(self) -> list[str]:
        """The command line that chooses it again."""
        words = []
        for name, value in vars(self).items():
            if value:
                words += [flag_of(name)] if value is True else [flag_of(name), str(value)]
        return words


@dataclass(frozen=True)
class Selection:
    patterns: list[str] = field(default_factory=list)
    skip: list[str] = field(default_factory=list)  # generators
    include: list[str] = field(default_factory=list)  # generators that do not run by default
    shard: tuple[int, int] | None = None


class TargetOptions(ServerOptions):
    impl: Path | None = option("Load this plain SQL file instead of the extension", "FILE")
    design: str | None = option("Which design's files to use (default: from the file name)")

    @property
    def target(self) -> Target:
        return Target(**{name: it for name, it in vars(self).items() if name in Target.__dataclass_fields__})


class SuiteOptions(TargetOptions):
    only: list[str] = option("Use the tests whose name contains this (repeatable)", "PATTERN")
    skip: list[str] = option("Leave out this generator's files (repeatable)")
    with_: list[str] = option("Also use this generator's files (repeatable)")
    jobs: int | None = option("How many to run at a time (default: one per CPU)", "N", short="j", most=1024)
    timeout: float | None = option("Seconds allowed for each file (default: 300)", "SECONDS", least=0.001)

    @property
    def selection(self) -> Selection:
        return Selection(self.only, self.skip, self.with_)
