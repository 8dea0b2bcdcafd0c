import random
from pathlib import Path

import pytest

from pgrig.errors import SourceError
from pgrig.sql.hazards import hazards
from pgrig.sql.parsing import Script
from pgrig.sql.sections import copy_sections, source_sections, target_sections

BEGIN, END = "-- >>> a section: begin\n", "-- <<< a section: end\n"
PIECES = [
    "select 'é€';\n",
    "\\echo Don't. \\quit\n",
    "select '-- >>> b section: begin';\n",
    "/*\n-- >>> b section: begin\n*/\n",
    "create function @extschema@.f() returns int begin atomic\nselect 1;\nend;\n",
    "\n",
]


def copied(install, upgrade):
    source, target = Script(install, Path("new.sql")), Script(upgrade, Path("up.sql"))
    return copy_sections(source, source_sections(source), target, target_sections(target)).text


def remarks(inside, outside="", upgrade=""):
    install = Script(BEGIN + inside + "\n" + END + outside, Path("new.sql"))
    return hazards(install, source_sections(install).values(), Script(upgrade, Path("up.sql")))


@pytest.mark.parametrize("seed", range(40))
def test_only_the_section_changes(seed):
    rng = random.Random(seed)
    before, inside, after, stale, other = ("".join(rng.choices(PIECES, k=rng.randrange(4))) for _ in range(5))

    def saver():
        bom, newline = rng.choice(["", "\ufeff"]), rng.choice(["\n", "\r\n"])
        return lambda text: bom + text.replace("\n", newline)

    install, save = saver()(other + BEGIN + inside + END + other), saver()
    result = copied(install, save(before + BEGIN + stale + END + after))
    assert result == save(before + BEGIN + inside + END + after)
    assert copied(install, result) == result


def test_markers_may_differ_in_case_and_spacing():
    begin, end = "  -->>>  A Section:BEGIN \n", "\t-- <<< a SECTION: End"
    assert copied(BEGIN + "select 1;\n" + END, begin + end) == begin + "select 1;\n" + end


def test_what_a_section_held_before_need_not_parse():
    assert copied(BEGIN + END, BEGIN + "select 'open (\n" + END) == BEGIN + END


@pytest.mark.parametrize(
    ("text", "line", "problem"),
    [
        (BEGIN, 1, "never ends"),
        (END, 1, "never began"),
        ((BEGIN + END).replace(":", ""), 1, "nearly a marker"),
        (BEGIN + END.replace("end", "end of it"), 2, "nearly a marker"),
        ("create schema s\n" + BEGIN + "create table t();\n" + END, 2, "semicolon"),
        (BEGIN + BEGIN.replace(" a ", " b ") + END, 2, "do not nest"),
        (BEGIN + END + BEGIN + END, 3, "already on line 1"),
        (BEGIN + END.replace("<<<", ">>>"), 2, "<<< with end"),
        ("select 1; " + BEGIN + END, 1, "its own line"),
        ("create table t(\n" + BEGIN + END + ");", 2, "inside the statement that starts on line 1"),
        ("do $$\n" + BEGIN + END + "$$;", 2, "inside the statement"),
        ("select 1\n" + BEGIN + END, 2, "semicolon"),
    ],
)
def test_bad_markers_on_either_side(text, line, problem):
    with pytest.raises(SourceError, match=f"new.sql:{line}: .*{problem}"):
        copied(text, BEGIN + END)
    with pytest.raises(SourceError, match=f"up.sql:{line}: .*{problem}"):
        copied(BEGIN + END, text)


@pytest.mark.parametrize(
    ("install", "upgrade", "place"),
    [
        (BEGIN + "select 1;\ncreate tabel t();\n" + END, BEGIN + END, "new.sql:3: syntax error"),
        (BEGIN + "select (1;\n" + END + "select 2;", BEGIN + END, "new.sql:2: syntax error"),
        (BEGIN + "select 1\n" + END, BEGIN + END, "new.sql:3: this marker"),
        (BEGIN + "select 1;\n" * 5 + END, BEGIN + END + "selec 1;", "up.sql:3: syntax error"),
    ],
)
def test_bad_sql(install, upgrade, place):
    with pytest.raises(SourceError, match=place):
        copied(install, upgrade)


@pytest.mark.parametrize(
    ("sql", "word"),
    [
        ("select pg_catalog.SETVAL('s', 1);", "setval"),
        ("insert into t values (1);", "INSERT"),
        ("drop view v cascade;", "CASCADE"),
        ("alter table t drop c cascade;", "CASCADE"),
        ("truncate t;", "TRUNCATE"),
        ("/* ; */ do $$begin if true then perform setval('s', 1); end if; end$$;", "setval"),
        ("with new as (insert into t values (1) returning 1) select 1 -- ;\n;", "INSERT"),
        ("do $$begin create trigger g after insert or update on t execute function f(); end$$;", None),
        ("alter table t drop constraint c, add foreign key (a) references u on delete cascade;", None),
        ("select 'insert' from t for update;", None),
        ("create table t(a int references u on delete cascade);", None),
        ("create function f() returns void language sql as 'insert into t select setval(1, 1)';", None),
    ],
)
def test_statements_that_are_unsafe_on_a_live_database(sql, word):
    assert [word in remark and "new.sql:2:" in remark for remark in remarks(sql)] == [True] * bool(word)


@pytest.mark.parametrize(
    ("outside", "name"),
    [
        ("revoke all on function s.f(integer) from public;", "f"),
        ("grant execute on function f to public;", "f"),
        ("comment on column s.t.a is 'x';", "t"),
        ("grant select on u, t to public;", "t"),
        ("comment on type mood is 'x';", "mood"),
        ("grant execute on all functions in schema s to public;", "f"),
        ("revoke all on function f(text) from public;", None),
        ("grant select on f to public;", None),
    ],
)
def test_grants_and_comments_left_outside(outside, name):
    inside = """create function s.f(a int, out b int) language sql as 'select 1';
        create table s.t(a int); create type mood as enum ('ok');"""
    assert [f" on {name} is outside" in remark for remark in remarks(inside, outside)] == [True] * bool(name)
    assert remarks(inside, outside, upgrade=outside.upper().replace("'X'", "'x'")) == []
