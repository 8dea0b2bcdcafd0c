"""The scripts of `[upgrade] after`, which use the extension once a user's database has been moved."""

from collections.abc import Collection
from pathlib import Path

from pgrig.errors import InstallError, locate
from pgrig.extension.build import Step
from pgrig.project import Project
from pgrig.results import Check, Status
from pgrig.upgrade.installs import Install
from pgrig.upgrade.intended import IntendedDifferences


class AfterScripts:
    def __init__(self, project: Project, intended: IntendedDifferences) -> None:
        self._paths, self._intended = project.matching(project.config.upgrade.after), intended

    def errors(self, install: Install) -> dict[Path, str]:
        found = {}
        for path in self._paths:
            try:
                install.run(Step(path))
            except InstallError as error:
                found[path] = str(error)
        return found

    def run(self, install: Install, version: str, unfit: Collection[Path] = ()) -> list[Check]:
        """Run the `after` scripts.

        One that is `unfit` raises in a fresh install of this earlier version too, and is a skip.
        """
        return [
            Check(locate(path), Status.SKIP, reason="it raises in a fresh install of that version too")
            if path in unfit
            else self._intended.error(f"script {path.name}", error, version)
            for path, error in self.errors(install).items()
        ]
