"""Small faults in expressions and queries: comparisons, connectives, negations and dropped conditions."""

from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

from pgrig.sql.edits import Edit, Tokens, insertion, replacement
from pgrig.sql.parsing import Token


class Fault(NamedTuple):
    kind: str
    edit: Edit


_OPPOSITES = {"=": "<>", "<>": "=", "!=": "=", "<": ">=", ">=": "<", ">": "<=", "<=": ">"}
_OPPOSITES |= {"~": "!~", "!~": "~", "~*": "!~*", "!~*": "~*"}
_BOUNDARIES = {"<": "<=", "<=": "<", ">": ">=", ">=": ">"}
_OTHER = {"and": "or", "or": "and", "true": "false", "false": "true"}
_OPENS, _CLOSES = ("(", "[", "case"), (")", "]", "end")
# What ends one expression and starts another.
_CLAUSES = {
    *("select", "distinct", "from", "where", "having", "on", "when", "then", "else", "group", "order", "by"),
    *("limit", "offset", "fetch", "union", "intersect", "except", "join", "inner", "left", "right", "full"),
    *("cross", "natural", "returning", "into", "as", "set", "using", "for", "window", "do", "values", "with"),
    *("perform", "return", "matched", ",", ";", ":=", "=>", ".."),
}
_SET_ENDS = ("from", "where", "returning", "when", ";")
_OPERATOR_CHARACTERS = tuple("+-*/<>=~!@#%^&|`?")


class _Group(NamedTuple):
    """Brackets or CASE ... END, which count as one item of the expression around them."""

    tokens: Tokens
    items: "list[_Item]"


_Item = Token | _Group


def expression_faults(tokens: Tokens) -> Iterator[Fault]:
    """Faults to put in an expression, a query, or a data-changing statement."""
    pending = [("", _nested(tokens))]
    while pending:
        opener, items = pending.pop()
        pending += [(it.tokens[0].word, it.items) for it in items if isinstance(it, _Group)]
        for clause, run in _runs(items):
            yield from _operator_faults(run)
            yield from _connective_faults(run)
            words = _words(run)
            if words in (["true"], ["false"]):
                if clause in ("then", "else", "return") or (clause in ("", "select") and not opener):
                    yield Fault("flipped boolean", replacement(_flat(run), _OTHER[words[0]]))
            elif clause in ("where", "having") and not _connectives(words) and words[0] != "current":
                yield Fault("dropped condition", replacement(_flat(run), "true"))


def condition_faults(tokens: Tokens) -> Iterator[Fault]:
    """Faults to put in the condition of an IF, WHILE or EXIT."""
    words = _words(_nested(tokens))
    faults = list(expression_faults(tokens))
    yield from faults
    if words in (["true"], ["false"]):
        return
    if not _connectives(words):
        yield Fault("dropped condition", replacement(tokens, "true"))
    if not faults:
        yield Fault("negation", insertion(tokens[0].start, "not "))


def result_faults(tokens: Tokens) -> Iterator[Fault]:
    """Faults to put in the expression that a boolean function returns."""
    if tokens and [token.word for token in tokens] not in (["true"], ["false"], ["null"]):
        for constant in ("true", "false"):
            yield Fault(f"always {constant}", replacement(tokens, constant))


def selected(tokens: Tokens) -> Tokens:
    """The first expression of a SELECT, or that of a RETURN; nothing for another statement."""
    if tokens[0].word == "return":
        return [token for token in tokens[1:] if token.text != ";"]
    clause, run = next(_runs(_nested(tokens)), ("", []))
    return _flat(run) if clause == "select" and tokens[0].word == "select" else ()


def _nested(tokens: Tokens) -> list[_Item]:
    stack: list[tuple[int, list[_Item]]] = [(0, [])]
    for index, token in enumerate(tokens):
        word = "" if token.is_keyword and index and tokens[index - 1].word in (".", "as") else token.word
        if word in _OPENS:
            stack.append((index, []))
        elif word in _CLOSES and len(stack) > 1:
            start, items = stack.pop()
            stack[-1][1].append(_Group(tokens[start : index + 1], items))
        else:
            stack[-1][1].append(token)
    return stack[0][1]


