"""Small faults in the DDL that carries security: privileges, definers, policies, views and constraints."""

from collections.abc import Iterator

from pgrig.sql.edits import Edit, Tokens, replacement
from pgrig.sql.faults import Fault, expression_faults
from pgrig.sql.parsing import Statement, Token
from pgrig.sql.plpgsql import NESTING
from pgrig.sql.routines import outermost

_BEFORE_A_NAME = {
    *("create", "or", "replace", "alter", "unique", "unlogged", "recursive", "materialized", "only", "all"),
    *("if", "not", "exists", "in", "table", "tables", "view", "domain", "type", "schema", "sequence"),
    *("sequences", "function", "functions", "procedure", "procedures", "routine", "routines"),
}
_KEYS = ("unique", "primary", "references", "foreign", "exclude")
_CONSTRAINTS = (*_KEYS, "check", "constraint", "default", "collate", "generated", "null")
_NEVER_NULL = ("primary", "identity", "serial", "bigserial", "smallserial")


def object_name(statement: Statement) -> str:
    """The name of what a statement creates or changes; for a policy, an index or a REVOKE, what it is on."""
    words = _words(list(outermost(statement.tokens)))
    if "on" in words and (words[0] == "revoke" or {"policy", "index"} & set(words[1:3])):
        words = words[words.index("on") + 1 :]
    start = end = next((n for n, word in enumerate(words) if word not in _BEFORE_A_NAME), 0)
    while words[end + 1 : end + 2] == ["."]:
        end += 2
    return "".join(words[start : end + 1]).removeprefix("@extschema@.")


def option_faults(options: Tokens, *, altering: bool = False) -> Iterator[Fault]:
    """Faults to put in the options of a CREATE or ALTER FUNCTION."""
    words = [*_words(options), "", "", ""]
    for index, token in enumerate(options):
        if words[index : index + 2] == ["security", "definer"]:
            yield Fault("dropped SECURITY DEFINER", replacement([options[index + 1]], "invoker"))
        elif token.word == "set" and words[index + 1].strip('"') == "search_path":
            last = index + 3
            while words[last + 1] == ",":
                last += 2
            clause = options[index : last + 1]
            yield Fault("dropped search_path", replacement(clause, "reset search_path" if altering else ""))


def guard_faults(statement: Statement) -> Iterator[Fault]:
    """Faults that weaken any statement but CREATE FUNCTION, such as a policy or a constraint."""
    tokens = statement.tokens[: -1 if statement.is_terminated else None]
    outer = list(outermost(tokens))
    words = _words(outer)
    kind = next((word for word in words[1:5] if word in ("policy", "view", "table", "domain")), "")
    if words[0] == "revoke" or (words[:2] == ["alter", "default"] and "revoke" in words):
        yield Fault("dropped REVOKE", replacement(statement.tokens, ""))
    elif words[0] not in ("create", "alter") or len(words) < 3:
        return
    elif words[1] in ("function", "procedure", "routine"):
        yield from option_faults(outer, altering=True)
    elif words[:3] == ["create", "unique", "index"]:
        yield Fault("dropped constraint", Edit(outer[1].start, outer[2].start, ""))
    elif words[1] == "policy":
        if words[0] == "create":
            yield Fault("dropped policy", replacement(statement.tokens, ""))
        for condition in policy_conditions(statement):
            yield from _rule_faults(condition, "dropped condition")
    elif kind == "view":
        yield from _view_faults(tokens, outer)
    elif kind == "table" and words[0] == "create":
        if "(" in words and "as" not in words:
            elements = _elements(_inside(tokens, outer[words.index("(")]))
            keyed = {token.word for it in elements for token in _primary_key(it)}
            for element in elements:
                yield from _constraint_faults(element, never_null=element[0].word in keyed)
    elif kind in ("table", "domain"):
        for element in _elements(tokens):
            yield from _alteration_faults(element)


def policy_conditions(statement: Statement) -> list[Tokens]:
    """What USING and WITH CHECK hold, in a CREATE or ALTER POLICY."""
    if _words(statement.tokens[:2]) not in (["create", "policy"], ["alter", "policy"]):
        return []
    return [_inside(statement.tokens, it) for it in outermost(statement.tokens) if it.text == "("]


