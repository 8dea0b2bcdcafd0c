import tools.conformance.sessions  # noqa: F401
from pgrig.cli.sessions import register

register()
