import json
import random
from urllib.parse import quote

import pytest

from pgrig import redact


@pytest.fixture
def redacting(monkeypatch):
    def given(**env):
        for name, value in env.items():
            monkeypatch.setenv(name, value)
        redact.hide()
        return redact.redact

    yield given
    monkeypatch.undo()
    redact.hide()


def test_any_password_is_masked_in_each_of_its_spellings(redacting):
    chance = random.Random(3)
    for _ in range(100):
        password = "Zq" + "".join(chance.choices("aZ9@/:%&'\"\\ é+$[", k=chance.randint(1, 12))) + "Xv"
        url = f"postgres://app:{quote(password, safe='')}@db.invalid/app"
        said = f"{url} {password} {json.dumps(password)} {password!r} {quote(password)}"
        masked = redacting(SOME_URL=url)(said)
        assert not any(part in masked for part in ("Zq", "Xv", "db.invalid")), said


@pytest.mark.parametrize(
    "text",
    [
        "at postgresql+psycopg://app:hunter2@db.invalid/app",
        "host=db.invalid password=hunter2 user=app",
        "PGPASSWORD='a hunter2' psql",
        "STATEMENT:  alter role app PASSWORD 'it''s hunter2'",
    ],
)
def test_an_unknown_password_is_masked_by_its_place(redacting, text):
    assert "hunter2" not in redacting(OTHER_PASSWORD="password")(text)


def test_other_text_is_left_alone(redacting):
    text = "psql 'postgresql:///pgrig?host=/tmp/s&user=postgres' password authentication failed in passage"
    assert redacting(PGPASSWORD="postgres", APP_PASSWORD="pass", USE_TOKEN="in")(text) == text
    assert redact.redacted({"status": "pass", "said": ["a pass"]}) == {
        "status": "pass",
        "said": ["a [redacted]"],
    }
