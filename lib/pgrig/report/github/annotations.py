"""Problems as workflow commands, which GitHub shows at their lines."""

from collections.abc import Iterator

from pgrig.redact import disarm
from pgrig.report.github.problems import Problem
from pgrig.report.terminal import printable

MAX_ANNOTATIONS = 10  # of each level; the runner drops a step's others
MAX_MESSAGE = 4000  # the runner cuts at 4,096 characters
_MAX_TITLE = 200
_IN_MESSAGE = str.maketrans({"%": "%25", "\n": "%0A"})
_IN_PROPERTY = _IN_MESSAGE | str.maketrans({":": "%3A", ",": "%2C"})


def workflow_commands(level: str, problems: list[Problem]) -> Iterator[str]:
    shown = problems if len(problems) <= MAX_ANNOTATIONS else problems[: MAX_ANNOTATIONS - 1]
    for it in shown:
        yield _command(level, it.message, file=it.file, line=it.line, title=it.title[:_MAX_TITLE])
    if rest := len(problems) - len(shown):
        yield _command(level, f"... and {rest:,} more; see the job summary and the log", title="pgrig")


def _command(level: str, message: str, **properties: str | int | None) -> str:
    named = [f"{key}={printable(str(it)).translate(_IN_PROPERTY)}" for key, it in properties.items() if it]
    text = printable(message[:MAX_MESSAGE]).translate(_IN_MESSAGE)
    return f"::{level} {disarm(','.join(named))}::{disarm(text)}"
