"""A schema as text for the model, within a byte cap."""

import re
from collections.abc import Iterable
from typing import NamedTuple

from bot.data.sql.catalog.relations import Relation, count_tables
from bot.data.sql.catalog.search import is_named, largest_first, matching, words_of
from bot.data.sql.catalog.shards import as_asked
from bot.data.sql.results import MAX_BYTES

WHOLE = MAX_BYTES * 3 // 4  # leaves room for values
MATCHES = 2400  # for the best matches; tables that are asked for by name may take WHOLE
OTHERS = 1200  # for the names of the other matches
REMARKS = 500  # for the lines around a list

NO_ROOM = "(The values of some tables did not fit. Search for a table to see them.)"


class Described(NamedTuple):
    table: Relation
    definition: str


class SchemaText(NamedTuple):
    head: str
    described: list[Described]
    rest: str = ""

    def text(self, values: dict[str, str]) -> str:
        """`values` holds, by a table's name, the lines to put under it while there is room."""
        definitions = [each.definition for each in self.described]
        room = MAX_BYTES - sum(map(_size, [self.head, *definitions, self.rest, NO_ROOM]))
        lines = [self.head]
        closing = ""
        for table, definition in self.described:
            lines.append(definition)
            under = values.get(table.name)
            if under and _size(under) <= room:
                lines.append(under)
                room -= _size(under)
            elif under:
                closing = NO_ROOM
        return "\n".join(filter(None, [*lines, self.rest, closing]))


def listing(dialect: str, tables: list[Relation], search: str) -> SchemaText:
    head = f"{dialect} Tables and views: {count_tables(tables)}."
    words = words_of(search)
    matches = []
    if words:
        matches = matching(tables, words)
        head += f" Matching the search: {len(matches)}."
    if matches or len(tables) == 1:
        return _best_matches(head, matches or tables, words)

    room = WHOLE // 3 if words else WHOLE
    if _fitting((table.definition() for table in tables), room) < len(tables):
        return SchemaText(head, [], _names(largest_first(tables), MAX_BYTES - REMARKS))
    if words:
        head += " Here are all of them."
    return SchemaText(head, [Described(table, table.definition()) for table in tables])


def _best_matches(head: str, matches: list[Relation], words: list[str]) -> SchemaText:
    tables = [shard for table in matches for shard in as_asked(table, words)]
    named = _fitting((table.definition() for table in tables[:100] if is_named(table, words)), WHOLE)
    best = _fitting((table.definition() for table in tables), MATCHES)
    count = max(1, named, best)
    described = [Described(table, _excerpts(table.definition(), words)) for table in tables[:count]]
    return SchemaText(head, described, _names(tables[count:], OTHERS))


def _names(tables: list[Relation], room: int) -> str:
    if not tables:
        return ""
    count = _fitting((table.heading() for table in tables), room)
    lines = ["Truncated to names. Search by table, column or comment for the columns:"]
    lines += [table.heading() for table in tables[:count]]
    if count < len(tables):
        lines.append(f"({len(tables) - count} more names truncated; search finds them.)")
    return "\n".join(lines)


def _excerpts(definition: str, words: list[str]) -> str:
    """Of a table that is too wide to show, the start, then the rest where it matches."""
    if _size(definition) <= WHOLE:
        return definition
    start = _first_bytes(definition, WHOLE * 2 // 3)
    wanted = "|".join(map(re.escape, words)) or "$"
    places = re.findall(rf".{{0,60}}(?:{wanted}).{{0,120}}", definition, re.I | re.S)
    later = " … ".join(place for place in places if place not in start)
    return f"{start} … {_first_bytes(later, WHOLE // 3)} (truncated; search for a column to see it)"


def _fitting(lines: Iterable[str], room: int) -> int:
    """How many of the first lines fit."""
    count = 0
    for line in lines:
        room -= _size(line)
        if room < 0:
            break
        count += 1
    return count


def _size(line: str) -> int:
    return len(line.encode()) + 1


def _first_bytes(text: str, size: int) -> str:
    return text.encode()[:size].decode(errors="ignore")
