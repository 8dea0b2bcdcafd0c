"""Reads OpenFGA's modelling language into its JSON form.

Only syntax is checked here: whether a model makes sense is for the extension to say.
"""

import re
from typing import Any

Json = dict[str, Any]

_COMMENT = re.compile(r"(?:^|[ \t])#.*$", re.MULTILINE)
_CONDITION = re.compile(
    r"""^\s*condition\s+([\w-]+)\s*\(([^)]*)\)\s*\{((?:"[^"]*"|'[^']*'|\{[^{}]*\}|[^{}"'])*)\}""",
    re.MULTILINE,
)
_PARAMETER = re.compile(r"\s*(\w+)\s*:\s*(\w+)(?:<(\w+)>)?\s*")
_RESTRICTION = re.compile(r"\s*([\w./-]+)(?:(:\*)|#([\w./-]+))?(?:\s+with\s+([\w-]+))?\s*")
_TOKEN = re.compile(r"\[[^\]]*\]|but\s+not\b|[\w./-]+|\S")
_NAME = re.compile(r"[\w./-]+")
_OPERATORS = {"or": "union", "and": "intersection", "but not": "difference"}


class DslError(ValueError):
    """The text is not in OpenFGA's modelling language."""


def read_model(text: str) -> Json:
    text = _COMMENT.sub("", text.removeprefix("\ufeff"))
    model: Json = {}
    for name, parameters, expression in _CONDITION.findall(text):
        model.setdefault("conditions", {})[name] = {
            "name": name,
            "expression": expression.strip(),
            "parameters": dict(map(_parameter, parameters.split(","))),
        }
    for line in _CONDITION.sub("", text).splitlines():
        match line.split():
            case [] | ["model"] | ["module", _] | ["relations"]:
                pass
            case ["schema", version]:
                model["schema_version"] = version
            case ["type", name] | ["extend", "type", name]:
                model.setdefault("type_definitions", []).append(
                    {"type": name, "relations": {}, "metadata": None}
                )
            case ["define", *words] if "type_definitions" in model:
                _define(model["type_definitions"][-1], " ".join(words))
            case _:
                raise DslError(f"cannot read {line.strip()!r}")
    return model


def _parameter(text: str) -> tuple[str, Json]:
    name, kind, element = _whole(_PARAMETER, text).groups()
    parameter: Json = {"type_name": f"TYPE_NAME_{kind.upper()}"}
    if element:
        parameter["generic_types"] = [{"type_name": f"TYPE_NAME_{element.upper()}"}]
    return name, parameter


def _define(definition: Json, text: str) -> None:
    name, _, body = (part.strip() for part in text.partition(":"))
    if name in definition["relations"]:
        raise DslError(f"relation {name!r} is defined twice")
    tokens = _TOKEN.findall(body)
    lists = [token[1:-1] for token in tokens if token.startswith("[")]
    definition["relations"][name] = _rewrite(tokens)
    if tokens or len(lists) > 1:
        raise DslError(f"cannot read the definition of {name!r}")
    definition["metadata"] = definition["metadata"] or {"relations": {}}
    definition["metadata"]["relations"][name] = {
        "directly_related_user_types": [_restriction(item) for items in lists for item in items.split(",")]
    }


def _restriction(text: str) -> Json:
    kind, wildcard, relation, condition = _whole(_RESTRICTION, text).groups()
    fields: Json = {
        "type": kind,
        "wildcard": {} if wildcard else None,
        "relation": relation,
        "condition": condition,
    }
    return {key: value for key, value in fields.items() if value is not None}


def _rewrite(tokens: list[str]) -> Json:
    """Takes operands joined by one operator off the front of `tokens`; mixing needs parentheses."""
    children = [_operand(tokens)]
    word = tokens[0] if tokens else ""
    if word not in _OPERATORS:
        return children[0]
    if word == "but not":
        tokens.pop(0)
        return {"difference": {"base": children[0], "subtract": _operand(tokens)}}
    while _take(tokens, word):
        children.append(_operand(tokens))
    return {_OPERATORS[word]: {"child": children}}


def _operand(tokens: list[str]) -> Json:
    if _take(tokens, "("):
        rewrite = _rewrite(tokens)
        if not _take(tokens, ")"):
            raise DslError("a parenthesis is not closed")
        return rewrite
    if tokens and tokens[0].startswith("["):
        tokens.pop(0)
        return {"this": {}}
    computed = {"computedUserset": _relation(tokens)}
    if _take(tokens, "from"):
        return {"tupleToUserset": {**computed, "tupleset": _relation(tokens)}}
    return computed


def _relation(tokens: list[str]) -> Json:
    return {"relation": _whole(_NAME, tokens.pop(0) if tokens else "")[0]}


def _take(tokens: list[str], wanted: str) -> bool:
    return tokens[:1] == [wanted] and bool(tokens.pop(0))


def _whole(pattern: re.Pattern[str], text: str) -> re.Match[str]:
    if match := pattern.fullmatch(text):
        return match
    raise DslError(f"cannot read {text.strip()!r}")
