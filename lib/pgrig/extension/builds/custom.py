"""`build = "COMMAND"`: any program that installs under $DESTDIR, where $PG_CONFIG says."""

from dataclasses import replace

from pgrig.config.decoding import argv_of
from pgrig.extension.builds.place import new_place
from pgrig.extension.builds.products import installed_extension
from pgrig.extension.builds.systems import BuildRequest
from pgrig.extension.builds.tree import source_files
from pgrig.extension.model import Extension


def build(request: BuildRequest) -> Extension:
    assert request.recipe.build
    said: list[str] = []
    with new_place(request, request.root, source_files(request.root, request.root, [])) as place:
        place.export_tools()
        place.run(*argv_of(request.recipe.build), installing=True, errors=said, merged=True)
        return replace(installed_extension(place), warnings=place.warnings_in(said))
