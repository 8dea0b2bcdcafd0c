import random
from pathlib import Path

import pytest

from pgrig.errors import SourceError
from pgrig.sql.parsing import Script, mask, normal_form

STATEMENTS = [
    "select 'é;€', \"a;b\";",
    "create function @extschema@.f() returns int language sql as $é$ select $è$;$è$ $é$;",
    "create function g() returns int begin atomic select case when true then 1 end; select 2; end;",
    "create procedure p() begin atomic end;",
    "create rule r as on insert to t do (select 1; select 2);",
    "alter table @extschema:uuid-ossp@.größe owner to @extowner@;",
    "select E'\\';' /* ; /* ; */ */ , 1;",
    "create table t(system_user text);",
]
GAPS = [" ", "\n", "\r\n", " -- don't; é\n", "\n\\echo Don't; \\quit\n", "/* ü; */", ";"]


@pytest.mark.parametrize("seed", range(30))
def test_statements_keep_their_text_and_line(seed):
    rng = random.Random(seed)
    text, wanted = rng.choice(["", "\ufeff", "\ufeff\\echo it's\r\n"]), []
    for sql in rng.choices(STATEMENTS, k=12):
        text += rng.choice(GAPS)
        wanted.append((sql, text.count("\n") + 1))
        text += sql
    script = Script(text)
    script.validate()
    assert len(mask(text)) == len(text)
    assert [(s.text, s.line) for s in script.statements] == wanted
    for whole in (script, Script(text.replace("system_user", "system_name"))):
        creates = [it for it in whole.statements if it.text.startswith("create")]
        assert list(whole.statements_with(["CREATE"], lambda _: True)) == creates
    assert all(text[t.start : t.end] == t.text for t in script.tokens)


@pytest.mark.parametrize(
    ("sql", "message"),
    [
        ("select 'ééééééééééééé';\ncreate tablé x();", 'a.sql:2: syntax error at or near "tablé"'),
        ("select 'é';\n\nselect 'open\nmore", 'a.sql:3: unterminated quoted string at or near "\'open"'),
        ("select 1;\nselect (", "a.sql:2: syntax error at end of input"),
        ("select 1;\n\0", "a.sql:2: a NUL character"),
    ],
)
def test_errors_name_the_line(sql, message):
    with pytest.raises(SourceError) as caught:
        Script(sql, Path("a.sql")).validate()
    assert str(caught.value).startswith(message)


def test_a_file_comes_back_byte_for_byte(tmp_path):
    content = b"\xef\xbb\xbfselect 'caf\xe9';\r\n"
    (tmp_path / "a.sql").write_bytes(content)
    script = Script.read(tmp_path / "a.sql")
    assert script.parse(script.statements[0])[0] == "SelectStmt"
    assert script.encode() == content


def test_parse_gives_real_names():
    script = Script("create table größe(a int)")
    kind, fields = script.parse(script.statements[0])
    assert (kind, fields["relation"]["relname"]) == ("CreateStmt", "größe")


@pytest.mark.parametrize(
    ("one", "other", "same"),
    [
        ("begin return 1; end", "BEGIN\r\n  -- why\n  RETURN /* x */ 1;\nEND;\n", True),
        ("select a!=B", "select A <> b", True),
        ("select 1E3, 0XFF", "select 1e3, 0xff", True),
        ("select $x$it's$x$", "select 'it'\n  '''s'", True),
        ("select 'ab'", "select 'AB'", False),
        ("select 'a b'", "select 'a  b'", False),
        ("select $$a -- b$$", "select $$a -- c$$", False),
        ('select "A"', 'select "a"', False),
        ("select é", "select è", False),
        ("select É", "select é", False),
        ("select 'open", "select  'open", False),
    ],
)
def test_normal_form(one, other, same):
    assert (normal_form(one) == normal_form(other)) is same
