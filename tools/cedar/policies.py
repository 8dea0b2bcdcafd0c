"""Random Cedar policy text over the whole language: mostly well typed, and sometimes not."""

import re
from dataclasses import dataclass
from random import Random

from tools.cedar import world
from tools.cedar.world import Uid

# For each kind of value, the ways to compute one. <kind> is a hole for an expression, and <any> is one
# kind throughout its form. Holes are bracketed only where the grammar demands it, which tests precedence.
ORDERED = ("long", "datetime", "duration")
FORMS = {
    "bool": [
        *["<bool> && <bool>", "<bool> || <bool>", "<any> == <any>", "<any> != <any>"] * 3,
        *["!<bool>", "!!<bool>", "<long> == <string>"],
        *[f"<{kind}> {op} <{kind}>" for kind in ORDERED for op in ("<", "<=", ">", ">=")],
        *["<entity> in <entity>", "<entity> in <set entity>", "<string> like <pattern>"] * 2,
        *["<entity> is <type>", "<entity> is <type> in <entity>", "<entity> is <type> in <set entity>"],
        *[
            "<entity> has <field>",
            "<record> has <field>",
            "<entity> has meta.n",
            "context has meta.owner.flag",
        ],
        *["<entity>.hasTag(<tag>)", "<entity>.hasTag(<string>)", "<set any>.isEmpty()"],
        *[
            "<set any>.contains(<any>)",
            "<set any>.containsAll(<set any>)",
            "<set any>.containsAny(<set any>)",
        ],
        *[f"<ip>.{test}()" for test in ("isIpv4", "isIpv6", "isLoopback", "isMulticast")],
        *["<ip>.isInRange(<ip>)"] * 2,
        *[
            f"<decimal>.{way}Than{equal}(<decimal>)"
            for way in ("less", "greater")
            for equal in ("", "OrEqual")
        ],
    ],
    "long": [
        *["<long> + <long>", "<long> - <long>", "<long> * <long>", "-<long>"] * 2,
        *[f"<duration>.to{unit}()" for unit in ("Days", "Hours", "Minutes", "Seconds", "Milliseconds")],
    ],
    "datetime": ["<datetime>.offset(<duration>)", "<datetime>.toDate()"],
    "duration": ["<datetime>.durationSince(<datetime>)", "<datetime>.toTime()"],
}
PATTERN_PIECES = ["*", "*", "a", "a", "b", "\\*", "%", "_", "\\\\", "\\n", "é", "\\u{1f600}", "\\x2a"]
TYPES = sorted({uid.type for uid in world.UIDS})

# How tightly a piece of text binds.
CONDITIONAL, OR, AND, RELATION, SUM, PRODUCT, UNARY, MEMBER = range(8)
BINDINGS = {"||": OR, "&&": AND, "+": SUM, "-": SUM, "*": PRODUCT}


def binding(form: str) -> int:
    if form[0] in "!-":
        return UNARY
    infix = re.match(r"(?:<[a-z ]+>|context) (\S+) ", form)
    return BINDINGS.get(infix[1], RELATION) if infix else MEMBER


