"""Reports: each renders Results."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pgrig.report.folder import Folder

# The folder of `--report`, while a task runs. It lives here so that other runs never import its module.
open_folder: "Folder | None" = None
