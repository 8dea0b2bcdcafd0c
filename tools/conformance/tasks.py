"""The `vendor` task, for tasks.py."""

from pathlib import Path

from pgrig.cli.task import task
from pgrig.options import Options, option


class VendorOptions(Options):
    source: Path | None = option("Take the data from this folder instead of downloading it", "DIR")


@task(VendorOptions, "vendor")
def vendor_task(options: VendorOptions) -> None:
    """Fetch OpenFGA's and Cedar's conformance data at its pinned commits."""
    from tools.conformance import VENDORED
    from tools.conformance.vendor import vendor

    vendor(options.source)
    print(f"The conformance data is in {VENDORED}.")
