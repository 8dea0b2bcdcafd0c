import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tools.conformance.dsl import DslError, read_model

MODEL = """model
  schema 1.1  # a comment
type user
type doc
  relations
    define viewer: [user:*, doc#viewer with near]

condition near(ip: ipaddress, tags: list<string>) {
  ip.in_cidr("10.0.0.0/8") && "}" in tags
}
"""


def test_reads_restrictions_and_conditions():
    model = read_model(MODEL)
    assert model["type_definitions"][1]["metadata"]["relations"]["viewer"]["directly_related_user_types"] == [
        {"type": "user", "wildcard": {}},
        {"type": "doc", "relation": "viewer", "condition": "near"},
    ]
    assert model["conditions"]["near"]["expression"] == 'ip.in_cidr("10.0.0.0/8") && "}" in tags'
    assert model["conditions"]["near"]["parameters"]["tags"]["generic_types"] == [
        {"type_name": "TYPE_NAME_STRING"}
    ]


def test_a_bom_and_crlf_change_nothing():
    assert read_model("\ufeff" + MODEL.replace("\n", "\r\n")) == read_model(MODEL)


def joined(word, key, parts):
    children = [rewrite for _, rewrite in parts]
    body = {"base": children[0], "subtract": children[1]} if key == "difference" else {"child": children}
    return "(" + f" {word} ".join(text for text, _ in parts) + ")", {key: body}


names = st.sampled_from(["a", "order", "android", "from_x", "can-do"])
rewrites = st.recursive(
    names.map(lambda name: (name, {"computedUserset": {"relation": name}}))
    | names.map(
        lambda name: (
            f"{name} from p",
            {"tupleToUserset": {"computedUserset": {"relation": name}, "tupleset": {"relation": "p"}}},
        )
    ),
    lambda inner: (
        st.lists(inner, min_size=2, max_size=3).map(lambda parts: joined("or", "union", parts))
        | st.lists(inner, min_size=2, max_size=3).map(lambda parts: joined("and", "intersection", parts))
        | st.tuples(inner, inner).map(lambda parts: joined("but not", "difference", parts))
    ),
    max_leaves=8,
)


@settings(derandomize=True, max_examples=60, deadline=None)
@given(rewrites)
def test_reads_back_any_rewrite(pair):
    text, rewrite = pair
    assert (
        read_model(f"type t\nrelations\ndefine r: {text}")["type_definitions"][0]["relations"]["r"] == rewrite
    )


@pytest.mark.parametrize(
    "body",
    [
        "",
        "a or",
        "a or b and c",
        "(a or b",
        "a b",
        "[user] or [team]",
        "[user,]",
        "a\ndefine r: b",
        "a\nwhat",
    ],
)
def test_refuses_bad_syntax(body):
    with pytest.raises(DslError):
        read_model(f"type t\nrelations\ndefine r: {body}")
