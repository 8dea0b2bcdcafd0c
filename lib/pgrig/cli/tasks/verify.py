"""`verify` and `capabilities`."""

from invoke.context import Context

from pgrig.cli.command import command, path_or_none, whole_number


@command(
    help={
        "config": "The contract (default: contract.toml, contract.json or pg-runtime-verifier.config.json)",
        "output": "Write JSON evidence to this file",
        "skip_migration": "Check the database as it is",
        "security": "Check the built-in security contract, alone or besides --config",
    },
)
def verify(
    _: Context,
    config: str | None = None,
    output: str | None = None,
    skip_migration: bool = False,
    security: bool = False,
    pg: str | None = None,
    verbose: bool = False,
) -> int:
    """Run a migration, then prove what the database enforces."""
    from pgrig.cli.verifying import keeping_evidence, run_verify

    with keeping_evidence(path_or_none(output), path_or_none(config)) as started:
        return run_verify(
            path_or_none(config),
            started,
            pg=whole_number("--pg", pg),
            security=security,
            migrate=not skip_migration,
            verbose=verbose,
        )


@command(
    help={
        "config": "The probes (default: spec/capabilities.toml)",
        "output": "The document (default: beside the probes, ending in .json)",
        "check": "Write nothing, and fail if the document is out of date",
    }
)
def capabilities(
    _: Context,
    config: str | None = None,
    output: str | None = None,
    check: bool = False,
    pg: str | None = None,
) -> int:
    """Probe what the extension enforces, and record it in a JSON document."""
    from pgrig.cli.verifying import capabilities_paths, run_capabilities

    return run_capabilities(*capabilities_paths(config, output), pg=whole_number("--pg", pg), check=check)
