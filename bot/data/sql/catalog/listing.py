"""A schema as text for the model, within a byte cap."""

import re
from collections.abc import Iterable
from typing import NamedTuple

from bot.data.sql.catalog.relations import Relation
from bot.data.sql.catalog.search import is_named, ranked, words_of
from bot.data.sql.results import MAX_BYTES

WHOLE = MAX_BYTES * 3 // 4  # leaves room for values
MATCHES = 2400  # for the best matches; tables that are asked for by name may take WHOLE
OTHERS = 1200  # for the names of the other matches


class Listing(NamedTuple):
    head: str
    described: list[tuple[Relation, str]]
    rest: str = ""

    def text(self, values: dict[str, str]) -> str:
        lines = [self.head, *(text for _, text in self.described), self.rest]
        room = MAX_BYTES - _size(lines)
        for place, (table, _) in enumerate(self.described, 1):
            if (line := values.get(table.name)) and (room := room - _size([line])) > 0:
                lines[place] += f"\n{line}"
        return "\n".join(filter(None, lines))


def listing(dialect: str, tables: list[Relation], search: str) -> Listing:
    head = f"{dialect} Tables and views: {sum(len(table.members) or 1 for table in tables)}."
    words = words_of(search)
    matches = ranked(tables, words) if words else []
    if words:
        head += f" Matching the search: {len(matches)}."
    if not matches and len(tables) != 1:
        if _fitting((table.definition() for table in tables), WHOLE // 3 if words else WHOLE) == len(tables):
            return Listing(head + " Here are all of them." * bool(words), [(t, t.definition()) for t in tables])
        return Listing(head, [], _names(ranked(tables, []), MAX_BYTES - 500))
    matches = matches or tables
    named = _fitting((table.definition() for table in matches[:100] if is_named(table, words)), WHOLE)
    count = max(1, named, _fitting((table.definition() for table in matches), MATCHES))
    described = [(table, _excerpts(table.definition(), words)) for table in matches[:count]]
    return Listing(head, described, _names(matches[count:], OTHERS))


def _names(tables: list[Relation], room: int) -> str:
    count = _fitting((table.heading() for table in tables), room)
    lines = ["Truncated to names. Search by table, column or comment for the columns:"] * bool(tables)
    lines += [table.heading() for table in tables[:count]]
    return "\n".join(
        lines + [f"({len(tables) - count} more names truncated; search finds them.)"] * (count < len(tables))
    )


def _excerpts(definition: str, words: list[str]) -> str:
    """Of a table that is too wide to show, the start, then the rest where it matches."""
    if _size([definition]) <= WHOLE:
        return definition
    start = _head(definition, WHOLE * 2 // 3)
    places = re.findall(rf".{{0,60}}(?:{'|'.join(map(re.escape, words)) or '$'}).{{0,120}}", definition, re.I | re.S)
    later = _head(" … ".join(place for place in places if place not in start), WHOLE // 3)
    return f"{start} … {later} (truncated; search for a column to see it)"


def _fitting(lines: Iterable[str], room: int) -> int:
    count = 0
    for line in lines:
        if (room := room - _size([line])) < 0:
            break
        count += 1
    return count


def _size(lines: list[str]) -> int:
    return sum(len(line.encode()) + 1 for line in lines)


def _head(text: str, size: int) -> str:
    return text.encode()[:size].decode(errors="ignore")
