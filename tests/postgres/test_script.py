import random
from pathlib import Path

import pytest

from pgrig.postgres.script import sources, split, substitute, tokens

STATEMENTS = [
    "select ';'",
    "select e'\\';'",
    'select 1 as ";"',
    "do $x$ begin; $$ ; end $x$",
    "select /* ; /* ; */ ; */ 1",
    "select 1 -- ;\n  + 1",
    "create rule r as on insert to t do (select 1; select 2)",
    "select a$b$c, 'é\n;'",
]


@pytest.mark.parametrize("seed", range(50))
def test_statements_come_back_with_their_lines(seed):
    chance = random.Random(seed)
    text, expected = "", []
    for _ in range(12):
        text += chance.choice(["", "\n", " ", "-- it's\n", "/* ' */\n"])
        statement = chance.choice([*STATEMENTS, "\\echo don't"])
        expected.append((text.count("\n") + 1, statement))
        text += statement + ("\n" if statement[0] == "\\" else ";")
    assert [(it.line, it.text) for it in split(text, Path("a"))] == expected


def test_copy_data_is_no_statement():
    found = split("copy t from stdin;\nit's;\n\\.\nselect 1;", Path("a"))
    assert [(it.line, it.text) for it in found] == [(1, "copy t from stdin"), (4, "select 1")]


def test_includes_are_followed_once(tmp_path):
    (tmp_path / "sub dir").mkdir()
    (tmp_path / "a.sql").write_text("\\ir 'sub dir/b.sql'\n-- \\i never.sql\n")
    (tmp_path / "sub dir/b.sql").write_text("\\i a.sql\n")
    assert [path.name for path in sources(tmp_path / "a.sql", tmp_path)] == ["a.sql", "b.sql"]


def test_any_text_is_its_tokens():
    chance = random.Random(3)
    for _ in range(2000):
        text = "".join(chance.choices(["'", '"', "$$", "/*", "*/", "--", "\\", "\n", ":", "e", " "], k=9))
        assert "".join(token for _, token in tokens(text)) == text


def test_variables_are_replaced_only_where_psql_would():
    quiet = "::a ':a' $$ :a $$ /* /* */ :a */ -- :a"
    assert substitute(f":a :'a' {quiet}", str.upper) == f"A 'A' {quiet}"
