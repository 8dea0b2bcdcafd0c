import json
import os
import re
import subprocess
import sys
from collections import Counter
from pathlib import Path

import cedarpy
import pytest

from tools.cedar import conformance, corpus, oracle, world

ROOT = Path(__file__).parents[2]
OPERATORS = """
    Value Var ! neg == != < <= > >= && || + - * in is has like . if-then-else Set Record contains containsAll
    containsAny isEmpty getTag hasTag ip isIpv4 isIpv6 isLoopback isMulticast isInRange decimal lessThan
    lessThanOrEqual greaterThan greaterThanOrEqual datetime duration offset durationSince toDate toTime toDays
    toHours toMinutes toSeconds toMilliseconds
"""


@pytest.fixture(scope="module")
def scenarios():
    return corpus.corpus(oracle.DEFAULT_SEED)


def test_the_corpus_has_healthy_shares_of_each_answer(scenarios):
    answers = [answer for scenario in scenarios for _, answer in scenario.requests]
    kinds = Counter((answer.decision, bool(answer.reasons)) for answer in answers)
    assert len(answers) >= 5000
    assert len(kinds) == 3
    assert min(kinds.values()) > 0.1 * len(answers)
    assert 0.2 < sum(bool(answer.errors) for answer in answers) / len(answers) < 0.6


def test_the_corpus_uses_the_whole_language(scenarios):
    trees = json.dumps([scenario.parsed for scenario in scenarios])
    assert [name for name in OPERATORS.split() if f'{{"{name}": ' not in trees] == []


@pytest.mark.parametrize("function", world.EXTENSION_TEXTS)
def test_extension_texts_lie_on_the_stated_side_of_the_rules(function):
    def fails(text):
        policy = f'permit (principal, action, resource) when {{ {function}("{text}") == 1 }};'
        request = corpus.Request('A::"a"', 'Action::"a"', 'A::"a"', {})
        return bool(corpus.Engine(policy, []).answers([request])[0].errors)

    valid, invalid = (texts.split() for texts in world.EXTENSION_TEXTS[function])
    assert [text for text in valid + invalid if fails(text)] == invalid


def test_the_engine_gives_linked_templates_the_answers_of_the_written_policies(scenarios):
    for scenario in scenarios[:20]:
        source = "\n".join(policy.template for policy in scenario.policies.values())
        links = [
            {
                "template_id": name,
                "new_id": f"link_{name}",
                "values": {f"?{slot}": str(uid) for slot, uid in policy.slots.items()},
            }
            for name, policy in scenario.policies.items()
            if policy.slots
        ]
        linked = cedarpy.PolicySet.from_str(source).with_linked_batch(links)
        for request, answer in scenario.requests:
            result = cedarpy.is_authorized(request._asdict(), linked, scenario.entities)
            assert sorted(name.removeprefix("link_") for name in result.diagnostics.reasons) == answer.reasons


def generated(folder, seed, hash_seed):
    program = (
        "from tools.cedar import corpus; corpus.SCENARIOS = 4; import runpy; runpy.run_module(%r, {}, %r)"
    )
    env = os.environ | {"PGRIG_OUTPUT": str(folder), "CEDAR_ORACLE_SEED": seed, "PYTHONHASHSEED": hash_seed}
    command = [sys.executable, "-c", program % ("tools.cedar.oracle", "__main__")]
    subprocess.run(command, cwd=ROOT, env=env, check=True)
    return "".join(path.read_text(encoding="utf-8") for path in sorted(folder.iterdir()))


def test_a_seed_fixes_the_specs_and_another_keeps_their_descriptions(tmp_path):
    first, other = generated(tmp_path / "a", "7", "1"), generated(tmp_path / "b", "8", "1")
    assert first == generated(tmp_path / "c", "7", "2")
    assert first.replace("SEED='7'", "SEED='8'") != other
    descriptions = [re.findall(r"^select oracle\.\w+\('([^']+)'", text, re.M) for text in (first, other)]
    assert descriptions[0] == descriptions[1]
    assert len(set(descriptions[0])) == len(descriptions[0]) > 0


def test_conformance_fails_without_its_data(tmp_path):
    with pytest.raises(SystemExit, match="No Cedar tests"):
        conformance.generate(tmp_path / "out", tmp_path)
    assert not (tmp_path / "out").exists()


def test_policies_split_at_semicolons_outside_strings_and_comments():
    source = '// a; "b\npermit "x;\\";//";\nforbid;\n// end;'
    assert conformance.split_policies(source) == ['// a; "b\npermit "x;\\";//";', "\nforbid;"]


def test_context_strings_take_the_types_of_the_schema():
    context = {"score": "0.5", "name": "0.5"}
    assert conformance.explicit_context(context, "{ score: decimal, name: String }") == {
        "score": {"__extn": {"fn": "decimal", "arg": "0.5"}},
        "name": "0.5",
    }
