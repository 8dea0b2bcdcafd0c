"""Where runs and their renderings are kept."""

from pathlib import Path

from pgrig.bench import baselines
from pgrig.bench.record import Run
from pgrig.bench.report import html, markdown
from pgrig.bench.suite import Suite
from pgrig.errors import PgrigError, locate
from pgrig.files import write_atomically


def save(suite: Suite, run: Run, *, as_baseline: bool) -> list[Path]:
    """Every run leaves its JSON and Markdown in `results`. A baseline also renews the page."""
    stem = f"{run.name}-{run.started:%Y%m%dT%H%M%S}"
    baselines.write(run, stored := suite.results / f"{stem}.json")
    written = [_write(suite, f"{stem}.md", markdown.render(baselines.load(stored)))]
    if as_baseline:
        views = [(phase.name, user, view) for phase in run.phases for user, view in phase.views.items()]
        rows = "".join(f"{phase}\t{user}\t{view.rows}\t{view.digest}\n" for phase, user, view in views)
        _write(
            suite,
            f"equivalence-{run.scale}-{run.shape}-{run.design}.tsv",
            "phase\tuser\trows\tdigest\n" + rows,
        )
        written += [baselines.save(run, suite.baselines), _page(suite, baselines.load_all(suite.baselines))]
    return written


def render_baselines(suite: Suite) -> list[Path]:
    if not (runs := baselines.load_all(suite.baselines)):
        raise PgrigError(f"{locate(suite.baselines)} has no baseline; a complete `pgrig bench` writes one")
    return [*(_write(suite, f"{run.name}.md", markdown.render(run)) for run in runs), _page(suite, runs)]


def _page(suite: Suite, runs: list[Run]) -> Path:
    return _write(suite, "index.html", html.render(runs))


def _write(suite: Suite, name: str, text: str) -> Path:
    write_atomically(path := suite.results / name, text.encode())
    if not (ignore := suite.results / ".gitignore").exists():
        ignore.write_text("*\n")
    return path
