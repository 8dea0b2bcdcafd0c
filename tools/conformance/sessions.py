"""The `conformance` session, for noxfile.py."""

import os
import sys
from pathlib import Path

import nox

from tools.conformance.vendor import VendorError, vendor


@nox.session(venv_backend="none", default=False)
def conformance(session: nox.Session) -> None:
    """Run OpenFGA's and Cedar's public suites, from the folder in PGRIG_ORACLES or else downloaded."""
    source = os.environ.get("PGRIG_ORACLES")
    try:
        vendor(Path(source) if source else None)
    except VendorError as error:
        session.error(str(error))
    generators = ["--with", "openfga-conformance", "--with", "cedar-conformance"]
    session.run(sys.executable, "-m", "pgrig", "test", "conformance", *generators, *session.posargs)
