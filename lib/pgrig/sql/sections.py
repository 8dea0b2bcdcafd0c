"""Marked sections: regions of an install script that are copied into the upgrade script that leads to it."""

import re
from bisect import bisect_right
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import lru_cache
from itertools import pairwise
from typing import TypeVar

from pgrig.errors import SourceError
from pgrig.sql.parsing import Script, Statement, Token
from pgrig.sql.section_markers import ATTEMPT

_Span = TypeVar("_Span", Token, Statement)


@dataclass(frozen=True)
class Section:
    """`start` and `end` bound the whole lines between the two markers; `line` is that of the first marker."""

    name: str
    line: int
    start: int
    end: int

    def text_in(self, script: Script) -> str:
        """The section's text with plain line ends, since two scripts may differ in those."""
        return script.text[self.start : self.end].replace("\r\n", "\n")


def source_sections(install: Script) -> dict[str, Section]:
    """The sections of an install script by name, once each is known to be whole statements that parse."""
    markers = _markers(install)
    sections = _pair(install, markers)
    if _lie_between_statements(install, markers):
        return sections
    _require_whole_statements(install, sections.values())
    for section in sections.values():
        Script(section.text_in(install), install.path, section.line + 1).validate()
    return sections


def target_sections(upgrade: Script) -> dict[str, Section]:
    """The sections of an upgrade script. What they hold now is to be replaced, so it need not parse."""
    markers = _markers(upgrade)
    sections = _pair(upgrade, markers)
    if sections and not _lie_between_statements(upgrade, markers):
        blanks = {name: re.sub(r"[^\n]", " ", upgrade.text[s.start : s.end]) for name, s in sections.items()}
        frame = _replace(upgrade, sections, blanks)
        _require_whole_statements(frame, sections.values())
        frame.validate()
    return sections


def copy_sections(
    install: Script, sources: Mapping[str, Section], upgrade: Script, targets: Mapping[str, Section]
) -> Script:
    """The upgrade script with each of its sections filled from the install script, in its own line ends."""
    contents = {}
    for name, target in targets.items():
        wanted = sources[name].text_in(install)
        if target.text_in(upgrade) == wanted:
            contents[name] = upgrade.text[target.start : target.end]
        else:
            is_crlf = upgrade.text.endswith("\r\n", 0, target.start)
            contents[name] = wanted.replace("\n", "\r\n") if is_crlf else wanted
    result = _replace(upgrade, targets, contents)
    if result.text != upgrade.text:
        result.validate()
    return result


def _markers(script: Script) -> list[re.Match[str]]:
    """Marker text is no marker in a block comment, or in a string if other text is on its line."""
    text, markers = script.text, []
    attempts = list(ATTEMPT.finditer(text))
    may_have_comments = "/*" in text and not _lie_between_statements(script, attempts)
    for match in attempts:
        is_alone = not text[text.rfind("\n", 0, match.start()) + 1 : match.start()].strip("\ufeff \t")
        token = _token_at(script, match.start()) if may_have_comments or not is_alone else None
        if token and token.name == "C_COMMENT":
            continue
        if is_alone and not match["name"]:
            shape = "`-- >>> NAME section: begin` or `-- <<< NAME section: end`"
            raise script.error_at(match.start(), f"this is nearly a marker; write just {shape}")
        if is_alone:
            markers.append(match)
        elif match["name"] and token and token.start == match.start():
            raise script.error_at(
                match.start(), f"put the marker of section {match['name']!r} on its own line"
            )
    return markers


def _lie_between_statements(script: Script, markers: list[re.Match[str]]) -> bool:
    """Whether each piece between markers is whole statements. Far quicker than scanning for tokens."""
    return _can_be_cut(script, tuple(marker.start() for marker in markers))


@lru_cache(maxsize=1)
def _can_be_cut(script: Script, offsets: tuple[int, ...]) -> bool:
    bounds = pairwise((0, *offsets, len(script.text)))
    return all(
        Script(script.text[start:end], script.path, script.line_at(start)).is_whole for start, end in bounds
    )


def _pair(script: Script, markers: list[re.Match[str]]) -> dict[str, Section]:
    sections: dict[str, Section] = {}
    opened: re.Match[str] | None = None
    for marker in markers:
        name, at = _name(marker), marker.start()
        begins = marker["edge"].lower() == "begin"
        if begins != (marker["arrow"] == ">>>"):
            raise script.error_at(at, f"section {name!r}: write >>> with begin, and <<< with end")
        if opened and (begins or name != _name(opened)):
            raise script.error_at(
                at,
                f"a marker of section {name!r} lies inside section {_name(opened)!r}, which begins on line "
                f"{script.line_at(opened.start())}; sections do not nest, so end that one first",
            )
        if begins and name in sections:
            raise script.error_at(
                at, f"section {name!r} is already on line {sections[name].line}; give this one another name"
            )
        if begins:
            opened = marker
        elif opened:
            end = script.text.rfind("\n", 0, at) + 1
            sections[name] = Section(name, script.line_at(opened.start()), opened.end() + 1, end)
            opened = None
        else:
            raise script.error_at(at, f"section {name!r} never began; add `-- >>> {name} section: begin`")
    if opened:
        name = _name(opened)
        raise script.error_at(
            opened.start(), f"section {name!r} never ends; add `-- <<< {name} section: end`"
        )
    return sections


def _name(marker: re.Match[str]) -> str:
    return " ".join(marker["name"].lower().split())


def _require_whole_statements(script: Script, sections: Iterable[Section]) -> None:
    for section in sections:
        for offset in (section.start - 1, section.end):
            count = _count_before(script.statements, offset)
            last = script.statements[count - 1] if count else None
            if last and (offset < last.end or not last.is_terminated):
                if sum((t.text == "(") - (t.text == ")") for t in last.tokens):
                    # An unclosed bracket swallows the marker, and is the better thing to report.
                    script.parse(last)
                raise script.error_at(
                    offset,
                    f"this marker of section {section.name!r} is inside the statement that starts on line "
                    f"{last.line}; move it out, or end the statement with a semicolon",
                )


def _replace(script: Script, sections: Mapping[str, Section], contents: Mapping[str, str]) -> Script:
    parts, position = [], 0
    for name, section in sections.items():
        parts += [script.text[position : section.start], contents[name]]
        position = section.end
    return Script("".join([*parts, script.text[position:]]), script.path)


def _count_before(spans: list[_Span], offset: int) -> int:
    return bisect_right(spans, offset - 1, key=lambda span: span.start)


def _token_at(script: Script, offset: int) -> Token | None:
    try:
        tokens = script.tokens
    except SourceError:
        return None
    count = _count_before(tokens, offset + 1)
    return tokens[count - 1] if count and offset < tokens[count - 1].end else None
