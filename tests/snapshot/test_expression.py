import random
from itertools import combinations

import pytest

from pgrig.postgres.session import connected
from pgrig.sql.expression import Expressions

ATOMS = ["a in ('x', 'y')", "a in ('x', 'z')", "n between 1 and 2", "n - (n - 1) > 0", "n - n - 1 > 0"]


@pytest.fixture
def session(database):
    with connected(database.connect, 10) as session, session.rolled_back(writing=True):
        session.rows(
            "create table public.g as select a::varchar, a as b, n"
            " from unnest('{x,y,z,NULL}'::text[]) a, generate_series(0, 3) n"
        )
        yield session


def condition(chance, depth):
    if not depth or chance.random() < 0.3:
        return chance.choice(ATOMS)
    shape = chance.choice(["({}) and ({})", "({}) or ({})", "{} and {}", "{} or {}", "not ({}) and {}"])
    return shape.format(condition(chance, depth - 1), condition(chance, depth - 1))


def test_a_reparsed_condition_is_the_same_and_one_with_other_answers_is_not(session):
    def printed(sql):
        session.rows(f"alter table g drop constraint if exists c, add constraint c check ({sql}) not valid")
        return session.rows("select pg_get_expr(conbin, conrelid) from pg_constraint where conname = 'c'")[0][
            0
        ]

    chance, expressions = random.Random(1), Expressions(session.each)
    texts = [printed(condition(chance, 2)) for _ in range(60)]
    again = list(map(printed, texts))
    assert texts != again
    assert all(expressions.same(f"select {a}", f"select {b}") for a, b in zip(texts, again, strict=True))
    answers = {text: session.rows(f"select {text} from g order by a, n") for text in texts + again}
    for one, other in combinations(answers, 2):
        assert answers[one] == answers[other] or not expressions.same(f"select {one}", f"select {other}")


def test_a_collation_counts_where_it_stands(session):
    same_on, table = Expressions(session.each).same_on, ("public", "g")
    printed = """(b COLLATE "C") > 'm'::text AND (a)::text > 'm'::text"""
    assert same_on(table, printed, """b collate "C" > 'm' and a > 'm'""")
    assert not same_on(table, printed, """b collate "POSIX" > 'm' and a > 'm'""")
    assert not same_on(table, printed, """b > 'm' and a collate "C" > 'm'""")


def test_a_cast_of_an_array_of_columns_is_not_one_of_each_since_they_may_be_arrays(session):
    assert not Expressions(session.each).same(
        "select (array[a, b])::text[]", "select array[a::text, b::text]"
    )
