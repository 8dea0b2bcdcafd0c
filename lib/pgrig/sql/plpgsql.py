"""The statements of a PL/pgSQL body, with exact offsets.

pglast's own PL/pgSQL parser gives no columns and rejects valid functions, so this walks the scanner's tokens.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field

from pgrig.errors import SourceError
from pgrig.sql.edits import Tokens
from pgrig.sql.parsing import Script, Token

MAX_NESTING = 150
NESTING = {"(": 1, "[": 1, ")": -1, "]": -1}
_LOOPS = ("loop", "while", "for", "foreach")
_ENDS_STATEMENTS = ("end", "else", "elsif", "elseif", "when", "exception")


@dataclass
class Arm:
    """Statements that run together: a block's or loop's body, one way through IF or CASE, or a handler."""

    head: Token  # such as ELSIF
    opener: Token  # the token before its statements, such as THEN
    nodes: list["Node"]


@dataclass
class Node:
    """One statement. `kind` is `block`, `assign`, or its first word."""

    kind: str
    tokens: Tokens = ()  # all of them, with any label and the semicolon
    head: int = 0  # the index of the first token after the label
    conditions: list[Tokens] = field(default_factory=list)  # that choose what runs next
    sql: list[Tokens] = field(default_factory=list)  # its other expressions and queries
    arms: list[Arm] = field(default_factory=list)

    def walk(self) -> Iterator["Node"]:
        """Itself and all within it, in the order of the text."""
        yield self
        for arm in self.arms:
            for node in arm.nodes:
                yield from node.walk()


def parse_body(body: Script) -> Node:
    """The outermost block. Raises SourceError for what is not PL/pgSQL."""
    return _Walker(body).body()


class _Walker:
    def __init__(self, script: Script) -> None:
        self.script = script
        self.tokens = [token for token in script.tokens if not token.is_comment]
        self.words = [token.word for token in self.tokens]
        self.at = self.depth = 0

    def body(self) -> Node:
        while self._peek() == "#":  # such as #variable_conflict use_column
            self.at += 3
        block = self._statement()
        if block.kind != "block" or self.at < len(self.tokens):
            raise self._error("one BEGIN ... END block")
        return block

    def _peek(self, ahead: int = 0) -> str:
        return self.words[self.at + ahead] if self.at + ahead < len(self.words) else ""

    def _error(self, wanted: str) -> SourceError:
        offset = self.tokens[self.at].start if self.at < len(self.tokens) else len(self.script.text)
        return self.script.error_at(offset, f"expected {wanted}")

    def _take(self, *words: str) -> Token:
        if self._peek() not in words:
            raise self._error(words[0].upper())
        self.at += 1
        return self.tokens[self.at - 1]

    def _until(self, *words: str) -> Tokens:
        start, depth = self.at, 0
        while depth or self._peek() not in words or self.words[self.at - 1] == ".":
            if not self._peek() or (self._peek() == ";" and not depth):
                raise self._error(words[0].upper())
            depth += NESTING.get(self._peek(), 0)
            self.at += 1
        return self.tokens[start : self.at]

    def _assignment(self) -> int | None:
        """How far ahead the operator is, if an assignment starts here: a variable may be named `exit`."""
        ahead, depth = 1, 0
        while (word := self._peek(ahead)) and (depth or word in (".", "[")):
            depth += NESTING.get(word, 0)
            ahead += 2 if word == "." else 1
        return ahead if word in (":=", "=") else None

    def _arm(self, head: Token, opener: Token) -> Arm:
        self.depth += 1
        if self.depth > MAX_NESTING:
            raise self._error(f"at most {MAX_NESTING} levels of nesting")
        nodes = []
        while self._peek() not in _ENDS_STATEMENTS or self._assignment():
            nodes.append(self._statement())
        self.depth -= 1
        return Arm(head, opener, nodes)

    def _statement(self) -> Node:
        start = self.at
        self.at += 3 if self._peek() == "<<" else 0
        node = Node(self._peek(), head=self.at - start)
        if operator := self._assignment():
            self.at += operator + 1
            node.kind, node.sql = "assign", [self._until(";")]
        elif node.kind in ("declare", "begin"):
            self._block(node)
        elif node.kind in ("if", "case"):
            self._choice(node)
        elif node.kind in _LOOPS:
            self._loop(node)
        else:
            self._simple(node)
        if self.depth or self._peek():
            self._take(";")
        node.tokens = self.tokens[start : self.at]
        return node

    def _block(self, node: Node) -> None:
        node.kind = "block"
        while self._peek() != "begin":
            if self._peek() == "declare":
                self.at += 1
                continue
            self._until(";", ":=", "=", "default", "for", "is")
            if self._take(self._peek()).text != ";":
                node.sql.append(self._until(";"))
                self.at += 1
        node.arms.append(self._arm(begin := self._take("begin"), begin))
        if self._peek() == "exception":
            self.at += 1
            while self._peek() == "when":
                head = self._take("when")
                self._until("then")
                node.arms.append(self._arm(head, self._take("then")))
        self._end()

    def _choice(self, node: Node) -> None:
        subject: Tokens = ()
        if node.kind == "case":
            self.at += 1
            if subject := self._until("when"):
                node.sql.append(subject)
        while not node.arms or self._peek() in ("elsif", "elseif", "when"):
            head = self._take(self._peek())
            (node.sql if subject else node.conditions).append(self._until("then"))
            node.arms.append(self._arm(head, self._take("then")))
        if self._peek() == "else":
            node.arms.append(self._arm(head := self._take("else"), head))
        self._take("end")
        self._take(node.kind)

    def _loop(self, node: Node) -> None:
        head = self.tokens[self.at]
        if node.kind == "while":
            self.at += 1
            node.conditions.append(self._until("loop"))
        elif node.kind != "loop":
            self._until("in")
            self.at += 1
            node.sql.append(self._until("loop"))
        node.arms.append(self._arm(head, self._take("loop")))
        self._end("loop")

    def _end(self, *words: str) -> None:
        for word in ("end", *words):
            self._take(word)
        if self._peek() not in (";", ""):
            self.at += 1  # its label

    def _simple(self, node: Node) -> None:
        if node.kind in ("exit", "continue"):
            self._until(";", "when")
            if self._peek() == "when":
                self.at += 1
                node.conditions.append(self._until(";"))
        elif node.kind == "return":
            self.at += 2 if self._peek(1) in ("next", "query") else 1
            node.sql.append(self._until(";"))
        else:
            node.sql.append(self._until(";"))
