"""`git archive` gives a tree that builds, and that has every script."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

from pgrig import cache, git, process
from pgrig.audit.auditor import Auditor
from pgrig.audit.defects import Defect, DoesNotApply, Outcome, Trial
from pgrig.calls.caller import Caller
from pgrig.errors import PgrigError
from pgrig.extension.builder import Builder
from pgrig.extension.builds.place import renamed
from pgrig.project import Project
from pgrig.scratch import Scratch

_SHOWN = "git archive HEAD | tar -x -C /an/empty/folder"
_CURE = "commit what the build reads, take it out of export-ignore, and let the build need no .git"
_ERROR_LINES = 6


def trials(auditor: Auditor) -> list[Trial]:
    extension, root = auditor.extension, auditor.builder.project.root
    if not (git.repository(root) and git.ask(root, "ls-tree", "--name-only", "HEAD")):
        raise DoesNotApply("git has no commit of it")
    return [Trial(extension.name, partial(_check, auditor))]


def _check(auditor: Auditor, _: Caller) -> Iterator[Outcome]:
    extension, project = auditor.extension, auditor.builder.project
    top = git.repository(project.root)
    assert top
    name = cache.key("archive", cache.root(), top, auditor.builder.installation.bindir)
    # Under the same name in each run, so that unchanged files are not compiled again.
    with Scratch(on_disk=True) as scratch, renamed(scratch, name) as folder:
        tree = _unpacked(top, folder)
        (root := tree / project.root.relative_to(top)).mkdir(parents=True, exist_ok=True)
        try:
            archived = Builder(Project(root, project.config), auditor.builder.installation).extension
            missing = [name for name in extension.files if name not in archived.files]
        except PgrigError as error:
            headline, *said = str(error).replace(f"{tree}/", "").splitlines()
            lines = [f"# {it.strip()}" for it in (headline, *said[-_ERROR_LINES:])]
            lost = [
                it
                for it in extension.files.values()
                if it.is_relative_to(top) and not (tree / it.relative_to(top)).exists()
            ]
            lines += [f"# it lacks {it.relative_to(top)}" for it in lost[:_ERROR_LINES]]
            yield Defect(extension.name, "does not build from `git archive`", [_SHOWN, *lines], _CURE)
            return
    for name in missing:
        path = extension.files[name]
        origin = (path, None) if path.is_relative_to(top) else None
        yield Defect(Path(name).name, "is missing from `git archive`", [_SHOWN], _CURE, origin, _CURE)


def _unpacked(top: Path, scratch: Path) -> Path:
    """The archive of HEAD; or, while files are being edited, of the commit that `git add -A` would make."""
    commit, variables = "HEAD", {}
    if git.ask(top, "status", "--porcelain", "--untracked-files=no"):
        (scratch / "objects").mkdir()
        variables = {
            "GIT_INDEX_FILE": str(scratch / "index"),
            "GIT_OBJECT_DIRECTORY": str(scratch / "objects"),
            "GIT_ALTERNATE_OBJECT_DIRECTORIES": str(top / git.run(top, "rev-parse", "--git-path", "objects")),
        }
        git.run(top, "read-tree", "HEAD", **variables)
        git.run(top, "add", "--all", **variables)
        commit = git.run(top, "write-tree", **variables)
    git.run(top, "archive", "--format=tar", "-o", archive := scratch / "archive.tar", commit, **variables)
    (tree := scratch / "tree" / top.name).mkdir(parents=True)
    process.output(["tar", "-xf", archive], cwd=tree, env=process.environment())
    return tree
