"""Generates the Cedar oracle: one seeded corpus, loaded in five ways that must all answer as Cedar does.

Run as `python -m tools.cedar.oracle`. CEDAR_ORACLE_SEED picks another corpus of the same size.
"""

import os
from collections.abc import Callable
from pathlib import Path

from tools.cedar import world
from tools.cedar.corpus import Scenario, corpus
from tools.cedar.spec import Spec, output_folder
from tools.cedar.world import Json, Uid

DEFAULT_SEED = "1"
PARTS = 2


def put_json_policies(spec: Spec, scenario: Scenario) -> None:
    for name, policy in scenario.parsed.items():
        spec.call("permissions.cedar_put_policy", name, None, policy)


def ask(spec: Spec, scenario: Scenario, way: str, overlay: Json = None) -> None:
    for number, (request, answer) in enumerate(scenario.requests, 1):
        spec.decides(f"{scenario.name}, request {number}, {way}", request, answer, overlay)


def as_json(spec: Spec, scenario: Scenario) -> None:
    spec.call("permissions.cedar_put_entities", world.with_all_ancestors(scenario.entities))
    put_json_policies(spec, scenario)
    ask(spec, scenario, "as JSON")


def as_text(spec: Spec, scenario: Scenario) -> None:
    spec.call("permissions.cedar_put_entities", world.with_all_ancestors(scenario.entities))
    for name, policy in scenario.policies.items():
        spec.check("parses", f"{scenario.name}, {name} parses", name, policy.text, scenario.parsed[name])
    ask(spec, scenario, "as text")
    for number, (text, parsed) in enumerate(scenario.damaged, 1):
        spec.check("parses", f"{scenario.name}, damaged text {number}", "damaged", text, parsed)


def with_overlay(spec: Spec, scenario: Scenario) -> None:
    """One or two entities come with each request, and hide stored ones that would give other answers."""
    actors = [entity for entity in scenario.entities if Uid(**entity["uid"]) not in world.ACTIONS]
    overlay = actors[scenario.number % 4 :: 6]
    wrong = {
        "attrs": dict.fromkeys(world.FIELDS, True),
        "tags": dict.fromkeys(world.FIELDS, True),
        "parents": [world.PRINCIPALS[-1]._asdict(), world.RESOURCES[-1]._asdict()],
    }
    stored = [
        entity | wrong if entity in overlay and entity["uid"] not in wrong["parents"] else entity
        for entity in scenario.entities
    ]
    spec.call("permissions.cedar_put_entities", stored)
    put_json_policies(spec, scenario)
    ask(spec, scenario, "with an overlay", overlay)


def with_direct_parents(spec: Spec, scenario: Scenario) -> None:
    spec.call("permissions.cedar_put_entities", scenario.entities)
    put_json_policies(spec, scenario)
    ask(spec, scenario, "with direct parents")
    check_lists(spec, scenario, "with direct parents")


def through_links(spec: Spec, scenario: Scenario) -> None:
    spec.call("permissions.cedar_put_entities", scenario.entities)
    for name, policy in scenario.policies.items():
        if policy.slots:
            slots = (policy.slots.get(slot) for slot in ("principal", "resource"))
            spec.call("permissions.cedar_put_template", f"for {name}", policy.template)
            spec.call(
                "permissions.cedar_link_template", name, f"for {name}", *(uid and str(uid) for uid in slots)
            )
        else:
            spec.call("permissions.cedar_put_policy", name, None, scenario.parsed[name])
    ask(spec, scenario, "through links")
    check_lists(spec, scenario, "through links")


def check_lists(spec: Spec, scenario: Scenario, way: str) -> None:
    stored = [Uid(**entity["uid"]) for entity in scenario.entities]
    for number, listing in enumerate(scenario.listings, 1):
        spec.check(
            "lists",
            f"{scenario.name}, list {number}, {way}",
            listing.principal._asdict(),
            str(listing.action),
            listing.type,
            [uid.id for uid in world.RESOURCES if uid.type == listing.type],
            [uid.id for uid in stored if uid.type == listing.type],
            listing.allowed,
        )


WAYS: dict[str, Callable[[Spec, Scenario], None]] = {
    "70_cedar_oracle_json": as_json,
    "71_cedar_oracle_text": as_text,
    "72_cedar_oracle_overlay": with_overlay,
    "73_cedar_oracle_parents": with_direct_parents,
    "74_cedar_oracle_links": through_links,
}


def generate(folder: Path, seed: str) -> None:
    scenarios = corpus(seed)
    for name, way in WAYS.items():
        for part in range(PARTS):
            spec = Spec(f"Answers from the Cedar engine, for CEDAR_ORACLE_SEED={seed!r}.")
            for scenario in scenarios[part::PARTS]:
                with spec.undone():
                    way(spec, scenario)
            spec.write(folder / f"{name}_{part + 1}.sql")


if __name__ == "__main__":
    generate(output_folder(), os.environ.get("CEDAR_ORACLE_SEED") or DEFAULT_SEED)
