"""`pgrig.toml`, decoded into typed structs. An unknown key is an error."""

from typing import Annotated, Any, Literal

from msgspec import Meta, field

from pgrig.config.auditing import AuditConfig
from pgrig.config.decoding import Command, Settings, Table, Text, shaped
from pgrig.config.service import Service
from pgrig.config.upgrade import UpgradeConfig


class Design(Table):
    """One implementation with a spec folder of its own, `spec/NAME`."""

    extension: bool = False  # the design of the extension itself, rather than of an --impl file
    shared: bool = True  # also run the specs outside the designs' folders
    impl: str | None = None  # the file that --design loads, if --impl names none


class Recipe(Table):
    """How a source tree is built."""

    build: Command | None = None
    build_system: Literal["pgxs", "pgrx", "cmake", "meson", "none"] | None = None
    make: list[str] = []
    cargo: list[str] = []
    cmake: list[str] = []
    meson: list[str] = []

    @property
    def recipe(self) -> dict[str, Any]:
        """These keys alone."""
        return {name: getattr(self, name) for name in Recipe.__struct_fields__}


class Requirement(Recipe):
    """Another extension to build and stage: a folder, or a commit of a git repository."""

    path: str | None = None
    git: str | None = None
    commit: Annotated[str, shaped("^[0-9a-fA-F]{40}$", "a full hash of 40 characters")] | None = None

    def __post_init__(self) -> None:
        if bool(self.path) == bool(self.git) or bool(self.git) != bool(self.commit):
            raise ValueError("give either `path`, or `git` with a full `commit`")


class Suite(Table):
    """Files to run besides, or differently from, those that pgrig finds by itself."""

    files: list[str]
    kind: Literal["spec", "pgtap", "golden", "docs", "contract", "differential", "ignore"] = "spec"
    ordered: bool = False  # run them in order, in one database
    design: str | None = None


class CommandConfig(Table):
    run: Command
    design: str | None = None


class Generator(Table):
    """A program that writes specs into the folder `$PGRIG_OUTPUT`."""

    command: Command
    files: list[str]
    assertions: Annotated[int, Meta(gt=0)]
    inputs: list[str] = []
    env: list[str] = []
    design: str | None = None
    default: bool = True
    divergences: dict[str, Text] = {}


class MutateConfig(Table):
    equivalent: dict[str, Text] = {}  # the reason why no test can catch a mutant, by its id
    named: list[str] = []  # files of named mutants


class Config(Recipe):
    extension: str | None = None
    platform: Literal["supabase"] | None = None
    migrations: str | None = None  # the folder of those under test, in the place of an extension
    schema: str | None = None
    roles: list[str] | dict[str, str] = []
    before_install: list[str] = []
    setup: list[str] = []
    settings: Settings = {}
    timeout: Annotated[float, Meta(gt=0)] = 300
    majors: list[int] = field(default_factory=lambda: [16, 17, 18])
    expected_tests: int | None = None
    requires: dict[str, Requirement] = {}
    designs: dict[str, Design] = {}
    suites: list[Suite] = []
    commands: dict[str, CommandConfig] = {}
    generators: dict[str, Generator] = {}
    variants: dict[str, Settings] = {}
    services: dict[str, Service] = {}
    upgrade: UpgradeConfig = field(default_factory=UpgradeConfig)
    mutate: MutateConfig = field(default_factory=MutateConfig)
    audit: AuditConfig = field(default_factory=AuditConfig)
