"""The `vendor` task, for tasks.py."""

from pathlib import Path

from invoke.context import Context
from invoke.exceptions import Exit
from invoke.tasks import task

from tools.conformance import VENDORED
from tools.conformance.vendor import VendorError, vendor


@task(name="vendor", help={"source": "Take the data from this folder instead of downloading it."})
def vendor_task(_: Context, source: str = "") -> None:
    """Fetch OpenFGA's and Cedar's conformance data at its pinned commits."""
    try:
        vendor(Path(source) if source else None)
    except VendorError as error:
        raise Exit(f"error: {error}", code=2) from error
    print(f"The conformance data is in {VENDORED}.")
