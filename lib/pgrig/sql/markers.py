"""The marker lines of a section. Kept apart from the parser, so that looking for one imports nothing."""

import re

MARKER = re.compile(
    r"--[ \t]*(?P<arrow>>>>|<<<)[ \t]*(?P<name>\S[^\r\n]{0,200}?)"
    r"[ \t]+section[ \t]*:[ \t]*(?P<edge>begin|end)[ \t\r]*$",
    re.IGNORECASE | re.MULTILINE,
)
