"""The Markdown, the page and the table of views that are rendered from stored runs."""

from pathlib import Path

from pgrig.bench import baselines
from pgrig.bench.options import BenchReportOptions
from pgrig.bench.outcomes import RunResult
from pgrig.errors import locate
from pgrig.files import require_replaceable, write_report
from pgrig.report.bench import html, markdown
from pgrig.report.general import Report
from pgrig.results import Result


def save(result: RunResult) -> list[Path]:
    """Every run gets its Markdown. A baseline also renews the page."""
    run, folder = result.run, result.folder
    written = [_write(folder.results / f"{run.stem}.md", markdown.render(run))]
    if result.baseline:
        views = [(phase.name, user, view) for phase in run.phases for user, view in phase.views.items()]
        rows = "".join(f"{phase}\t{user}\t{view.rows}\t{view.digest}\n" for phase, user, view in views)
        _write(folder.results / run.views_file, "phase\tuser\trows\tdigest\n" + rows)
        page = html.render(baselines.load_all(folder.baselines), folder.config)
        written += [result.baseline, _write(folder.page, page)]
    return written


class BaselinesReport(Report[BenchReportOptions]):
    def show(self, result: Result) -> None:
        pass

    def conclude(self) -> None:
        stored = [it for it in self.results if isinstance(it, RunResult)]
        folder, runs = stored[0].folder, [it.run for it in stored]
        texts = {folder.results / f"{run.name}.md": markdown.render(run) for run in runs}
        texts[folder.page] = html.render(runs, folder.config)
        for path in texts:
            require_replaceable(path)
        self.say(*(f"wrote {locate(_write(path, text))}" for path, text in texts.items()))


def _write(path: Path, text: str) -> Path:
    write_report(path, text.encode())
    if not (ignore := path.with_name(".gitignore")).exists():
        ignore.write_text("*\n")
    return path
