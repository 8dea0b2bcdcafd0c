import json
import random

import pytest

from pgrig.contracts.assertions import Contract, load
from pgrig.contracts.names import function_name
from pgrig.errors import SourceError
from pgrig.postgres.database import identifier
from pgrig.sql.expression import expression_tree

TABLE = {"name": "public.t"}
INDEX = {"table": "public.t", "name": "i"}
PRIVILEGE = {"role": "r", "object": "public.t", "privilege": "SELECT", "allowed": False}
PROBE = {"role": "r", "sql": "select 1", "allowed": True}


@pytest.mark.parametrize(
    ("verify", "message"),
    [
        ({}, "empty"),
        ({"tables": []}, "empty"),
        ({"tabels": [TABLE]}, ":3: unknown key 'tabels'"),
        ({"tables": [TABLE | {"colums": []}]}, "unknown key 'colums'"),
        ({"tables": [TABLE, {"name": "t"}]}, r"tables\[1\]: 't' is not a name with its schema"),
        ({"tables": [TABLE | {"exists": False, "rls": True}]}, "must not exist"),
        ({"tables": [TABLE | {"exists": "false"}]}, "expected true or false, got text"),
        ({"constraints": [INDEX | {"type": "PRIMARY"}]}, "not a type of constraint"),
        ({"indexes": [INDEX | {"predicate": "a) or (b"}]}, "not a SQL expression"),
        ({"indexes": [INDEX | {"predicate": "a; drop table t"}]}, "not a SQL expression"),
        ({"privileges": [PRIVILEGE | {"privilege": "SELECT, DELETE"}]}, "not a privilege on a table"),
        ({"privileges": [{"role": "r", "object": "public.t", "privilege": "SELECT"}]}, "allowed"),
        ({"probes": [PROBE | {"sql": "delete from t; COMMIT"}]}, "cannot run COMMIT"),
        ({"probes": [PROBE | {"setup": "/**/end"}]}, "cannot run END"),
        ({"probes": [PROBE | {"sql": "selec 1"}]}, "invalid SQL"),
        ({"probes": [PROBE | {"sqlstate": "42501"}]}, "goes with"),
        ({"cleanliness": {}}, "max-idle-in-transaction"),
    ],
)
def test_a_mistake_is_named(tmp_path, verify, message):
    (path := tmp_path / "c.json").write_text(json.dumps({"verify": verify}, indent=1))
    with pytest.raises(SourceError, match=message):
        load(path, Contract)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (b'{"verify": {"tables": [], "tables": []}}', "stands twice"),
        (b'{\n"verify": {,}}', ":2: invalid JSON"),
        (b"", "invalid JSON"),
        (b"[" * 100_000, "recursion"),
        ("{}".encode("utf-16"), "UTF-8"),
    ],
    ids=lambda it: it if isinstance(it, str) else "",
)
def test_a_broken_file_is_named(tmp_path, text, message):
    (path := tmp_path / "c.json").write_bytes(text)
    with pytest.raises(SourceError, match=message):
        load(path, Contract)


def test_json_and_toml_say_the_same_however_they_are_saved(tmp_path):
    as_json = '{"database": {"urlEnv": "U"},\r\n"verify": {"cleanliness": {"maxIdleInTransaction": 1}}}'
    as_toml = '[database]\r\nurl-env = "U"\r\n\r\n[verify.cleanliness]\r\nmax_idle_in_transaction = 1\r\n'
    for name, text in (("a b.JSON", as_json), ("a b.toml", as_toml)):
        (tmp_path / name).write_bytes(text.encode("utf-8-sig"))
    assert load(tmp_path / "a b.JSON", Contract) == load(tmp_path / "a b.toml", Contract)


def test_any_quoted_name_reads_back():
    chance = random.Random(7)
    for _ in range(500):
        parts = tuple("".join(chance.choices('aB ."(),é%', k=chance.randint(1, 9))) for _ in range(2))
        assert function_name(".".join(map(identifier, parts)) + "(numeric(1,2), int)") == (
            parts,
            ["numeric(1,2)", "int"],
        )


def test_a_tree_ignores_spelling_and_nothing_else():
    assert expression_tree('(("a" != 1) AND (b IN (1,2))) -- why') == expression_tree("A<>1 and b in (1, 2)")
    assert expression_tree("a = 'X'") != expression_tree("a = 'x'")
    assert expression_tree("(a or b) and c") != expression_tree("a or b and c")
