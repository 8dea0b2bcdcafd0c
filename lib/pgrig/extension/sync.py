"""Keeping the marked sections of upgrade scripts equal to those of the install script that they lead to."""

import difflib
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from pgrig.errors import SourceError, locate
from pgrig.extension.model import Extension
from pgrig.results import Cause, Check, Status
from pgrig.sql.section_markers import ATTEMPT

if TYPE_CHECKING:
    from pgrig.sql.parsing import Script


@dataclass(frozen=True)
class Copy:
    """An upgrade script as it is, and as it should be."""

    present: "Script"
    wanted: "Script"
    sections: list[str]
    stale: dict[str, int]  # the sections that differ, and the line of each

    @property
    def path(self) -> Path:
        return self.present.path

    def check(self) -> Check:
        """The failure of one that is stale, with its diff."""
        old, new = (script.text.splitlines() for script in (self.present, self.wanted))
        diff = list(difflib.unified_diff(old, new, lineterm=""))[2:]
        problem = f"out of step: section {', '.join(self.stale)}; run `pgrig sync-upgrade`"
        return Check(
            problem, Status.FAIL, locate(self.path), min(self.stale.values()), diff, cause=Cause.STALE
        )


@dataclass
class Sync:
    copies: list[Copy] = field(default_factory=list)
    remarks: list[str] = field(default_factory=list)


def marked_scripts(extension: Extension) -> list[Path]:
    """The current version's scripts that have a section marker.

    Older scripts are released, and are left alone.
    """
    version = extension.version
    scripts = [path for (_, new), path in sorted(extension.upgrade_scripts.items()) if new == version]
    scripts += [extension.install_scripts[version]] if version in extension.install_scripts else []
    return [path for path in scripts if ATTEMPT.search(path.read_bytes().decode(errors="replace"))]


def plan_sync(extension: Extension, *, remarks: bool = True) -> Sync:
    """What should be written. Raises SourceError for any fault, so that nothing is."""
    sync = Sync()
    if not (marked := marked_scripts(extension)):
        return sync

    from pgrig.sql.hazards import hazards
    from pgrig.sql.parsing import Script
    from pgrig.sql.sections import copy_sections, source_sections, target_sections

    install_name = f"{extension.name}--{extension.version}.sql"
    install_path = extension.install_scripts.get(extension.version)
    install = Script.read(install_path) if install_path else Script("")
    sources = source_sections(install)
    for upgrade in (Script.read(path) for path in marked if path != install_path):
        targets = target_sections(upgrade)
        if name := next((it for it in targets if it not in sources), None):
            problem = f"section {name!r} is not in {install_name}; mark it there, or remove these markers"
            raise SourceError(upgrade.path, targets[name].line, problem)
        wanted = copy_sections(install, sources, upgrade, targets)
        stale = {
            name: it.line
            for name, it in targets.items()
            if it.text_in(upgrade) != sources[name].text_in(install)
        }
        if targets:
            sync.copies.append(Copy(upgrade, wanted, list(targets), stale))
        if remarks:
            sync.remarks += hazards(install, [sources[name] for name in targets], wanted)
    for name, section in sources.items():
        if not any(name in copy.sections for copy in sync.copies):
            leading = [
                p.name for (_, new), p in extension.upgrade_scripts.items() if new == extension.version
            ]
            where = (
                " or ".join(leading) or f"{extension.name}--OLD--{extension.version}.sql, which is missing"
            )
            problem = f"section {name!r} is in no upgrade script; add its two markers to {where}"
            raise SourceError(install.path, section.line, problem)
    sync.remarks = list(dict.fromkeys(sync.remarks))
    return sync
