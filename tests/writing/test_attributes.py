"""What is decided without a server."""

import pytest

from pgrig.snapshot.layout import description
from pgrig.writing.attributes import WAYS, way_for
from pgrig.writing.columns import keeps_every_value

COMPARED = {(part.catalog, name) for part in description().part for name in part.attributes}


def test_each_compared_attribute_has_a_statement_or_a_reason():
    assert [it for it in sorted(COMPARED) if not way_for(*it)] == []


def test_no_way_is_for_an_attribute_that_is_not_compared():
    assert {(catalog, name) for catalog, ways in WAYS.items() for name in ways} - COMPARED == set()


@pytest.mark.parametrize(
    ("narrow", "wide"),
    [
        ("integer", "bigint"),
        ("integer", "numeric(12,2)"),
        ("numeric(8,2)", "numeric(9,3)"),
        ("numeric(8,2)", "numeric"),
        ("character varying(5)[]", "text[]"),
        ("character varying(5)", "character varying(6)"),
        ("timestamp(0) with time zone", "timestamp(3) with time zone"),
        ("date", "timestamp without time zone"),
    ],
)
def test_widening_keeps_values_and_narrowing_does_not(narrow, wide):
    assert keeps_every_value(narrow, wide)
    assert not keeps_every_value(wide, narrow)


@pytest.mark.parametrize(
    ("old", "new"), [("bigint", "double precision"), ("numeric(8,2)", "numeric(8,3)"), ("json", "jsonb")]
)
def test_a_cast_that_only_looks_wider_is_a_loss(old, new):
    assert not keeps_every_value(old, new)
