"""Rows and schemas as text for the model: exact, and within a byte cap."""

import json
import re
from bisect import bisect_right
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from bot.display.blocks import clip
from bot.tools.sql.engine import Relation, Row

MAX_BYTES = 16_000
SHORT_CELL = 200  # rows are dropped before any cell is cut shorter than this


@dataclass(frozen=True)
class Rows:
    columns: list[str]
    rows: list[Row]
    more: bool  # rows were left out
    clipped: bool  # long values were cut

    @property
    def truncated(self) -> bool:
        return self.more or self.clipped

    @property
    def text(self) -> str:
        footer = f"{len(self.rows)} row{'s' * (len(self.rows) != 1)}"
        if self.more:
            footer += "; truncated, there are more: aggregate, filter, or use export_query"
        if self.clipped:
            footer += "; long values truncated at …: select fewer, or use substr"
        return "\n".join([_line(self.columns), *map(_line, self.rows), f"({footer})"])


def fit(names: Row, source: Iterator[Row], max_rows: int, max_bytes: int) -> Rows:
    """Keeps as many rows as fit with short cells, then gives the long cells all the room that is left."""
    columns = [name or "" for name in _clip(names, SHORT_CELL)]
    room = max_bytes - _size([columns])
    rows: list[Row] = []
    used, more = 0, False
    for row in source:
        used += _size([_clip(row, SHORT_CELL)])
        if more := len(rows) == max_rows or (used > room and bool(rows)):
            break
        rows.append(_clip(row, MAX_BYTES + 1))
    longest = max((len(cell) for row in rows for cell in row if cell), default=0)
    width = MAX_BYTES
    if _size(rows) > room:
        widths = range(20, min(longest, MAX_BYTES))
        width = 19 + bisect_right(widths, room, key=lambda width: _size(_clip(row, width) for row in rows))
    return Rows(columns, [_clip(row, width) for row in rows], more, longest > width)


def schema(dialect: str, tables: list[Relation], search: str) -> str:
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


def _clip(row: Row, width: int) -> Row:
    return [cell and clip(cell, width) for cell in row]


def _size(rows: Iterable[Iterable[str | None]]) -> int:
    return sum(len(_line(row).encode()) + 1 for row in rows)


def _line(row: Iterable[str | None]) -> str:
    return " | ".join(map(_shown, row))


def _shown(cell: str | None) -> str:
    """Quotes only the text that could be misread without."""
    if cell is None:
        return "NULL"
    plain = cell not in ("", "NULL") and cell == cell.strip() and cell.isprintable() and cell[0] != '"'
    return cell if plain and "|" not in cell else json.dumps(cell, ensure_ascii=False)
