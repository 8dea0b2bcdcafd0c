"""When two texts for one attribute mean the same, and how each is shown. Asked only if the texts differ."""

import json
import re
from collections.abc import Callable
from dataclasses import dataclass

_PRIVILEGES = {
    "r": "SELECT",
    "a": "INSERT",
    "w": "UPDATE",
    "d": "DELETE",
    "D": "TRUNCATE",
    "x": "REFERENCES",
    "t": "TRIGGER",
    "m": "MAINTAIN",
    "X": "EXECUTE",
    "U": "USAGE",
    "C": "CREATE",
    "c": "CONNECT",
    "T": "TEMPORARY",
    "s": "SET",
    "A": "ALTER SYSTEM",
}
_ACL_ITEM = re.compile(r'((?:"[^"]*")+|[^=]*)=([^/]*)/(.*)', re.DOTALL)
_QUOTED = r"""'[^']*'|"[^"]*\""""
_LIST_ITEM = re.compile(rf"(?:{_QUOTED}|[^,])+")
_CLAUSES = re.compile(
    rf"{_QUOTED}|(?P<options> WITH \(\w+=[^()]*\))"
    rf"|(?<=UPDATE OF )(?P<columns>(?:{_QUOTED}|[^\"'])+?)(?= O[NR] )"
)
_CAST_ARRAY = re.compile(rf"{_QUOTED}|\(ARRAY\[(?P<items>(?:{_QUOTED}|[^]\['\"])+)\]\)::(?P<type>[\w ]+)\[\]")
_TOKEN = re.compile(rf"(?:{_QUOTED})+|\w+|\S")
_TEXT_LITERAL = re.compile(r"((?:'[^']*')+|NULL)::(?:text|character varying)")
_SECRET = re.compile(r"pass|secret|token|key|credential", re.IGNORECASE)
_BOOLEANS = {"on": "true", "yes": "true", "true": "true", "off": "false", "no": "false", "false": "false"}
_SAME_AS_UNSET = {"security_barrier=false", "security_invoker=false", "autovacuum_enabled=true"}


@dataclass(frozen=True)
class Form:
    """`normal` gives equal values for texts that mean the same; by default that is what `show` gives."""

    show: Callable[[str], str] = str
    normal: Callable[[str], object] | None = None

    def same(self, left: str | None, right: str | None) -> bool:
        normal = self.normal or self.show
        return (None if left is None else normal(left)) == (None if right is None else normal(right))


class _Options(Form):
    def same(self, left: str | None, right: str | None) -> bool:
        return super().same(left or "[]", right or "[]")


class _Order(Form):
    """An item that one side lacks is reported by itself, so only the order of the others counts."""

    def same(self, left: str | None, right: str | None) -> bool:
        ours, theirs = json.loads(left or "[]"), json.loads(right or "[]")
        common = set(ours) & set(theirs)
        return [item for item in ours if item in common] == [item for item in theirs if item in common]


def _code(text: str) -> object:
    from pgrig.sql.parsing import normal_form  # pglast is slow to import, and most bodies are equal as text

    return normal_form(text)


def _privileges(text: str) -> str:
    owner, default, granted = json.loads(text)
    full = {_acl_item(item) for item in default}
    shown = []
    for item in map(_acl_item, default if granted is None else granted):
        grantee, rights, grantor = item
        words = [
            _PRIVILEGES.get(letter, letter) + " WITH GRANT OPTION" * bool(star)
            for letter, star in re.findall(r"(\w)(\*?)", rights)
        ]
        who = "owner" if grantee == owner else _quoted_role(grantee) if grantee else "PUBLIC"
        entry = who if grantee == owner and item in full else f"{who} ({', '.join(words)})"
        shown.append((grantee != owner, entry + f" granted by {grantor}" * (grantor != owner)))
    listed = ", ".join(entry for _, entry in sorted(shown))
    return {"owner": "owner only", "": "none"}.get(listed, listed)


def _quoted_role(name: str) -> str:
    return f'"{name}"' if name in ("owner", "PUBLIC") else name


def _acl_item(item: str) -> tuple[str, str, str]:
    match = _ACL_ITEM.fullmatch(item)
    assert match, item
    grantee, grantor = (n[1:-1].replace('""', '"') if n.startswith('"') else n for n in (match[1], match[3]))
    return grantee, match[2], grantor


def _settings(text: str) -> object:
    """A custom setting, which has a dot in its name, may be text."""
    pairs = (option.partition("=") for option in json.loads(text))
    return {
        f"{key.lower()}={value if '.' in key else _BOOLEANS.get(value.lower(), value)}"
        for key, _, value in pairs
    } - _SAME_AS_UNSET


def _without_secrets(text: str) -> str:
    pairs = sorted(option.partition("=") for option in json.loads(text))
    return ", ".join(f"{key}={'(hidden)' if _SECRET.search(key) else value}" for key, _, value in pairs)


def _sorted_list(text: str) -> str:
    return ", ".join(sorted(item.strip() for item in _LIST_ITEM.findall(text)))


def _definition(text: str) -> str:
    """Without an index's options, which are an attribute of their own, and with UPDATE OF in one order."""

    def rewrite(match: re.Match[str]) -> str:
        return "" if match["options"] else _sorted_list(match[0]) if match["columns"] else match[0]

    return _CLAUSES.sub(rewrite, text)


def _reparsed(text: str) -> object:
    """ALTER TYPE parses a constraint's printed form again, which moves an array's cast and flattens ANDs."""

    def cast_each(match: re.Match[str]) -> str:
        if not match["items"]:
            return match[0]
        items = (f"({item.strip()})::{match['type']}" for item in _LIST_ITEM.findall(match["items"]))
        return f"ARRAY[{', '.join(items)}]"

    groups: list[list[object]] = [[]]
    for token in _TOKEN.findall(_CAST_ARRAY.sub(cast_each, text)):
        if token == "(":
            groups.append([])
        elif token == ")" and len(groups) > 1:
            group = groups.pop()
            match group:
                case [[_, inner, *_] as first, "AND" | "OR" as outer, *rest] if inner == outer:
                    group = [*first, outer, *rest]
            groups[-1].append(group)
        else:
            groups[-1].append(token)
    return groups


def _default(text: str) -> str | None:
    """A literal keeps the type that its column had before ALTER TYPE, though it gives the same value."""
    literal = _TEXT_LITERAL.fullmatch(text)
    return text if not literal else None if literal[1] == "NULL" else literal[1]


def _bound(text: str) -> str:
    values = text.removeprefix("FOR VALUES IN (")
    return text if values == text else f"FOR VALUES IN ({_sorted_list(values[:-1])})"


FORMS = {
    "text": Form(),
    "code": Form(normal=_code),
    "privileges": Form(_privileges),
    "definition": Form(_definition, lambda text: _reparsed(_definition(text))),
    "default": Form(normal=_default),
    "bound": Form(_bound),
    "list": Form(_sorted_list),
    "set": Form(lambda text: ", ".join(sorted(set(json.loads(text))))),
    "order": _Order(lambda text: ", ".join(json.loads(text))),
    "options": _Options(_without_secrets, lambda text: sorted(json.loads(text))),
    "settings": _Options(_without_secrets, _settings),
    "secret": Form(lambda _: "(hidden)", str),
}
