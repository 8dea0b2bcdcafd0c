"""The seeded corpus, and the real Cedar engine's answers to it."""

import json
import re
from dataclasses import dataclass
from random import Random

import cedarpy

from tools.cedar import policies, world
from tools.cedar.spec import Answer, Request
from tools.cedar.world import Json, Uid

SCENARIOS = 250
POLICIES = 6
REQUESTS = 20
LISTS = 2


@dataclass(frozen=True)
class Listing:
    """What a subject may do to the entities of one type, when a forbid that fails denies."""

    principal: Uid
    action: Uid
    type: str
    allowed: list[str]


@dataclass(frozen=True)
class Scenario:
    number: int
    entities: list[Json]
    policies: dict[str, policies.Policy]
    parsed: dict[str, Json]
    damaged: list[tuple[str, Json]]
    requests: list[tuple[Request, Answer]]
    listings: list[Listing]

    @property
    def name(self) -> str:
        return f"scenario {self.number}"


def engine_json(text: str) -> Json:
    """The engine's JSON form of one policy, or None if the text is anything else."""
    try:
        parsed = json.loads(cedarpy.policies_to_json_str(text))
    except ValueError:
        return None
    found = list(parsed["staticPolicies"].values())
    return found[0] if len(found) == 1 and not parsed["templates"] else None


class Engine:
    def __init__(self, text: str, entities: list[Json]) -> None:
        self.policies = cedarpy.PolicySet.from_str(text)
        self.entities = cedarpy.Entities.from_json_str(json.dumps(entities))

    def answers(self, requests: list[Request]) -> list[Answer]:
        batch = [request._asdict() for request in requests]
        return [
            _answer(result) for result in cedarpy.is_authorized_batch(batch, self.policies, self.entities)
        ]


def _answer(result: cedarpy.AuthzResult) -> Answer:
    errors = result.diagnostics.errors
    if result.decision is cedarpy.Decision.NoDecision:
        raise ValueError(f"Cedar refused a request: {errors}")
    failed = [re.findall(r"policy `(\w+)`", error)[0] for error in errors]
    return Answer(result.decision.value.lower(), sorted(result.diagnostics.reasons), sorted(failed))


def scenario(seed: str, number: int) -> Scenario:
    rng = Random(f"{seed}/{number}")
    # These are the ids that the engine gives to the policies of one text.
    drawn = {f"policy{place}": policies.policy(rng) for place in range(POLICIES)}
    texts = [policy.text for policy in drawn.values()]
    parsed = {name: engine_json(policy.text) for name, policy in drawn.items()}
    # Fields that no policy names would only make the specs slow.
    tree = json.dumps(parsed)
    names = [name for name in world.FIELDS if f'"attr": "{name}"' in tree]
    entities = world.entities(rng, names, [name for name in world.FIELDS if f'"Value": "{name}"' in tree])
    in_context = [name for name in names if f'"context"}}, "attr": "{name}"' in tree]
    engine = Engine("\n".join(texts), entities)
    requests = [
        Request(
            str(rng.choice(world.PRINCIPALS[:4])),
            str(rng.choice(world.ACTIONS[:3])),
            str(rng.choice(world.RESOURCES[:4])),
            context,
        )
        for context in (world.fields(rng, in_context, 0.85) for _ in range(REQUESTS // 4))
        for _ in range(4)
    ]

    def listing() -> Listing:
        principal, action = rng.choice(world.USERS), rng.choice(world.ACTIONS)
        wanted = rng.choice(world.RESOURCES).type
        resources = [uid for uid in world.RESOURCES if uid.type == wanted]
        asked = [Request(str(principal), str(action), str(uid), {}) for uid in resources]
        allowed = [
            uid.id
            for uid, answer in zip(resources, engine.answers(asked), strict=True)
            if answer.decision == "allow"
            and all(drawn[failed].effect == "permit" for failed in answer.errors)
        ]
        return Listing(principal, action, wanted, allowed)

    return Scenario(
        number=number,
        entities=entities,
        policies=drawn,
        parsed=parsed,
        damaged=[(text, engine_json(text)) for text in (policies.damaged(rng, text) for text in texts)],
        requests=list(zip(requests, engine.answers(requests), strict=True)),
        listings=[listing() for _ in range(LISTS)],
    )


def corpus(seed: str) -> list[Scenario]:
    return [scenario(seed, number) for number in range(1, SCENARIOS + 1)]
