import sys
from pathlib import Path

from pgrig.cli.sessions import register

sys.path.append(str(Path(__file__).parent))  # nox, unlike invoke, leaves this folder off the path

import tools.conformance.sessions  # noqa: F401

register()
