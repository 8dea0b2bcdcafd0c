"""Rules for the library's source that the import contract cannot state."""

import ast
from collections import Counter
from pathlib import Path

import grimp

FILES = list((Path(__file__).parents[1] / "lib/pgrig").rglob("*.py"))


def repeated(names):
    return [name for name, times in Counter(names).items() if times > 1]


def test_no_two_files_import_each_other():
    graph = grimp.build_graph("pgrig", cache_dir=None)
    edges = {(one, other) for one in graph.modules for other in graph.find_modules_directly_imported_by(one)}
    assert len(edges) > len(FILES)
    assert [(one, other) for one, other in edges if one != other and (other, one) in edges] == []


def test_no_two_modules_or_classes_share_a_name():
    assert repeated(it.stem for it in FILES if it.stem not in ("__init__", "command", "options")) == []
    nodes = [node for path in FILES for node in ast.parse(path.read_text()).body]
    assert repeated(node.name for node in nodes if isinstance(node, ast.ClassDef)) == []
