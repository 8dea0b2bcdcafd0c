"""Meson: set up, compile and install out of tree, and read the tests from its introspection files."""

import json

from pgrig.extension.builds.declared import DeclaredTest, with_suites
from pgrig.extension.builds.incremental import incremental
from pgrig.extension.builds.place import BuildPlace
from pgrig.extension.builds.systems import BuildRequest
from pgrig.extension.model import Extension


def build(request: BuildRequest) -> Extension:
    arguments = request.recipe.meson
    with incremental(request, arguments) as state:
        place = state.place
        path = place.environment(installing=True)["PATH"]
        place.variables["PATH"] = ":".join(map(str, [path, *place.installation.driver_folders]))
        # Meson does not note what a project's own commands read while it is set up.
        again = ["--reconfigure"] if (place.output / "build.ninja").exists() else []
        place.run("meson", "setup", *again, *arguments, place.output, installing=True, merged=True)
        warnings = state.compile("ninja", "-C", place.output)
        place.run("meson", "install", "--no-rebuild", "-C", place.output, installing=True, merged=True)
        return with_suites(place, _tests(place) if request.suites else [], warnings)


def _tests(place: BuildPlace) -> list[DeclaredTest]:
    tests = json.loads((place.output / "meson-info/intro-tests.json").read_bytes())
    return [
        DeclaredTest(it["name"], it["cmd"], it["workdir"] or str(place.output), it["env"]) for it in tests
    ]
