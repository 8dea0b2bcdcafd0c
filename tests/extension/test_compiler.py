"""The object cache, with the real compiler."""

import os
import shutil
import subprocess
import time

import pytest

from pgrig.extension.builds import compiler
from pgrig.extension.builds.compiles import asking, serving_objects

pytestmark = pytest.mark.skipif(not shutil.which("cc"), reason="there is no C compiler")
SEARCH = ("-Iabsent", "-Ifirst", "-Ilast")


@pytest.fixture
def tree(project):
    files = {"last/sub/n.h": "#define N 1\n", "last/up.h": "#define UP 1\n", "first/other.h": "", "data": "1"}
    repo = project(files | {"src/a.c": '#include <stdio.h>\n#include "sub/n.h"\nint n = N;\n'})
    (repo.root / "records").mkdir()
    return repo


def cached(tree, *options, env=None):
    """Compile through the cache. The object must be the one that the compiler alone makes."""
    command = ["cc", *SEARCH, *options, "-c", "src/a.c", "-o", "a.o"]
    objects = []
    for front in (["sh", "-c", asking(tree.root.parent) + '\nexec "$@"', "sh"], []):
        (tree.root / "a.o").unlink(missing_ok=True)
        with serving_objects(tree.root.parent, tree.root / "records"):
            subprocess.run([*front, *command], cwd=tree.root, env=os.environ | (env or {}), check=True)
        objects.append((tree.root / "a.o").read_bytes())
    assert objects[0] == objects[1]
    return objects[0]


def records(tree):
    return {path: path.read_bytes() for path in (tree.root / "records").iterdir()}


def test_an_object_is_reused_unless_it_is_damaged(tree, monkeypatch):
    cached(tree)
    (record,) = before = records(tree)
    monkeypatch.setattr(compiler, "_remember", lambda *_: record.unlink())
    cached(tree.write({"src/unrelated.h": "", "first/new.c": ""}))
    assert records(tree) == before
    record.write_bytes(record.read_bytes()[:-200] + b"x" * 200)
    cached(tree)


@pytest.mark.parametrize("name", ["last/sub/n.h", "first/sub/n.h", "absent/sub/n.h", "src/sub/n.h"])
def test_an_edited_or_shadowed_header(tree, name):
    assert cached(tree) != cached(tree.write({name: "#define N 2\n"}))


@pytest.mark.parametrize(
    ("source", "name"),
    [
        ("#include <iso646.h>\n", "first/iso646.h"),
        ('#include "../last/up.h"\n#define NAME "up.h"\n#include NAME\n', "src/up.h"),
        ('#if __has_include("new/x.h")\n#include "new/x.h"\n#endif\n', "last/new/x.h"),
        ('#if __has_include("../x.h")\nint x = 2;\n#endif\n', "x.h"),
        ('#define NAME "x.h"\n#if __has_include(NAME)\nint x = 2;\n#endif\n', "last/x.h"),
        ('__asm__(".inc" "bin \\"data\\"");\n', "data"),
    ],
)
def test_a_file_that_the_compiler_did_not_list(tree, source, name):
    assert cached(tree.write({"src/a.c": source})) != cached(tree.write({name: "int x = 2;\n"}))


def test_options_in_a_file_and_folders_in_the_environment(tree):
    tree.write(
        {"src/a.c": "#include <e.h>\nint n = E + X;\n", "1/e.h": "#define E 1", "2/e.h": "#define E 2"}
    )
    assert cached(tree, "-DX=0", env={"CPATH": "1"}) != cached(tree, "-DX=0", env={"CPATH": "2"})
    assert len({cached(tree.write({"flags": f"-DX={n}"}), "-I1", "@flags") for n in (1, 2)}) == 2


@pytest.mark.parametrize(
    ("source", "option"),
    [
        ("char *d = __DATE__;", "-w"),
        ("#define JOIN(a, b) a##b\nchar *d = JOIN(__DA, TE__);", "-Werror"),
        ("", "-MMD"),
        ("", "-Wp,-MD,a.d"),
        ("", "-fstack-usage"),
    ],
)
def test_the_clock_and_side_outputs_are_never_cached(tree, source, option):
    cached(tree.write({"src/a.c": source + "\n"}), option)
    assert not records(tree)


def test_a_header_that_was_read_once_and_then_edited_in_place(tree, monkeypatch):
    monkeypatch.setattr(compiler, "_COARSEST_CLOCK_NS", 0)
    before, header = cached(tree), tree.root / "last/sub/n.h"
    times = header.stat()
    header.write_text("#define N 2\n")
    os.utime(header, ns=(times.st_atime_ns, times.st_mtime_ns))
    assert cached(tree) != before


def test_each_object_of_a_build_has_its_own_search_path(tree):
    def build():
        with serving_objects(tree.root.parent, tree.root / "records"):
            for folder in ("one", "two"):
                command = ["cc", f"-I{folder}", "-Ilast", "-c", "src/a.c", "-o", f"{folder}.o"]
                subprocess.run(
                    ["sh", "-c", asking(tree.root.parent), "sh", *command], cwd=tree.root, check=True
                )
                time.sleep(0.2)  # until its record is made
        return (tree.root / "two.o").read_bytes()

    before = build()
    assert len(records(tree)) == 2
    tree.write({"two/sub/n.h": "#define N 2\n"})
    assert build() != before