@dataclass
class Writer:
    rng: Random

    def expression(self, kind: str, depth: int, at_least: int = CONDITIONAL) -> str:
        if self.rng.random() < 0.015:
            kind = self.rng.choice(world.KINDS)
        text, binds = self._unbracketed(kind, depth)
        return f"({text})" if binds < at_least or self.rng.random() < 0.03 else text

    def _unbracketed(self, kind: str, depth: int) -> tuple[str, int]:
        roll = self.rng.random()
        if depth > 0 and roll < 0.06:
            test, yes, no = (self.expression(part, depth - 1) for part in ("bool", kind, kind))
            return f"if {test} then {yes} else {no}", CONDITIONAL
        if depth > 0 and kind in FORMS and roll < (0.95 if kind == "bool" else 0.5):
            form = self.rng.choice(FORMS[kind])
            return self._filled(form, depth - 1), binding(form)
        names = [name for name, its_kind in world.FIELDS.items() if its_kind == kind]
        if names and self.rng.random() < 0.45:
            return self._access(self.rng.choice(names), depth), MEMBER
        text = self._literal(kind, depth - 1)
        return text, UNARY if text.startswith("-") else MEMBER

    def _filled(self, form: str, depth: int) -> str:
        binds = binding(form)

        def fill(hole: re.Match[str]) -> str:
            match hole[1]:
                case "pattern":
                    return '"' + "".join(self.rng.choices(PATTERN_PIECES, k=self.rng.randrange(4))) + '"'
                case "type":
                    return self.rng.choice(TYPES)
                case "field":
                    return self._key(self.rng.choice(list(world.FIELDS)))
                case "tag":
                    return self._string(self.rng.choice(list(world.FIELDS)))
            if binds == MEMBER:
                return self.expression(hole[1], depth, MEMBER if hole.start() == 0 else CONDITIONAL)
            chains_left = hole.start() == 0 and binds != RELATION
            return self.expression(hole[1], depth, binds if chains_left else binds + 1)

        return re.sub(r"<([a-z ]+)>", fill, form.replace("any>", self.rng.choice(world.KINDS) + ">"))

    def _access(self, name: str, depth: int) -> str:
        owner = self.rng.choice(["principal", "resource", "context"])
        roll = self.rng.random()
        if roll < 0.06:
            return f"{owner}.getTag({self._string(name)})"
        if roll < 0.2 and depth > 0:
            owner = self.expression(self.rng.choice(["entity", "record"]), depth - 1, MEMBER)
        key = self._key(name)
        return f"{owner}[{key}]" if key.startswith('"') else f"{owner}.{key}"

    def _key(self, name: str) -> str:
        return name if name.isidentifier() and self.rng.random() < 0.8 else self._string(name)

    def _string(self, text: str) -> str:
        if self.rng.random() < 0.8:
            return world.quoted(text)
        codes = (
            f"\\x{ord(letter):02X}" if letter.isascii() else f"\\u{{{ord(letter):x}}}" for letter in text
        )
        return '"' + "".join(codes) + '"'

    def _literal(self, kind: str, depth: int) -> str:
        rng = self.rng
        if kind.startswith("set "):
            members = [self.expression(kind.removeprefix("set "), depth) for _ in range(rng.randrange(4))]
            return f"[{self._listed(members)}]"
        match kind:
            case "bool":
                return rng.choice(["true", "false"])
            case "long":
                return str(world.long(rng))
            case "string":
                return self._string(rng.choice(world.STRINGS))
            case "entity":
                return rng.choice(["principal", "action", "resource", *map(str, rng.sample(world.UIDS, 3))])
            case "record":
                names = rng.sample(["flag", "n", "owner"], rng.randrange(4))
                pairs = [f"{self._key(name)}: {self.expression(world.FIELDS[name], depth)}" for name in names]
                return f"{{{self._listed(pairs)}}}"
        return f'{kind}("{world.extension_text(rng, kind, valid=rng.random() < 0.9)}")'

    def _listed(self, items: list[str]) -> str:
        return ", ".join(items) + ("," if items and self.rng.random() < 0.1 else "")


@dataclass(frozen=True)
class Policy:
    """A policy as a template and the entities for its slots, of which there may be none."""

    effect: str
    head: str
    clauses: str
    slots: dict[str, Uid]

    @property
    def template(self) -> str:
        return f"{self.head}{self.clauses};"

    @property
    def text(self) -> str:
        return re.sub(r"\?(\w+)", lambda slot: str(self.slots[slot[1]]), self.head) + f"{self.clauses};"


def policy(rng: Random) -> Policy:
    slots: dict[str, Uid] = {}

    def scope(variable: str, family: list[Uid]) -> str:
        form = rng.choices(["", " == ?", " in ?", " is T", " is T in ?"], [8, 1, 4, 2, 2])[0]
        form = form.replace("T", rng.choice(family[:4]).type)
        if "?" not in form:
            return variable + form
        uid = rng.choice(family[:4] if "==" in form else family[2:])
        if rng.random() < 0.2:
            return variable + form.replace("?", str(uid))
        slots[variable] = uid
        return variable + form + variable

    actions = ", ".join(map(str, rng.sample(world.ACTIONS, rng.randrange(4))))
    action = rng.choice(["", "", "", f" == {rng.choice(world.ACTIONS)}", f" in {rng.choice(world.ACTIONS)}"])
    if rng.random() < 0.15:
        action = f" in [{actions}]"
    effect = "permit" if rng.random() < 0.75 else "forbid"
    preamble = rng.choice(["", "", '@why("a \\"reason\\"") @if ', "// permit (\r\n"])
    principal, resource = scope("principal", world.PRINCIPALS), scope("resource", world.RESOURCES)
    clauses = [
        f"\n{rng.choice(['when', 'unless'])} {{ {Writer(rng).expression('bool', rng.randint(1, 3))} }}"
        for _ in range(rng.choices([0, 1, 2], [1, 8, 2])[0])
    ]
    return Policy(
        effect, f"{preamble}{effect} ({principal}, action{action}, {resource})", "".join(clauses), slots
    )


def damaged(rng: Random, text: str) -> str:
    """The text with one token dropped, doubled or replaced. Some results are still policies."""
    spans = [token.span() for token in re.finditer(r'"(?:[^"\\]|\\.)*"|\w+|::|[=!<>]=|&&|\|\||\S', text)]
    start, end = rng.choice(spans)
    other = text[slice(*rng.choice(spans))]
    replacement = rng.choice(["", f"{text[start:end]} {text[start:end]}", other, rng.choice("-!,.([{<=")])
    return f"{text[:start]} {replacement} {text[end:]}"
