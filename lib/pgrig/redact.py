"""Keeping secrets out of all that pgrig prints or reports, and commands out of CI logs."""

import json
import os
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from enum import Enum
from functools import cache
from typing import Any, TextIO, cast
from urllib.parse import quote, quote_plus, unquote

MASK = "[redacted]"
_LONG = 8  # a shorter secret could be part of any word, so it is masked only where it stands alone
_PASSWORD_NAME = re.compile(r"PASS(WORD|WD|PHRASE)$|_PASS$|(SQL|DB)_PWD$")
_TOKEN_NAME = re.compile(r"(SECRET|TOKEN|_KEY)$")
_URL_LOGIN = re.compile(r"://([^:/@\s]*):(.+)@", re.DOTALL)
_POSTGRES_URL = re.compile(r"\s*(jdbc:)?postgres[\w+]*://[^/]", re.IGNORECASE)
_VALUE = r"""'(?:[^'\\\n]|\\.|'')*'?|(?:[^\s&'"]|\\ )+"""
_KEYWORD = re.compile(rf"password\s*=\s*({_VALUE})", re.IGNORECASE)
# What gives itself away by its shape, wherever it came from.
_SHAPES = (
    rf"""postgres[\w+]{{0,20}}://[^\s:/@]{{0,99}}:\S{{1,999}}@[^\s'"]*"""
    rf"|(?<=password=)(?:{_VALUE})|(?<=password )'(?:[^'\n]|'')*'?"
)
# GitHub's runner obeys `::name::` at the start of a line, and the older `##[name]` anywhere in one.
_WORKFLOW_COMMAND = re.compile(r"(?:^|\r)[^\S\r\n]*:(?=:[^\r\n]*::)|##(?=\[)", re.MULTILINE)
_hidden: set[str] = set()


def hide(*secrets: str) -> None:
    """Mask these from now on, besides what the environment holds."""
    _hidden.update(secrets)
    _pattern.cache_clear()


def redact(text: str) -> str:
    lower = text.lower()
    pattern = _pattern(shapes="password" in lower or "://" in lower)
    return pattern.sub(MASK, text) if pattern else text


def redacted(value: Any) -> Any:
    """Plain data with each string redacted. Done before encoding, whose escapes would disguise a secret."""
    if isinstance(value, str) and not isinstance(value, Enum):
        return redact(value)
    if isinstance(value, dict):
        return {key: it if key == "status" else redacted(it) for key, it in value.items()}
    return [redacted(it) for it in value] if isinstance(value, list | tuple) else value


def in_github_actions() -> bool:
    return os.environ.get("GITHUB_ACTIONS") == "true"


def disarm(text: str) -> str:
    """Under GitHub Actions, a space goes into whatever the runner would take for a command."""
    return _WORKFLOW_COMMAND.sub(r"\g<0> ", text) if in_github_actions() else text


@contextmanager
def redacting_output() -> Iterator[None]:
    """Redact and disarm whatever Python code prints."""
    stdout, stderr = (cast(TextIO, _Redacting(stream)) for stream in (sys.stdout, sys.stderr))
    with redirect_stdout(stdout), redirect_stderr(stderr):
        yield


class _Redacting:
    def __init__(self, stream: TextIO) -> None:
        self._stream = stream

    def write(self, text: str) -> int:
        self._stream.write(disarm(redact(text)))
        return len(text)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)


@cache
def _pattern(*, shapes: bool) -> re.Pattern[str] | None:
    """One pattern for all, since masking one secret first could hide the shape of another."""
    secrets, users = set(_hidden), {"postgres", os.environ.get("PGUSER", "")}
    for name, value in os.environ.items():
        if _PASSWORD_NAME.search(name.upper()) or (_TOKEN_NAME.search(name.upper()) and len(value) >= _LONG):
            secrets.add(value)
        passwords = [re.sub(r"\\(.)", r"\1", it.strip("'")) for it in _KEYWORD.findall(value)]
        if login := _URL_LOGIN.search(value):
            users.add(unquote(login[1]))
            passwords.append(login[2])
        if passwords or _POSTGRES_URL.match(value):
            secrets.update([value.strip(), *passwords, *map(unquote, passwords)])
    # Masking each mention of a user whose password is its name would only give that away.
    forms = {form for secret in secrets - users for form in _spellings(secret) if form.strip()}
    patterns = [
        re.escape(form) if len(form) >= _LONG else rf"(?<![^\W_]){re.escape(form)}(?![^\W_])"
        for form in sorted(forms, key=len, reverse=True)
    ]
    patterns += [f"(?i:{_SHAPES})"] if shapes else []
    return re.compile("|".join(patterns)) if patterns else None


def _spellings(secret: str) -> set[str]:
    """A secret as it is, and as it would stand in a URL, JSON, SQL, a connection string or a traceback."""
    raw = os.fsencode(secret)
    return {
        *(secret, quote(raw), quote(raw, safe=""), quote_plus(raw), repr(secret)[1:-1]),
        *(json.dumps(secret, ensure_ascii=escaped)[1:-1] for escaped in (True, False)),
        *(secret.replace("'", "''"), secret.replace("\\", "\\\\").replace("'", "\\'")),
        *(line for line in secret.splitlines() if len(line) >= _LONG),
    }
