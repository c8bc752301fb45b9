"""Rows as text for the model: exact, and within a byte cap."""

import json
import zlib
from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

from bot.data.sql.driver import Row
from bot.display.blocks import Table, clip
from bot.display.texts import say
from bot.masking import is_credential_name

MAX_BYTES = 16_000
MAX_COUNTED_COLUMNS = 8  # in a wider result, each value is given its name
SHORT_CELL = 200  # rows are dropped before any cell is cut shorter than this
OVERHANG = 2000  # a child holds no secrets, so it leaves this much past a cut, for the bot to recognise one there

Cells = list[str | None]
Mask = Callable[[str], str]


@dataclass(frozen=True)
class Rows:
    columns: list[str]
    rows: list[Cells]
    more: bool  # rows were left out
    clipped: bool  # long values were cut
    remarks: dict[str, str] = field(default_factory=dict)
    digest: str = ""  # from before they were masked

    @property
    def truncated(self) -> bool:
        return self.more or self.clipped

    @property
    def text(self) -> str:
        footer = "1 row" if len(self.rows) == 1 else f"{len(self.rows)} rows"
        if self.more:
            footer += "; truncated, there are more: aggregate, filter, or use export_query"
        if self.clipped:
            footer += "; long values truncated at …: select fewer, or use substr"
        return "\n".join([self._body(), f"({footer})", *worded(self.remarks)])

    def _body(self) -> str:
        # `token: x` would be masked on its way out, though the column may be one that the owner has opened.
        can_be_named = self.rows and not any(map(is_credential_name, self.columns))
        if len(self.columns) > MAX_COUNTED_COLUMNS and can_be_named:
            separator = "\n" if len(self.rows) == 1 else " | "
            named = "\n".join(separator.join(self._named(row)) for row in self.rows)
            if len(named.encode()) <= MAX_BYTES:  # no row is dropped to make room for names
                return named
        return "\n".join([_line(self.columns), *map(_line, self.rows)])

    def _named(self, row: Cells) -> list[str]:
        return [f"{_shown(name)}: {_shown(cell)}" for name, cell in zip(self.columns, row, strict=True)]


def worded(remarks: dict[str, str], language: str = "en") -> list[str]:
    return [say(language, key, detail=detail) for key, detail in remarks.items()]


def fit(names: Row, source: Iterator[Row], max_rows: int, max_bytes: int) -> dict[str, Any]:
    """In the child. Keeps as many rows as fit with short cells, then gives the long cells all the room that is left."""
    columns = [name or "" for name in _clip(names, SHORT_CELL)]
    room = max_bytes - _size([columns])
    rows: list[Cells] = []
    used = 0
    more = False
    for row in source:
        used += _size([_clip(row, SHORT_CELL)])
        more = len(rows) == max_rows or (used > room and bool(rows))
        if more:
            break
        rows.append(_clip(row, MAX_BYTES + OVERHANG))
    longest = max((len(cell) for row in rows for cell in row if cell), default=0)
    width = MAX_BYTES
    if _size(rows) > room:
        widths = range(20, min(longest, MAX_BYTES))
        width = 19 + bisect_right(widths, room, key=lambda width: _size(_clip(row, width) for row in rows))
    return {"columns": columns, "rows": [_clip(row, width + OVERHANG) for row in rows], "more": more, "width": width}


def finish(mask: Mask, columns: list[str], rows: list[Cells], more: bool, width: int, remarks: dict[str, str]) -> Rows:
    """In the bot, with what `fit` returned."""
    clipped = any(len(cell) > width for row in rows for cell in row if cell)
    masked = [[cell and shorten(cell, width, mask) for cell in row] for row in rows]
    return Rows(columns, masked, more, clipped, remarks, Table(columns, rows).digest())


def shorten(text: str, width: int, mask: Mask) -> str:
    """Masks first, since a secret that has lost its end is no longer recognised."""
    if len(text) <= width:
        return mask(text)
    masked = mask(text[: width + OVERHANG])
    if len(text) >= width + OVERHANG:  # masking may have pulled the far end, which was cut blindly, into view
        masked = masked[:-OVERHANG]
    return masked[: width - 1] + "…"


def _clip(row: Iterable[str | bytes | None], width: int) -> Cells:
    return [_summary(cell) if isinstance(cell, bytes) else cell and clip(cell, width) for cell in row]


def _summary(data: bytes) -> str:
    """The checksum lets a reader, or a watch, tell two values of one size apart."""
    return f"<{len(data)} bytes, crc {zlib.crc32(data):08x}>"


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
