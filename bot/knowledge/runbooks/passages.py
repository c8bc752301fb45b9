"""A Markdown file, cut into passages at its headings."""

import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

from bot.display.blocks import well_formed

PASSAGE_CHARS = 1200
TITLE_CHARS = 80
# The longest piece that ends well: with the text, at a paragraph, at a line, at a word, or else anywhere.
_ENDINGS = (r"\Z", r"\n\n", r"\n", r"[ 。]", "")
_PIECE = re.compile("|".join(rf".{{1,{PASSAGE_CHARS}}}{ending}" for ending in _ENDINGS), re.DOTALL)
_TABLE = re.compile(r"^(?P<header>.{1,300}\n[-:| ]{3,300}\n)(?P<rows>(?:.*\|.*(?:\n|\Z))+)", re.MULTILINE)


@dataclass(frozen=True)
class Passage:
    text: str
    source: str  # the file, and the headings that it stands under
    database: str = ""
    for_operators: bool = False


@dataclass(frozen=True)
class _Heading:
    level: int
    title: str
    line: int


@dataclass(frozen=True)
class _Chapter:
    titles: list[str]  # its own, after those above it
    text: str


def passages(name: Path, text: str, databases: Collection[str]) -> list[Passage]:
    """`name` is the file's path inside the folder, which says who may read it."""
    parts = [part.lower() for part in name.with_suffix("").parts]
    database = _database(parts, databases)
    for_operators = "hosts" in parts or "runbooks" in parts
    found = []
    for chapter in _chapters(text.replace("\xa0", " ")):
        source = " > ".join([well_formed(str(name)), *chapter.titles])
        found += [Passage(piece, source, database, for_operators) for piece in _pieces(chapter.text)]
    return found


def _database(parts: list[str], databases: Collection[str]) -> str:
    for parent, part in pairwise(parts):
        if parent == "databases":
            return part
    return next((part for part in parts if part in databases), "")


def _chapters(text: str) -> Iterator[_Chapter]:
    lines = text.split("\n")
    above: list[_Heading] = []
    start = 0
    for heading in _headings(text):
        body = "\n".join(lines[start : heading.line]).strip()
        # A title with no text of its own lives on in the chapters below it.
        is_bare_title = bool(above) and heading.level > above[-1].level and body.lstrip("# ") == above[-1].title
        if not is_bare_title:
            yield _Chapter([each.title for each in above], body)
        above = [each for each in above if each.level < heading.level]
        above.append(heading)
        start = heading.line
    yield _Chapter([each.title for each in above], "\n".join(lines[start:]))


def _headings(text: str) -> Iterator[_Heading]:
    from markdown_it import MarkdownIt  # loaded only where there are runbooks

    has_front_matter = text.partition("\n")[0].rstrip() == "---"
    tokens = MarkdownIt().disable("inline").parse(text)
    for opening, title in pairwise(tokens):
        if opening.type != "heading_open" or not opening.map:
            continue
        line = opening.map[0]
        if has_front_matter and line == 1:  # its closing dashes read as a heading's underline
            continue
        yield _Heading(level=int(opening.tag[1]), title=title.content[:TITLE_CHARS], line=line)


def _pieces(text: str) -> Iterator[str]:
    """A piece that begins inside a table gets the table's header, without which its cells mean nothing."""
    tables = list(_TABLE.finditer(text)) if len(text) > PASSAGE_CHARS else []
    for piece in _PIECE.finditer(text):
        while tables and tables[0].end() <= piece.start():
            del tables[0]
        header = ""
        if tables and tables[0].start("rows") <= piece.start():
            header = tables[0]["header"]
        if piece[0].strip():
            yield header + piece[0].strip()