def audience_faults(statement: Statement) -> Iterator[Fault]:
    """Faults in whom a policy applies to.

    They are for one that only its roles limit, and for a restrictive one.
    """
    conditions, outer = policy_conditions(statement), list(outermost(statement.tokens))
    words = _words(outer[: next((n for n, it in enumerate(outer) if it.text == "("), 0)])
    if conditions and "restrictive" in words[4:]:
        yield Fault("dropped RESTRICTIVE", replacement([outer[words.index("restrictive", 4)]], "permissive"))
    elif conditions and "to" in words and all(_words(it) == ["true"] for it in conditions):
        roles = outer[words.index("to") + 1 : words.index("using" if "using" in words else "with")]
        if {"public", "anon"}.isdisjoint(it.word.strip('"') for it in roles):
            yield Fault("dropped role", replacement(roles, "public"))


def _words(tokens: Tokens) -> list[str]:
    return [token.word for token in tokens]


def _inside(tokens: Tokens, opening: Token) -> Tokens:
    start, depth = tokens.index(opening), 0
    for index in range(start, len(tokens)):
        if not (depth := depth + NESTING.get(tokens[index].text, 0)):
            return tokens[start + 1 : index]
    return ()


def _elements(tokens: Tokens) -> list[list[Token]]:
    commas = {token.start for token in outermost(tokens) if token.text == ","}
    elements: list[list[Token]] = [[]]
    for token in tokens:
        if token.start in commas:
            elements.append([])
        else:
            elements[-1].append(token)
    return [element for element in elements if element]


def _primary_key(element: Tokens) -> Tokens:
    outer = list(outermost(element))
    words = _words(outer)
    at = 2 if words[0] == "constraint" else 0
    return _inside(element, outer[at + 2]) if words[at : at + 3] == ["primary", "key", "("] else ()


def _rule_faults(condition: Tokens, kind: str) -> Iterator[Fault]:
    yield from expression_faults(condition)
    if condition and _words(condition) != ["true"]:
        yield Fault(kind, replacement(condition, "true"))


def _view_faults(tokens: Tokens, outer: list[Token]) -> Iterator[Fault]:
    query = next((tokens.index(token) for token in outer if token.word == "as"), len(tokens))
    yield from expression_faults(tokens[query + 1 :])
    for opening in (it for it in outermost(tokens[:query]) if it.text == "("):
        for option in _elements(_inside(tokens, opening)):
            name, value = option[0].word, option[-1].word.strip("'")
            if name in ("security_barrier", "security_invoker") and value not in ("false", "off", "0"):
                yield Fault(f"dropped {name}", replacement(option, f"{name} = false"))


def _alteration_faults(action: Tokens) -> Iterator[Fault]:
    words = _words(action)
    if words[-3:] == ["row", "level", "security"]:
        if words[-4] in ("enable", "force") and words[-5] != "no":
            opposite = "disable" if words[-4] == "enable" else "no force"
            yield Fault("dropped row security", replacement([action[-4]], opposite))
    elif words[-3:] == ["set", "not", "null"]:
        yield Fault("dropped constraint", replacement([action[-3]], "drop"))
    elif "add" in words or words[0] == "create":
        yield from _constraint_faults(action, never_null=False)


def _constraint_faults(element: Tokens, *, never_null: bool) -> Iterator[Fault]:
    """Faults to put in a column or a table's constraint.

    CHECK (true) can stand wherever another constraint does.
    """
    outer = list(outermost(element))
    words = [*_words(outer), ""]
    starts = [
        index
        for index, word in enumerate(words)
        if (word in _CONSTRAINTS and words[index - 1] not in ("set", "not", "by", "."))
        or words[index : index + 2] == ["not", "null"]
        if not (word == "references" and "foreign" in words[:index])
    ]
    for start, end in zip(starts, [*starts[1:], len(outer)], strict=False):
        if words[start : start + 2] == ["check", "("]:
            yield from _rule_faults(_inside(element, outer[start + 1]), "dropped constraint")
        elif words[start] in _KEYS:
            yield Fault("dropped constraint", replacement(outer[start:end], "check (true)"))
        elif words[start] == "not" and not never_null and not set(words) & set(_NEVER_NULL):
            yield Fault("dropped constraint", replacement(outer[start : start + 2], "null"))
