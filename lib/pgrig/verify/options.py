"""The options of `verify` and `capabilities`."""

from pathlib import Path

from pgrig.options import ServerOptions, option


class VerifyOptions(ServerOptions):
    config: Path | None = option(
        "The contract (default: contract.toml, contract.json or pg-runtime-verifier.config.json)", "FILE"
    )
    output: Path | None = option("Write JSON evidence to this file", "FILE")
    skip_migration: bool = option("Check the database as it is")
    security: bool = option("Check the built-in security contract, alone or besides --config")
    verbose: bool = option("Print every assertion", short="v")


class CapabilitiesOptions(ServerOptions):
    config: Path | None = option("The probes (default: spec/capabilities.toml)", "FILE")
    output: Path | None = option("The document (default: beside the probes, ending in .json)", "FILE")
    check: bool = option("Write nothing, and fail if the document is out of date")
