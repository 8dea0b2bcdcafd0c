"""Where runs and their renderings are kept."""

from pathlib import Path

from pgrig.bench import baselines
from pgrig.bench.record import Run
from pgrig.bench.report import html, markdown
from pgrig.bench.suite import Suite
from pgrig.errors import PgrigError, locate
from pgrig.files import require_replaceable, write_report

_PAGE = "index.html"


def require_room(suite: Suite, run: Run) -> None:
    """Raises if saving the run as a baseline would replace a file of the user's."""
    for name in (_PAGE, _views_name(run)):
        require_replaceable(suite.results / name)


def save(suite: Suite, run: Run, *, as_baseline: bool) -> list[Path]:
    """Every run leaves its JSON and Markdown in `results`. A baseline also renews the page."""
    stem = f"{run.name}-{run.started:%Y%m%dT%H%M%S}"
    if (stored := suite.results / f"{stem}.json").exists():
        baselines.load(stored)  # raises unless it is a run of the same second
    baselines.write(run, stored)
    written = [_write(suite, f"{stem}.md", markdown.render(baselines.load(stored)))]
    if as_baseline:
        views = [(phase.name, user, view) for phase in run.phases for user, view in phase.views.items()]
        rows = "".join(f"{phase}\t{user}\t{view.rows}\t{view.digest}\n" for phase, user, view in views)
        _write(suite, _views_name(run), "phase\tuser\trows\tdigest\n" + rows)
        written.append(baselines.save(run, suite.baselines))
        written.append(_write(suite, _PAGE, html.render(baselines.load_all(suite.baselines))))
    return written


def render_baselines(suite: Suite) -> list[Path]:
    if not (runs := baselines.load_all(suite.baselines)):
        raise PgrigError(f"{locate(suite.baselines)} has no baseline; a complete `pgrig bench` writes one")
    texts = {f"{run.name}.md": markdown.render(run) for run in runs} | {_PAGE: html.render(runs)}
    for name in texts:
        require_replaceable(suite.results / name)
    return [_write(suite, name, text) for name, text in texts.items()]


def _views_name(run: Run) -> str:
    return f"equivalence-{run.scale}-{run.shape}-{run.design}.tsv"


def _write(suite: Suite, name: str, text: str) -> Path:
    write_report(path := suite.results / name, text.encode())
    if not (ignore := suite.results / ".gitignore").exists():
        ignore.write_text("*\n")
    return path
