"""Writes specs from OpenFGA's test data into the folder $PGRIG_OUTPUT."""

import json
import os
import sys
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import yaml
from psycopg import sql

from tools.conformance import VENDORED
from tools.conformance.dsl import Json, read_model

HELPERS = Path(__file__).with_name("helpers.sql")

# What the extension must say for each kind of fault, so that no model is refused for the wrong reason.
REFUSALS = {
    "condition-not-defined": "undefined condition",
    "condition-not-used": "is not used",
    "duplicated-error": "twice|repeated operand",
    "invalid-name": "not a valid",
    "invalid-relation-on-tupleset": "no tuple can grant",
    "invalid-relation-type": "names the undefined|must be a direct relation",
    "invalid-schema": "schema_version",
    "invalid-type": "names the undefined",
    "missing-definition": "names the undefined",
    "relation-no-entry-point": "no tuple can grant",
    "reserved-relation-keywords": "not a valid relation name",
    "reserved-type-keywords": "not a valid type name",
    "schema-version-required": "schema_version",
    "tupleuserset-not-direct": "must be a direct relation",
}


class _Loader(yaml.CSafeLoader):
    """Keeps floats beyond a double's range, and timestamps, as the text that they were."""


def _float(loader: _Loader, node: yaml.ScalarNode) -> float | str:
    value = loader.construct_yaml_float(node)
    return node.value if abs(value) == float("inf") else value


_Loader.add_constructor("tag:yaml.org,2002:float", _float)
_Loader.add_constructor("tag:yaml.org,2002:timestamp", lambda _, node: node.value)


def load(path: Path) -> Any:
    return yaml.load(path.read_bytes(), _Loader)


def _text(value: str | list[str]) -> str:
    return sql.Literal(value).as_string().strip()


def _json(value: object) -> str:
    return _text(json.dumps(value))


def _numbered(items: list[Json]) -> Iterator[tuple[str, Json]]:
    """Pairs items with their names, made unique."""
    seen = Counter[str]()
    for item in items:
        name = item["name"]
        seen[name] += 1
        yield (name if seen[name] == 1 else f"{name} ({seen[name]})"), item


def _assertion(kind: str, assertion: Json, tuples: list[Json], description: str) -> str:
    request = assertion.get("tuple") or assertion["request"]
    # One case has its expectation indented under its request.
    expected = assertion.get("expectation", request.get("expectation"))
    if kind == "check":
        arguments, answer = ["user", "relation", "object"], [bool(expected)]
    elif kind == "list_objects":
        arguments, answer = ["user", "type", "relation"], sorted(expected or [])
    else:
        arguments, answer = ["object", "relation", "filters"], sorted(expected or [])
    values = [_text(request[name]) for name in arguments]
    if contextual := tuples + (assertion.get("contextualTuples") or []):
        values.append(f"contextual_tuples => {_json(contextual)}")
    if "context" in assertion:
        values.append(f"context => {_json(assertion['context'])}")
    call = f"permissions.fga_{kind}({', '.join(values)})"
    code = assertion.get("errorCode")
    wanted = f"error {code}" if code else json.dumps(answer, ensure_ascii=False)
    return f"select tap.is(pg_temp.outcome({_text(call)}), {_text(wanted)}, {_text(description)});"


def suite(label: str, tests: list[Json], *, contextual: bool = False) -> Iterator[str]:
    """A transaction for each test. Its tuples persist from stage to stage while the model changes."""
    kinds = {"check": "check", "list_objects": "listObjects", "list_users": "listUsers"}
    for name, test in _numbered(tests):
        if contextual and len(test["stages"]) > 1:
            continue
        yield "begin;"
        for number, stage in enumerate(test["stages"], 1):
            tuples = stage.get("tuples") or []
            model = _json(read_model(stage["model"]))
            yield f"select from permissions.fga_write_authorization_model({model});"
            if not contextual:
                yield f"select from permissions.fga_write({_json(tuples)});"
            for kind, key in kinds.items():
                for place, assertion in enumerate(stage.get(f"{key}Assertions") or [], 1):
                    description = f"{label} {name}: stage {number}, {kind} {place}"
                    yield _assertion(kind, assertion, tuples if contextual else [], description)
        yield "rollback;"


def validation(cases: list[Json]) -> Iterator[str]:
    for name, case in _numbered(cases):
        if case.get("skip"):
            continue
        model = read_model(case["dsl"])
        # 1.2 adds only modules, which these cases do not use: their faults must still be found.
        if model.get("schema_version") == "1.2":
            model["schema_version"] = "1.1"
        faults = sorted({error["metadata"]["errorType"] for error in case.get("expected_errors") or []})
        wanted = _text("|".join(REFUSALS[fault] for fault in faults) or "^accepted$")
        yield (
            f"select tap.is(said, case when said ~ {wanted} then said else {wanted} end,"
            f" {_text('model ' + name)}) from pg_temp.refusal({_json(model)}) said;"
        )


def misread_pairs(folder: Path) -> list[str]:
    """The DSL and JSON pairs on which our reader disagrees with OpenFGA's."""
    sources = sorted(folder.glob("*/authorization-model.fga"))
    if not sources:
        raise FileNotFoundError(f"{folder} holds no models")
    return [
        source.parent.name
        for source in sources
        if read_model(source.read_text("utf-8")) != json.loads(source.with_suffix(".json").read_bytes())
    ]


def specs(data: Path) -> dict[str, Iterator[str]]:
    consolidated = load(data / "openfga/assets/tests/consolidated_1_1_tests.yaml")["tests"]
    conditions = load(data / "openfga/assets/tests/abac_tests.yaml")["tests"]
    cases = load(data / "openfga-language/tests/data/dsl-semantic-validation-cases.yaml")
    return {
        "60_fga_conformance": suite("stored", consolidated),
        "61_fga_conformance_contextual": suite("contextual", consolidated, contextual=True),
        "62_fga_conformance_models": validation(cases),
        "63_fga_conformance_conditions": suite("conditions", conditions),
    }


def render(statements: list[str]) -> str:
    planned = sum(statement.startswith("select tap.") for statement in statements)
    return "\n".join([HELPERS.read_text("utf-8"), f"select tap.plan({planned});", *statements, ""])


def main() -> None:
    try:
        if misread := misread_pairs(VENDORED / "openfga-language/tests/data/transformer"):
            sys.exit(f"the DSL reader disagrees with OpenFGA on: {', '.join(misread)}")
        for name, statements in specs(VENDORED).items():
            Path(os.environ["PGRIG_OUTPUT"], f"{name}.sql").write_text(render(list(statements)), "utf-8")
    except FileNotFoundError as error:
        sys.exit(f"{error}\nFetch the conformance data with `invoke vendor`.")


if __name__ == "__main__":
    main()
