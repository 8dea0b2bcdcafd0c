import pytest

from pgrig.snapshot.catalog import ObjectAddress
from pgrig.snapshot.difference import Existence, Values
from pgrig.snapshot.layout import Attribute
from pgrig.upgrade.seeds import without_widened_views

VIEW = ObjectAddress('view app."My v"', "pg_class", "view", 'app."My v"')
COLUMN = ObjectAddress('column j of view app."My v"', "pg_class", "view column", 'app."My v".j', VIEW)


@pytest.mark.parametrize(
    ("seed", "upgraded", "excused"),
    [
        ('create view app."My v" as select * from t', "select i from t", True),
        ('create view "My v" as table t', "select i from t", True),
        ('\\set n 1\ncreate view "My v" as select t.* from t limit :n', "select i from t", True),
        (
            'do $$begin if true then create view "My v" as select * from t; end if; end$$',
            "select i from t",
            True,
        ),
        ('create view "My v" as select * from t', "select i from t where false", False),
        ('create view "My v" as select * from t', "select k from t", False),
        ('create view other."My v" as select * from t', "select i from t", False),
        ('create view "My v" as select 2 * i /* * */, count(*) from t', "select i from t", False),
        ('-- create view "My v" as select * from t', "select i from t", False),
    ],
)
def test_only_a_seeds_view_with_a_star_may_lack_new_columns(tmp_path, seed, upgraded, excused):
    (path := tmp_path / "seed.sql").write_text(seed)
    found = [
        Existence(COLUMN, "existence", True, False),
        Values(VIEW, "definition", ("select i, j from t",), (upgraded,), Attribute()),
    ]
    assert without_widened_views(found, [path]) == ([] if excused else found)
