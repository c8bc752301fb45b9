"""Cuts formatted text into messages within Telegram's limits."""

import re
from dataclasses import dataclass, field
from typing import Any

from bot.telegram.render.runs import Mark, Run

MAX_UNITS = 4096  # of UTF-16
MAX_ENTITIES = 100  # Telegram ignores further ones

_BREAKS = [re.compile(f"(?s).*{pattern}") for pattern in (r"\n\n", r"\n", r"[ \t。！？；，]")]  # the best first
_VISIBLE = re.compile("[^\\s\u180e\u200b-\u200f\u2060\u2800\u3164\ufeff\ufffc\U000e0000-\U000e007f]")


@dataclass(frozen=True)
class Chunk:
    """One message. Its entities are in the Bot API's form, with offsets in UTF-16 units."""

    text: str
    entities: list[dict[str, Any]] = field(default_factory=list)

    def plain(self) -> str:
        """The text for a place with no entities: each link's address follows its label."""
        data = self.text.encode("utf-16-le")
        for entity in reversed(self.entities):
            if "url" in entity:
                end = 2 * (entity["offset"] + entity["length"])
                data = data[:end] + f" ({entity['url']})".encode("utf-16-le") + data[end:]
        return data.decode("utf-16-le")


@dataclass
class _Span:
    mark: Mark
    start: int  # in code points of the whole text
    end: int


def split(runs: list[Run]) -> list[Chunk]:
    text = "".join(run.text for run in runs).rstrip()
    waiting = _spans(runs)[::-1]
    spans: list[_Span] = []
    chunks = []
    start = 0
    while visible := _VISIBLE.search(text, start):
        # Blank lines are skipped; the indentation of the first line is kept.
        start = max(start, text.rfind("\n", start, visible.start()) + 1, visible.start() - MAX_UNITS // 4)
        spans = [span for span in spans if span.end > start]
        while waiting and len(spans) <= MAX_ENTITIES:
            if (span := waiting.pop()).end > start:
                spans.append(span)
        limit = start + _fitting(text[start : start + MAX_UNITS])
        if len(spans) > MAX_ENTITIES:
            limit = min(limit, spans[-1].start)
        end = len(text) if limit >= len(text) else start + _cut(text[start : limit + 1])
        part = text[start:end].rstrip()
        if _VISIBLE.search(part):
            chunks.append(Chunk(part, _entities(part, start, spans)))
        start = end
    return chunks


def _spans(runs: list[Run]) -> list[_Span]:
    """A span for each stretch of a mark, in order of start. They nest, and never cross."""
    spans: list[_Span] = []
    around: list[_Span] = []
    start = 0
    for text, marks in runs:
        if not text:
            continue
        end = start + len(text)
        del around[len(marks) :]
        for depth, mark in enumerate(marks):
            if depth == len(around) or around[depth].mark != mark:
                around[depth:] = [_Span(mark, start, end)]
                spans.append(around[depth])
            around[depth].end = end
        start = end
    return spans


def _fitting(text: str) -> int:
    """How many of the characters fit in a message."""
    return len(text.encode("utf-16-le")[: 2 * MAX_UNITS].decode("utf-16-le", "ignore"))


def _cut(text: str) -> int:
    """Where to end a message, given what fits and the character after it."""
    room = len(text) - 1
    for pattern in _BREAKS:
        if match := pattern.match(text, room // 2, room):
            return match.end()
    from wcwidth import grapheme_boundary_before  # slow to import, and rarely needed

    return grapheme_boundary_before(text, len(text)) or room


def _entities(part: str, start: int, spans: list[_Span]) -> list[dict[str, Any]]:
    entities = []
    for span in spans:
        first = max(span.start - start, 0)
        last = span.end - start
        if covered := part[first:last]:
            details = {name: value for name, value in span.mark._asdict().items() if value}
            entities.append({**details, "offset": _units(part[:first]), "length": _units(covered)})
    return entities


def _units(text: str) -> int:
    return len(text.encode("utf-16-le")) // 2
