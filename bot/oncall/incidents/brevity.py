"""Makes what a source sent fit a phone. No I/O."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from bot.display.blocks import Block, Table, Text, both_ends
from bot.store.alerts import Alert

FEW_LINES = 20  # so many keep their times
MIN_REPEATS = 3
KEPT_CHARS = 2000  # of an alert's evidence, once it has been shown
_PAGE = re.compile(r"<(?:!doctype html|html)\b.*?(?:</html>|\Z)", re.IGNORECASE | re.DOTALL)
_PAGE_TITLE = re.compile(r"<title>\s*([^<]{1,120})", re.IGNORECASE)
_TIME = re.compile(r"\d{4}[-/]\d\d[-/]\d\d|\d\d:\d\d:\d\d(?:[.,]\d{1,9})?")
_WORD = re.compile(r"\w")


def tidied(alert: Alert) -> Alert:
    evidence = [_condensed_block(block) for block in alert.evidence]
    return alert.model_copy(update={"text": condensed(alert.text), "evidence": evidence})


def for_keeping(alert: Alert) -> Alert:
    """Without its files, and with as much of its evidence as a model or a timeline needs."""
    evidence = alert.evidence
    if size(evidence) > KEPT_CHARS:
        evidence = [Text(both_ends(as_text(evidence), KEPT_CHARS), "code")]
    return alert.model_copy(update={"files": (), "evidence": evidence})


def condensed(text: str) -> str:
    """A web page becomes its title, and a line that is repeated is given once, with its count."""
    lines = _PAGE.sub(_title_of_page, text).split("\n")
    patterns = lines
    if len(lines) > FEW_LINES:
        patterns = [_TIME.sub("", line) for line in lines]
    counts = Counter(patterns)
    given = set()
    kept = []
    for line, pattern in zip(lines, patterns, strict=True):
        if counts[pattern] < MIN_REPEATS or not _WORD.search(pattern):
            kept.append(line)
        elif pattern not in given:
            given.add(pattern)
            kept.append(f"{line} ×{counts[pattern]:,}")
    return "\n".join(kept)


def as_text(blocks: Sequence[Block]) -> str:
    lines = []
    for block in blocks:
        if isinstance(block, Table):
            lines.append(" | ".join(block.columns))
            lines.extend(" | ".join(cell or "" for cell in row) for row in block.rows)
        else:
            lines.append(block.text)
    return "\n".join(lines)


def size(blocks: Sequence[Block]) -> int:
    """In characters, at most. A table may be shown with its columns' names on every row."""
    names = sum(len(block.rows) * len("   ".join(block.columns)) for block in blocks if isinstance(block, Table))
    return len(as_text(blocks)) + names


def _condensed_block(block: Block) -> Block:
    if isinstance(block, Table):
        return block
    return replace(block, text=condensed(block.text))


def _title_of_page(page: re.Match[str]) -> str:
    title = _PAGE_TITLE.search(page[0])
    return f"[HTML: {title[1].strip()}]" if title else "[HTML]"
