"""Generates a spec from the handwritten tests of cedar-policy/cedar-integration-tests.

Run as `python -m tools.cedar.conformance`, after the data has been vendored.
"""

import json
import re
from itertools import pairwise
from pathlib import Path

import cedarpy

from tools.cedar.spec import Answer, Request, Spec, output_folder
from tools.cedar.world import Json, Uid
from tools.conformance import VENDORED

DATA = VENDORED / "cedar-integration-tests"
CONSTRUCTORS = {"ipaddr": "ip", "decimal": "decimal", "datetime": "datetime", "duration": "duration"}


def split_policies(source: str) -> list[str]:
    """Each policy's own text, so that our parser reads it as it was written."""
    pieces = re.findall(r'"(?:[^"\\]|\\.)*"|//.*|[\s\S]', source)
    ends = [place + 1 for place, piece in enumerate(pieces) if piece == ";"]
    return ["".join(pieces[start:end]) for start, end in pairwise([0, *ends])]


def explicit_context(context: Json, schema: str) -> Json:
    """The data leaves the types of its values to the schema, and pg_permissions has none."""
    declared = dict(re.findall(rf"(\w+)\??:\s*({'|'.join(CONSTRUCTORS)})\b", schema))
    return {
        name: {"__extn": {"fn": CONSTRUCTORS[declared[name]], "arg": value}}
        if name in declared and isinstance(value, str)
        else value
        for name, value in context.items()
    }


def add_test(spec: Spec, data: Path, path: Path) -> None:
    test = json.loads(path.read_bytes())
    policies, entities, schema = (
        (data / test[part]).read_text(encoding="utf-8") for part in ("policies", "entities", "schema")
    )
    # Given the schema, the engine writes entities back with their __entity and __extn wrappers.
    explicit = json.loads(str(cedarpy.Entities.from_json_str(entities, schema)))
    spec.call("permissions.cedar_put_entities", sorted(explicit, key=lambda entity: Uid(**entity["uid"])))
    for place, policy in enumerate(split_policies(policies)):
        spec.call("permissions.cedar_put_policy", f"policy{place}", policy)
    for number, case in enumerate(test["requests"], 1):
        principal, action, resource = (str(Uid(**case[part])) for part in ("principal", "action", "resource"))
        spec.decides(
            f"{path.parent.name}/{path.stem}, request {number}: {case['description']}",
            Request(principal, action, resource, explicit_context(case["context"], schema)),
            Answer(case["decision"], sorted(case["reason"]), sorted(case["errors"])),
        )


def generate(folder: Path, data: Path) -> None:
    paths = sorted(data.glob("tests/*/*.json"))
    if not paths:
        raise SystemExit(f"No Cedar tests in {data}. Fetch the conformance data with `invoke vendor`.")
    spec = Spec("Cedar's handwritten integration tests (Apache-2.0).")
    for path in paths:
        with spec.undone():
            add_test(spec, data, path)
    spec.write(folder / "79_cedar_conformance.sql")


if __name__ == "__main__":
    generate(output_folder(), DATA)
