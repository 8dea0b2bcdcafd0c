import json

import pytest

from tools.conformance import openfga

STAGE = {
    "model": "model\n schema 1.1\ntype user",
    "tuples": [{"user": "user:a", "relation": "r", "object": "o:1"}],
    "listObjectsAssertions": [
        {"request": {"user": "user:a", "type": "o", "relation": "r"}, "expectation": None}
    ],
}


def assertions(statements):
    return [statement for statement in statements if statement.startswith("select tap.")]


def test_repeated_names_get_distinct_descriptions():
    first, second = assertions(openfga.suite("stored", [{"name": "same", "stages": [STAGE]}] * 2))
    assert first.endswith("'[]', 'stored same: stage 1, list_objects 1');")
    assert second.endswith("'[]', 'stored same (2): stage 1, list_objects 1');")


def test_the_contextual_run_stores_nothing_and_leaves_out_staged_tests():
    tests = [{"name": "one", "stages": [STAGE]}, {"name": "two", "stages": [STAGE, STAGE]}]
    statements = list(openfga.suite("contextual", tests, contextual=True))
    [only] = assertions(statements)
    assert "contextual_tuples" in only
    assert not any("fga_write(" in statement for statement in statements)


def test_values_stay_valid_json(tmp_path):
    path = tmp_path / "data.yaml"
    path.write_text("[1.8e+309, 0.5, 2023-10-11T10:00:00Z]")
    assert json.dumps(openfga.load(path)) == '["1.8e+309", 0.5, "2023-10-11T10:00:00Z"]'


def test_fails_without_the_data(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(SystemExit, match="invoke vendor"):
        openfga.main()


def test_notices_a_misread_model(tmp_path):
    (tmp_path / "case").mkdir()
    (tmp_path / "case/authorization-model.fga").write_text("model\n schema 1.1")
    (tmp_path / "case/authorization-model.json").write_text('{"schema_version": "1.2"}')
    assert openfga.misread_pairs(tmp_path) == ["case"]
