"""A schema as text for the model, within a byte cap."""

import re

from bot.tools.sql.catalog.relations import Relation
from bot.tools.sql.results import MAX_BYTES


def listing(dialect: str, tables: list[Relation], search: str) -> str:
    lines = [f"{dialect}. Tables and views: {len(tables)}."]
    words = [word for word in re.split(r"[\s,，、|*%]+", search.lower()) if word]
    if words:
        matches = [table for table in tables if any(word in table.definition.lower() for word in words)]
        lines[0] += f" Matching the search: {len(matches)}."
        if matches:
            tables = sorted(matches, key=lambda table: _rank(table, words), reverse=True)
        elif sum(len(table.definition) for table in tables) > MAX_BYTES // 4:
            return _names([*lines, "Names only; search for one to see its columns:"], tables)
        else:  # cheaper than another round
            lines[0] += " Here are all of them."
    if sum(len(table.definition.encode()) + 1 for table in tables) <= MAX_BYTES:
        return "\n".join(lines + [table.definition for table in tables])
    room, shown = MAX_BYTES * 7 // 8, 0
    for table in tables if words or len(tables) == 1 else ():
        if (room := room - len(table.definition.encode()) - 1) < 0 and shown:
            break
        lines.append(table.definition if room >= 0 else _excerpts(table.definition, words))
        shown += 1
    if tables[shown:]:
        lines.append("The schema is truncated to names from here. Search by table, column or comment for details:")
    return _names(lines, tables[shown:])


def _rank(table: Relation, words: list[str]) -> tuple[bool, int, int]:
    name, text = table.name.lower(), table.definition.lower()
    exact = name in words or name.rpartition(".")[2].strip('"`') in words
    return exact, sum(word in name for word in words), sum(word in text for word in words)


def _names(lines: list[str], tables: list[Relation]) -> str:
    room = MAX_BYTES - len("\n".join(lines).encode())
    names = [table.name for table in tables if (room := room - len(table.name.encode()) - 2) > 0]
    left_out = [f"({len(tables) - len(names)} more names truncated; search finds them.)"] * (len(names) < len(tables))
    return "\n".join(filter(None, [*lines, ", ".join(names), *left_out]))


def _excerpts(definition: str, words: list[str]) -> str:
    """The start of a table that is too wide to show, then the rest where it matches."""
    start = _head(definition, MAX_BYTES // 2)
    places = re.findall(rf".{{0,60}}(?:{'|'.join(map(re.escape, words)) or '$'}).{{0,120}}", definition, re.I | re.S)
    later = _head(" … ".join(place for place in places if place not in start), MAX_BYTES // 3)
    return f"{start} … {later} (truncated; search for a column to see it)"


def _head(text: str, size: int) -> str:
    return text.encode()[:size].decode(errors="ignore")
