"""The marker lines of a section. Kept apart from the parser, so that looking for one imports nothing."""

import re

MARKER = re.compile(
    r"--[ \t]*(?P<arrow>>>>|<<<)[ \t]*(?P<name>\S[^\r\n]{0,200}?)"
    r"[ \t]+section[ \t]*:[ \t]*(?P<edge>begin|end)[ \t\r]*$",
    re.IGNORECASE | re.MULTILINE,
)
# A marker, or a comment that was plainly meant for one.
ATTEMPT = re.compile(
    rf"{MARKER.pattern}|--[ \t]*[<>]{{2,}}[^\r\n]{{0,200}}?\bsection[ \t:=-]*(?:begin|start|end|stop)\b",
    MARKER.flags,
)
