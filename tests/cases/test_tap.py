import random

import pytest

from pgrig.cases.spec.tap import TapReader
from pgrig.results import Status


def read(text, **options):
    reader = TapReader(**options)
    for line in text.split("\n"):
        reader.feed(line)
    return reader, reader.finish()


def failures(text):
    return [check.description for check in read(text)[1] if check.status is Status.FAIL]


@pytest.mark.parametrize(
    "text",
    [
        "1..2\nok 1\nok 2 - b",
        "ok\nok\n1..2",
        "TAP version 14\n1..1\nok 1 - a\r",
        "1..1\nnot ok 1 - later # TODO soon",
        "1..1\nok 1 # skip no replica",
        "1..0 # SKIP none",
        "#tap:no_plan\nok - a\n#tap:finish",
        "1..1\n# not ok in a comment\nok 1 - says not ok",
        "1..1\nok 1\n  ---\n  not ok: in yaml\n  ...",
        "# Subtest: inner\n    1..1\n    ok 1\nok 1 - inner\n1..1",
        "# Subtest: inner\n    1..1\n    not ok 1\nnot ok 1 - inner # TODO soon\n1..1",
    ],
)
def test_passes(text):
    assert failures(text) == []


@pytest.mark.parametrize(
    ("text", "says"),
    [
        ("", "no plan"),
        ("1..1\nokay then", "planned 1 assertions, but 0 ran"),
        ("1..1\nok|7", "but 0 ran"),
        ("1..1\nok\nnot ok: late", "late"),
        ("1..1\nok\nok", "but 2 ran"),
        ("1..1\nok\n1..1", "more than one plan"),
        ("ok\n1..2\nok", "after the closing plan"),
        ("1..2\nok 1\nok 1", "numbered 1"),
        ("1..1\nok\nBail out! no disk", "no disk"),
        ("1..1\nnot ok - doc:1#TODO", "doc:1#TODO"),
        ("1..1\nnot ok - a \\# TODO b", "a # TODO b"),
        ("1..1\nnot ok - a # TODOS", "a # TODOS"),
        ("1..1\nnot ok # SKIP why", "assertion 1"),
        ("1..0 # SKIP\nnot ok", "but 1 ran"),
        ("1..1\nok\n not ok - aligned", "not plain TAP"),
        ("1..1\nok\nfail|not ok - expanded", "not plain TAP"),
        ("#tap:no_plan\nok", "tap.finish()"),
        ("#tap:no_plan\n#tap:finish", "at least one"),
        ("#tap:no_plan\nok\n#tap:finish\nok", "after the closing plan"),
        ("1..1\n    1..1\n    not ok - inner\nok 1 - outer", "inner"),
        ("1..1\n    1..2\n    ok\nok 1 - outer", "planned 2"),
        ("1..1\nok\n    not ok - unfinished subtest", "unfinished"),
    ],
)
def test_fails(text, says):
    assert says in "\n".join(failures(text))


@pytest.mark.parametrize("seed", range(200))
def test_any_single_fault_fails_a_passing_stream(seed):
    chance = random.Random(seed)
    words = ["a", "#", "\\#", "ok", "not ok", "1..2", "-", "é", "x#skip", "\\\\"]
    count = chance.randint(1, 8)
    lines = [f"ok {n} - t {' '.join(chance.choices(words, k=3))} t" for n in range(1, count + 1)]
    lines.insert(chance.choice([0, count]), f"1..{count}")
    assert failures("\n".join(lines)) == []
    victim = chance.randrange(len(lines))
    lines[victim : victim + 1] = chance.choice([[], [lines[victim]] * 2, ["not " + lines[victim]]])
    assert failures("\n".join(lines))


@pytest.mark.parametrize(
    ("text", "passes"),
    [
        ("ok-1", True),
        ("7|not ok\nok", True),
        ("    ok 2\n    1..2\nok", True),
        ("7|not ok 2\nok", False),
        ("    not ok 1\nok", False),
        ("ok 2", False),
    ],
)
def test_what_pg_prove_allows_short_of_a_failure(text, passes):
    assert (not read(f"1..1\n{text}", as_prove=True)[1]) == passes


def test_failures_are_kept_within_a_bound():
    _, checks = read("1..9000\n" + "not ok\n" * 9000)
    assert len(checks) == 2001
    assert checks[-1].description == "and 7,000 more failed"


def test_a_hostile_description_takes_linear_time():
    assert failures("1..1\nnot ok - " + "# \\" * 300_000)
