"""For a version with no install script of its own, whose new installs run the upgrade scripts too."""

from dataclasses import replace
from glob import escape
from pathlib import Path
from typing import TYPE_CHECKING

from pgrig.errors import PgrigError, SourceError
from pgrig.extension.builder import Builder
from pgrig.extension.control import script_folder
from pgrig.extension.model import Extension
from pgrig.extension.releases import files_for
from pgrig.upgrade.installs import Installs
from pgrig.writing.script_file import ScriptFile

if TYPE_CHECKING:
    from pgrig.writing.proposals import Proposal


def with_joined_install_script(builder: Builder, installs: Installs, folder: Path) -> Extension:
    """The extension with all that a new install runs joined in one script.

    That script says what an update must lead to.
    """
    extension = builder.extension
    path = folder / f"{extension.name}--{extension.version}.sql"
    if meant := next(extension.folder.rglob(escape(path.name)), None):
        raise SourceError(
            meant, None, "it is not installed with the extension; does DATA list it, or git ignore it?"
        )
    with installs.borrow() as install:  # first apart, so that an error names the script that has it
        install.provide(files_for(extension, extension.install_path()))
        install.run(*builder.before_install(), builder.create_step())
    parts = [ScriptFile.of(extension, it) for it in extension.install_path()]
    path.write_bytes(parts[0].encode("\n;\n".join(it.text for it in parts)))
    name = f"{script_folder(extension.control_path, extension.control)}/{path.name}"
    return replace(extension, files={**extension.files, name: path})


def refuse_to_change_new_installs(
    extension: Extension, for_new_installs: list[Path], proposals: list["Proposal"]
) -> None:
    """Raise if statements would be added to a script that new installs run too.

    Those for older versions alone are allowed, since they do nothing where they are not needed.
    """
    for it in proposals:
        if it.script.path in for_new_installs and len(it.statements) > it.for_older:
            raise PgrigError(
                f"new installs run {it.script.path.name} too, so it cannot repeat what they get from a "
                "script that was edited after its release; move that edit into it by hand, or add "
                f"{extension.name}--{extension.version}.sql and run this again"
            )
