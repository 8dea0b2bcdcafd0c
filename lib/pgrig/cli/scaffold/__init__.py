"""`pgrig init`: the files that a repository needs, where it does not have them yet."""

import json
import re
from collections.abc import Callable
from importlib import metadata
from pathlib import Path

from pgrig import git
from pgrig.cases.spec.file import Spec
from pgrig.errors import PgrigError, locate
from pgrig.extension import find
from pgrig.extension.builder import Builder
from pgrig.extension.builds.makefile import Makefile
from pgrig.extension.builds.systems import build_file
from pgrig.extension.model import MAKEFILES
from pgrig.extension.supabase.contents import SupabaseFolder
from pgrig.files import packaged, read_text, walk
from pgrig.postgres.installation import locate_postgres
from pgrig.project import CONFIG_NAME, Project
from pgrig.run.extensions import extension_folders

# To a file of these that a project already has, the template's own lines can be added.
_ADDABLE = ("tasks.py", "noxfile.py")
_MAY_NAME_PGTAP = (".sql", ".pg", ".control", ".in", ".mk")
_ACTION_FOLDER = ".github/actions/pgrig"  # for a copy of the action, if GitHub does not have this pgrig
_SOURCE_INPUT = "\n          source: {}  # pgrig's address, as git+https://HOST/PATH@COMMIT"


def scaffold(project: Project, say: Callable[[str], object]) -> None:
    root, supabase = project.root, project.supabase_folder
    name, is_module = ("", True) if supabase else _subject(project)  # neither has versions to upgrade
    major = SupabaseFolder(supabase).major if supabase else None
    top = git.top(root) or root
    source = _install_source()
    published = re.fullmatch(r"git\+https://github\.com/([\w.-]+/[\w.-]+?)(?:\.git)?/?(@\w+)", source or "")
    values = {
        "name": name.replace("'", "''"),
        "majors": json.dumps([major] if major else project.config.majors),
        "folder": json.dumps(str(root.relative_to(top)), ensure_ascii=False),
        "action": published[1] + published[2] if published else f"./{_ACTION_FOLDER}",
        "source": "" if published else _SOURCE_INPUT.format(json.dumps(source or "")),
        "unless_module": "# " if is_module else "",
        "pgtap": json.dumps(
            _needs_pgtap(project) or bool(supabase and "pgtap" not in project.config.requires)
        ),
    }
    targets = {
        "tasks.py": root / "tasks.py",
        "noxfile.py": root / "noxfile.py",
        CONFIG_NAME: root / CONFIG_NAME,
        "spec.sql": root / "spec" / "00_installs.sql",
        "workflow.yml": top / ".github" / "workflows" / "pgrig.yml",
    }
    if not published:
        targets["action.yml"] = top / _ACTION_FOLDER / "action.yml"
    if supabase:
        del targets["spec.sql"]
        targets["supabase-test.sql"] = supabase / "tests" / "signed_in.test.sql"
    elif (makefile := find.pgxs_makefile(root, root)) and "--temp-config" in Makefile(makefile, root).text:
        del targets["spec.sql"]
        say(f"no first spec: it might need your --temp-config; put that under [settings] in {CONFIG_NAME}")
    elif is_module:
        targets["module-spec.sql"] = targets.pop("spec.sql")
    for template, path in targets.items():
        text = packaged(__file__, f"templates/{template}.in")
        text = re.sub(r"@(\w+)@", lambda found: values[found[1]], text)
        if not (present := _in_the_way(path)):
            path.parent.mkdir(parents=True, exist_ok=True)
            with path.open("x", encoding="utf-8") as file:
                file.write(text)
            say(f"wrote {locate(path)}")
        elif template in _ADDABLE and not (present.is_file() and "pgrig" in read_text(present)):
            say(f"kept  {locate(present)}; for pgrig's part, add to it:")
            say("\n".join(f"        {line}" for line in text.splitlines() if line))
        else:
            say(f"kept  {locate(present)}")
    say("\nNext: `pgrig test`, or `nox -s test` for every major.")
    if not source:
        say("For CI, set `source` in the workflow to pgrig's address: git+https://HOST/PATH@COMMIT")


def _needs_pgtap(project: Project) -> bool:
    """Whether CI must install pgTAP. In doubt it says yes, which costs some seconds."""
    if "pgtap" in project.config.requires:
        return False
    named = [it for suite in project.config.suites if suite.kind == "pgtap" for it in suite.files]
    for path in walk(project.root, follow_links=True):
        if path.is_file() and (path.suffix.lower() in _MAY_NAME_PGTAP or path.name in MAKEFILES):
            spec = Spec("", path, project.root, foreign=True)
            if "pgtap" in spec.code or spec.uses_pgtap:
                return True
    return bool(named)


def _subject(project: Project) -> tuple[str, bool]:
    """The extension's name, and whether it is only a module.

    That takes a build only if there is no control file.
    """
    try:
        return find.name_of(find.find_control(project.root, project.config.extension)), False
    except PgrigError:
        if not build_file(project.root, project.root, project.config):
            folders = extension_folders(project)
            if len(folders) < 2:
                raise
            return min(folders, key=lambda name: (len(folders[name].parts), name)), False
    extension = Builder(project, locate_postgres()).extension
    return extension.name, extension.is_module


def _in_the_way(path: Path) -> Path | None:
    """The file in any letter case, or a package that Python would import in its place."""
    if (package := path.with_suffix("") / "__init__.py").is_file():
        return package
    if path.parent.exists() and not path.parent.is_dir():
        return path.parent
    neighbours = path.parent.iterdir() if path.parent.exists() else ()
    return next((it for it in neighbours if it.name.lower() == path.name), None)


def _install_source() -> str | None:
    """The public commit that this pgrig was installed from. Its bare name could be anyone's package."""
    origin = json.loads(metadata.distribution("pgrig").read_text("direct_url.json") or "{}")
    address = re.fullmatch(r"https://(?:[^/]*@)?([\w./:~+-]+)", origin.get("url", ""))
    commit = origin.get("vcs_info", {}).get("commit_id")
    return f"git+https://{address[1]}@{commit}" if address and commit else None
