"""The `conformance` session, for noxfile.py."""

import os
from pathlib import Path

import nox

from pgrig.cli.sessions import run_pgrig
from pgrig.errors import PgrigError
from tools.conformance.vendor import vendor


@nox.session(python=False, default=False)
def conformance(session: nox.Session) -> None:
    """Run OpenFGA's and Cedar's public suites, from the folder in PGRIG_ORACLES or else downloaded."""
    source = os.environ.get("PGRIG_ORACLES")
    try:
        vendor(Path(source) if source else None)
    except PgrigError as error:
        session.error(str(error))
    generators = ["--with", "openfga-conformance", "--with", "cedar-conformance"]
    run_pgrig(session, "test", "conformance", *generators, *session.posargs)
