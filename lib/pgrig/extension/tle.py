"""Installing through pg_tle, as on a managed server: with no files, and by no superuser."""

import os
from dataclasses import replace
from pathlib import Path

from pgrig.config import Requirement
from pgrig.errors import PgrigError
from pgrig.extension import find
from pgrig.extension.build import Build, Step
from pgrig.extension.builder import Builder
from pgrig.extension.model import Extension
from pgrig.extension.releases import is_own
from pgrig.postgres.database import identifier, literal

INSTALLER = "pgrig_tle_installer"
SOURCE_VARIABLE = "PGRIG_TLE"


class Registration(Step):
    """Makes the extension available without creating it, as its files would."""


def tle_build(builder: Builder, upgrade_from: str | None = None) -> Build:
    extension = builder.extension
    if extension.has_library:
        raise PgrigError(f"pg_tle installs only SQL, and {extension.name} has a C library; leave out --tle")
    usual = builder.upgraded(upgrade_from) if upgrade_from else builder.fresh()
    present = {name: it for name, it in extension.files.items() if name in usual.files}
    own = {name for name in present if is_own(extension, name)}
    steps = [_as_installer(step) if step.extension else step for step in usual.steps]
    build = replace(
        usual,
        name=f"{usual.name} through pg_tle",
        files={name: it for name, it in usual.files.items() if name not in own} | _pg_tle(builder),
        roles={**usual.roles, INSTALLER: "nosuperuser"},
        steps=(*_registration(replace(extension, files=present)), *steps),
    )
    return build.with_settings({"shared_preload_libraries": "pg_tle"})


def _pg_tle(builder: Builder) -> dict[str, Path]:
    """pg_tle's files, unless the installation or the project's other requirements have them already."""
    if folder := os.environ.get(SOURCE_VARIABLE):
        if not (source := Path(folder).expanduser().resolve()).is_dir():
            raise PgrigError(f"{SOURCE_VARIABLE} is {folder}, which is no folder; name a checkout of pg_tle")
        wanted = Requirement(path=str(source))
        return dict(find.required_extension(builder.project, "pg_tle", wanted, builder.installation).files)
    if "pg_tle" in builder.required or builder.installation.has_extension("pg_tle"):
        return {}
    missing = find.missing_extension("pg_tle", builder.installation)
    raise PgrigError(f"{missing}\nFor one run, set {SOURCE_VARIABLE} to a checkout of github.com/aws/pg_tle.")


def _registration(extension: Extension) -> list[Step]:
    def text(script: Path) -> str:
        return literal(extension.script_text(script))

    name, control = literal(extension.name), extension.control_of(extension.version)
    (version, script), *others = extension.install_scripts.items()
    first = [name, literal(version), literal(control.get("comment", "")), text(script)]
    if requires := extension.requires():
        first.append(f"array[{', '.join(map(literal, requires))}]")
    if schema := control.get("schema"):
        first.append(f"schema => {literal(schema)}")
    calls = [
        f"install_extension({', '.join(first)})",
        *(f"install_extension_version_sql({name}, {literal(v)}, {text(path)})" for v, path in others),
        *(
            f"install_update_path({name}, {literal(old)}, {literal(new)}, {text(path)})"
            for (old, new), path in extension.upgrade_scripts.items()
        ),
        f"set_default_version({name}, {literal(extension.version)})",
    ]
    privileges = (
        f"create extension if not exists pg_tle; grant pgtle_admin to {INSTALLER};"
        f" grant create on schema public to {INSTALLER};"
        " do $$ begin execute"
        f" format('grant create on database %I to {INSTALLER}', current_database()); end $$"
    )
    registered = "".join(f"select pgtle.{call};\n" for call in calls)
    return [Registration(privileges), Registration(f"set role {INSTALLER};\n{registered}")]


def _as_installer(step: Step) -> Step:
    """What it requires is the administrator's to create, as a managed server's allow-list is."""
    assert step.extension
    required = [
        f"create extension if not exists {identifier(it)} cascade;" for it in step.extension.requires()
    ]
    return replace(
        step, source=" ".join([*required, f"set role {INSTALLER};", str(step.source)]), released={}
    )
