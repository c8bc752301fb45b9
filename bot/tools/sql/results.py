"""Rows as text for the model: exact, and within a byte cap."""

import json
from bisect import bisect_right
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from bot.display.blocks import clip
from bot.tools.sql.driver import Row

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
