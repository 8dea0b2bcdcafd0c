import json

EXTENSION = {
    "guard.control": "default_version = '1'\n",
    "guard--1.sql": "create table ages (n int check (n >= 0));"
    "create function adult(n int) returns bool return n >= 18;",
}
PROBES = """
[capabilities]
negative = { violating = "insert into ages values (-1)", control = "insert into ages values (1)" }
minor = { violating = "select adult(3)", control = "select adult(30)" }
huge = { violating = "insert into ages values (999)", control = "insert into ages values (1)" }
refuses-all = { violating = "insert into ages values (-1)", control = "insert into ages values (-2)" }
other-error = { violating = "select 1 / 0", control = "select 1", sqlstate = "23514" }
"""


def test_only_a_refused_violation_with_an_accepted_control_is_enforced(project):
    repository = project(EXTENSION | {"spec/capabilities.toml": PROBES})
    document = repository.root / "spec/capabilities.json"
    repository.run("capabilities", "--check").expect(1, "does not list it")
    repository.run("capabilities").expect(0, "2 of 5 enforced", "OPEN  huge")
    recorded = document.read_text()
    verdicts = json.loads(recorded)["capabilities"]
    assert [name for name, it in verdicts.items() if it["enforced"]] == ["negative", "minor"]
    repository.run("capabilities", "--check").expect(0, "is current")

    repository.write({"guard--1.sql": EXTENSION["guard--1.sql"].replace("n >= 0", "true")})
    repository.write({"spec/capabilities.toml": PROBES.replace("minor =", "# minor =")})
    run = repository.run("capabilities", "--check")
    run.expect(1, "STALE negative", "have: enforced false", "STALE minor", "has no probe")
    assert document.read_text() == recorded


def test_a_mistyped_violation_is_no_proof(project):
    probes = '[capabilities.typo]\nviolating = "select adlut(3)"\ncontrol = "select 1"'
    project(EXTENSION | {"spec/capabilities.toml": probes}).run("capabilities").expect(2, "proves nothing")