def _words(items: list[_Item]) -> list[str]:
    """A group reads as its first word, and a column's name after a dot as no word at all."""
    words = [(it.tokens[0] if isinstance(it, _Group) else it).word for it in items]
    return ["name" if n and words[n - 1] == "." else word for n, word in enumerate(words)]


def _flat(items: list[_Item]) -> list[Token]:
    return [token for it in items for token in (it.tokens if isinstance(it, _Group) else (it,))]


def _runs(items: list[_Item]) -> Iterator[tuple[str, list[_Item]]]:
    """Each expression, with the word that leads to it."""
    words = _words(items)
    clause, start, assigning = "", 0, False
    for index, word in enumerate([*words, ";"]):
        before, after = words[max(index - 2, 0) : index], words[index + 1 : index + 2]
        if word == "=" and assigning and clause in ("set", ","):
            clause, start = "then", index + 1
        elif word in _CLAUSES and not (
            (word == "distinct" and before[-1:] in (["is"], ["not"]))
            or (word == "from" and before in (["is", "distinct"], ["not", "distinct"]))
            or (word in ("left", "right") and after == ["("])
            or (word == "with" and after == ["time"])
        ):
            if start < index and word != "matched":
                yield clause, items[start:index]
            clause, start = word, index + 1 + (word == "matched" and after == ["and"])
            assigning = word == "set" or (assigning and word not in _SET_ENDS)


def _connectives(words: list[str]) -> list[int]:
    found, between = [], False
    for index, word in enumerate(words):
        if word == "between":
            between = True
        elif word == "and" and between:
            between = False
        elif word in ("and", "or") and 0 < index < len(words) - 1:
            found.append(index)
    return found


def _connective_faults(run: list[_Item]) -> Iterator[Fault]:
    words = _words(run)
    joints = _connectives(words)
    for joint in joints:
        yield Fault(f"{words[joint].upper()} to {_OTHER[words[joint]].upper()}", _swap(run[joint], _OTHER))
    edges = [-1, *joints, len(run)] if joints else []
    for left, right in pairwise(edges):
        # An operand goes with the connective that binds it, so that the others keep their meaning.
        if right < len(run) and (left < 0 or words[right] == "and"):
            start, end = _flat([run[left + 1]])[0].start, _flat([run[right + 1]])[0].start
        else:
            start, end = _flat([run[left]])[0].start, _flat([run[right - 1]])[-1].end
        yield Fault("dropped condition", Edit(start, end, ""))


def _swap(item: _Item, table: dict[str, str]) -> Edit:
    (token,) = _flat([item])
    return replacement([token], table[token.word])


def _operator_faults(run: list[_Item]) -> Iterator[Fault]:
    words = ["", *_words(run), "", ""]
    for index, item in enumerate(run):
        if isinstance(item, _Group):
            continue
        before, word, after = words[index : index + 3]
        if word in _OPPOSITES and before and after:
            # Beside another operator, a new one could run together with it.
            gap = " " if after.startswith(_OPERATOR_CHARACTERS) else ""
            yield Fault("negated comparison", replacement([item], _OPPOSITES[word] + gap))
            if word in _BOUNDARIES:
                yield Fault("boundary", replacement([item], _BOUNDARIES[word] + gap))
        elif word == "not" and after not in ("", "materialized"):
            yield Fault("dropped NOT", Edit(item.start, _flat([run[index + 1]])[0].start, ""))
        elif word == "is" and after not in ("not", "("):
            yield Fault("negation", insertion(item.end, " not"))
        elif before != "not" and (
            (word in ("exists", "in") and after == "(") or (word in ("like", "ilike", "between") and after)
        ):
            yield Fault("negation", insertion(item.start, "not "))
