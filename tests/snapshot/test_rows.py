import random
from collections import Counter

import pytest

from pgrig.snapshot.rows import read_data, surplus_rows

VALUES = [None, "", "\\N", "a", "a\tb", "a\nb", "é", "NULL"]


@pytest.mark.parametrize("seed", range(15))
def test_rows_are_compared_as_multisets(connection, tmp_path, seed):
    rng = random.Random(seed)
    left = [tuple(rng.choices(VALUES, k=2)) for _ in range(rng.randrange(1, 40))]
    right = rng.sample(left, len(left))[rng.randrange(3) :] + rng.choices(left, k=rng.randrange(3))
    with connection.transaction(force_rollback=True):
        connection.execute("create table l(a text, b text); create table r(b text, a text, only_here int)")
        connection.cursor().executemany("insert into l(a, b) values (%s, %s)", left)
        connection.cursor().executemany("insert into r(a, b) values (%s, %s)", right)
        tables = read_data(connection, tmp_path, since=None, views=True).tables
    extra, other = surplus_rows(tables["table l"], tables.get("table r"), None)
    assert extra.count == (Counter(left) - Counter(right)).total()
    assert other.count == (Counter(right) - Counter(left)).total()


def test_a_row_that_both_have_is_no_difference_though_one_repeat_lacks_it(connection, tmp_path):
    """As when a clock of whole seconds ticks during only one of four installs."""
    with connection.transaction(force_rollback=True):
        for name, second in zip("abcd", (1, 1, 2, 1), strict=True):
            rows = f"values ('id', gen_random_uuid()::text), ('made', '{second}')"
            connection.execute(f"create table {name} as {rows}")
        tables = read_data(connection, tmp_path, since=None, views=True).tables
    assert [it.count for it in surplus_rows(*(tables[f"table {name}"] for name in "abcd"))] == [0, 0]
