"""The `vendor` task, for tasks.py."""

from invoke.context import Context

from pgrig.cli.task import command, path_or_none


@command(name="vendor", help={"source": "Take the data from this folder instead of downloading it"})
def vendor_task(_: Context, source: str | None = None) -> None:
    """Fetch OpenFGA's and Cedar's conformance data at its pinned commits."""
    from tools.conformance import VENDORED
    from tools.conformance.vendor import vendor

    vendor(path_or_none(source))
    print(f"The conformance data is in {VENDORED}.")
