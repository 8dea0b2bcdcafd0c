import random

import pytest
from pglast import parser

from pgrig.sql.body_faults import body_faults
from pgrig.sql.edits import applied
from pgrig.sql.faults import expression_faults
from pgrig.sql.guard_faults import guard_faults, object_name
from pgrig.sql.parsing import Script
from pgrig.sql.routines import routine_of


def mutated(text, faults):
    return {" ".join(applied(text, [fault.edit]).split()) for fault in faults}


@pytest.mark.parametrize(
    "text,expected",
    [
        ("a<-1", {"a>= -1", "a<= -1"}),
        ("'a < b' || x /* and y */", set()),
        ("a or b and c", {"a and b and c", "a or b or c", "b and c", "a or c", "a or b"}),
        ("x between 1 and 2", {"x not between 1 and 2"}),
        ("a is not distinct from b", {"a is distinct from b"}),
        ("update t set a = 1, b = c = d", {"update t set a = 1, b = c <> d"}),
        ("delete from t where t.end", {"delete from t where true"}),
        ("case when a then true end", {"case when a then false end"}),
        ("f(true, a => 1)", set()),
        ("exists (select true)", {"not exists (select true)"}),
    ],
)
def test_expressions(text, expected):
    assert mutated(text, expression_faults(Script(text).statements[0].tokens)) == expected


@pytest.mark.parametrize(
    "text,name,expected",
    [
        ("revoke all on table s.t from public;", "s.t", {""}),
        ("create policy p on t using (mine);", "t", {"", "create policy p on t using (true);"}),
        ("alter table t enable row level security", "t", {"alter table t disable row level security"}),
        ("alter table t no force row level security", "t", set()),
        ("create unique index i on t (a)", "t", {"create index i on t (a)"}),
        (
            "create table t (a int not null, primary key (a))",
            "t",
            {"create table t (a int not null, check (true))"},
        ),
        (
            "create table t (a int references u on delete set null not null)",
            "t",
            {
                "create table t (a int check (true) not null)",
                "create table t (a int references u on delete set null null)",
            },
        ),
        (
            "alter table t add constraint c foreign key (a) references u",
            "t",
            {"alter table t add constraint c check (true)"},
        ),
        ("create domain d as bool check (value)", "d", {"create domain d as bool check (true)"}),
        ("alter function f() set search_path = a, b", "f", {"alter function f() reset search_path"}),
        (
            "create view v with (security_barrier) as select",
            "v",
            {"create view v with (security_barrier = false) as select"},
        ),
    ],
)
def test_guards(text, name, expected):
    (statement,) = Script(text).statements
    assert (object_name(statement), mutated(text, guard_faults(statement))) == (name, expected)


def condition(rng, depth=2):
    if not depth:
        return rng.choice(
            ["n >= 1", "t is null", "t <> 'é'';'", "n between 1 and 2", "t not like '%'", "found"]
        )
    a, b = condition(rng, depth - 1), condition(rng, rng.randrange(depth))
    forms = [f"{a} and {b}", f"{a}\n or {b}", f"not ({a})", f"(case when {a} then {b} end)"]
    return rng.choice([*forms, f"exists (select from u left join v on {a} where {b})"])


def statement(rng, kinds, depth):
    """Appends to `kinds` what the walker must find."""
    simple = {"assign": "n = 1;", "perform": f"perform {condition(rng)};", "raise": "raise 'end if;';"}
    shapes = {
        "if": "if {c} then {} elsif {c} then {} else {} end if;",
        "while": "<<l>> while {c} loop {} end loop l;",
    }
    shapes |= {"block": "declare x int; begin {} exception when others then {} end;"}
    shapes |= {"case": "case when {c} then {} end case;"}
    kinds.append(kind := rng.choice([*simple, *shapes] if depth else list(simple)))
    if kind in simple:
        return simple[kind] + rng.choice([" ", "\r\n", " -- end;\n", "/* ' */"])
    parts = [statement(rng, kinds, depth - 1) for _ in range(shapes[kind].count("{}"))]
    return shapes[kind].format(*parts, c=condition(rng))


@pytest.mark.parametrize("seed", range(30))
def test_random_bodies_are_walked_and_every_mutant_parses_on_the_same_lines(seed):
    rng, kinds = random.Random(seed), ["block"]
    body = f"declare n int; t text; begin {statement(rng, kinds, 2)} end"
    quoted = rng.choice(
        [f"$x${body}$x$", "'" + body.replace("'", "''") + "'", "E'" + body.replace("'", "\\'") + "'"]
    )
    script = Script(f"create function f() returns void language plpgsql as {quoted};")
    routine = routine_of(script.statements[0], script)
    assert routine.body.script.text == body
    assert [node.kind for node in routine.block.walk()] == kinds
    for _, fault in body_faults(routine, routine.body):
        text = applied(script.text, [routine.body.in_script(fault.edit)])
        assert text != script.text
        assert text.count("\n") == script.text.count("\n")
        parser.parse_plpgsql_json(text)
