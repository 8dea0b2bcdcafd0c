"""Reports: each renders Results."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pgrig.report.folder import Folder
    from pgrig.results import Result

# The folder of `--report`, while a task runs. It lives here so that other runs never import its module.
open_folder: "Folder | None" = None


def record(*results: "Result") -> None:
    """Keep these in the report folder, if there is one. `Terminal.result` does so for what it prints."""
    if open_folder:
        open_folder.results.extend(results)
